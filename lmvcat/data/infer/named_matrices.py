"""From matrices and lists that name their rows to the parts of a data set. Nothing is guessed."""

import numpy as np

from lmvcat.data.formats.annotated import Annotated
from lmvcat.data.infer.names import id_key
from lmvcat.data.read_as import Feature
from lmvcat.data.reading import CodedLabels, Parts, Request, listed, natural_order
from lmvcat.errors import InputError


def from_annotated(matrix: Annotated, view: str, request: Request, *, is_alone: bool) -> Parts:
    """One view. For a trained model, its features are found by name."""
    values, names = matrix.values, matrix.features or []
    if matrix.layers:
        request.notes.append(f"View '{view}' is X. Layers are not used: {listed(matrix.layers)}.")
    position = {name.casefold(): column for column, name in enumerate(names)}
    if not names or len(position) < len(names):
        return Parts([values], [view], row_ids=matrix.row_ids)
    wanted = request.wanted.get(view, [])
    if is_alone and len(request.wanted) == 1:
        (wanted,) = request.wanted.values()
    lacking = [feature.name for feature in wanted if feature.name.casefold() not in position]
    if 0 < len(lacking) < len(wanted):
        raise InputError(
            f"The model was trained on features that are not here: {listed(lacking)}. Add them."
        )
    if wanted and not lacking:
        columns = [position[feature.name.casefold()] for feature in wanted]
        values, names = values[:, columns], [names[column] for column in columns]
    features = {view: [Feature(name=name) for name in names]}
    return Parts([values], [view], row_ids=matrix.row_ids, features=features)


def from_clusters(clusters: dict[str, list[str]]) -> Parts:
    spelled = {id_key(text): text for ids in clusters.values() for text in ids}
    position = {key: row for row, key in enumerate(sorted(spelled, key=natural_order))}
    values = np.zeros((len(position), len(clusters)))
    for column, ids in enumerate(clusters.values()):
        values[[position[id_key(text)] for text in ids], column] = 1
    labels = CodedLabels(values, list(clusters))
    return Parts([], labels=labels, row_ids=[spelled[key] for key in position])
