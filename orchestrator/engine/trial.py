"""Running one trial, in whatever process is given it."""

import copy
import math
import os
import pickle
import re
import signal
import socket
import tempfile
import time
import traceback
import zlib
from bdb import BdbQuit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.saved import write_columns
from lmvcat.contract.seeding import seeded_globally
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import DivergedError, LmvcatError, explained, users_line
from lmvcat.metrics import METRICS
from orchestrator.engine import machine
from orchestrator.engine.ambient import Stopwatch, collected_warnings
from orchestrator.engine.analysis import cost_fields, embedding_files, note_trial
from orchestrator.engine.deadline import TimedOut, timeout_message
from orchestrator.engine.interrupts import Interrupted
from orchestrator.engine.reported import clean_text, device_of, diagnostics_of, epoch_values
from orchestrator.engine.scoring import metrics_of, scored
from orchestrator.records.formats import Curves, Record
from orchestrator.records.store import LOG_FILE, MODEL_FOLDER
from orchestrator.study.code.protocol import Code
from orchestrator.study.sources import FoldMaker

_SIZES = ("batch_size", "landmarks")
_GPU_MEMORY_SIGNS = r"^OutOfMemoryError|CUDA.*out of memory|(CUBLAS|CUDNN)_STATUS_ALLOC_FAILED"


@dataclass(frozen=True)
class Job:
    """What a worker is told."""

    record: Record  # with everything that is known before the trial starts
    dataset: str
    method: str  # its label
    fold_digest: str
    metric: str
    keep_model: bool
    prunable: bool
    layout: bytes | None = field(default=None, repr=False)  # see `packed`
    needs_torch: bool = False
    cpu_only: bool = False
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


class Stopped(BaseException):
    """Unwinds a pruned trial. Not an Exception, so that a method's own handlers let it through."""


def packed(layout: FoldLayout) -> bytes:
    """A fold that a user's function drew travels with its job, so workers never run that."""
    return zlib.compress(pickle.dumps(layout), 1)


class FoldCache:
    """Keeps the last fold's training and validation rows, since a search asks for them again."""

    def __init__(self, makers: Mapping[str, FoldMaker]) -> None:
        self.makers = makers
        self._held: dict[tuple[str, str], tuple[FoldLayout, Dataset, Dataset]] = {}

    def get(self, job: Job) -> tuple[FoldLayout, Dataset, Dataset]:
        wanted, maker = (job.dataset, job.fold_digest), self.makers[job.dataset]
        if wanted not in self._held:
            self._held.clear()
            if job.layout:
                layout = pickle.loads(zlib.decompress(job.layout))
            else:
                layout = maker.layout(job.record.condition, job.record.fold)
            if layout.digest() != job.fold_digest:
                raise LmvcatError(
                    f"{socket.gethostname()} draws other folds than the driver. Install the same "
                    "NumPy and SciPy on both."
                )
            rows = (layout.train_rows, layout.validation_rows)
            train, validation = (layout.take(maker.data, part) for part in rows)
            self._held[wanted] = layout, train, validation
        layout, train, validation = self._held[wanted]
        return layout, _read_only(train), _read_only(validation)


