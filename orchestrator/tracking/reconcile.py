"""One pass that brings an experiment in line with the store, writing only what differs."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.records.formats import Configuration, Record, Search
from orchestrator.records.results import Results, Trial
from orchestrator.tracking import artifacts, layout
from orchestrator.tracking.experiment import Experiment, Run
from orchestrator.tracking.layout import (
    FILES_TAG,
    PARENT_TAG,
    RECORD_TAG,
    SUPERSEDED_TAG,
    Heading,
    Live,
    now,
)
from orchestrator.tracking.saved_views import view_tags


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
        self._recorded = [(t, r) for t, r in results.recorded if t.key not in live]

    def steps(self, report: Path | None = None) -> Iterator[None]:
        """The most urgent work first. Files go last, so trouble with them holds up no score."""
        yield from self._close_abandoned()
        self._experiment.set_experiment_tags(view_tags(self._results.plan))
        for live in self._live.values():
            self._write_live(live)
            yield
        for trial, record in self._recorded:
            self._write_record(trial, record)
            yield
        if self._last:
            yield from self._mark_superseded()
        for trial, record in self._recorded:
            run = self._experiment.runs[self._identity(trial)]
            if FILES_TAG in run.tags and not self._last:
                continue
            folder = self._results.store.trial_folder(trial.key)
            if not artifacts.has_trial_files(run, record, folder):
                artifacts.log_trial_files(self._experiment, run, record, folder)
            yield
        if report and report.is_dir():
            self._write_report(report)

    def _close_abandoned(self) -> Iterator[None]:
        """Close what a killed driver left RUNNING and, in the last pass, what this one did."""
        running = [run for run in self._experiment.runs.values() if run.status == "RUNNING"]
        if not self._last:
            trials = [live.trial for live in self._live.values()] + [t for t, _ in self._recorded]
            in_use = {self._identity(trial) for trial in trials}
            in_use |= {heading.identity for heading in self._headings.values()}
            running = [run for run in running if run.identity not in in_use]
        for run in running:
            self._experiment.set_status(run, "KILLED")
            yield
        for run in running:
            if run.tags.get("status") == "running":
                self._experiment.set_tag(run, "status", "interrupted")
                yield

    def _write_live(self, live: Live) -> None:
        experiment = self._experiment
        heading = layout.trial_heading(self._heading(live.trial.group), live.trial)
        tags = {PARENT_TAG: self._parent(live.trial.group).id}
        run = experiment.runs.get(heading.identity)
        if run and RECORD_TAG in run.tags:  # a failed attempt's, whose numbers would stay in it
            experiment.delete(run)
            run = None
        run = run or experiment.create(heading, tags, live.started)
        tags["status"] = "interrupted" if self._last else "running"
        experiment.set_status(run, "KILLED" if self._last else "RUNNING")
        experiment.log(run, heading, layout.curve_points(live.curves), tags)
        experiment.set_tag(run, SUPERSEDED_TAG, None)

    def _write_record(self, trial: Trial, record: Record) -> None:
        experiment = self._experiment
        parent = self._parent(trial.group)
        started = int(record.started.timestamp() * 1000)
        run = experiment.runs.get(self._identity(trial))
        if run is None or run.tags.get(RECORD_TAG) != layout.record_stamp(record):
            heading = layout.trial_heading(self._heading(trial.group), trial)
            curves = self._results.store.read_curves(trial.key)
            points = layout.curve_points(curves) | layout.record_points(record)
            points |= layout.weight_points(trial, record)
            if run and (RECORD_TAG in run.tags or experiment.contradicts(run, points)):
                experiment.delete(run)
                run = None
            run = run or experiment.create(heading, {PARENT_TAG: parent.id}, started)
            experiment.log(run, heading, points, layout.record_tags(heading, record))
            run.history = None  # a large study's curves would fill the driver's memory
        ended = started + int(record.seconds * 1000)
        experiment.set_status(run, layout.RUN_STATUS[record.status], max(ended, run.started))
        experiment.set_tag(run, PARENT_TAG, parent.id)
        experiment.set_tag(run, SUPERSEDED_TAG, None)

    def _parent(self, group: Search | Configuration) -> Run:
        heading = self._heading(group)
        if heading.identity not in self._parents:
            self._parents[heading.identity] = self._write_parent(group, heading)
        return self._parents[heading.identity]

    def _write_parent(self, group: Search | Configuration, heading: Heading) -> Run:
        experiment = self._experiment
        outcome = layout.outcome_of(group, self._results)
        busy = any(self._heading(v.trial.group) == heading for v in self._live.values())
        finished = outcome.finished and not busy
        # Statistics wait for the last fold: MLflow draws a metric with one point as a bar.
        metrics = outcome.metrics if finished or self._last else {}
        run = experiment.runs.get(heading.identity)
        if run and metrics and not run.metrics.keys() <= metrics.keys():
            experiment.delete(
                run
            )  # a standard deviation cannot be taken back when one fold is left
            run = None
        run = run or experiment.create(heading, {}, now())
        points = {}
        if metrics and metrics != run.metrics:
            step = 1 + max((step for _, step in experiment.history(run)), default=-1)
            points = {(name, step): value for name, value in metrics.items()}
        experiment.log(run, heading, points, outcome.tags)
        if finished:
            experiment.set_status(run, "FAILED" if outcome.failed else "FINISHED")
        else:
            experiment.set_status(run, "KILLED" if self._last else "RUNNING")
        experiment.set_tag(run, SUPERSEDED_TAG, None)
        return run

    def _mark_superseded(self) -> Iterator[None]:
        included = {self._identity(trial) for trial in self._results.planned}
        included |= {self._identity(live.trial) for live in self._live.values()}
        included |= {heading.identity for heading in (*self._headings.values(), layout.REPORT)}
        for identity, run in self._experiment.runs.items():
            self._experiment.set_tag(run, SUPERSEDED_TAG, None if identity in included else "true")
            yield

    def _write_report(self, folder: Path) -> None:
        experiment = self._experiment
        run = experiment.runs.get(layout.REPORT.identity)
        run = run or experiment.create(layout.REPORT, {}, now())
        experiment.set_status(run, "FINISHED")
        artifacts.log_report(experiment, run, folder)

    def _heading(self, group: Search | Configuration) -> Heading:
        if id(group) not in self._headings:
            self._headings[id(group)] = layout.parent_heading(group)
        return self._headings[id(group)]

    def _identity(self, trial: Trial) -> str:
        return layout.trial_identity(self._heading(trial.group), trial)
