"""Running one trial, in whatever process is given it."""

import math
import os
import re
import signal
import socket
import tempfile
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Mapping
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
from orchestrator.engine.folds import FoldCache, read_only
from orchestrator.engine.interrupts import Interrupted
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.reported import clean_text, device_of, diagnostics_of, epoch_values
from orchestrator.engine.scoring import Scored, metrics_of, scored
from orchestrator.records.cost import Cost
from orchestrator.records.formats import Curves
from orchestrator.records.further import built_in
from orchestrator.records.predictions import scores_file
from orchestrator.records.store import LOG_FILE, MODEL_FOLDER, VALIDATION_FILE
from orchestrator.study.code.protocol import Code

_SIZES = ("batch_size", "landmarks")
_GPU_MEMORY_SIGNS = r"^OutOfMemoryError|CUDA.*out of memory|(CUBLAS|CUDNN)_STATUS_ALLOC_FAILED"


class Stopped(BaseException):
    """Unwinds a pruned trial. Not an Exception, so that a method's own handlers let it through."""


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
        self._libraries: dict[str, str] = {}
        self._started, self._stopwatch = datetime.now(UTC), Stopwatch()
        self.supervision = Supervision(
            save_checkpoint=None if job.checkpoint_seconds is None else after_epoch,
            checkpoint_seconds=job.checkpoint_seconds or 0,
            checkpoint=checkpoint,
            clock=lambda: self._stopwatch.seconds,
            cpu_only=job.cpu_only,
            rehearsal_seconds=job.rehearsal_seconds,
            cards=job.cards,
            pulse=lambda: after_epoch(None),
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
            "versions": machine.versions("lmvcat", "torch", "numpy") | self._libraries,
        }
        if usage := self.supervision.usage:  # the work was not done in this process
            facts |= {"peak_memory_mb": usage.peak_memory_mb, "peak_gpu_memory_mb": None}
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
                self._libraries = method.library_versions()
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
        if self.supervision.output:
            files[LOG_FILE] = self.supervision.output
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
        predict = self._trained(model, layout, train, validation)
        training_seconds = self.seconds
        validated = predict(layout.validation_rows, validation).copy()  # it may reuse its array
        changes: dict[str, Any] = {"diagnostics": diagnostics_of(model, len(train.views))}
        if record.stage != "final":
            fields, files = self._validated(layout, validation, validated)
            return changes | fields, files
        # The test rows are gathered only here, after everything has been learned and chosen.
        test = layout.take(self._folds.makers[self._job.dataset].data, layout.test_rows)
        clock = time.perf_counter()
        predictions = predict(layout.test_rows, test)
        if usage := self.supervision.usage:  # another process, of which no more can be known
            changes["training_seconds"] = round(usage.seconds, 3)
            changes["cost"] = Cost(peak_memory_mb=usage.peak_memory_mb)
        else:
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

    def _validated(self, layout: FoldLayout, rows: Dataset, scores: np.ndarray) -> Scored:
        """A grid's point keeps its scores for later metrics. A search is made anew for another."""
        values, name = metrics_of(scores, rows), self._job.metric
        fields = {"status": "complete", "validation": values}
        if self._job.record.stage != "search":
            return fields, {VALIDATION_FILE: scores_file(scores, layout.validation_rows)}
        if name not in METRICS:
            values[name] = (self._job.own_metric or built_in(name))(scores, *rows.known_labels())
        if not math.isfinite(values.get(name, math.nan)):
            raise LmvcatError(
                f"{name} is undefined on these validation rows. Change search.metric."
            )
        return fields, {}

    def _trained(
        self, model: Method, layout: FoldLayout, train: Dataset, validation: Dataset
    ) -> Callable[[np.ndarray, Dataset], np.ndarray]:
        """What scores a part of the fold, given as its row numbers and as its rows."""
        seed = self._job.record.seed
        if model.needs_test_features:
            scores_of = model.score_fold(self._folds.whole(self._job, layout), seed)
            return lambda rows, part: _checked(scores_of(rows), part)
        model.fit(train, read_only(validation), seed=seed, on_epoch=self._on_epoch)
        return lambda rows, part: _checked(model.predict_scores(_blind(part)), part)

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


def _blind(data: Dataset) -> Dataset:
    labels, known = data.known_labels()
    blind = read_only(data)
    blind.labels, blind.label_mask = np.zeros_like(labels), np.zeros_like(known)
    return blind


def _checked(given: Any, data: Dataset) -> np.ndarray:
    scores, shape = np.asarray(given), (len(data), data.n_labels)
    if scores.dtype.kind not in "biuf":
        raise LmvcatError(f"predict_scores gave an array of {scores.dtype}, not of numbers.")
    if scores.shape != shape:
        raise LmvcatError(f"predict_scores gave the shape {scores.shape}, not {shape}.")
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
