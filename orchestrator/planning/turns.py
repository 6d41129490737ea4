"""Which search proposes next. They take turns, so that each sees results between its proposals.

With `parallel`, a guided candidate waits for the initial points to end, and then for a free place.
Without it, a candidate that would run beside too many others to learn from them is a surplus one.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import islice

from orchestrator.records.formats import Configuration, Search
from orchestrator.search.initial_points import count_initial

Pool = tuple[object, ...]
Preference = Callable[[Search | Configuration, int], int]  # for a group's fold; higher goes first

LOOK_AHEAD = 128  # the waiting trials or searches among which a preference chooses
# A search learns well with this many candidates at once, or with this share of its budget.
_USEFUL_AT_ONCE, _USEFUL_SHARE = 4, 1 / 8


class Turns:
    def __init__(self, searches: Iterable[Search]) -> None:
        self.pools: dict[Pool, list[Search]] = defaultdict(list)
        for search in searches:
            self.pools[search.pool].append(search)
        self._waiting: dict[str, deque[tuple[Search, deque[int]]]] = defaultdict(deque)  # by method
        # The trials that each unfinished candidate has left, by its search's id and its number.
        self._unfinished: dict[Pool, Counter[tuple[str, int]]] = defaultdict(Counter)

    def add(self, search: Search, numbers: list[int]) -> None:
        if numbers:
            self._waiting[search.method].append((search, deque(numbers)))

    def resume(self) -> None:
        """Take up the round where an earlier run left it."""
        for method, waiting in self._waiting.items():
            self._waiting[method] = deque(sorted(waiting, key=lambda turn: turn[1][0]))

    def methods(self) -> list[str]:
        return [
            method
            for method, waiting in self._waiting.items()
            if any(self._room(search, numbers[0]) for search, numbers in waiting)
        ]

    def count_trials(self, method: str, surplus: bool = True) -> int:
        """Count the trials of the candidates that could be proposed now."""
        counts: Counter[Pool] = Counter()
        for search, numbers in self._waiting[method]:
            initial = self._initial(search)
            if search.parallel and numbers[0] < initial:
                counts[search.pool] += sum(number < initial for number in numbers) * search.folds
            else:
                room = self._room(search, numbers[0], surplus) * search.folds - counts[search.pool]
                counts[search.pool] += int(max(0, min(room, len(numbers) * search.folds)))
        return counts.total()

    def count_rounds(self, method: str) -> int:
        """Count the rounds of candidates that the method's longest search has yet to propose."""
        rounds = (
            math.ceil(len(numbers) / _useful_at_once(search))
            for search, numbers in self._waiting[method]
        )
        return max(rounds, default=0)

    def peek(
        self, method: str, surplus: bool = True, prefer: Preference | None = None
    ) -> tuple[Search, int] | None:
        """Return the search whose turn it is, and the number of its next candidate."""
        waiting = self._waiting[method]
        with_room = (
            (index, search)
            for index, (search, numbers) in enumerate(waiting)
            if self._room(search, numbers[0], surplus)
        )
        index, search = next(with_room, (0, None))
        if search is None:
            return None
        if prefer and search.sampler != "gp":  # whose searches may learn from each other's turns
            choices = [(index, search), *islice(with_room, LOOK_AHEAD)]
            if surplus:  # the search nearest its end, so that its final trials fill the others' end
                index, search = min(choices, key=lambda choice: len(waiting[choice[0]][1]))
            else:
                index, search = max(choices, key=lambda c: prefer(c[1], c[1].fold_numbers.start))
        waiting.rotate(-index)
        return search, waiting[0][1][0]

    def pop(self, method: str) -> None:
        """End the turn that `peek` gave."""
        search, numbers = self._waiting[method].popleft()
        numbers.popleft()
        if numbers:
            self._waiting[method].append((search, numbers))

    def trial_queued(self, search: Search, number: int) -> None:
        self._unfinished[search.pool][search.id, number] += 1

    def trial_ended(self, search: Search, number: int) -> None:
        self._unfinished[search.pool] -= Counter([(search.id, number)])

    def _initial(self, search: Search) -> int:
        return count_initial(search, len(self.pools[search.pool]))

    def _room(self, search: Search, number: int, surplus: bool = True) -> float:
        """Count the candidates that may start now, from this one on."""
        initial, unfinished = self._initial(search), self._unfinished[search.pool]
        if search.parallel is None:
            if surplus or initial >= search.budget:
                return math.inf
            return max(0, initial - number, _useful_at_once(search) - len(unfinished))
        if number < initial:
            return math.inf
        if any(other < initial for _, other in unfinished):
            return 0
        return max(0, search.parallel - len(unfinished))


def fold_of(group: Search | Configuration, fold: int) -> tuple[object, ...]:
    return group.dataset, group.condition, fold


def _useful_at_once(search: Search) -> int:
    return search.parallel or max(_USEFUL_AT_ONCE, int(_USEFUL_SHARE * search.budget))
