"""What the engine tells a worker and the views, and what a worker reports."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from orchestrator.records.activity import Activity
from orchestrator.records.formats import Curves, Record
from orchestrator.records.results import Results, Trial
from orchestrator.study.own_metrics import OwnMetric


@dataclass(frozen=True)
class KeptModel:
    """Of a recorded trial that differs from a job only in its test rows' views."""

    record: Record
    curves: Curves
    files: dict[str, bytes]
    validated: np.ndarray  # its scores for the validation rows


@dataclass(frozen=True)
class Job:
    """What a worker is told."""

    record: Record  # with everything that is known before the trial starts
    dataset: str
    method: str  # its label
    fold_digest: str
    metric: str  # of a search trial
    keep_model: bool
    prunable: bool
    layout: bytes | None = field(default=None, repr=False)  # see `folds.packed`
    own_metric: OwnMetric | None = field(default=None, repr=False)  # if that is the user's
    run: str = ""  # names the files that this run's trials share on a node
    gpu_count: int = 1
    companions: tuple["Job", ...] = ()  # other test conditions, which its model serves too
    kept: KeptModel | None = field(default=None, repr=False)  # in place of training, if it is sound
    needs_torch: bool = False
    cpu_only: bool = False
    may_replay: bool = True
    is_alone: bool = False  # no other trial runs beside it
    checkpoint_seconds: float | None = None
    rehearsal_seconds: float | None = None
    timeout: float | None = None


@dataclass
class Outcome:
    """What a worker reports: a trial so far, or with `finished`, its end."""

    record: Record
    curves: Curves = field(default_factory=dict, repr=False)
    files: dict[str, Any] = field(default_factory=dict, repr=False)  # bytes, or arrays of them
    finished: bool = False
    warnings: list[str] = field(default_factory=list)
    checkpoint: Any = field(default=None, repr=False)
    lacked_gpu_memory: bool = False
    spoiled_by_recording: bool = False  # its process can no longer use the GPU
    step: str = ""
    # The fields of each companion's record that are its own, and its files, by its key.
    companions: dict[str, tuple[dict[str, Any], dict[str, bytes]]] = field(
        default_factory=dict, repr=False
    )


class Listener(Protocol):
    """Called from the engine's one loop, after the store is written. No method may block."""

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def trial_started(self, trial: Trial) -> None: ...

    def trial_progressed(self, key: str, curves: Curves) -> None: ...

    def trial_ended(self, trial: Trial, record: Record) -> None: ...

    def study_progressed(self, results: Results, activity: Activity) -> None:
        """Take the state of the whole study, about once a second."""
