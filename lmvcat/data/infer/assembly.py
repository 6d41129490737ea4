"""From the parts that were found to a Dataset."""

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.infer.groups import spelled_alike
from lmvcat.data.infer.labels import decoded
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.data.reading import NO_FEATURES, Choice, Parts, Request
from lmvcat.errors import InputError


def assemble(parts: Parts, request: Request, layout: Choice) -> Dataset:
    options = request.options
    if not parts.views:
        raise InputError(NO_FEATURES)
    if options.groups and parts.groups is None:
        raise InputError(
            f"The option groups names '{options.groups}', which is no column, variable or file "
            "that was read. Check its spelling, and that every part of the data has it."
        )
    # Four bytes a feature, and one more while they are checked.
    require_memory(5 * sum(view.shape[0] * view.shape[1] for view in parts.views), "The views")
    view_mask = parts.view_mask
    if options.zero_rows == "missing":
        filled = np.column_stack([np.ravel((view != 0).sum(axis=1)) > 0 for view in parts.views])
        view_mask = filled & parts.present()
    labels = None
    if parts.labels is not None and options.labels is not False:
        labels = decoded(parts.labels, request)
    read_as = ReadAs(
        zero_rows=options.zero_rows or parts.stored.zero_rows,
        missing_features=options.missing_features or parts.stored.missing_features,
        layout=parts.stored.layout or layout or None,
    )
    data = Dataset(
        parts.views,
        None if labels is None else labels.values,
        view_mask,
        view_names=parts.view_names,
        label_names=None if labels is None else options.label_names or labels.names,
        row_ids=parts.row_ids,
        read_as=read_as,
        test_rows=parts.test_rows,
        groups=None if parts.groups is None else spelled_alike(parts.groups),
    )
    features = parts.features or _still_true(parts.stored.features, data)
    data.read_as = data.read_as.model_copy(update={"features": features})
    _describe(data, request)
    return data


def _describe(data: Dataset, request: Request) -> None:
    for name, view, present in zip(data.view_names, data.views, data.view_mask.T, strict=True):
        if data.read_as.zero_rows is None and (count := (present & ~view.any(axis=1)).sum()):
            request.notes.append(
                f"View '{name}' is all zero in {count:,} of its rows. These count as data; "
                "zero_rows=missing makes them absent."
            )
    if n_gaps := sum(int(gaps.sum()) for gaps in data.gaps.values()):
        request.notes.append(
            f"Empty cells: {n_gaps:,}. Each takes its feature's mean over the training rows."
        )
    if data.test_rows is not None:
        request.notes.append(
            f"{len(data.test_rows):,} rows are the data's own test rows. A study tests on them "
            "with folds: {split: given}, and otherwise splits all rows anew."
        )


def _still_true(features: dict[str, list[Feature]], data: Dataset) -> dict[str, list[Feature]]:
    """Keep the stored columns of the views that the option views has not cut or dropped."""
    dims = dict(zip(data.view_names, data.view_dims, strict=True))
    return {
        view: columns
        for view, columns in features.items()
        if sum(column.width for column in columns) == dims.get(view)
    }
