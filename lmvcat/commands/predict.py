"""`lmvcat predict`."""

import csv
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmvcat.atomic import replacing
from lmvcat.commands.arguments import refuse_overwriting, sort_assignments
from lmvcat.contract.saved import Signature, read_columns
from lmvcat.contract.thresholds import DEFAULT, read_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.data.read_as import ReadAs, check_columns
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import commas
from lmvcat.data.source import read_source
from lmvcat.errors import InputError
from lmvcat.methods.registry import load_model
from lmvcat.settings import validate
from lmvcat.spreadsheet import as_text

logger = logging.getLogger("lmvcat")


def write_scores(
    model_path: Path,
    source: str,
    out: Path,
    method: str | None,
    assignments: Sequence[str],
    *,
    labels: bool = False,
    top: int | None = None,
    device: str | None = None,
) -> None:
    if labels and top:
        raise InputError("Give --labels or --top, not both.")
    given = sort_assignments(assignments, {})["dataset"]
    refuse_overwriting(out, source)
    model, trained_on = load_model(model_path, method, device=device), read_columns(model_path)
    options = validate(ReaderOptions, {"labels": False, **trained_on.options()} | given)
    data = read_source(source, options, trained_on).data
    signature = model.signature
    arranged = data if signature is None else _arranged(data, signature)
    # Here, because a user's method need not call `check`.
    trained_views = (
        signature.view_names if signature else list(trained_on.features)
    ) or data.view_names
    check_columns(trained_on, trained_views, arranged.read_as, arranged.view_names)
    arranged = arranged.filled_like(trained_on)
    if arranged.gaps and arranged.read_as.means != trained_on.means:
        logger.warning("The model has no values for empty cells, so they get this data's means.")
    arranged.read_as = model.read_as
    scores = model.predict_scores(arranged)
    numbered = [f"label_{number}" for number in range(1, scores.shape[1] + 1)]
    label_names = numbered if signature is None else signature.label_names
    ids = data.row_ids or [str(number) for number in range(1, len(data) + 1)]
    header, cells, what = label_names, list(scores), f"{len(label_names):,} scores"
    if labels or top:
        if top:
            chosen, what = _top(scores, top)
        elif signature and signature.task == "classes":
            chosen, what = _top(scores, 1)[0], "the class with the highest score"
        else:
            chosen, what = _above_thresholds(scores, model_path)
        header, cells = ["labels"], [[cell] for cell in _named(chosen, label_names)]
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    encoding = "utf-8" if all(map(str.isascii, [*label_names, *ids])) else "utf-8-sig"
    with replacing(out) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id" if data.row_ids else "row", *map(as_text, header)])
        writer.writerows([as_text(name), *row] for name, row in zip(ids, cells, strict=True))
    print(f"Wrote {len(data):,} rows of {what} to {out}", file=sys.stderr)


def _top(scores: np.ndarray, count: int) -> tuple[list[np.ndarray], str]:
    if count > scores.shape[1]:
        raise InputError(f"--top is {count}, but the model has {scores.shape[1]} labels. Lower it.")
    return list(np.argsort(-scores, axis=1, kind="stable")[:, :count]), f"the top {count} labels"


def _above_thresholds(scores: np.ndarray, model_path: Path) -> tuple[list[np.ndarray], str]:
    thresholds = read_thresholds(model_path, scores.shape[1])
    is_above = scores > (DEFAULT if thresholds is None else thresholds)
    orders = np.argsort(-scores, axis=1, kind="stable")
    chosen = [order[above[order]] for order, above in zip(orders, is_above, strict=True)]
    rule = f"{DEFAULT} (the model has no thresholds)" if thresholds is None else "their thresholds"
    return chosen, f"the labels above {rule}"


def _named(chosen: list[np.ndarray], names: list[str]) -> list[str]:
    """Write each row's labels as `sky;sea`, or as a JSON list if a name has a semicolon."""
    rows = [[names[label] for label in row] for row in chosen]
    if any(";" in name for name in names):
        return [json.dumps(row, ensure_ascii=False) for row in rows]
    return [as_text(";".join(row)) for row in rows]


def _arranged(data: Dataset, signature: Signature) -> Dataset:
    """Return the model's views in its order: by name, by position, or cut from one matrix."""
    names, dims = signature.view_names, signature.view_dims
    position = {name.casefold(): index for index, name in enumerate(data.view_names)}
    found = [position.get(name.casefold()) for name in names]
    if data.view_dims == dims and all(index in (None, n) for n, index in enumerate(found)):
        return data
    given = data.views_with_gaps()
    with_gaps = ReadAs(missing_features=data.read_as.missing_features)
    if data.view_dims == [sum(dims)] and found == [None] * len(names):
        logger.warning("The one matrix is cut into views of %s features, in that order.", dims)
        cut = Dataset(np.split(given[0], np.cumsum(dims)[:-1], axis=1), read_as=with_gaps)
        return cut.without_zero_rows() if data.read_as.zero_rows == "missing" else cut
    pairs = [(index, dim) for index, dim in zip(found, dims, strict=True) if index is not None]
    is_settled = len(pairs) in (len(names), len(data.views))
    if not is_settled or any(data.view_dims[index] != dim for index, dim in pairs):
        raise InputError(
            f"The model was trained on the views {_described(names, dims)}, but this data has "
            f"{_described(data.view_names, data.view_dims)}. Give it the same features, or say "
            f"which view is which with an option such as views='{{{names[0]}: NAME}}'."
        )
    if absent := [name for name, index in zip(names, found, strict=True) if index is None]:
        logger.warning("These views are absent from every row: %s.", commas(absent))
    if unused := [name for index, name in enumerate(data.view_names) if index not in found]:
        logger.warning("The model does not use these views: %s.", commas(unused))
    views = [
        np.zeros((len(data), dim), np.float32) if index is None else given[index]
        for index, dim in zip(found, dims, strict=True)
    ]
    nowhere = np.zeros(len(data), bool)
    present = [nowhere if index is None else data.view_mask[:, index] for index in found]
    columns = {name.casefold(): view for name, view in data.read_as.features.items()}
    features = {name: columns[name.casefold()] for name in names if name.casefold() in columns}
    return Dataset(
        views,
        view_mask=np.column_stack(present),
        view_names=names,
        read_as=with_gaps.model_copy(update={"features": features}),
    )


def _described(names: list[str], dims: list[int]) -> str:
    return commas(f"{name} ({dim:,} features)" for name, dim in zip(names, dims, strict=True))
