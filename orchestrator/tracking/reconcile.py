"""One pass that brings an experiment in line with the store, writing only what differs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.records.candidates import result_of
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, Record, Search
from orchestrator.records.results import Results, Trial, trials_of
from orchestrator.records.store import CODE_FOLDER
from orchestrator.records.versions import read_versions
from orchestrator.tracking import artifacts, metrics, privacy, runs
from orchestrator.tracking.experiment import Experiment, Run, is_refusal
from orchestrator.tracking.runs import PROGRESS_PREFIX, LiveTrial, RunSpec, now, progress_of
from orchestrator.tracking.saved_views import OPTIONAL_VIEWS, view_tags
from orchestrator.tracking.tags import (
    CURVES_TAG,
    FILES_TAG,
    MAX_NAME,
    NAME_TAG,
    NOTE_TAG,
    PARENT_TAG,
    RANK_TAG,
    RECORD_TAG,
    SUPERSEDED_NAME,
    SUPERSEDED_TAG,
    VERSION_TAG,
    order_text,
    safe_key,
    safe_text,
)


class Pass:
    """One pass over the study. After the last one, no run is left RUNNING."""

    def __init__(
        self, experiment: Experiment, results: Results, live: Mapping[str, LiveTrial], *, last: bool
    ) -> None:
        self._experiment = experiment
        self._results = results
        self._live = live
        self._last = last
        self._specs: dict[int, RunSpec] = {}  # by id(group), since groups cannot be hashed
        self._parents: dict[str, Run] = {}
        self._winners = {
            (won.search, won.winner)
            for config in results.plan.configs
            for won in config.winners.values()
        }
        self._versions = {m.label: f"v{m.version}" for m in results.plan.methods if m.version}
        self._recorded = [(t, r) for t, r in results.recorded if t.key not in live]
        self._records_under: dict[str, list[Record]] = defaultdict(list)  # by parent's identity
        for trial, record in self._recorded:
            self._records_under[self._spec(trial.group).identity].append(record)
        # Only the last pass looks again at what is written, so a trial's cost stays flat.
        self._due = [
            (trial, record)
            for trial, record in self._recorded
            if last or experiment.written.get(self._identity(trial)) != self._state(trial, record)
        ]

    def steps(self, report: Path | None = None) -> Iterator[None]:
        """Do the most urgent work first, and yield between runs, where the caller may stop."""
        experiment = self._experiment
        yield from self._close_abandoned()
        self._write_progress()
        views = view_tags(self._results.plan)
        experiment.set_experiment_tags(views)
        experiment.drop_experiment_tags(OPTIONAL_VIEWS, but=views)
        experiment.drop_note(PROGRESS_PREFIX)  # it would stand still beside the run
        if not (self._last or experiment.has_marked_superseded):  # so old and new results never mix
            yield from self._mark_superseded()
            yield from self._describe_models()
            experiment.has_marked_superseded = True
        for live in self._live.values():
            if self._identity(live.trial) not in experiment.refused:
                with self._passing_over_refusal(self._identity(live.trial), str(live.trial)):
                    self._write_live(live)
            yield
        for trial, record in self._due:
            with self._passing_over_refusal(self._identity(trial), str(trial)):
                self._write_record(trial, record)
            yield
        if self._last:
            yield from self._write_ratio_curves()
            yield from self._mark_superseded()
        for trial, record in self._due:  # last, so that trouble with files holds up no score
            if self._identity(trial) not in experiment.refused:
                with self._passing_over_refusal(self._identity(trial), str(trial)):
                    self._write_files(trial, record)
            experiment.written[self._identity(trial)] = self._state(trial, record)
            yield
        if self._last:
            yield from self._describe_models()
            yield from self._close_abandoned()  # a refusal may have left a run half written
        if report and report.is_dir():
            self._write_report(report)

    @contextmanager
    def _passing_over_refusal(self, identity: str, name: str) -> Iterator[None]:
        """Note a run that MLflow refuses, so that it holds up no other."""
        self._experiment.refused.pop(identity, None)
        try:
            yield
        except Exception as error:
            # A write to a run that the user has deleted is refused too. A new index mends that.
            if not (is_refusal(error) and self._experiment.is_fresh):
                raise
            self._experiment.refused[identity] = name, error

    def _close_abandoned(self) -> Iterator[None]:
        """Close what a killed driver left RUNNING and, in the last pass, what this one did."""
        running = [run for run in self._experiment.runs.values() if run.status == "RUNNING"]
        if not self._last:
            trials = [live.trial for live in self._live.values()] + [t for t, _ in self._due]
            in_use = {self._identity(trial) for trial in trials}
            in_use |= {spec.identity for spec in (*self._specs.values(), runs.PROGRESS)}
            running = [run for run in running if run.identity not in in_use]
        for run in running:
            self._experiment.set_status(run, "KILLED")
            yield
        for run in running:
            if run.tags.get("status") == "running":
                self._experiment.set_tag(run, "status", "interrupted")
                yield

    def _write_progress(self) -> None:
        name, status = progress_of(self._results, is_running=not self._last)
        records = {record.key: record for _, record in self._results.recorded}.values()
        run = self._run(runs.PROGRESS, min(map(runs.start_of, records), default=now()))
        self._experiment.set_tag(run, NAME_TAG, name)
        self._experiment.set_status(run, status, runs.duration_of(records))

    def _write_live(self, live: LiveTrial) -> None:
        experiment = self._experiment
        spec = runs.trial_spec(self._spec(live.trial.group), live.trial)
        parent, failed = self._parent(live.trial.group), experiment.runs.get(spec.identity)
        if failed and RECORD_TAG in failed.tags:  # that attempt's numbers would stay in the run
            experiment.delete(failed)
        run = self._run(spec, live.started, parent)
        tags = {PARENT_TAG: parent.id, "status": "interrupted" if self._last else "running"}
        experiment.set_status(run, "KILLED" if self._last else "RUNNING", now() - live.started)
        experiment.log(run, spec, metrics.curve_points(live.curves), tags)
        self._include(run)

    def _write_record(self, trial: Trial, record: Record) -> None:
        experiment = self._experiment
        if not experiment.takes_private_values:
            record = privacy.public_record(record, experiment.has_tiny_folds)
        parent = self._parent(trial.group)
        spec = runs.trial_spec(self._spec(trial.group), trial)
        run, row = experiment.runs.get(self._identity(trial)), self._write_candidate(trial, parent)
        if run is None or run.tags.get(RECORD_TAG) != runs.record_stamp(record):
            points = metrics.trial_points(trial, record, self._results.store.read_curves(trial.key))
            if run and (RECORD_TAG in run.tags or experiment.contradicts(run, points)):
                experiment.delete(run)
            run = self._run(spec, runs.start_of(record), parent)
            tags = {name: value for name, value in row.items() if value}
            experiment.log(run, spec, points, tags | runs.record_tags(spec, record))
            run.history = None  # a large study's curves would fill the driver's memory
        experiment.log(run, spec, {}, {})  # any parameter that it lacks
        # A metric that the study has dropped, or that is no longer defined, cannot be removed.
        dropped = [key for key in run.metrics if key.startswith(metrics.SCORE_PREFIXES)]
        values = metrics.score_values(record) | metrics.searched_values(record.point)
        experiment.revise(run, dict.fromkeys(dropped if self._last else [], math.nan) | values)
        experiment.set_status(run, runs.RUN_STATUS[record.status], runs.duration_of([record]))
        error = safe_text(record.error) if record.error else None
        experiment.set_tags(run, row | {PARENT_TAG: parent.id, "error": error})
        self._include(run)

    def _write_candidate(self, trial: Trial, parent: Run) -> dict[str, str | None]:
        """Write its row of the Search view. Where the trial's own run is that, return its tags."""
        search, candidate, experiment = trial.group, trial.candidate, self._experiment
        if not (isinstance(search, Search) and candidate and trial.key in candidate.keys):
            return {}
        result, above = result_of(search, candidate, self._results.records), self._spec(search)
        row = runs.candidate_tags(above, result, self._is_winner(trial))
        if search.folds == 1 or result.score is None:
            return row
        spec = runs.candidate_spec(above, search, result)
        records = [self._results.records[k] for k in candidate.keys if k in self._results.records]
        run = self._run(spec, min(map(runs.start_of, records)))
        mean = {safe_key(f"val.{search.metric}"): result.score}
        experiment.log(run, spec, {}, {})
        experiment.revise(run, mean | metrics.searched_values(candidate.point))
        experiment.set_tags(run, row | {PARENT_TAG: parent.id})
        experiment.set_status(run, "FINISHED", runs.duration_of(records))
        self._include(run)
        return {}

    def _write_files(self, trial: Trial, record: Record) -> None:
        experiment, store = self._experiment, self._results.store
        run, folder = experiment.runs[self._identity(trial)], store.trial_folder(trial.key)
        if FILES_TAG in run.tags and not self._last:
            return
        if not artifacts.has_trial_files(experiment, run, record, folder):
            methods = (m for m in self._results.plan.methods if m.label == trial.group.method)
            code = next((m.source_digest for m in methods), None)
            user_code = store.folder / CODE_FOLDER / code if code else None
            artifacts.log_trial_files(experiment, run, record, folder, user_code)
            artifacts.describe_model(experiment, run, record, folder)

    def _describe_models(self) -> Iterator[None]:
        for run in self._experiment.runs.values():
            if record := self._results.records.get(run.tags.get("trial_key", "")):
                folder = self._results.store.trial_folder(record.key)
                artifacts.describe_model(self._experiment, run, record, folder)
                yield

    def _state(self, trial: Trial, record: Record) -> object:
        return record.started, self._is_winner(trial), self._versions.get(trial.group.method)

    def _is_winner(self, trial: Trial) -> bool:
        search, candidate = trial.group, trial.candidate
        if not (candidate and isinstance(search, Search)):
            return False
        return (search.id, candidate.number) in self._winners

    def _parent(self, group: Search | Configuration) -> Run:
        spec = self._spec(group)
        if spec.identity not in self._parents:
            self._parents[spec.identity] = self._write_parent(group, spec)
        return self._parents[spec.identity]

    def _write_parent(self, group: Search | Configuration, spec: RunSpec) -> Run:
        experiment = self._experiment
        outcome = runs.outcome_of(group, self._results)
        busy = [v for v in self._live.values() if self._spec(v.trial.group) == spec]
        finished = outcome.finished and not busy
        # Statistics wait for the last fold: MLflow draws a metric with one point as a bar.
        values = outcome.metrics if finished or self._last else {}
        run = experiment.runs.get(spec.identity)
        averaged = self._averaged(group) if finished else []
        stamp = digest(averaged)
        held = {k: v for k, v in run.metrics.items() if not k.startswith("curve.")} if run else {}
        has_curves = run and len(held) < len(run.metrics)
        # Nothing can be taken back: not a curve, nor a standard deviation when one fold is left.
        if run and (
            (values and not held.keys() <= values.keys())
            or (finished and has_curves and run.tags.get(CURVES_TAG) != stamp)
        ):
            experiment.delete(run)
            run, held = None, {}
        records = self._records_under[spec.identity]
        starts = [*map(runs.start_of, records), *(live.started for live in busy)]
        is_new, run = run is None, self._run(spec, min(starts))
        points, tags = {}, outcome.tags
        if values and values != held:
            steps = (step for name, step in experiment.history(run) if name in held)
            step = 1 + max(steps, default=-1)
            points = {(name, step): value for name, value in values.items()}
        if averaged and run.tags.get(CURVES_TAG) != stamp:
            curves = list(map(self._results.store.read_curves, averaged))
            points, tags = points | metrics.mean_curve_points(curves), tags | {CURVES_TAG: stamp}
        experiment.log(run, spec, points, tags)
        run.history = None if finished else run.history
        mean = run.metrics.get(safe_key(f"{self._results.plan.metric}.mean"))
        experiment.set_tag(run, RANK_TAG, None if mean is None else order_text(mean))
        for trial in trials_of(group) if is_new else ():  # they may name the run that was replaced
            if child := experiment.runs.get(self._identity(trial)):
                experiment.set_tag(child, PARENT_TAG, run.id)
        if finished:
            status = "FAILED" if outcome.failed else "FINISHED"
        else:
            status = "KILLED" if self._last else "RUNNING"
        experiment.set_status(run, status, runs.duration_of(records))
        self._include(run)
        return run

    def _averaged(self, group: Search | Configuration) -> list[str]:
        """List the trials whose mean curves a finished parent shows: those of its statistics."""
        keys = group.keys if isinstance(group, Configuration) else []
        return [key for key in keys if self._results.records[key].status == "complete"]

    def _write_ratio_curves(self) -> Iterator[None]:
        for spec, points in runs.ratio_curves(self._results):
            with self._passing_over_refusal(spec.identity, spec.name):
                run = self._run(spec, now())
                if run.status != "FINISHED":
                    self._experiment.log(run, spec, points, {})
                    self._experiment.set_status(run, "FINISHED", 0)
            yield

    def _mark_superseded(self) -> Iterator[None]:
        included = {self._identity(trial) for trial in self._results.planned}
        included |= {
            runs.candidate_identity(self._spec(trial.group), trial.candidate.number)
            for trial in self._results.planned
            if trial.candidate
        }
        included |= {self._identity(live.trial) for live in self._live.values()}
        curves = (spec for spec, _ in runs.ratio_curves(self._results))
        specs = (*self._specs.values(), *curves, runs.REPORT, runs.PROGRESS)
        included |= {spec.identity for spec in specs}
        notes = {v.name: v.runs.note for v in read_versions(self._results.store).values()}
        for identity, run in self._experiment.runs.items():
            if identity in included:
                self._include(run)
            else:
                self._set_superseded(run, True)
            if note := notes.get(run.tags.get(VERSION_TAG, "")):
                with self._passing_over_refusal(f"{identity}/note", "a version's note"):
                    self._experiment.set_tag(run, "note", safe_text(note))
            yield

    def _run(self, spec: RunSpec, started: int, parent: Run | None = None) -> Run:
        """Find a run, or else create it."""
        if run := self._experiment.runs.get(spec.identity):
            return run
        version = self._versions.get(spec.tags.get("method", ""))
        tags = {PARENT_TAG: parent.id if parent else None, VERSION_TAG: version}
        return self._experiment.create(spec, {k: v for k, v in tags.items() if v}, started)

    def _include(self, run: Run) -> None:
        """Mark a run as current. Its version may have got its number only after it began."""
        if version := self._versions.get(run.tags.get("method", "")):
            self._experiment.set_tag(run, VERSION_TAG, version)
        self._set_superseded(run, False)

    def _set_superseded(self, run: Run, is_superseded: bool) -> None:
        name = run.tags.get(NAME_TAG, "").removeprefix(SUPERSEDED_NAME)
        name = (SUPERSEDED_NAME + name)[:MAX_NAME] if is_superseded else name
        self._experiment.set_tag(run, NAME_TAG, name or None)
        self._experiment.set_tag(run, SUPERSEDED_TAG, "true" if is_superseded else None)

    def _write_report(self, folder: Path) -> None:
        experiment, run = self._experiment, self._run(runs.REPORT, now())
        experiment.set_tag(run, NOTE_TAG, run.tags.get(NOTE_TAG) or runs.REPORT_NOTE)
        experiment.set_status(run, "FINISHED", 0)
        artifacts.log_report(experiment, run, folder)

    def _spec(self, group: Search | Configuration) -> RunSpec:
        if id(group) not in self._specs:
            spec, version = runs.parent_spec(group), self._versions.get(group.method)
            taken = self._experiment.runs.get(spec.identity)
            theirs = taken.tags.get(VERSION_TAG) if taken else None
            # Two versions may come to the same final trials. Each then has runs of its own.
            if isinstance(group, Configuration) and version and theirs not in (None, version):
                spec = replace(spec, identity=f"{spec.identity}-{version}")
            self._specs[id(group)] = spec
        return self._specs[id(group)]

    def _identity(self, trial: Trial) -> str:
        return runs.trial_identity(self._spec(trial.group), trial)
