"""Seeded splits, with simulated missing views and labels."""

import math
from dataclasses import dataclass

import numpy as np

from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.errors import InputError

# Separate random streams keep a fold's split the same at every missing ratio.
_SPLIT, _VIEWS, _LABELS = range(3)


@dataclass(frozen=True, order=True)
class Condition:
    """The fractions of views and training labels to hide, and of rows to train on."""

    view_missing: float = 0.0
    label_missing: float = 0.0
    train_ratio: float = 0.7

    def __str__(self) -> str:
        return f"{self.view_missing:g} / {self.label_missing:g} / {self.train_ratio:g}"


@dataclass(frozen=True)
class FoldLayout:
    """Which rows go where, and what stays visible. The masks are in the data's row order."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    test_rows: np.ndarray
    view_mask: np.ndarray
    label_mask: np.ndarray

    def take(self, data: Dataset, rows: np.ndarray) -> Dataset:
        """Empty cells get the means of the training rows, so no other row shapes a feature."""
        part = data.take(rows, self.view_mask, self.label_mask)
        return part.filled_like(data.with_means_of(self.train_rows, self.view_mask))

    def digest(self) -> str:
        rows = (self.train_rows, self.validation_rows, self.test_rows)
        return digest_arrays(*(r.astype("<i8") for r in rows), self.view_mask, self.label_mask)


@dataclass(frozen=True)
class Fold:
    """One split of a data set. Hidden labels and absent views are zero in every part."""

    train: Dataset
    validation: Dataset
    test: Dataset
    layout: FoldLayout


def make_fold(
    data: Dataset,
    view_missing: float = 0.0,
    label_missing: float = 0.0,
    train_ratio: float = 0.7,
    index: int = 0,
    seed: int = 0,
) -> Fold:
    """Split `data`, hide views in every part, and hide labels in the training part.

    The ratios are fractions of what `data` has, so they add to whatever it lacks already.
    """
    layout = draw_layout(data, Condition(view_missing, label_missing, train_ratio), index, seed)
    return Fold(
        layout.take(data, layout.train_rows),
        layout.take(data, layout.validation_rows),
        layout.take(data, layout.test_rows),
        layout,
    )


def draw_layout(data: Dataset, condition: Condition, index: int, seed: int) -> FoldLayout:
    labels, known = data.known_labels()
    if index < 0 or seed < 0:
        raise InputError(f"index and seed must be 0 or more, not {index} and {seed}.")
    if not 0 <= condition.label_missing < 1:
        raise InputError(f"label_missing must be from 0 to below 1, not {condition.label_missing}.")

    def stream(purpose: int) -> np.random.Generator:
        return np.random.default_rng([purpose, index, seed])

    order = _shuffled(np.arange(len(data)), stream(_SPLIT))
    train, validation, test = split_rows(order, condition.train_ratio)
    view_mask = _hide_views(data.view_mask, condition.view_missing, stream(_VIEWS))
    label_mask = known.copy()
    if condition.label_missing > 0:
        label_mask[train] = _hide_labels(
            labels[train] == 1, known[train], condition.label_missing, stream(_LABELS)
        )
    return FoldLayout(train, validation, test, view_mask, label_mask)


def split_rows(order: np.ndarray, train_ratio: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a permutation into training rows, and two halves for validation and test."""
    if not 0 < train_ratio < 1:
        raise InputError(f"train_ratio must be between 0 and 1, not {train_ratio}.")
    n_train = math.ceil(_share(len(order), train_ratio))
    if n_train < 1 or len(order) - n_train < 2:
        raise InputError(
            f"train_ratio {train_ratio:g} of {len(order)} rows leaves a part of the split empty. "
            "Change it, or use more rows."
        )
    n_validation = math.ceil((len(order) - n_train) / 2)
    return order[:n_train], order[n_train:][:n_validation], order[n_train + n_validation :]


def _share(count: int | np.ndarray, ratio: float) -> np.ndarray:
    # Rounded, or 100 x 0.07 would lie above 7 and 100 x 0.29 below 29.
    return np.round(count * ratio, 7)


