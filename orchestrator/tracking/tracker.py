"""Passes over one study's experiment, and `sync`, which makes one in the foreground."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lmvcat.errors import LmvcatError
from orchestrator.records.activity import publish, was_killed
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.study.passwords import redact, scrub, with_password
from orchestrator.tracking.database import has_sync_stamp, prepare_database, write_sync_stamp
from orchestrator.tracking.privacy import FEWEST_TESTED
from orchestrator.tracking.quiet import quieten_mlflow
from orchestrator.tracking.runs import LiveTrial
from orchestrator.tracking.uris import Refused, own_database

if TYPE_CHECKING:
    from orchestrator.tracking.experiment import Experiment


class TrackerError(LmvcatError):
    """MLflow could not be reached, or refused a write."""


def sync(results: Results, uri: str, warn: Callable[[str], None]) -> int:
    """Bring MLflow up to date while no driver runs, and count the runs that this changed."""
    report = results.store.folder / "report"
    if has_sync_stamp(results, uri, report):
        return 0
    quieten_mlflow()
    tracker = Tracker(uri, results.store, warn)
    while True:
        changed_before = len(tracker.changed)
        try:
            for _ in tracker.steps(results, {}, last=True, report=report):
                pass
            return len(tracker.changed)
        except Exception as error:  # MLflow lets through whatever its back ends raise
            trouble = tracker.disconnect(error)
        # Raised out here, so that the error with the password in it is not attached.
        if len(tracker.changed) == changed_before:
            raise TrackerError(
                f"{trouble} No result is lost: fix that, then run `lmvcat-sweep sync` again."
            )


def sync_if_killed(store: Store, uri: str, say: Callable[[str], None]) -> None:
    """End the runs of a driver that died, which MLflow would show as running for ever."""
    if not was_killed(store):
        return
    try:
        with store.lock():
            publish(store, None)
            sync(Results.load(store), uri, say)
        say(f"The driver of '{store.name}' has died, so MLflow now shows the study as stopped.")
    except LmvcatError as error:
        if not was_killed(store):  # or else a new driver has the lock, and tidies up itself
            say(str(error))


class Tracker:
    """The connection to one study's experiment, opened afresh after every error."""

    def __init__(self, uri: str, store: Store, warn: Callable[[str], None]) -> None:
        self._uri = with_password(uri)
        self._store = store
        self._warn = warn
        self._pages_seen = 0
        self._failures = 0  # since the last write
        self.experiment: Experiment | None = None
        self.changed: set[str] = set()
        self._is_preparing = False  # slow, but local, so it is no sign of a stalled server
        self.just_opened = False
        self.is_refused = False  # so that trying again is of no use

    @property
    def is_busy(self) -> bool:
        """Tell whether a long step runs that is no stall. An upload has its own limit, twice."""
        is_uploading = self.experiment is not None and self.experiment.is_uploading
        return self._is_preparing or (is_uploading and self._failures < 2)

    def steps(
        self, results: Results, live: dict[str, LiveTrial], *, last: bool, report: Path | None
    ) -> Iterator[bool]:
        """Make one pass. Each step yields whether it got further than any pass before it."""
        from orchestrator.tracking.experiment import Experiment
        from orchestrator.tracking.reconcile import Pass

        self.just_opened = self.experiment is None
        if self.experiment is None:
            self._prepare_database()
            experiment = Experiment(self._uri, results, self.changed)
            for page, _ in enumerate(experiment.read_runs(), start=1):
                yield page > self._pages_seen
                self._pages_seen = max(page, self._pages_seen)
            self.experiment = experiment
        experiment = self.experiment
        experiment.is_fresh = self.just_opened
        writes = experiment.writes
        for _ in Pass(experiment, results, live, last=last).steps(report if last else None):
            if experiment.writes > writes:
                self._failures = 0
            yield experiment.writes > writes
            writes = experiment.writes
        if last:
            for notice in self._notices(experiment):
                self._warn(notice)
        # An older index would miss what others have changed.
        if last and self.just_opened and not experiment.refused:
            write_sync_stamp(results, self._uri, report)

    def _notices(self, experiment: "Experiment") -> Iterator[str]:
        """Say what MLflow lacks after a whole pass, and why."""
        if experiment.held_back:
            yield (
                f"The models of {', '.join(sorted(experiment.held_back))} may hold training rows "
                "or labels, so they stay in the study's folder. To send them to this MLflow, run "
                "the study with tracking.private_data=true."
            )
        if experiment.has_tiny_folds and not experiment.takes_private_values:
            yield (
                f"A fold tests fewer than {FEWEST_TESTED} rows or subjects, so its scores would "
                "give their labels away. This MLflow gets their means, and of the report only "
                "summary.csv. To send the rest, run the study with tracking.private_data=true."
            )
        if experiment.refused:
            (name, error), *others = experiment.refused.values()
            more = f" and {len(others):,} more" if others else ""
            yield (
                f"MLflow refused the run for {name}{more} ({_cause(error, self._uri)}). The other "
                "runs are written, and the report has every result."
            )

    def reopen(self) -> None:
        self.experiment, self._pages_seen = None, 0

    def disconnect(self, error: Exception) -> str:
        """Forget the index after an error, and return the error as a sentence with no password."""
        self.experiment, self._failures = None, self._failures + 1
        cause = _cause(error, self._uri)
        is_forbidden = cause == "error code 403" or "PERMISSION_DENIED" in cause
        self.is_refused = is_forbidden or isinstance(error, Refused)
        advice = " If the experiment is another user's, name your own with tracking.experiment."
        trouble = f"Cannot write to MLflow at {redact(self._uri)} ({cause})."
        return trouble + advice if is_forbidden else trouble

    def _prepare_database(self) -> None:
        if path := own_database(self._uri, self._store.out):
            self._is_preparing = True
            try:
                prepare_database(path, self._warn)
            finally:
                self._is_preparing = False


def _cause(error: Exception, uri: str) -> str:
    reason = scrub(str(error), uri).partition("[SQL:")[0]
    text = " ".join(reason.split()) or type(error).__name__
    # An HTTP error comes wrapped in four others, and only the innermost says anything.
    known = re.search(r"\[Errno -?\d+\] ([\w ]+)|(Read timed out)|(error code \d+)", text)
    return known[known.lastindex or 0] if known and "API request" in text else text[:400]