class Training:
    """One trial. `run` turns every error into an outcome; only a stop gets past it.

    `after_epoch` is called after each epoch with None, and with each checkpoint.
    """

    def __init__(
        self,
        job: Job,
        folds: FoldCache,
        code: Code,
        after_epoch: Callable[[bytes | None], None],
        checkpoint: bytes | None = None,
    ) -> None:
        self._job, self._folds, self._code, self._after_epoch = job, folds, code, after_epoch
        self._curves: Curves = {}
        self._epoch: int | None = None
        self._model: Method | None = None
        self._device = ""  # once the model is gone
        self._warnings: list[str] = []
        self._started, self._stopwatch = datetime.now(UTC), Stopwatch()
        self.supervision = Supervision(
            save_checkpoint=None if job.checkpoint_seconds is None else after_epoch,
            checkpoint_seconds=job.checkpoint_seconds or 0,
            checkpoint=checkpoint,
            clock=lambda: self._stopwatch.seconds,
            cpu_only=job.cpu_only,
            rehearsal_seconds=job.rehearsal_seconds,
        )
        machine.reset_peak_memory()
        note_trial()

    @property
    def seconds(self) -> float:
        return round(self.supervision.earlier_seconds + self._stopwatch.seconds, 3)

    @property
    def seconds_left(self) -> float:
        return (self._job.timeout or math.inf) - self.seconds

    def so_far(self, **changes: Any) -> Outcome:
        facts = {
            "epochs": self._epoch or 0,
            "started": self._started,
            "seconds": self.seconds,
            "host": socket.gethostname(),
            "process": os.getpid(),
            "device": device_of(self._model) or self._device,
            "peak_memory_mb": machine.peak_memory_mb(),
            "peak_gpu_memory_mb": machine.peak_gpu_memory_mb(),
            "versions": machine.versions("lmvcat", "torch", "numpy"),
        }
        curves = {name: list(points) for name, points in list(self._curves.items())}
        record = self._job.record.model_copy(update=facts | changes)
        return Outcome(record, curves, warnings=list(self._warnings))

    def run(self) -> Outcome:
        try:
            return self._outcome()
        finally:
            self._device = device_of(self._model)
            self._model = None  # its memory is free before the next trial starts

    def _outcome(self) -> Outcome:
        lacked_gpu_memory = False
        try:
            parts = self._folds.get(self._job)
            with self._code.running():
                record = self._job.record
                method = self._code.find(record.method)
                with (
                    seeded_globally(record.seed),
                    collected_warnings(self._warnings),
                    self._stopwatch.running(),
                ):
                    changes, files = self._train_and_score(method, *parts)
        except BdbQuit:
            raise Interrupted(signal.SIGINT) from None
        except TimedOut as error:
            text = timeout_message(self._job.timeout or 0) + users_line(error)
            changes, files = {"status": "failed", "error": text}, {}
        except (Exception, SystemExit) as error:
            lacked_gpu_memory = _lacks_gpu_memory(error)
            status = "diverged" if isinstance(error, DivergedError) else "failed"
            changes = {"status": status, "error": clean_text(_cause(error, self._job))}
            files = {LOG_FILE: traceback.format_exc().encode(errors="replace")}
        outcome = self.so_far(**changes)
        outcome.files, outcome.finished, outcome.lacked_gpu_memory = files, True, lacked_gpu_memory
        if self._code.uncopied:
            outcome.warnings.append(
                f"{outcome.record.method} imports {min(self._code.uncopied)} by a computed name or "
                "path, so edits to that file run no trial again. Import it at the top of a module."
            )
        return outcome

    def _train_and_score(
        self, method: type[Method], layout: FoldLayout, train: Dataset, validation: Dataset
    ) -> tuple[dict[str, Any], dict[str, bytes]]:
        record = self._job.record
        self._model = model = method(**record.params)
        model.supervision = self.supervision
        model.fit(train, _read_only(validation), seed=record.seed, on_epoch=self._on_epoch)
        training_seconds = self.seconds
        validated = _predict(model, validation).copy()  # a method may reuse its array
        changes: dict[str, Any] = {"diagnostics": diagnostics_of(model, len(train.views))}
        if record.stage != "final":
            scores = metrics_of(validated, validation)
            if record.stage == "search" and self._job.metric not in scores:
                raise LmvcatError(
                    f"{self._job.metric} is undefined on these validation rows. Change "
                    "search.metric."
                )
            return changes | {"status": "complete", "validation": scores}, {}
        # The test rows are gathered only here, after everything has been learned and chosen.
        test = layout.take(self._folds.makers[self._job.dataset].data, layout.test_rows)
        clock = time.perf_counter()
        predictions = _predict(model, test)
        changes["prediction_seconds"] = round(time.perf_counter() - clock, 6)
        changes |= {"training_seconds": training_seconds, **cost_fields(model, test)}
        fields, files = scored(layout, train, (test, predictions), (validation, validated))
        changes |= fields
        if self._job.keep_model:
            files |= embedding_files(model, train, test) if record.fold == 0 else {}
            if model.signature is None:
                model.remember(train)
            try:
                files |= _model_files(model, train)
            except Exception as error:  # the scores are worth more than the model
                changes["error"] = clean_text(f"The model was not kept. {_cause(error, self._job)}")
                files[LOG_FILE] = traceback.format_exc().encode(errors="replace")
        return changes, files

    def _on_epoch(self, epoch: int, values: Mapping[str, float]) -> None:
        epoch, values = epoch_values(epoch, values)
        if self._epoch is not None and epoch <= self._epoch:
            raise LmvcatError(f"on_epoch got epoch {epoch} after {self._epoch}; epochs must rise.")
        for name, value in values.items():
            if math.isfinite(value):
                self._curves.setdefault(name, []).append((epoch, value))
            elif not (math.isnan(value) and name in METRICS and name.endswith("auc")):
                # An AUC is NaN where the labels leave it undefined; anything else has blown up.
                raise DivergedError(f"{name} became {value} in epoch {epoch}.")
        self._epoch = epoch
        self._after_epoch(None)