def _shuffled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Uniform doubles are the one draw that NumPy is unlikely ever to change.
    return rows[rng.random(len(rows)).argsort(kind="stable")]


def _hide_views(present: np.ndarray, ratio: float, rng: np.random.Generator) -> np.ndarray:
    n_rows, n_views = present.shape
    if ratio == 0:
        return present.copy()
    limit = 1 - n_rows / present.sum()
    if not 0 <= ratio <= limit + 1e-9:
        raise _view_limit_error(
            ratio, f"from 0 to {math.floor(limit * 1e4 + 1e-6) / 1e4:g}", n_views
        )
    n_hidden = np.floor(_share(present.sum(axis=0), ratio)).astype(int)
    kept = present.copy()
    for view in range(n_views):
        rows = _shuffled(np.flatnonzero(present[:, view]), rng)
        if view == n_views - 1:  # the community's rule: spare the rows that have nothing else
            rows = rows[(kept[rows].sum(axis=1) == 1).argsort(kind="stable")]
        kept[rows[: n_hidden[view]], view] = False
    # At high ratios that rule runs out of rows. Rows left bare take a view from rows with several.
    while (n_bare := (~kept.any(axis=1)).sum()) > 0:
        for view in range(n_views):
            bare = _shuffled(np.flatnonzero(~kept.any(axis=1) & present[:, view]), rng)
            rich = _shuffled(np.flatnonzero(kept[:, view] & (kept.sum(axis=1) > 1)), rng)
            count = min(len(bare), len(rich), math.ceil(n_bare / n_views))
            kept[bare[:count], view] = True
            kept[rich[:count], view] = False
        if (~kept.any(axis=1)).sum() == n_bare:
            return _hide_views_by_matching(present, n_hidden, ratio, rng)
    return kept


def _hide_views_by_matching(
    present: np.ndarray, n_hidden: np.ndarray, ratio: float, rng: np.random.Generator
) -> np.ndarray:
    """For data with gaps of its own, where swaps can stall: first reserve a view for each row."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import maximum_flow

    n_rows, n_views = present.shape
    quota = present.sum(axis=0) - n_hidden
    order = _shuffled(np.arange(n_rows), rng)
    # Nodes: source, rows, views, sink.
    edges = [
        [csr_array((1, 1)), np.ones((1, n_rows)), None, None],
        [None, None, present[order], None],
        [None, None, None, quota[:, None]],
        [None, None, None, csr_array((1, 1))],
    ]
    result = maximum_flow(block_array(edges, format="csr", dtype=np.int32), 0, n_rows + n_views + 1)
    if result.flow_value < n_rows:
        raise _view_limit_error(ratio, "lower for this data, which lacks views already", n_views)
    kept = np.zeros_like(present)
    kept[order] = result.flow[1 : n_rows + 1, n_rows + 1 : -1].toarray() > 0
    for view in range(n_views):
        spare = _shuffled(np.flatnonzero(present[:, view] & ~kept[:, view]), rng)
        kept[spare[n_hidden[view] :], view] = True
    return kept


def _view_limit_error(ratio: float, allowed: str, n_views: int) -> InputError:
    return InputError(
        f"view_missing is {ratio:g} but must be {allowed}: every row has to keep one view, "
        f"and the data has {n_views}."
    )


def _hide_labels(
    positive: np.ndarray, known: np.ndarray, ratio: float, rng: np.random.Generator
) -> np.ndarray:
    """Keep the same fraction of each label's positives and of its negatives."""
    # labels x rows, so that the sort runs along memory
    order = rng.random(known.T.shape).argsort(axis=1)
    kept_in_order = np.zeros(order.shape, dtype=bool)
    for group in (known & positive, known & ~positive):
        member = np.take_along_axis(group.T, order, axis=1)
        quota = np.ceil(_share(member.sum(axis=1, keepdims=True), 1 - ratio))
        kept_in_order |= member & (member.cumsum(axis=1, dtype=np.int32) <= quota)
    kept = np.empty_like(kept_in_order)
    np.put_along_axis(kept, order, kept_in_order, axis=1)
    return kept.T
