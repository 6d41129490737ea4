"""Between the planner and the engine: turns trials into jobs, and outcomes into records."""

import math
import socket
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from orchestrator.engine.derived import derive_ready
from orchestrator.engine.failures import LIKE_FAILURES, Failures
from orchestrator.engine.folds import packed
from orchestrator.engine.interrupts import Interrupted, Interrupts
from orchestrator.engine.jobs import Job, KeptModel, Listener, Outcome
from orchestrator.engine.numbering import Numbering
from orchestrator.engine.reuse import Reuse
from orchestrator.engine.samplers import Samplers
from orchestrator.planning.keys import Keys, training_seed
from orchestrator.planning.planner import Planner, params_at
from orchestrator.planning.turns import Preference, fold_of
from orchestrator.records.activity import Activity, RunningTrial, publish
from orchestrator.records.candidates import result_of
from orchestrator.records.checkpoints import CheckpointFolder
from orchestrator.records.formats import FULL, Configuration, Plan, Record, Search
from orchestrator.records.further import FurtherScores
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results, Trial
from orchestrator.records.store import LOG_FILE, MODEL_FOLDER, VALIDATION_FILE, Store
from orchestrator.search.sampling import watched_curve
from orchestrator.study.own_metrics import reporting
from orchestrator.study.schema import Resources

MAX_ATTEMPTS = 3
_QUIET_SECONDS = 2.5  # a blend that ends sooner is not worth a line


