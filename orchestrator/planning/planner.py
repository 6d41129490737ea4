"""Which trial is next, given a study and its records. No I/O happens here."""

from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice

from orchestrator.planning.companions import Companions
from orchestrator.planning.ensembles import Ensembles
from orchestrator.planning.keys import Keys
from orchestrator.planning.selection import Selection
from orchestrator.planning.turns import LOOK_AHEAD, Preference, Turns
from orchestrator.records.candidates import CandidateResult, finalists, result_of
from orchestrator.records.digests import digest
from orchestrator.records.formats import (
    Candidate,
    Configuration,
    Params,
    Plan,
    Record,
    Search,
)
from orchestrator.records.origins import Blended, Trained
from orchestrator.records.results import Results, Trial, repeats_of, trials_of
from orchestrator.records.store import Store
from orchestrator.search.winners import winner_at

Proposer = Callable[[Search, int], Params | None]  # None while it is still thinking


class Planner:
    """Hands out each trial that has no record, once: searches first, then the configs they unlock.

    A failed record from an earlier run counts as none. One that arrives in `finish` is final.
    """

    def __init__(
        self,
        plan: Plan,
        keys: Keys,
        candidates: Mapping[str, Mapping[int, Candidate]],
        records: Mapping[str, Record],
        *,
        search_only: bool = False,
        only: Sequence[str] = (),
        made: Mapping[str, Mapping[int, Candidate]] | None = None,  # by a planner with these keys
    ) -> None:
        self.plan = plan
        self.records = {key: r for key, r in records.items() if r.status != "failed"}
        self.candidates: dict[str, dict[int, Candidate]] = {s.id: {} for s in plan.searches}
        self.running: dict[str, Trial] = {}
        self._keys = keys
        self.selection, self._made = Selection(plan, only, search_only), made or {}
        self._queued: set[str] = set()
        self._served: set[str] = set()  # by another trial's model
        # Each by method, since methods differ in the resources that they need.
        self._search_trials: dict[str, deque[Trial]] = defaultdict(deque)
        self._config_trials: dict[str, deque[Trial]] = defaultdict(deque)
        self._derived: deque[Trial] = deque()
        self._first_at_point: dict[tuple[str, str], Candidate] = {}
        self._held: dict[str, list[Trial]] = defaultdict(list)  # by the key of their duplicate
        self._trials_left: dict[str, int] = {}  # by search id
        self._repeats: dict[str, list[Trial]] = {}  # likewise, once its budget is spent
        self._ended: dict[tuple[str, str], tuple[Search, list[CandidateResult]]] = {}  # id, method
        self._configs_of: dict[str | None, list[int]] = defaultdict(list)
        self.companions = Companions(plan)
        self._ensembles = Ensembles(plan, self.records)

        for index, config in enumerate(plan.configs):
            for search_id in {fold_plan.search for fold_plan in config.fold_plans}:
                self._configs_of[search_id].append(index)
        points: dict[str | None, dict[int, Params]] = defaultdict(dict)
        for record in records.values():  # these stand in for lost candidate files
            if record.candidate is not None:
                points[record.search][record.candidate] = record.point
        # Equal searches under two labels share their candidates, so the larger one does the work.
        self.searches = {s.id: s for s in sorted(plan.searches, key=lambda s: s.budget)}
        self.turns = Turns(self.searches.values())
        for search in self.searches.values():
            stored = {number: c.point for number, c in candidates.get(search.id, {}).items()}
            # A search that now has more folds, or no pruner, keeps the candidates that it had.
            earlier = ChainMap(*(points[narrower] for narrower in search.narrower))
            self._open(search, {**earlier, **points[search.id], **stored})
        self.turns.resume()
        self._unlock(None)
        self._advance_ensembles()

    def with_more(
        self, candidates: Mapping[str, Mapping[int, Candidate]], records: Mapping[str, Record]
    ) -> "Planner":
        """Return a new planner that also has these. This one must not have started a trial."""
        merged = {id_: {**candidates.get(id_, {}), **had} for id_, had in self.candidates.items()}
        known = {**self.records, **records}
        return Planner(
            self.plan,
            self._keys,
            merged,
            known,
            search_only=self.selection.search_only,
            only=self.selection.only,
            made=self.candidates,
        )

    def unrecorded(self) -> list[Trial]:
        """Return the trials to train that have a key, once for each place that they have."""
        trials = [
            trial
            for search in self.searches.values()
            for candidate in self.candidates[search.id].values()
            for trial in trials_of(search, candidate)
        ]
        trials += [trial for repeats in self._repeats.values() for trial in repeats]
        for config in self.plan.configs:
            trials += trials_of(config)
        selected = filter(self.selection.has_trial, trials)
        return [trial for trial in selected if trial.trains and trial.key not in self.records]

    def methods_with_work(self) -> list[str]:
        """Return the methods that have a trial to hand out now."""
        searching = [method for method, trials in self._search_trials.items() if trials]
        others = [method for method, trials in self._config_trials.items() if trials]
        return list(dict.fromkeys([*searching, *self.turns.methods(), *others]))

    def count_ready(self, method: str, surplus: bool = True) -> int:
        """Count the method's trials that could start now, with or without surplus candidates."""
        queued = len(self._search_trials[method]) + len(self._config_trials[method])
        return queued + self.turns.count_trials(method, surplus)

    def chain_length(self, method: str) -> int:
        """Count the method's trials that must still run one after another, at the most."""
        is_searching = bool(self._search_trials[method])
        return 1 + max(self.turns.count_rounds(method), is_searching)

    @property
    def is_searching(self) -> bool:
        """Whether a search of this run has yet to end, and so may release more trials."""
        searches = filter(self.selection.has_search, self.searches.values())
        return any(self._trials_left[search.id] for search in searches)

    @property
    def finished(self) -> bool:
        """Whether nothing is left to train."""
        return not self.running and not self.methods_with_work()

    def next_trial(
        self,
        methods: Iterable[str],
        propose: Proposer,
        surplus: bool = True,
        prefer: Preference | None = None,
    ) -> Trial | None:
        """Start the next trial of one of `methods`. Return None while they have nothing to start.

        Searches go first, then configurations, and with `surplus`, then the candidates that their
        searches have too many of at once to learn from.
        """
        methods = list(methods)
        for method in methods:
            if trial := self._next_of_search(method, propose, False, prefer):
                return trial
        for method in methods:
            if queue := self._config_trials[method]:
                choices = islice(queue, LOOK_AHEAD if prefer else 1)
                scores = [prefer(trial.group, trial.fold) if prefer else 0 for trial in choices]
                index = scores.index(max(scores))
                trial = queue[index]
                del queue[index]
                return self._start(trial)
        for method in methods if surplus else ():
            if trial := self._next_of_search(method, propose, True, prefer):
                return trial
        return None

    def _next_of_search(
        self, method: str, propose: Proposer, surplus: bool, prefer: Preference | None
    ) -> Trial | None:
        queue = self._search_trials[method]
        while not queue:
            turn = self.turns.peek(method, surplus, prefer)
            point = propose(*turn) if turn else None
            if turn is None or point is None:
                return None
            self.turns.pop(method)
            self._add_candidate(*turn, point)
        return self._start(queue.popleft())

    def duplicate_of(self, trial: Trial) -> Record | None:
        """Return the record of an earlier candidate at the same point, which spares this trial."""
        record = self.records.get(self._duplicate_key(trial) or "")
        return record if record and record.status != "failed" else None

    def finish(self, record: Record) -> bool:
        """Take a running trial's record. Returns whether that ended a search."""
        trial = self.running.pop(record.key)
        self.records[record.key] = record
        if record.key not in self._served:
            for unserved in self.companions.release(trial):
                self._append(unserved)
        for held in self._held.pop(record.key, []):
            self._search_trials[held.group.method].append(held)
        if not isinstance(trial.group, Search):
            self._ensembles.note_record(record.key)
            self._advance_ensembles()
            return False
        search = trial.group
        if trial.proposal:
            self.turns.trial_ended(search, trial.proposal.number)
        self._trials_left[search.id] -= 1
        if is_over := self._end_if_spent(search):
            self._advance_ensembles()
        return is_over

    def start_served(self, trial: Trial, keys: Container[str]) -> list[Trial]:
        """Start the companions of a running trial that its model has been scored for."""
        waiting = self.companions.waiting_for(trial)
        served = [self._start(companion) for companion in waiting if companion.key in keys]
        waiting[:] = [companion for companion in waiting if companion.key not in keys]
        self._served.update(companion.key for companion in served)
        return served

    def next_derived(self) -> Trial | None:
        """Start the next trial that needs no worker: a fold of an ensemble or of outside scores."""
        return self._start(self._derived.popleft()) if self._derived else None

    def news(self) -> list[str]:
        """Return a notice, once, for each blend or member that has to be done again."""
        return list(self._ensembles.news())

    def give_back(self, key: str) -> None:
        """Put a running trial at the front again, as when its worker died."""
        trial = self.running.pop(key)
        queues = self._search_trials if trial.candidate else self._config_trials
        queues[trial.group.method].appendleft(trial)

    def candidate_results(self, search: Search) -> list[CandidateResult]:
        candidates = sorted(self.candidates[search.id].items())
        return [result_of(search, c, self.records) for n, c in candidates if n < search.budget]

    @property
    def is_whole(self) -> bool:
        """Whether no trial of the study is left, not even one that this run leaves out."""
        return self.finished and self.selection.is_whole

    def snapshot(self, store: Store) -> Results:
        """Return the present state, which later steps leave untouched."""
        lists = {
            name: list(getattr(self.plan, name)) for name in ("methods", "searches", "configs")
        }
        plan = self.plan.model_copy(update=lists)
        candidates = {search: dict(found) for search, found in self.candidates.items()}
        return Results(store, plan, candidates, dict(self.records))

    def _start(self, trial: Trial) -> Trial:
        self.running[trial.key] = trial
        return trial

    def _open(self, search: Search, points: Mapping[int, Params]) -> None:
        self._trials_left[search.id] = search.budget * search.folds
        for number in sorted(number for number in points if number < search.budget):
            self._add_candidate(search, number, points[number])
        if self.selection.has_search(search):
            self.turns.add(search, [n for n in range(search.budget) if n not in points])
        self._end_if_spent(search)

    def _end_if_spent(self, search: Search) -> bool:
        if self._trials_left[search.id] == 0 and search.id not in self._repeats:
            self._queue_repeats(search)
        if is_spent := self._trials_left[search.id] == 0:
            self._unlock(search.id)
        return is_spent

    def _queue_repeats(self, search: Search) -> None:
        repeats: dict[str, Trial] = {}
        for index, listed in enumerate(self.plan.searches):
            if listed.id == search.id and listed.confirm:
                results = self.candidate_results(listed)
                count = len(finalists(listed, results))
                self.plan.searches[index] = listed.model_copy(update={"confirm": count})
                repeats |= {t.key: replace(t, group=search) for t in repeats_of(listed, results)}
        self._repeats[search.id] = [t for key, t in repeats.items() if key not in self.records]
        self._trials_left[search.id] = len(self._repeats[search.id])
        if self.selection.has_search(search):
            self._search_trials[search.method] += self._repeats[search.id]

    def _candidate(self, search: Search, number: int, point: Params) -> Candidate:
        condition = replace(search.condition, **{name: point[name] for name in search.ratios})
        params, deciding = self._keys.resolve(search.method, params_at(search, point))
        place = (search.dataset, search.method, condition, search.fold_numbers)
        keys = self._keys.of_trials("search", *place, deciding, (search.id, number))
        return Candidate(
            search=search.id,
            number=number,
            point=point,
            params=params,
            condition=condition,
            keys=keys,
        )

    def _add_candidate(self, search: Search, number: int, point: Params) -> None:
        made = self._made.get(search.id, {}).get(number)
        candidate = made or self._candidate(search, number, point)
        self.candidates[search.id][number] = candidate
        self._first_at_point.setdefault((search.id, digest(point)), candidate)
        for trial in trials_of(search, candidate):
            duplicate = self._duplicate_key(trial)
            if trial.key in self.records:
                self._trials_left[search.id] -= 1
                continue
            if not self.selection.has_search(search):
                continue
            self.turns.trial_queued(search, number)
            if duplicate and duplicate not in self.records:
                self._held[duplicate].append(trial)
            else:
                self._search_trials[search.method].append(trial)

    def _duplicate_key(self, trial: Trial) -> str | None:
        if trial.candidate is None or trial.repeat:
            return None
        if key := self._key_in_narrower_search(trial, trial.candidate):
            return key
        first = self._first_at_point[trial.candidate.search, digest(trial.candidate.point)]
        if first.number == trial.candidate.number:
            return None
        return first.keys[trial.candidate.keys.index(trial.key)]

    def _key_in_narrower_search(self, trial: Trial, candidate: Candidate) -> str | None:
        """Find this trial's complete record in the same search on fewer folds, or pruned."""
        search = trial.group
        assert isinstance(search, Search)
        for narrower in search.narrower:
            _, deciding = self._keys.resolve(search.method, params_at(search, candidate.point))
            place = (search.dataset, search.method, candidate.condition, [trial.fold])
            (key,) = self._keys.of_trials("search", *place, deciding, (narrower, candidate.number))
            if key in self.records and self.records[key].status == "complete":
                return key
        return None

    def _unlock(self, search_id: str | None) -> None:
        """Fill in the configs that waited for this search, or with None, those that need none."""
        for search in (s for s in self.plan.searches if s.id == search_id):
            self._ended[search.id, search.method] = search, self.candidate_results(search)
        for index in self._configs_of[search_id]:
            config = self.plan.configs[index]
            if isinstance(config.origin, Trained):
                # A new object, since snapshots in other threads hold the old one.
                self.plan.configs[index] = config = self._filled(config, config.origin)
                self._ensembles.note_keys(index)
            if not isinstance(config.origin, Blended):
                self._queue(trials_of(config))

    def _queue(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.companions.note(trial)
            is_new = trial.key not in self.records and trial.key not in self._queued
            if is_new and self.selection.has_trial(trial):
                self._queued.add(trial.key)
                self._append(trial)

    def _append(self, trial: Trial) -> None:
        if not trial.trains:
            self._derived.append(trial)
        elif not self.companions.must_wait(trial):
            self._config_trials[trial.group.method].append(trial)

    def _advance_ensembles(self) -> None:
        self._queue(self._ensembles.advance())

    def _filled(self, config: Configuration, origin: Trained) -> Configuration:
        """Fill in the parameters and keys, up to the first fold whose search has no winner."""
        fold_plans = list(config.fold_plans)
        waiting = range(len(config.keys), config.folds)
        for search_id, group in groupby(waiting, lambda fold: fold_plans[fold].search):
            winner, point, folds = None, {}, list(group)
            if search_id:
                ended = self._ended.get((search_id, config.method))
                if not ended or not (best := winner_at(config.condition, *ended, self.records)):
                    break
                winner, point = best.candidate.number, _method_part(ended[0], best.candidate.point)
            written = origin.base | point | origin.overrides
            params, deciding = self._keys.resolve(config.method, written)
            place = (config.dataset, config.method, config.condition, folds)
            keys = self._keys.of_trials(config.stage, *place, deciding)
            for fold, key in zip(folds, keys, strict=True):
                fold_plans[fold] = replace(
                    fold_plans[fold], winner=winner, point=point, params=params, key=key
                )
        return config.model_copy(update={"fold_plans": fold_plans})


def params_at(search: Search, point: Params) -> Params:
    """Return the method's parameters at a point of a search, as they would be written."""
    return search.params | _method_part(search, point)


def _method_part(search: Search, point: Params) -> Params:
    return {name: value for name, value in point.items() if name not in search.ratios}
