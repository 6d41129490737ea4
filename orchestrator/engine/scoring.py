"""What a final trial does with its model or with given scores: scoring rows, and keeping files."""

import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.saved import write_columns
from lmvcat.contract.seeding import random_state_kept
from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.data.folds import FoldLayout
from lmvcat.errors import DivergedError, LmvcatError
from lmvcat.metrics import evaluate
from lmvcat.training.method import TorchMethod
from orchestrator.engine.analysis import breakdown
from orchestrator.engine.folds import read_only
from orchestrator.engine.jobs import KeptModel
from orchestrator.records.predictions import scores_file
from orchestrator.records.store import MODEL_FOLDER, PREDICTIONS_FILE, VALIDATION_FILE
from orchestrator.study.code.fingerprint import class_digest, state_digest

Scored = tuple[dict[str, Any], dict[str, bytes]]  # fields of a record, and its files

Predict = Callable[[np.ndarray, Dataset], np.ndarray]  # a part's row numbers and rows -> scores

_ROUNDING = 1e-6


def metrics_of(scores: np.ndarray, rows: Dataset) -> dict[str, float]:
    """Compute the metrics that these labels define."""
    values = evaluate(scores, *rows.known_labels())
    return {name: value for name, value in values.items() if math.isfinite(value)}


def scored(
    layout: FoldLayout,
    train: Dataset,
    test: tuple[Dataset, np.ndarray],
    validation: tuple[Dataset, np.ndarray] | None = None,
) -> Scored:
    """Score each part, given as its rows and their scores. Outside scores have no validation."""
    rows, scores = test
    fields = {
        "status": "complete",
        "test": metrics_of(scores, rows),
        "breakdown": breakdown(scores, train, rows),
    }
    files = {PREDICTIONS_FILE: scores_file(scores, layout.test_rows)}
    if validation:
        rows, scores = validation
        fields["validation"] = metrics_of(scores, rows)
        files[VALIDATION_FILE] = scores_file(scores, layout.validation_rows)
    fields["predictions_digest"] = digest_arrays(test[1], validation and validation[1])[:20]
    return fields, files


def predictor_of(model: Method) -> Predict:
    return lambda rows, part: checked(model.predict_scores(_blind(part)), part)


def tested(
    predict: Predict,
    layout: FoldLayout,
    train: Dataset,
    test: Dataset,
    validation: tuple[Dataset, np.ndarray],
) -> Scored:
    """Score one test condition, from the random state that training left."""
    clock = time.perf_counter()
    with random_state_kept():
        predictions = predict(layout.test_rows, test)
    seconds = round(time.perf_counter() - clock, 6)
    fields, files = scored(layout, train, (test, predictions), validation)
    return fields | {"prediction_seconds": seconds}, files


def model_files(model: Method, train: Dataset) -> dict[str, bytes]:
    if model.signature is None:
        model.remember(train)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, MODEL_FOLDER)
        model.save(folder)
        if folder.is_dir():  # also for a method with a `save` of its own
            write_columns(folder, train.read_as)
        paths = [path for path in Path(temporary).rglob("*") if path.is_file()]
        return {path.relative_to(temporary).as_posix(): path.read_bytes() for path in paths}


def is_saved_whole(model: Method, files: dict[str, bytes], untrained: str) -> bool:
    """Say whether a user's model opens to the same state, and its fit left its class unchanged."""
    opened, state = _opened(type(model), files), state_digest(model)
    if not (opened and state) or class_digest(type(model)) != untrained:
        return False
    if isinstance(opened, TorchMethod):
        opened.network.eval()  # as prediction has left the other
    return state_digest(opened) == state


def reopened(method: type[Method], kept: KeptModel, validation: Dataset) -> Method | None:
    """Open a kept model. Return None unless it repeats its recorded validation scores."""
    with suppress(Exception), random_state_kept():
        if model := _opened(method, kept.files):
            scores = model.predict_scores(_blind(validation))
            return model if np.allclose(scores, kept.validated, rtol=0, atol=_ROUNDING) else None
    return None


def _opened(method: type[Method], files: dict[str, bytes]) -> Method | None:
    with tempfile.TemporaryDirectory() as temporary, suppress(Exception), random_state_kept():
        for name, content in files.items():
            Path(temporary, name).parent.mkdir(parents=True, exist_ok=True)
            Path(temporary, name).write_bytes(content)
        return method.load(Path(temporary, MODEL_FOLDER))
    return None


def _blind(data: Dataset) -> Dataset:
    labels, known = data.known_labels()
    blind = read_only(data)
    blind.labels, blind.label_mask = np.zeros_like(labels), np.zeros_like(known)
    return blind


def checked(given: Any, data: Dataset) -> np.ndarray:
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
