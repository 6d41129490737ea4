"""Which search proposes next. They take turns, so that each sees results between its proposals.

With `parallel`, a guided candidate waits for the unguided ones to end, and then for a free place.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from orchestrator.records.formats import Search
from orchestrator.search.starts import count_unguided

Pool = tuple[object, ...]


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

    def go_on(self) -> None:
        """Take up the round where an earlier run left it."""
        for method, waiting in self._waiting.items():
            self._waiting[method] = deque(sorted(waiting, key=lambda turn: turn[1][0]))

    def methods(self) -> list[str]:
        return [
            method
            for method, waiting in self._waiting.items()
            if any(self._room(search, numbers[0]) for search, numbers in waiting)
        ]

    def count_trials(self, method: str) -> int:
        """The trials of the candidates that could be proposed now."""
        counts: Counter[Pool] = Counter()
        for search, numbers in self._waiting[method]:
            unguided = self._unguided(search)
            if search.parallel and numbers[0] < unguided:
                counts[search.pool] += sum(number < unguided for number in numbers) * search.folds
            else:
                room = self._room(search, numbers[0]) * search.folds - counts[search.pool]
                counts[search.pool] += int(max(0, min(room, len(numbers) * search.folds)))
        return counts.total()

    def peek(self, method: str) -> tuple[Search, int] | None:
        """The search whose turn it is, and the number of its next candidate."""
        waiting = self._waiting[method]
        for _ in range(len(waiting)):
            search, numbers = waiting[0]
            if self._room(search, numbers[0]):
                return search, numbers[0]
            waiting.rotate(-1)
        return None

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

    def _unguided(self, search: Search) -> int:
        return count_unguided(search, len(self.pools[search.pool]))

    def _room(self, search: Search, number: int) -> float:
        """For how many more candidates, from this one on."""
        if search.parallel is None or number < (unguided := self._unguided(search)):
            return math.inf
        unfinished = self._unfinished[search.pool]
        if any(other < unguided for _, other in unfinished):
            return 0
        return max(0, search.parallel - len(unfinished))