class Coordinator:
    """Every method is called from the engine's one loop. The store is written first, always."""

    def __init__(
        self,
        planner: Planner,
        keys: Keys,
        store: Store,
        numbering: Numbering,
        listener: Listener,
        interrupts: Interrupts | None = None,
    ) -> None:
        self._interrupts = interrupts or Interrupts()
        self._long_blends: set[str] = set()
        self.planner, self.keys, self.store, self.listener = planner, keys, store, listener
        self._numbering = numbering
        self._own_metrics = {
            name: reporting(metric, listener.warn) for name, metric in keys.metrics.items()
        }
        self._further = FurtherScores(store, planner.plan, self._own_metrics)
        self._samplers = Samplers(planner, keys, store)
        self.checkpoints = CheckpointFolder(store)
        self._reuse = Reuse(keys, store)
        self._deaths: Counter[str] = Counter()
        self._deaths_since_checkpoint: Counter[str] = Counter()
        self._most_at_once = 0
        self._running: dict[str, RunningTrial] = {}
        self._results: Results | None = None  # None when it is out of date
        self._next_refresh = 0.0
        self._warned: set[str] = set()
        self._has_refused: set[str] = set()  # methods
        self._unrecordable: set[str] = set()  # methods whose step spoiled a worker
        self._scripts = {
            label for label, spec in keys.specs.items() if spec.method.needs_test_features
        }
        self._written_fold: tuple[object, ...] | None = None  # of the latest script's trial
        self._failures = Failures()
        for trial, record in self.results().recorded:
            self._failures.note(trial.group.method, record)

    def methods_with_work(self) -> list[str]:
        barred = self._failures.set_aside | self._failures.halted
        return [method for method in self.planner.methods_with_work() if method not in barred]

    @property
    def finished(self) -> bool:
        return not self.planner.running and not self.methods_with_work()

    def take(
        self, methods: Iterable[str], surplus: bool = True, prefer: Preference | None = None
    ) -> Job | None:
        """Return the job of the planner's next trial for one of `methods`, if there is one."""
        methods = list(methods)
        if not prefer and self._scripts.intersection(methods):
            prefer = self._has_fold_files
        while trial := self.planner.next_trial(methods, self._samplers.propose, surplus, prefer):
            job = job_of(trial, self.planner.plan, self.keys)
            if trial.proposal:
                self._samplers[trial.proposal.search]  # built before this trial has a record
                self.store.write_candidate(trial.proposal)
                self._results = None
            if refusal := self._refusal(trial):
                self._record(Outcome(job.record.model_copy(update={"error": refusal})))
                continue
            if duplicate := self.planner.duplicate_of(trial):
                fields = job.record.model_dump(include={"key", "search", "candidate", "started"})
                fields |= {"copied_from": duplicate.key, "shared_from": None, "seconds": 0.0}
                copy = duplicate.model_copy(update=fields)
                self._record(Outcome(copy, self.store.read_curves(duplicate.key)))
                continue
            if shared := self._reuse.recorded_since(trial, job.keep_model):
                if trial.proposal and not shared.copied_from:
                    curves = self.store.read_curves(trial.key)
                    self._samplers[trial.proposal.search].observe(trial.proposal.number, curves)
                self._finish(shared)
                continue
            self._running[trial.key] = RunningTrial(
                name=str(trial),
                method=trial.group.method,
                epochs=self.keys.epochs(trial.group.method, trial.params),
            )
            self._most_at_once = max(self._most_at_once, len(self._running))
            if job.method in self._scripts:
                self._written_fold = fold_of(trial.group, trial.fold)
            waiting = self.planner.companions.waiting_for(trial)
            companions = tuple(job_of(other, self.planner.plan, self.keys) for other in waiting)
            job = replace(job, may_replay=job.method not in self._unrecordable)
            return replace(job, companions=companions, kept=self._kept_model(trial, job))
        return None

    def _has_fold_files(self, group: Search | Configuration, fold: int) -> bool:
        """Keep scripts on one fold, since a node holds the files of only one large fold."""
        return group.method in self._scripts and fold_of(group, fold) == self._written_fold

    def _kept_model(self, trial: Trial, job: Job) -> KeptModel | None:
        for key in self.planner.companions.keys_like(trial):
            record = self.planner.records.get(key)
            if not (record and record.has_model and record.names_digest == job.record.names_digest):
                continue
            if record.model_is_whole or not self.keys.specs[job.method].code.digest:
                names = (name for name in record.files if name.startswith(f"{MODEL_FOLDER}/"))
                with suppress(*UNREADABLE):
                    files = {n: (self.store.trial_folder(key) / n).read_bytes() for n in names}
                    validated = read_scores(self.store, key, VALIDATION_FILE).scores
                    return KeptModel(record, self.store.read_curves(key), files, validated)
        return None

    def advance(self, outcome: Outcome) -> bool:
        """Take a worker's report. Returns whether its trial is over."""
        record = outcome.record
        trial, shown = self.planner.running[record.key], self._running[record.key]
        if not shown.host and not outcome.finished:
            self.listener.trial_started(trial)
        shown.host, shown.epoch, shown.seconds = record.host, record.epochs, record.seconds
        shown.step = outcome.step
        if isinstance(trial.group, Search) and trial.proposal:
            # Epochs arrive in batches. Judging each in turn, even of a trial that has run to its
            # end meanwhile, keeps the result independent of timing.
            sampler = self._samplers[trial.group.id]
            epoch = sampler.pruning_epoch(trial.proposal.number, outcome.curves)
            if epoch is not None and epoch != shown.epochs:  # stopping at the last saves nothing
                outcome = _pruned(trial.group, outcome, epoch)
        is_earlier_version = self.keys.specs[trial.group.method].version
        for warning in (text for text in outcome.warnings if text not in self._warned):
            text = about_variant(warning, trial.group.variant)
            self._warn_once(f"In {trial.group.method}: {text}" if is_earlier_version else text)
        is_kept = outcome.finished and outcome.record.status != "failed"
        if is_kept or outcome.checkpoint is not None:
            outcome = self._with_reads_noted(trial, outcome)
        record = outcome.record
        if outcome.finished:
            for served in self.planner.start_served(trial, outcome.companions):
                fields, files = outcome.companions[served.key]
                fields |= {
                    "key": served.key,
                    "condition": served.condition,
                    "fold_digest": job_of(served, self.planner.plan, self.keys).fold_digest,
                    "copied_from": record.key,
                }
                fields = {"error": None, "seconds": fields["prediction_seconds"]} | fields
                self._record(Outcome(record.model_copy(update=fields), outcome.curves, files))
            self._record(outcome)
        else:
            self.listener.trial_progressed(record.key, outcome.curves)
            if outcome.checkpoint is not None:
                self._keep_checkpoint(record.key, outcome.checkpoint)
        return outcome.finished

    def _with_reads_noted(self, trial: Trial, outcome: Outcome) -> Outcome:
        """Note the files that a trial read. It fails if the other trials read other contents."""
        record, method = outcome.record, trial.group.method
        codes = [(self.keys.specs[method].code, record.reads)]
        if isinstance(trial.group, Search) and trial.group.metric in self.keys.metrics:
            codes.append((self.keys.metrics[trial.group.metric].code, record.metric_reads))
        ledgers = [(code.ledger, reads) for code, reads in codes if code.ledger and reads]
        is_remote = record.host != socket.gethostname()
        for ledger, reads in ledgers:
            if name := ledger.conflict(reads, is_remote=is_remote):
                self._failures.halted.add(method)
                cause = f"{name} changed while the study ran, or since this version did"
                if is_remote:
                    cause += f", or {record.host} has another copy than the driver"
                error = f"{cause}. {method} waits for the next run, so that no mean mixes the two."
                failed = {"status": "failed", "error": error, "validation": {}, "test": {}}
                return Outcome(record.model_copy(update=failed), finished=True)
        notes = [ledger.note(reads) for ledger, reads in ledgers]
        changes: dict[str, object] = {"reads": {}, "metric_reads": {}}
        changes["inputs"] = next(iter(notes), None)
        return replace(outcome, record=record.model_copy(update=changes))

    def lose(self, job: Job, cause: str, log: str) -> None:
        """Run a job again after its worker died, unless that has happened too often."""
        key = job.record.key
        self._deaths[key] += 1
        self._deaths_since_checkpoint[key] += 1
        if self._deaths_since_checkpoint[key] < MAX_ATTEMPTS:
            self.run_again(job, "A worker died")
        else:
            self.fail(job, f"Its worker died {MAX_ATTEMPTS} times. {cause}", log)

    def run_again(self, job: Job, why: str) -> None:
        key = job.record.key
        self.listener.warn(f"{why}; running again: {self.planner.running[key]}.")
        del self._running[key]
        self.planner.give_back(key)

    def run_without_replay(self, job: Job) -> None:
        """Recording the job's step spoiled its worker, so no later trial of its method tries."""
        self._unrecordable.add(job.method)
        self._warn_once(
            f"{job.method} trains without replay, which is slower on a GPU. Its step could not be "
            "recorded as a CUDA graph."
        )
        del self._running[job.record.key]
        self.planner.give_back(job.record.key)

    def fail(self, job: Job, error: str, log: str) -> None:
        """Record the failure of a trial whose worker can no longer report."""
        shown = self._running[job.record.key]
        last_seen = {"host": shown.host, "epochs": shown.epoch, "seconds": shown.seconds}
        changes = last_seen | {"status": "failed", "error": error}
        self._record(Outcome(job.record.model_copy(update=changes), files={LOG_FILE: log.encode()}))

    def results(self) -> Results:
        if self._results is None:
            self._results = self.planner.snapshot(self.store)
            self._results.own_metrics = self._own_metrics
        return self._results

    def refresh(self, note: str = "") -> None:
        """Update the terminal, MLflow and `status`, at a pace that stays cheap in large studies."""
        now = time.monotonic()
        if now >= self._next_refresh:
            running = list(self._running.values())
            activity = Activity(note=note, running=running, most_at_once=self._most_at_once)
            publish(self.store, activity)
            self.listener.study_progressed(self.results(), activity)
            self._next_refresh = now + max(1.0, 30 * (time.monotonic() - now))

    def _keep_checkpoint(self, key: str, content: object) -> None:
        try:
            self.checkpoints.write(key, content)
            self._deaths_since_checkpoint[key] = 0
        except OSError as error:
            self._warn_once(
                f"A checkpoint could not be written ({error.strerror}). Training goes on, but an "
                "interrupted trial would lose more."
            )

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.listener.warn(warning)

    def _record(self, outcome: Outcome) -> None:
        key = outcome.record.key
        attempts = self._deaths[key] + (self._deaths_since_checkpoint[key] < MAX_ATTEMPTS)
        record = outcome.record.model_copy(update={"attempts": attempts})
        self._finish(self.store.write_record(record, outcome.curves, outcome.files))

    def _finish(self, record: Record) -> None:
        """Take a record that is in the store."""
        key = record.key
        trial = self.planner.running[key]
        self.checkpoints.discard(key)
        self._running.pop(key, None)
        self._results = None
        self._further.add_to(record, trial.group.dataset)
        search_is_over = self.planner.finish(record)
        if isinstance(trial.group, Search) and trial.candidate:
            result = result_of(trial.group, trial.candidate, self.planner.records)
            if result.status and not trial.repeat:
                self._samplers[trial.group.id].tell(result)
            if search_is_over:
                self._samplers.drop(trial.group)
                self._numbering.write()
        is_main = trial.group.method == self.planner.plan.main.label
        if self._numbering.is_new and is_main and record.status == "complete":
            self._numbering.write(has_result=True)
        self.listener.trial_ended(trial, record)
        for note in self.planner.news():
            self._numbering.write()
            self.listener.warn(note)
        with suppress(Interrupted):  # the engine's next check raises it again, where that is safe
            for derived, scored in derive_ready(
                self.planner, self.keys, self.store, self._blending
            ):
                self._further.add_to(scored, derived.group.dataset)
                self.listener.trial_ended(derived, scored)
        for config in self.planner.plan.configs if search_is_over else ():
            # Its winner's final trials may have been recorded by an earlier run.
            for earlier in filter(None, map(self.planner.records.get, config.keys)):
                self._further.add_to(earlier, config.dataset)
        if self._failures.note(method := trial.group.method, record):
            self.listener.warn(
                f"{method} is set aside, since {LIKE_FAILURES} of its trials failed alike and none "
                f"has succeeded. The other methods go on. Its error: {record.error}"
            )

    def _blending(self, trial: Trial, since: float) -> None:
        self._interrupts.check()
        if time.monotonic() - since > _QUIET_SECONDS and trial.key not in self._long_blends:
            self._long_blends.add(trial.key)
            self.listener.say(f"  choosing the weights: {trial}")

    def _refusal(self, trial: Trial) -> str | None:
        """Say why the method refuses a candidate, as a grid or a stored search can hold one."""
        if not (isinstance(search := trial.group, Search) and trial.candidate):
            return None
        refusal = self.keys.refusal(search.method, params_at(search, trial.candidate.point))
        if refusal and search.method not in self._has_refused:
            self._has_refused.add(search.method)
            self.listener.warn(
                f"{search.method} refuses some points of its space. They count as pruned, and do "
                f"not train. The first is candidate {trial.candidate.number}: {refusal}"
            )
        return refusal


