"""One pass that brings an experiment in line with the store, writing only what differs."""

import math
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
from orchestrator.tracking import artifacts, candidates, layout, privacy
from orchestrator.tracking.experiment import Experiment, Run, is_refusal
from orchestrator.tracking.layout import (
    CURVES_TAG,
    FILES_TAG,
    NAME_TAG,
    NOTE_TAG,
    PARENT_TAG,
    RECORD_TAG,
    SUPERSEDED_NAME,
    SUPERSEDED_TAG,
    VERSION_TAG,
    Heading,
    Live,
    now,
)
from orchestrator.tracking.progress import PROGRESS, progress_of
from orchestrator.tracking.saved_views import OPTIONAL_VIEWS, view_tags


class Pass:
    """Its steps yield between runs, where the caller may stop. A later pass takes up the rest.

    In the last pass no step leaves a run RUNNING.
    """

    def __init__(
        self, experiment: Experiment, results: Results, live: Mapping[str, Live], *, last: bool
    ) -> None:
        self._experiment = experiment
        self._results = results
        self._live = live
        self._last = last
        self._headings: dict[int, Heading] = {}  # by id(group), since groups cannot be hashed
        self._parents: dict[str, Run] = {}
        self._winners = candidates.winners(results.plan)
        self._versions = {m.label: f"v{m.version}" for m in results.plan.methods if m.version}
        self._recorded = [(t, r) for t, r in results.recorded if t.key not in live]
        self._records_under: dict[str, list[Record]] = {}  # by their parent's identity
        for trial, record in self._recorded:
            self._records_under.setdefault(self._heading(trial.group).identity, []).append(record)
        # Only the last pass looks again at what is settled, so a trial's cost stays flat.
        self._due = [
            (trial, record)
            for trial, record in self._recorded
            if last or experiment.settled.get(self._identity(trial)) != self._state(trial, record)
        ]

    def steps(self, report: Path | None = None) -> Iterator[None]:
        """The most urgent work first. Files go last, so trouble with them holds up no score."""
        yield from self._close_abandoned()
        self._write_progress()
        views = view_tags(self._results.plan)
        self._experiment.set_experiment_tags(views)
        self._experiment.drop_experiment_tags(OPTIONAL_VIEWS, but=views)
        self._experiment.drop_note(PROGRESS)  # it would stand still beside the run
        if not (self._last or self._experiment.is_sorted_out):  # or old and new results would mix
            yield from self._mark_superseded()
            yield from self._describe_models()
            self._experiment.is_sorted_out = True
        for live in self._live.values():
            if self._identity(live.trial) not in self._experiment.refused:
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
        for trial, record in self._due:
            if self._identity(trial) not in self._experiment.refused:
                with self._passing_over_refusal(self._identity(trial), str(trial)):
                    self._write_files(trial, record)
            self._experiment.settled[self._identity(trial)] = self._state(trial, record)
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
            in_use |= {heading.identity for heading in (*self._headings.values(), layout.PROGRESS)}
            running = [run for run in running if run.identity not in in_use]
        for run in running:
            self._experiment.set_status(run, "KILLED")
            yield
        for run in running:
            if run.tags.get("status") == "running":
                self._experiment.set_tag(run, "status", "interrupted")
                yield

    def _write_progress(self) -> None:
        experiment = self._experiment
        name, status = progress_of(self._results, is_running=not self._last)
        records = {record.key: record for _, record in self._results.recorded}.values()
        run = experiment.runs.get(layout.PROGRESS.identity)
        run = run or self._create(
            layout.PROGRESS, {}, min(map(layout.start_of, records), default=now())
        )
        experiment.set_tag(run, NAME_TAG, name)
        experiment.set_status(run, status, layout.duration_of(records))

    def _write_live(self, live: Live) -> None:
        experiment = self._experiment
        heading = layout.trial_heading(self._heading(live.trial.group), live.trial)
        tags = {PARENT_TAG: self._parent(live.trial.group).id}
        run = experiment.runs.get(heading.identity)
        if run and RECORD_TAG in run.tags:  # a failed attempt's, whose numbers would stay in it
            experiment.delete(run)
            run = None
        run = run or self._create(heading, tags, live.started)
        tags["status"] = "interrupted" if self._last else "running"
        experiment.set_status(run, "KILLED" if self._last else "RUNNING", now() - live.started)
        experiment.log(run, heading, layout.curve_points(live.curves), tags)
        self._include(run)

    def _write_record(self, trial: Trial, record: Record) -> None:
        experiment = self._experiment
        if not experiment.takes_private_values:
            record = privacy.public_record(record, experiment.has_tiny_folds)
        parent = self._parent(trial.group)
        heading = layout.trial_heading(self._heading(trial.group), trial)
        run, row = experiment.runs.get(self._identity(trial)), self._write_candidate(trial, parent)
        if run is None or run.tags.get(RECORD_TAG) != layout.record_stamp(record):
            curves = self._results.store.read_curves(trial.key)
            points = layout.curve_points(curves) | layout.record_points(record)
            points |= layout.weight_points(trial, record)
            points |= {(k, 0): value for k, value in layout.searched_values(record.point).items()}
            if run and (RECORD_TAG in run.tags or experiment.contradicts(run, points)):
                experiment.delete(run)
                run = None
            run = run or self._create(heading, {PARENT_TAG: parent.id}, layout.start_of(record))
            tags = {name: value for name, value in row.items() if value}
            experiment.log(run, heading, points, tags | layout.record_tags(heading, record))
            run.history = None  # a large study's curves would fill the driver's memory
        experiment.log(run, heading, {}, {})  # any parameter that it lacks
        # A metric that the study has dropped, or that is no longer defined, cannot be removed.
        dropped = [
            key for key in run.metrics if self._last and key.startswith(layout.SCORE_PREFIXES)
        ]
        values = layout.score_values(record) | layout.searched_values(record.point)
        experiment.revise(run, dict.fromkeys(dropped, math.nan) | values)
        experiment.set_status(run, layout.RUN_STATUS[record.status], layout.duration_of([record]))
        error = layout.safe_text(record.error) if record.error else None
        for name, value in (row | {PARENT_TAG: parent.id, "error": error}).items():
            experiment.set_tag(run, name, value)
        self._include(run)

    def _write_candidate(self, trial: Trial, parent: Run) -> dict[str, str | None]:
        """Write its row of the Search view. Where the trial's own run is that, return its tags."""
        search, candidate, experiment = trial.group, trial.candidate, self._experiment
        if not (isinstance(search, Search) and candidate and trial.key in candidate.keys):
            return {}
        result, above = result_of(search, candidate, self._results.records), self._heading(search)
        row = candidates.row_tags(above, result, self._is_winner(trial))
        if search.folds == 1 or result.score is None:
            return row
        heading = candidates.heading(above, search, result)
        records = [self._results.records[k] for k in candidate.keys if k in self._results.records]
        run = experiment.runs.get(heading.identity)
        run = run or self._create(heading, {}, min(map(layout.start_of, records)))
        mean = {layout.safe_key(f"val.{search.metric}"): result.score}
        experiment.log(run, heading, {}, {})
        experiment.revise(run, mean | layout.searched_values(candidate.point))
        for name, value in (row | {PARENT_TAG: parent.id}).items():
            experiment.set_tag(run, name, value)
        experiment.set_status(run, "FINISHED", layout.duration_of(records))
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
        heading = self._heading(group)
        if heading.identity not in self._parents:
            self._parents[heading.identity] = self._write_parent(group, heading)
        return self._parents[heading.identity]

    def _write_parent(self, group: Search | Configuration, heading: Heading) -> Run:
        experiment = self._experiment
        outcome = layout.outcome_of(group, self._results)
        busy = [v for v in self._live.values() if self._heading(v.trial.group) == heading]
        finished = outcome.finished and not busy
        # Statistics wait for the last fold: MLflow draws a metric with one point as a bar.
        metrics = outcome.metrics if finished or self._last else {}
        run = experiment.runs.get(heading.identity)
        averaged = self._averaged(group) if finished else []
        stamp = digest(averaged)
        held = {k: v for k, v in run.metrics.items() if not k.startswith("curve.")} if run else {}
        has_curves = run and len(held) < len(run.metrics)
        # Nothing can be taken back: not a curve, nor a standard deviation when one fold is left.
        if run and (
            (metrics and not held.keys() <= metrics.keys())
            or (finished and has_curves and run.tags.get(CURVES_TAG) != stamp)
        ):
            experiment.delete(run)
            run, held = None, {}
        records = self._records_under.get(heading.identity, [])
        starts = [*map(layout.start_of, records), *(live.started for live in busy)]
        is_new, run = run is None, run or self._create(heading, {}, min(starts))
        points, tags = {}, outcome.tags
        if metrics and metrics != held:
            steps = (step for name, step in experiment.history(run) if name in held)
            step = 1 + max(steps, default=-1)
            points = {(name, step): value for name, value in metrics.items()}
        if averaged and run.tags.get(CURVES_TAG) != stamp:
            curves = list(map(self._results.store.read_curves, averaged))
            points, tags = points | layout.mean_curve_points(curves), tags | {CURVES_TAG: stamp}
        experiment.log(run, heading, points, tags)
        run.history = None if finished else run.history
        mean = run.metrics.get(layout.safe_key(f"{self._results.plan.metric}.mean"))
        experiment.set_tag(run, layout.RANK_TAG, None if mean is None else layout.order_text(mean))
        for trial in trials_of(group) if is_new else ():  # they may name the run that was replaced
            if child := experiment.runs.get(self._identity(trial)):
                experiment.set_tag(child, PARENT_TAG, run.id)
        if finished:
            status = "FAILED" if outcome.failed else "FINISHED"
        else:
            status = "KILLED" if self._last else "RUNNING"
        experiment.set_status(run, status, layout.duration_of(records))
        self._include(run)
        return run

    def _averaged(self, group: Search | Configuration) -> list[str]:
        """The trials whose mean curves a finished parent shows: those behind its statistics."""
        keys = group.keys if isinstance(group, Configuration) else []
        return [key for key in keys if self._results.records[key].status == "complete"]

    def _write_ratio_curves(self) -> Iterator[None]:
        for heading, points in layout.ratio_curves(self._results):
            with self._passing_over_refusal(heading.identity, heading.name):
                run = self._experiment.runs.get(heading.identity)
                run = run or self._create(heading, {}, now())
                if run.status != "FINISHED":
                    self._experiment.log(run, heading, points, {})
                    self._experiment.set_status(run, "FINISHED", 0)
            yield

    def _mark_superseded(self) -> Iterator[None]:
        included = {self._identity(trial) for trial in self._results.planned}
        included |= {
            candidates.identity(self._heading(trial.group), trial.candidate.number)
            for trial in self._results.planned
            if trial.candidate
        }
        included |= {self._identity(live.trial) for live in self._live.values()}
        curves = (heading for heading, _ in layout.ratio_curves(self._results))
        headings = (*self._headings.values(), *curves, layout.REPORT, layout.PROGRESS)
        included |= {heading.identity for heading in headings}
        notes = {v.name: v.runs.note for v in read_versions(self._results.store).values()}
        for identity, run in self._experiment.runs.items():
            if identity in included:
                self._include(run)
            else:
                self._set_superseded(run, True)
            if note := notes.get(run.tags.get(VERSION_TAG, "")):
                with self._passing_over_refusal(f"{identity}/note", "a version's note"):
                    self._experiment.set_tag(run, "note", layout.safe_text(note))
            yield

    def _create(self, heading: Heading, tags: dict[str, str], started: int) -> Run:
        version = self._versions.get(heading.tags.get("method", ""))
        return self._experiment.create(
            heading, tags | ({VERSION_TAG: version} if version else {}), started
        )

    def _include(self, run: Run) -> None:
        """A version gets its number with its first result, which may be after its runs began."""
        if version := self._versions.get(run.tags.get("method", "")):
            self._experiment.set_tag(run, VERSION_TAG, version)
        self._set_superseded(run, False)

    def _set_superseded(self, run: Run, is_superseded: bool) -> None:
        name = run.tags.get(NAME_TAG, "").removeprefix(SUPERSEDED_NAME)
        name = (SUPERSEDED_NAME + name)[: layout.MAX_NAME] if is_superseded else name
        self._experiment.set_tag(run, NAME_TAG, name or None)
        self._experiment.set_tag(run, SUPERSEDED_TAG, "true" if is_superseded else None)

    def _write_report(self, folder: Path) -> None:
        experiment = self._experiment
        run = experiment.runs.get(layout.REPORT.identity)
        run = run or self._create(layout.REPORT, {}, now())
        experiment.set_tag(run, NOTE_TAG, run.tags.get(NOTE_TAG) or layout.REPORT_NOTE)
        experiment.set_status(run, "FINISHED", 0)
        artifacts.log_report(experiment, run, folder)

    def _heading(self, group: Search | Configuration) -> Heading:
        if id(group) not in self._headings:
            heading, version = layout.parent_heading(group), self._versions.get(group.method)
            taken = self._experiment.runs.get(heading.identity)
            theirs = taken.tags.get(VERSION_TAG) if taken else None
            # Two versions may come to the same final trials. Each then has runs of its own.
            if isinstance(group, Configuration) and version and theirs not in (None, version):
                heading = replace(heading, identity=f"{heading.identity}-{version}")
            self._headings[id(group)] = heading
        return self._headings[id(group)]

    def _identity(self, trial: Trial) -> str:
        return layout.trial_identity(self._heading(trial.group), trial)
