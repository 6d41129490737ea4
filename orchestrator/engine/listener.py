"""How the engine tells the views what happened."""

from typing import Protocol

from orchestrator.records.activity import Activity
from orchestrator.records.formats import Curves, Record
from orchestrator.records.results import Results, Trial


class Listener(Protocol):
    """Called from the engine's one loop, after the store is written. No method may block."""

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def trial_started(self, trial: Trial) -> None: ...

    def trial_progressed(self, key: str, curves: Curves) -> None: ...

    def trial_ended(self, trial: Trial, record: Record) -> None: ...

    def study_progressed(self, results: Results, activity: Activity) -> None:
        """The whole state, about once a second."""
