"""The samplers of a study's searches, each built from the store when it is first needed."""

from concurrent.futures import Future, ThreadPoolExecutor

from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner, params_at
from orchestrator.records.formats import Curves, Params, Search
from orchestrator.records.store import Store
from orchestrator.search.initial_points import count_initial
from orchestrator.search.sampling import SamplerAndPruner
from orchestrator.search.winners import distance


class Samplers:
    def __init__(self, planner: Planner, keys: Keys, store: Store) -> None:
        self._planner, self._keys, self._store = planner, keys, store
        self._built: dict[str, SamplerAndPruner] = {}
        self._thread = ThreadPoolExecutor(1, "proposals")
        self._proposing: dict[tuple[str, int], Future[Params]] = {}

    def __getitem__(self, search_id: str) -> SamplerAndPruner:
        if search_id not in self._built:
            self._built[search_id] = self._replayed(self._planner.searches[search_id])
        return self._built[search_id]

    def drop(self, search: Search) -> None:
        """Forget a search that has ended, unless its partners still need its results."""
        if not search.share:
            self._built.pop(search.id, None)

    def propose(self, search: Search, number: int) -> Params | None:
        """Return a candidate's point, or None while a thread is still computing it.

        A Gaussian process takes up to a second, which the running trials must not wait for.
        """
        chosen, turn = None, (search.id, number)
        if search.sampler == "gp" and turn not in self._proposing:
            pool = self._planner.turns.pools[search.pool]
            if number < count_initial(search, len(pool)):
                chosen = self._initial_point(search, number, pool)
            else:
                self._start_proposing(search, number, pool)
        if answer := self._proposing.get(turn):
            if self._planner.running and not answer.done():
                return None
            chosen = self._proposing.pop(turn).result()

        def is_valid(point: Params) -> bool:
            return self._keys.refusal(search.method, params_at(search, point)) is None

        return self[search.id].propose(number, is_valid, chosen)

    def _initial_point(self, search: Search, number: int, pool: list[Search]) -> Params | None:
        """Return the method's own setting first, and later its turn in a Sobol sequence."""
        from orchestrator.search import gaussian  # it loads torch

        if number == 0:
            return search.start
        ids = [other.id for other in sorted(pool, key=lambda other: other.condition)]
        place = (number - 1) * len(pool) + ids.index(search.id)
        return gaussian.initial_point(search, place, self[ids[0]].seed_of(0))

    def _start_proposing(self, search: Search, number: int, pool: list[Search]) -> None:
        from orchestrator.search import gaussian

        partners = [other for other in pool if other.id != search.id]
        partners.sort(key=lambda other: distance(other.condition, search.condition))
        taught_by = [search, *partners[: gaussian.MOST_PARTNERS]]
        if seen := gaussian.observations([self[other.id].shown for other in taught_by]):
            seed = self[search.id].seed_of(number)
            answer = self._thread.submit(gaussian.most_promising, search, seen, seed)
            self._proposing[search.id, number] = answer

    def _replayed(self, search: Search) -> SamplerAndPruner:
        params, _ = self._keys.resolve(search.method, search.params)
        sampler = SamplerAndPruner(search, self._keys.epochs(search.method, params))
        for result in self._planner.candidate_results(search):
            first = result.candidate.keys[0]
            # The pruner never saw a repeated point's curve, as that point did not train.
            record = self._planner.records.get(first)
            was_watched = search.pruner != "none" and record and not record.copied_from
            curves: Curves = self._store.read_curves(first) if was_watched else {}
            sampler.replay(result, curves)
        return sampler
