"""Uniform draws of the views and labels to hide, and of the labels to turn wrong."""

import math

import numpy as np

from lmvcat.data.splits import share, shuffled
from lmvcat.errors import InputError


def hide_views(
    present: np.ndarray, ratio: float, rng: np.random.Generator, key: str = "view_missing"
) -> np.ndarray:
    """Hide a fraction of each view's rows. `key` is the ratio's name in a refusal."""
    n_rows, n_views = present.shape
    if ratio == 0:
        return present.copy()
    limit = 1 - n_rows / present.sum()
    if not 0 <= ratio <= limit + 1e-9:
        raise _view_limit_error(
            key, ratio, f"from 0 to {math.floor(limit * 1e4 + 1e-6) / 1e4:g}", n_views
        )
    n_hidden = np.floor(share(present.sum(axis=0), ratio)).astype(int)
    kept = present.copy()
    for view in range(n_views):
        rows = shuffled(np.flatnonzero(present[:, view]), rng)
        if view == n_views - 1:  # the community's rule: spare the rows that have nothing else
            rows = rows[(kept[rows].sum(axis=1) == 1).argsort(kind="stable")]
        kept[rows[: n_hidden[view]], view] = False
    # At high ratios that rule runs out of rows. Rows left bare take a view from rows with several.
    while (n_bare := (~kept.any(axis=1)).sum()) > 0:
        for view in range(n_views):
            bare = shuffled(np.flatnonzero(~kept.any(axis=1) & present[:, view]), rng)
            rich = shuffled(np.flatnonzero(kept[:, view] & (kept.sum(axis=1) > 1)), rng)
            count = min(len(bare), len(rich), math.ceil(n_bare / n_views))
            kept[bare[:count], view] = True
            kept[rich[:count], view] = False
        if (~kept.any(axis=1)).sum() == n_bare:
            return _hide_views_by_matching(present, n_hidden, ratio, rng, key)
    return kept


def _hide_views_by_matching(
    present: np.ndarray, n_hidden: np.ndarray, ratio: float, rng: np.random.Generator, key: str
) -> np.ndarray:
    """Reserve a view for each row first. Swaps can stall on data that lacks views already."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import maximum_flow

    n_rows, n_views = present.shape
    quota = present.sum(axis=0) - n_hidden
    order = shuffled(np.arange(n_rows), rng)
    # Nodes: source, rows, views, sink.
    edges = [
        [csr_array((1, 1)), np.ones((1, n_rows)), None, None],
        [None, None, present[order], None],
        [None, None, None, quota[:, None]],
        [None, None, None, csr_array((1, 1))],
    ]
    result = maximum_flow(block_array(edges, format="csr", dtype=np.int32), 0, n_rows + n_views + 1)
    if result.flow_value < n_rows:
        raise _view_limit_error(
            key, ratio, "lower for this data, which lacks views already", n_views
        )
    kept = np.zeros_like(present)
    kept[order] = result.flow[1 : n_rows + 1, n_rows + 1 : -1].toarray() > 0
    for view in range(n_views):
        spare = shuffled(np.flatnonzero(present[:, view] & ~kept[:, view]), rng)
        kept[spare[n_hidden[view] :], view] = True
    return kept


def _view_limit_error(key: str, ratio: float, allowed: str, n_views: int) -> InputError:
    return InputError(
        f"{key} is {ratio:g} but must be {allowed}: every row has to keep one view, "
        f"and the data has {n_views}."
    )


def hide_labels(
    positive: np.ndarray, known: np.ndarray, ratio: float, rng: np.random.Generator
) -> np.ndarray:
    """Keep the same fraction of each label's positives and of its negatives."""
    quotas = [np.ceil(share(g.sum(axis=0), 1 - ratio)) for g in _groups(positive, known)]
    return _pick(positive, known, quotas, rng)


def hide_classes(
    positive: np.ndarray, known: np.ndarray, ratio: float, rng: np.random.Generator
) -> np.ndarray:
    """Keep the same fraction of each class's rows. Single entries would give a class away."""
    quota = np.ceil(share((positive & known).sum(axis=0), 1 - ratio))
    return known & _pick(positive, known, [quota, 0 * quota], rng).any(axis=1, keepdims=True)


def flip_labels(
    positive: np.ndarray, known: np.ndarray, ratio: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark a fraction of each label's known positives, and as many of its known negatives."""
    n_positive, n_negative = (group.sum(axis=0) for group in _groups(positive, known))
    quota = np.minimum(np.floor(share(n_positive, ratio)), n_negative)
    return _pick(positive, known, [quota, quota], rng)


def _groups(positive: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return known & positive, known & ~positive


def _pick(
    positive: np.ndarray, known: np.ndarray, quotas: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Mark, for each label, its quota of positives and its quota of negatives."""
    # labels x rows, so that the sort runs along memory
    order = rng.random(known.T.shape).argsort(axis=1)
    picked_in_order = np.zeros(order.shape, dtype=bool)
    for group, quota in zip(_groups(positive, known), quotas, strict=True):
        member = np.take_along_axis(group.T, order, axis=1)
        picked_in_order |= member & (member.cumsum(axis=1, dtype=np.int32) <= quota[:, None])
    picked = np.empty_like(picked_in_order)
    np.put_along_axis(picked, order, picked_in_order, axis=1)
    return picked.T
