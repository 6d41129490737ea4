"""A view and labels from LIBSVM's rows, which state neither a width nor a first index."""

from collections.abc import Sequence

import numpy as np

from lmvcat.data.formats.libsvm import SparseRows
from lmvcat.data.infer.coded import as_cells
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import Feature
from lmvcat.data.reading import CodedLabels, Parts, Request
from lmvcat.errors import InputError

_FEATURE_BYTES = 600


def from_sparse_rows(files: Sequence[SparseRows], view: str, request: Request) -> list[Parts]:
    """`files` are the parts of one view. A model's own indices hold, whichever are used here."""
    used = np.unique(np.concatenate([file.matrix.indices for file in files]))
    known = request.wanted.get(view) or [f for one in request.wanted.values() for f in one]
    if known and all(feature.name.isdecimal() and len(feature.name) < 10 for feature in known):
        indices = [int(feature.name) for feature in known]
        if n_new := len(np.setdiff1d(used, indices)):
            request.warnings.append(f"The model never saw {n_new:,} of the features; left out.")
    else:
        end = max(file.matrix.shape[1] for file in files)
        n_rows = sum(len(file.lines) for file in files)
        require_memory(end * (_FEATURE_BYTES + 5 * n_rows), f"Features up to the index {end - 1:,}")
        indices = list(range(0 if 0 in used or end == 1 else 1, end))
        request.notes.append(f"LIBSVM's features run from {indices[0]} to {indices[-1]}.")
    features = {"features": [Feature(name=str(index)) for index in indices]}
    label_sets = {labels for file in files for labels in file.labels}
    parts = []
    for file in files:
        matrix = file.matrix.copy()
        matrix.resize(matrix.shape[0], max(matrix.shape[1], max(indices) + 1))
        labels = _labels(file, label_sets) if len(label_sets) > 1 else None
        parts.append(Parts([matrix[:, indices]], ["features"], labels, features=features))
    if len(label_sets) == 1:
        request.notes.append("Every row has the same label, or none, which counts as no labels.")
    return parts


def _labels(file: SparseRows, label_sets: set[tuple[float, ...]]) -> CodedLabels:
    if all(len(labels) == 1 for labels in label_sets):
        return CodedLabels(np.array(file.labels), place=lambda row, _: f"line {file.lines[row]}")
    for line, labels in zip(file.lines, file.labels, strict=True):
        if not all(label.is_integer() for label in labels):
            raise InputError(f"The labels in line {line} must be whole numbers, not {labels}.")
    return CodedLabels(as_cells([[str(int(label)) for label in row] for row in file.labels]))