def _read_only(data: Dataset) -> Dataset:
    """The same arrays behind a new front, so that one trial cannot alter the next one's fold."""
    for array in (*data.views, data.view_mask, data.labels, data.label_mask):
        if array is not None:
            array.flags.writeable = False
    front = copy.copy(data)
    front.views = list(data.views)
    return front


def _predict(model: Method, data: Dataset) -> np.ndarray:
    labels, known = data.known_labels()
    blind = _read_only(data)
    blind.labels, blind.label_mask = np.zeros_like(labels), np.zeros_like(known)
    scores = np.asarray(model.predict_scores(blind))
    if scores.dtype.kind not in "biuf":
        raise LmvcatError(f"predict_scores gave an array of {scores.dtype}, not of numbers.")
    if scores.shape != labels.shape:
        raise LmvcatError(f"predict_scores gave the shape {scores.shape}, not {labels.shape}.")
    if not np.isfinite(scores).all():
        raise DivergedError("The predicted scores hold NaN or infinity.")
    if scores.min() < 0 or scores.max() > 1:
        raise LmvcatError("predict_scores gave values outside [0, 1]. Squash them with a sigmoid.")
    return scores


def _model_files(model: Method, train: Dataset) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, MODEL_FOLDER)
        model.save(folder)
        if folder.is_dir():  # also for a method with a `save` of its own
            write_columns(folder, train.read_as)
        paths = [path for path in Path(temporary).rglob("*") if path.is_file()]
        return {path.relative_to(temporary).as_posix(): path.read_bytes() for path in paths}


def _cause(error: BaseException, job: Job) -> str:
    text = explained(error)
    if isinstance(error, LmvcatError):
        return text.removesuffix(users_line(error)) if isinstance(error, DivergedError) else text
    signs = ("outofmemory", "out of memory", "can't allocate memory")
    if isinstance(error, MemoryError) or any(sign in text.lower() for sign in signs):
        return f"Out of memory. {memory_advice(job, _lacks_gpu_memory(error))} ({text})"
    return text


def _lacks_gpu_memory(error: BaseException) -> bool:
    return bool(re.search(_GPU_MEMORY_SIGNS, explained(error), re.IGNORECASE))


def memory_advice(job: Job, on_gpu: bool = False) -> str:
    """Only what applies to this trial."""
    sizes = [f"params.{name}" for name in _SIZES if name in job.record.params]
    fixes = [f"lower {' or '.join(sizes)}"] if sizes else []
    if not job.is_alone:
        how = "raise resources.gpus" if on_gpu else "lower resources.max_concurrent"
        fixes.append(f"run fewer trials at once ({how})")
    fixes.append(f"use fewer features, or a {'card' if on_gpu else 'machine'} with more memory")
    text = ", or ".join(fixes)
    return f"{text[0].upper()}{text[1:]}."
