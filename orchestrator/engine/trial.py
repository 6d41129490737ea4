"""Running one trial, in whatever process is given it."""

import math
import os
import re
import signal
import socket
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.seeding import random_state_kept, seeded_globally
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import DivergedError, LmvcatError, SpoiledProcessError, explained, users_line
from lmvcat.metrics import METRICS
from orchestrator.engine import machine
from orchestrator.engine.ambient import Stopwatch, collected_warnings
from orchestrator.engine.analysis import cost_fields, embedding_files, note_trial
from orchestrator.engine.deadline import TimedOut, timeout_message
from orchestrator.engine.folds import FoldCache, read_only
from orchestrator.engine.interrupts import Interrupted
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.reported import clean_text, device_of, diagnostics_of, epoch_values
from orchestrator.engine.scoring import (
    Predict,
    Scored,
    checked,
    is_saved_whole,
    metrics_of,
    model_files,
    predictor_of,
    reopened,
    tested,
)
from orchestrator.records.formats import Cost, Curves
from orchestrator.records.further import built_in
from orchestrator.records.predictions import scores_file
from orchestrator.records.store import LOG_FILE, VALIDATION_FILE
from orchestrator.study.code.fingerprint import class_digest, state_digest
from orchestrator.study.code.protocol import Code

_OF_THE_TRAINING = (
    "epochs",
    "diagnostics",
    "training_seconds",
    "parameters",
    "cost",
    "device",
    "ran_with",
    "warnings",
)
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
        self._step = ""
        self._untrained: str | None = None  # the digest of a user's class before it was fitted
        self._model: Method | None = None
        self._last_seen: dict[str, Any] = {}  # of the model, for when it is gone
        self._companions: dict[str, Scored] = {}
        self._warnings: list[str] = []
        self._libraries: dict[str, str] = {}
        self._started, self._stopwatch = datetime.now(UTC), Stopwatch()
        self.supervision = Supervision(
            save_checkpoint=None if job.checkpoint_seconds is None else after_epoch,
            checkpoint_seconds=job.checkpoint_seconds or 0,
            checkpoint=checkpoint,
            clock=lambda: self._stopwatch.seconds,
            cpu_only=job.cpu_only,
            may_replay=job.may_replay,
            rehearsal_seconds=job.rehearsal_seconds,
            gpu_count=job.gpu_count,
            on_progress=lambda: after_epoch(None),
            announce=self._announce,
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
            **self._how_it_runs(),
            "reads": self._code.reads(),
            "metric_reads": self._job.own_metric.code.reads() if self._job.own_metric else {},
            "warnings": list(self._warnings),
            "peak_memory_mb": machine.peak_memory_mb(),
            "peak_gpu_memory_mb": machine.peak_gpu_memory_mb(),
            "versions": machine.versions("lmvcat", "torch", "numpy") | self._libraries,
        }
        if usage := self.supervision.usage:  # the work was not done in this process
            facts |= {"peak_memory_mb": usage.peak_memory_mb, "peak_gpu_memory_mb": None}
        curves = {name: list(points) for name, points in list(self._curves.items())}
        record = self._job.record.model_copy(update=facts | changes)
        return Outcome(record, curves, warnings=list(self._warnings), step=self._step)

    def run(self) -> Outcome:
        try:
            return self._outcome()
        finally:
            self._last_seen = self._how_it_runs()
            self._model = None  # its memory is free before the next trial starts

    def _how_it_runs(self) -> dict[str, Any]:
        if (model := self._model) is None:
            return self._last_seen
        return {"device": device_of(model), "ran_with": dict(model.ran_with)}

    def _outcome(self) -> Outcome:
        lacked_gpu_memory = is_spoiled = False
        try:
            parts = self._folds.get(self._job)
            with self._code.running():
                record = self._job.record
                method = self._code.find(record.method)
                self._code.note_inputs(method, record.params)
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
            is_spoiled = isinstance(error, SpoiledProcessError)
            status = "diverged" if isinstance(error, DivergedError) else "failed"
            changes = {"status": status, "error": clean_text(_cause(error, self._job))}
            files = {LOG_FILE: traceback.format_exc().encode(errors="replace")}
        if self.supervision.output:
            files[LOG_FILE] = self.supervision.output
        outcome = self.so_far(**changes)
        outcome.files, outcome.finished, outcome.lacked_gpu_memory = files, True, lacked_gpu_memory
        outcome.companions, outcome.spoiled_by_recording = self._companions, is_spoiled
        return outcome

    def _train_and_score(
        self, method: type[Method], layout: FoldLayout, train: Dataset, validation: Dataset
    ) -> Scored:
        job, record = self._job, self._job.record
        if job.kept and (model := reopened(method, job.kept, validation)):
            self._model, self._curves, predict = model, job.kept.curves, predictor_of(model)
            earlier = job.kept.record
            changes = {name: getattr(earlier, name) for name in _OF_THE_TRAINING}
            changes["copied_from"] = earlier.key
            validated = job.kept.validated
        else:
            self._model = model = method(**record.params)
            model.supervision = self.supervision
            if self._code.digest and any(j.keep_model for j in (job, *job.companions)):
                self._untrained = class_digest(method)
            predict = self._trained(model, layout, train, validation)
            training_seconds = self.seconds
            validated = predict(layout.validation_rows, validation).copy()  # it may reuse its array
            changes = {"diagnostics": diagnostics_of(model, len(train.views))}
            if record.stage != "final":
                fields, files = self._validated(layout, validation, validated)
                return changes | fields, files
            changes["training_seconds"] = training_seconds
        results = self._tested(model, predict, train, (validation, validated), changes)
        self._companions = {key: scored for key, scored in results.items() if key != record.key}
        fields, files = results[record.key]
        return changes | fields, files

    def _tested(
        self,
        model: Method,
        predict: Predict,
        train: Dataset,
        validation: tuple[Dataset, np.ndarray],
        changes: dict[str, Any],
    ) -> dict[str, Scored]:
        """Score the job and its companions, by key. No test row is gathered before this point.

        A model that prediction changes serves no companion, since it has seen other test rows.
        """
        data = self._folds.makers[self._job.dataset].data
        results: dict[str, Scored] = {}
        is_watched = self._code.digest and self._job.companions
        untested, saved = state_digest(model) if is_watched else "", None
        for job in (self._job, *self._job.companions):
            if is_watched and results and (not untested or state_digest(model) != untested):
                break
            layout = self._folds.layout(job)
            test = layout.take(data, layout.test_rows)
            fields, files = tested(predict, layout, train, test, validation)
            if job.keep_model and job.record.fold == 0:
                with random_state_kept():
                    files |= embedding_files(model, train, test)
            if job.keep_model:
                saved = saved or self._saved(model, train)
                fields, files = fields | saved[0], files | saved[1]
            results[job.record.key] = fields, files
        if usage := self.supervision.usage:  # another process, of which no more can be known
            changes["training_seconds"] = round(usage.seconds, 3)
            changes["cost"] = Cost(peak_memory_mb=usage.peak_memory_mb)
            del results[self._job.record.key][0]["prediction_seconds"]
        elif "cost" not in changes:
            changes |= cost_fields(model, test)
        return results

    def _saved(self, model: Method, train: Dataset) -> Scored:
        try:
            files = model_files(model, train)
        except Exception as error:  # the scores are worth more than the model
            cause = clean_text(f"The model was not kept. {_cause(error, self._job)}")
            return {"error": cause}, {LOG_FILE: traceback.format_exc().encode(errors="replace")}
        is_whole = self._untrained and is_saved_whole(model, files, self._untrained)
        return {"model_is_whole": bool(is_whole)}, files

    def _validated(self, layout: FoldLayout, rows: Dataset, scores: np.ndarray) -> Scored:
        """Score the validation rows. A sensitivity trial keeps its scores, for later metrics."""
        values, name = metrics_of(scores, rows), self._job.metric
        fields = {"status": "complete", "validation": values}
        if self._job.record.stage != "search":
            return fields, {VALIDATION_FILE: scores_file(scores, layout.validation_rows)}
        if self.supervision.usage:  # a script, which may ignore its parameters
            fields["predictions_digest"] = digest_arrays(scores)[:20]
        if name not in METRICS:
            values[name] = (self._job.own_metric or built_in(name))(scores, *rows.known_labels())
        if not math.isfinite(values.get(name, math.nan)):
            raise LmvcatError(
                f"{name} is undefined on these validation rows. Change search.metric."
            )
        return fields, {}

    def _trained(
        self, model: Method, layout: FoldLayout, train: Dataset, validation: Dataset
    ) -> Predict:
        seed = self._job.record.seed
        if model.needs_test_features:
            scores_of = model.score_fold(self._folds.whole(self._job, layout), seed)
            return lambda rows, part: checked(scores_of(rows), part)
        model.fit(train, read_only(validation), seed=seed, on_epoch=self._on_epoch)
        return predictor_of(model)

    def _announce(self, step: str) -> None:
        self._step = clean_text(str(step))
        self._after_epoch(None)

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
    """Advise how this trial could use less memory."""
    sizes = [f"params.{name}" for name in _SIZES if name in job.record.params]
    fixes = [f"lower {' or '.join(sizes)}"] if sizes else []
    if on_gpu and job.record.params.get("replay") == "auto":
        fixes.append("set params.replay=false")
    if not job.is_alone:
        how = "raise resources.gpus" if on_gpu else "lower resources.max_concurrent"
        fixes.append(f"run fewer trials at once ({how})")
    fixes.append(f"use fewer features, or a {'GPU' if on_gpu else 'machine'} with more memory")
    text = ", or ".join(fixes)
    return f"{text[0].upper()}{text[1:]}."
