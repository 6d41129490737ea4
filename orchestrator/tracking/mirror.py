"""Copying a study to MLflow beside its driver."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from orchestrator.records.formats import Curves, Record
from orchestrator.records.results import Results, Trial
from orchestrator.records.store import Store
from orchestrator.study.passwords import redact
from orchestrator.tracking.quiet import quieten_mlflow
from orchestrator.tracking.runs import LiveTrial, now
from orchestrator.tracking.tracker import Tracker
from orchestrator.tracking.uris import is_database

_PASS_SECONDS = 2.0  # the least time between passes, so that each batch holds several epochs
_BACKLOG = 20  # records
_RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0)
_HURRY_SHARE = 0.7  # of the patience; the rest is for finishing the run in hand


class Mirror:
    """A thread that follows a running study. Only `close` ever waits for MLflow."""

    def __init__(self, uri: str, store: Store, warn: Callable[[str], None]) -> None:
        quieten_mlflow()
        # Not in the thread: two threads that import the same packages can break each other.
        import_module("orchestrator.tracking.reconcile")
        import_module("mlflow.pyfunc")  # it hides a warning, which another thread could show
        if is_database(uri):
            import_module("mlflow.store.tracking.sqlalchemy_store")
        self._tracker = Tracker(uri, store, warn)
        self._warn = warn
        self._may_warn = threading.Lock()  # taken by the first warning, and never released

        self._lock = threading.Lock()
        self._results: Results | None = None
        self._live: dict[str, LiveTrial] = {}
        self._retried: dict[str, Record] = {}  # the failed records that live trials will replace
        self._has_changed = False

        self._closing = threading.Event()
        self._report: Path | None = None
        self._hurry = False
        self._stop_at = float("inf")
        self._progressed_at = 0.0
        self._problem = f"MLflow at {redact(uri)} is not answering."
        self._up_to_date = False
        self._thread = threading.Thread(target=self._follow, name="mlflow-mirror", daemon=True)
        self._thread.start()

    @property
    def runs_written(self) -> int:
        return len(self._tracker.changed)

    def update(self, results: Results) -> None:
        """Take the newest snapshot of the study."""
        with self._lock:
            self._results, self._has_changed = results, True
            for key in list(self._live):
                if key in results.records and results.records[key] != self._retried.get(key):
                    del self._live[key]

    def trial_started(self, trial: Trial) -> None:
        with self._lock:
            record = self._results.records.get(trial.key) if self._results else None
            if record and record.status != "failed":
                return
            if record:
                self._retried[trial.key] = record
            self._live[trial.key], self._has_changed = LiveTrial(trial, now(), {}), True

    def trial_progressed(self, key: str, curves: Curves) -> None:
        """Take a running trial's whole curves so far."""
        curves = {name: list(points) for name, points in curves.items()}
        with self._lock:
            if key in self._live:
                self._live[key], self._has_changed = replace(self._live[key], curves=curves), True

    def close(self, report: Path | None, *, patience: float, hurry: bool = False) -> bool:
        """Make the last pass, and return whether MLflow is up to date.

        It gives up after `patience` seconds without progress or, in a hurry, in all.
        """
        begun = self._progressed_at = time.monotonic()
        self._report, self._hurry = report, hurry
        self._stop_at = begun + _HURRY_SHARE * patience if hurry else float("inf")
        self._closing.set()
        while self._thread.is_alive():
            if self._tracker.is_busy:
                self._progressed_at = time.monotonic()
            left = (begun if hurry else self._progressed_at) + patience - time.monotonic()
            if left <= 0:
                break
            self._thread.join(min(left, 0.2))
        self._stop_at = 0.0
        if not self._up_to_date:
            self._warn_once("MLflow is not up to date yet." if hurry else self._problem)
        return self._up_to_date

    def _follow(self) -> None:
        failures, pause, has_failed, has_reopened = 0, 0.05, False, False
        written = math.inf  # how many records the latest whole pass had
        while time.monotonic() < self._stop_at:
            last = self._pause(pause, math.inf if failures else written)
            with self._lock:
                results, live, has_changed = self._results, dict(self._live), self._has_changed
                self._has_changed = False
            if results is None and last:
                self._up_to_date = True
                return
            if results is None or not (has_changed or failures or last):
                continue
            # A user may have deleted runs, or a request that timed out may have been handled since.
            if last and not has_reopened and (has_failed or not self._hurry):
                self._tracker.reopen()
                has_reopened = True
            begun = time.thread_time()
            try:
                if self._make_pass(results, live, last) and last:
                    self._up_to_date = True
                    return
            except Exception as error:  # whatever MLflow does, training goes on
                self._problem = self._tracker.disconnect(error)
                if self._tracker.is_refused:
                    self._warn_once(self._problem)
                    return
                pause = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                failures, has_failed = failures + 1, True
                if failures > 1:  # one dropped connection is not worth a warning
                    self._warn_once(self._problem)
                if last:
                    time.sleep(_RETRY_SECONDS[0])
            else:
                # With many trials running, this holds the mirror to a fifth of the driver's time.
                busy = time.thread_time() - begun
                failures, pause = 0, min(max(_PASS_SECONDS, 4 * busy), 5 * _PASS_SECONDS)
                pause = _PASS_SECONDS if self._tracker.just_opened else pause
                written = len(results.records)

    def _pause(self, seconds: float, written: float) -> bool:
        """Wait between passes, and return whether the mirror is closing.

        A backlog ends the pause: records cost the same at any time, and would delay the end.
        """
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            is_behind = self._results and len(self._results.records) >= written + _BACKLOG
            if is_behind or self._closing.wait(min(left, 0.2)):
                break
        return self._closing.is_set()

    def _make_pass(self, results: Results, live: dict[str, LiveTrial], last: bool) -> bool:
        """Make one pass, and return whether it got to the end."""
        for progressed in self._tracker.steps(results, live, last=last, report=self._report):
            if progressed:
                self._progressed_at = time.monotonic()
            if time.monotonic() >= self._stop_at or (self._closing.is_set() and not last):
                return False
        return True

    def _warn_once(self, problem: str) -> None:
        if self._may_warn.acquire(blocking=False):
            self._warn(
                f"{problem} No result is lost, and training does not wait for it. "
                "`lmvcat-sweep sync` fills any gap that is left after the run."
            )
