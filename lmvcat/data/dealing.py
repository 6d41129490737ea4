"""Dealing whole groups into the parts of a split, so that each part gets its share of each class.

Trials' keys hash the outcome, so no step here may change.
"""

from collections.abc import Sequence

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.splits import shuffled
from lmvcat.errors import InputError

_DRAWS = 200  # where groups mix classes, one draw may leave a class out of a part
_BATCH_CELLS = 2**23  # draws x groups x parts that are worked on at once


def deal(
    data: Dataset,
    rows: np.ndarray,
    sizes: Sequence[int],
    rng: np.random.Generator,
    *,
    stratify: bool,
    served_first: Sequence[int] = (),
) -> list[np.ndarray]:
    """Cut `rows` into parts of about these sizes. Each part keeps the order of `rows`.

    A class with too few groups for all parts goes to those of `served_first`, in that order.
    """
    numbers = data.group_numbers()
    groups = np.unique(rows if numbers is None else numbers[rows], return_inverse=True)[1]
    n_groups = groups.max() + 1
    if n_groups < len(sizes):
        raise InputError(
            f"{len(sizes)} parts of a split cannot be made of {n_groups} whole group(s). Use "
            "fewer folds, or data with more groups."
        )
    strata = _strata(data)[rows] if stratify else np.ones((len(rows), 1), bool)
    held = np.zeros((n_groups, strata.shape[1]), np.int32)
    members, columns = np.nonzero(strata)
    np.add.at(held, (groups[members], columns), 1)
    n_draws = _DRAWS if data.task != "labels" and numbers is not None else 1
    most_at_once = max(1, _BATCH_CELLS // (max(held.shape) * len(sizes)))
    draws: list[tuple[list[int], np.ndarray]] = []
    # Draws are made side by side, in growing batches, since one of the first usually serves.
    while len(draws) < n_draws and all(any(shortfall) for shortfall, _ in draws):
        count = min(n_draws - len(draws), most_at_once, 15 * len(draws) or 1)
        orders = np.array([shuffled(np.arange(n_groups), rng) for _ in range(count)])
        drawn = _draw(held, np.bincount(groups), orders, sizes, served_first)
        draws += zip(_shortfalls(held, drawn, len(sizes), served_first), drawn, strict=True)
    part_of = min(draws, key=lambda draw: draw[0])[1]
    parts = [rows[part_of[groups] == part] for part in range(len(sizes))]
    if not all(map(len, parts)):
        raise InputError(
            "The classes are so small that training needs all of them, which leaves no rows to "
            "validate or test on. Drop stratify, or merge the smallest classes."
        )
    return parts


def _strata(data: Dataset) -> np.ndarray:
    """Return rows x strata: one for each label, for no positive label, and for no known label."""
    labels, known = data.known_labels()
    positive, is_labelled = labels == 1, known.any(axis=1)
    return np.column_stack([positive, is_labelled & ~positive.any(axis=1), ~is_labelled])


def _draw(
    held: np.ndarray,
    group_sizes: np.ndarray,
    orders: np.ndarray,
    sizes: Sequence[int],
    served_first: Sequence[int],
) -> np.ndarray:
    """Return each group's part, as draws x groups. A group is placed with its rarest stratum.

    `held` counts the rows of each group in each stratum. `orders` has each draw's order of groups.
    """
    n_draws, n_parts = len(orders), len(sizes)
    part_of, ranks = np.full(orders.shape, -1), orders.argsort(axis=1)
    room = np.tile(sizes, (n_draws, 1))
    for counts in held.T[(held > 0).sum(axis=0).argsort(kind="stable")]:
        members = np.flatnonzero(counts)
        is_placed = part_of[0, members] >= 0  # the same in every draw
        placed, waiting = members[is_placed], members[~is_placed]
        if not len(waiting):
            continue
        waiting = waiting[ranks[:, waiting].argsort(axis=1)]
        has = _sum_by_part(part_of[:, placed], counts[placed], n_parts)
        # By the room that is left, so that common strata make up for the rounding of rare ones.
        shares = np.maximum(room, 0) + has
        owed = np.maximum(shares * counts.sum() - has * shares.sum(axis=1, keepdims=True), 0)
        n_groups = _cut(counts[waiting], owed)
        _serve_all(n_groups, has > 0, served_first)
        parts = np.tile(np.arange(n_parts), n_draws).repeat(n_groups.ravel()).reshape(n_draws, -1)
        np.put_along_axis(part_of, waiting, parts, axis=1)
        room -= _sum_by_part(parts, group_sizes[waiting], n_parts)
    if not served_first:  # an empty part takes a group from the fullest one
        for drawn, order in zip(part_of, orders, strict=True):
            for part in np.setdiff1d(np.arange(n_parts), drawn):
                drawn[order[drawn[order] == np.bincount(drawn).argmax()][0]] = part
    return part_of


def _sum_by_part(parts: np.ndarray, values: np.ndarray, n_parts: int) -> np.ndarray:
    totals = np.zeros((len(parts), n_parts), np.int64)
    cells = parts + n_parts * np.arange(len(parts))[:, None]
    np.add.at(totals.ravel(), cells.ravel(), np.broadcast_to(values, parts.shape).ravel())
    return totals


def _cut(lengths: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Lay each draw's pieces end to end, and count those whose middle lies in each share."""
    middles = (lengths.cumsum(axis=1) - lengths / 2) / lengths.sum(axis=1, keepdims=True)
    borders = shares.cumsum(axis=1) / shares.sum(axis=1, keepdims=True)
    n_beyond = (middles[:, None] > borders[:, :, None]).sum(axis=2)
    return -np.diff(n_beyond, prepend=lengths.shape[1])


def _serve_all(counts: np.ndarray, is_served: np.ndarray, served_first: Sequence[int]) -> None:
    """Move a group to each part that would get none, from one that can spare it or ranks lower."""
    for rank, part in enumerate(served_first or range(counts.shape[1])):
        draws = np.flatnonzero((counts[:, part] == 0) & ~is_served[:, part])
        if not len(draws):
            continue
        givers = np.full(len(draws), -1)
        for lower in served_first[rank + 1 :]:
            givers[counts[draws, lower] > 0] = lower
        spare = counts[draws] - ~is_served[draws]
        givers = np.where(spare.max(axis=1) > 0, spare.argmax(axis=1), givers)
        counts[draws[givers >= 0], givers[givers >= 0]] -= 1
        counts[draws[givers >= 0], part] += 1


def _shortfalls(
    held: np.ndarray, part_of: np.ndarray, n_parts: int, served_first: Sequence[int]
) -> list[list[int]]:
    """Count each draw's empty parts, and the strata that parts lack despite enough groups."""
    groups, strata = np.nonzero(held)
    lacks = np.ones((len(part_of), n_parts, held.shape[1]), bool)
    lacks[np.arange(len(part_of))[:, None], part_of[:, groups], strata] = False
    n_groups = (held > 0).sum(axis=0)
    faults = [
        lacks.all(axis=2),
        *(lacks[:, part] & (n_groups > rank) for rank, part in enumerate(served_first)),
        (lacks & (n_groups >= n_parts)).reshape(len(part_of), -1),
    ]
    return np.column_stack([fault.sum(axis=1) for fault in faults]).tolist()