def job_of(trial: Trial, plan: Plan, keys: Keys) -> Job:
    group, candidate = trial.group, trial.candidate
    source, resources = keys.sources[group.dataset], Resources(**plan.study.resources)
    is_alone = resources.max_concurrent == 1
    resources = resources.under(keys.specs[group.method].resources)
    metric = group.metric if isinstance(group, Search) else plan.metric
    record = Record(
        key=trial.key,
        stage=trial.stage,
        status="pruned",  # what it is, if it goes no further
        method=keys.specs[group.method].name,
        params=trial.params,
        condition=trial.condition,
        fold=trial.fold,
        seed=training_seed(plan.seed, trial.fold, trial.repeat),
        search=candidate.search if candidate else None,
        candidate=candidate.number if candidate else None,
        point=candidate.point if candidate else {},
        started=datetime.now(UTC),
        names_digest=source.names_digest,
        fold_digest=source.fold(trial.condition, trial.fold).digest,
    )
    return Job(
        record=record,
        dataset=group.dataset,
        method=group.method,
        fold_digest=record.fold_digest,
        metric=metric,
        own_metric=keys.metrics.get(metric) if candidate else None,
        keep_model=trial.keeps_model(plan),
        prunable=isinstance(group, Search) and group.pruner != "none" and not trial.repeat,
        layout=packed(source.layout(trial.condition, trial.fold)) if source.masks else None,
        run=keys.run,
        gpu_count=math.ceil(resources.gpus or 1),
        needs_torch=keys.specs[group.method].method.uses_torch,
        is_alone=is_alone,
        cpu_only=resources.gpus == 0,
        checkpoint_seconds=resources.checkpoint_seconds,
        timeout=resources.timeout,
    )


def about_variant(warning: str, variant: str) -> str:
    """Name the ablation in its warning, since it may cause that on purpose."""
    return warning if variant == FULL else f"In the variant '{variant}': {warning}"


def _pruned(search: Search, outcome: Outcome, epoch: int) -> Outcome:
    curves = {name: [p for p in points if p[0] <= epoch] for name, points in outcome.curves.items()}
    metric, best = watched_curve(search, curves)
    changes = {
        "status": "pruned",
        "epochs": epoch,
        "validation": {metric: best[-1][1]},
        "diagnostics": {},
        "error": None,
    }
    return Outcome(outcome.record.model_copy(update=changes), curves, finished=True)
