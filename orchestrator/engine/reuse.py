"""Taking the trials that other studies under the same --out have recorded."""

from collections.abc import Iterator

from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.formats import Candidate, Record
from orchestrator.records.other_studies import OtherStudies, SharedTrial
from orchestrator.records.results import Trial
from orchestrator.records.store import Store, collector_paused


class Reuse:
    def __init__(self, keys: Keys, store: Store) -> None:
        self._keys, self._store, self._others = keys, store, OtherStudies(store)
        self._once_had = store.ever_recorded()
        self._taken: dict[str, Record] = {}

    @collector_paused()
    def added_to(self, planner: Planner, *, copy: bool) -> Planner:
        """Return a planner that also has the other studies' trials. `copy` stores them here too."""
        if candidates := dict(self._more_candidates(planner)):
            planner = planner.with_more(candidates, {})
        asked: set[str] = set()
        while True:  # a search that ends here gives its final trials their keys
            wanted = [t for t in planner.unrecorded() if t.key not in asked]
            with_models = {trial.key for trial in wanted if trial.keeps_model(planner.plan)}
            found = {}
            for trial in {trial.key: trial for trial in reversed(wanted)}.values():
                asked.add(trial.key)
                if record := self._take(trial, trial.key in with_models, copy):
                    found[trial.key] = record
            if not found:
                return planner
            self._taken |= found
            planner = planner.with_more({}, found)

    def recorded_since(self, trial: Trial, with_model: bool) -> Record | None:
        """Copy a trial that is about to start, if a driver beside this one has recorded it."""
        return self._take(trial, with_model, copy=True, now=True)

    def notes(self) -> Iterator[str]:
        if self._taken:
            names = ", ".join(sorted({f"'{r.shared_from}'" for r in self._taken.values()}))
            yield f"Trials taken from other studies: {len(self._taken)}, trained by {names}."
        if again := self._others.lacking_models - set(self._taken):
            yield (
                f"Trials that train again, since keep_models asks for a model that no other study "
                f"has kept: {len(again)}."
            )

    def _take(self, trial: Trial, with_model: bool, copy: bool, now: bool = False) -> Record | None:
        if trial.key in self._once_had:  # it was deleted, so that it would run again
            return None
        names = self._keys.sources[trial.group.dataset].names_digest
        may_read_names = bool(self._keys.specs[trial.group.method].code.digest)
        for shared in self._others.trials(trial.key, names if with_model else None, now=now):
            if may_read_names and shared.record.names_digest not in (None, names):
                continue
            if now and shared.record.inputs:  # this run has not checked the files that it read
                continue
            record = _in_place_of(trial, shared)
            if not copy:
                return record
            if (files := shared.read_files()) is not None:
                return self._store.write_record(record, {}, files)
        return None

    def _more_candidates(self, planner: Planner) -> Iterator[tuple[str, dict[int, Candidate]]]:
        """Take further candidates from another study's search, if its history agrees with ours."""
        for search in planner.searches.values():
            known_candidates = planner.candidates[search.id]
            if len(known_candidates) < search.budget:
                fitting = [
                    other
                    for other in self._others.candidates(search.id)
                    if all(
                        other[n].point == c.point for n, c in known_candidates.items() if n in other
                    )
                ]
                if (longest := max(fitting, key=len, default={})).keys() - known_candidates.keys():
                    yield search.id, longest


def _in_place_of(trial: Trial, shared: SharedTrial) -> Record:
    """Give a shared record this trial's condition and fold, which may have other names there."""
    return shared.record.model_copy(update={"condition": trial.condition, "fold": trial.fold})
