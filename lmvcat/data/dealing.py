"""Dealing whole groups into the parts of a split, so that each part gets its share of each class.

Trials' keys hash the outcome, so no step here may change.
"""

from collections.abc import Sequence

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.splits import shuffled
from lmvcat.errors import InputError

_DRAWS = 200  # where groups mix classes, one draw may leave a class out of a part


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
    if (n_groups := groups.max() + 1) < len(sizes):
        raise InputError(
            f"{len(sizes)} parts of a split cannot be made of {n_groups} whole group(s). Use "
            "fewer folds, or data with more groups."
        )
    strata = _strata(data)[rows] if stratify else np.ones((len(rows), 1), bool)
    held = np.zeros((n_groups, strata.shape[1]), np.int32)
    members, columns = np.nonzero(strata)
    np.add.at(held, (groups[members], columns), 1)
    draws = []
    for _ in range(_DRAWS if data.task != "labels" and numbers is not None else 1):
        order = shuffled(np.arange(n_groups), rng)
        part_of = _draw(held, np.bincount(groups), order, np.array(sizes), served_first)
        draws.append((_shortfall(held, part_of, len(sizes), served_first), part_of))
        if not any(draws[-1][0]):
            break
    part_of = min(draws, key=lambda draw: draw[0])[1]
    parts = [rows[part_of[groups] == part] for part in range(len(sizes))]
    if not all(map(len, parts)):
        raise InputError(
            "The classes are so small that training needs all of them, which leaves no rows to "
            "validate or test on. Drop stratify, or merge the smallest classes."
        )
    return parts


def _strata(data: Dataset) -> np.ndarray:
    """Rows x strata: one for each label, then the rows with no positive, then unlabelled ones."""
    labels, known = data.known_labels()
    positive, is_labelled = labels == 1, known.any(axis=1)
    return np.column_stack([positive, is_labelled & ~positive.any(axis=1), ~is_labelled])


def _draw(
    held: np.ndarray,
    group_sizes: np.ndarray,
    order: np.ndarray,
    sizes: np.ndarray,
    served_first: Sequence[int],
) -> np.ndarray:
    """Each group's part. `held` is groups x strata, in rows. A group goes by its rarest stratum."""
    part_of, room = np.full(len(held), -1), sizes.astype(np.int64)
    for stratum in (held > 0).sum(axis=0).argsort(kind="stable"):
        members = order[held[order, stratum] > 0]
        placed, waiting = members[part_of[members] >= 0], members[part_of[members] < 0]
        if not len(waiting):
            continue
        has = np.bincount(part_of[placed], held[placed, stratum], len(sizes)).astype(np.int64)
        # By the room that is left, so that common strata make up for the rounding of rare ones.
        shares = np.maximum(room, 0) + has
        owed = np.maximum(shares * held[members, stratum].sum() - has * shares.sum(), 0)
        counts = _cut(held[waiting, stratum], owed)
        _serve_all(counts, has > 0, served_first)
        part_of[waiting] = np.repeat(np.arange(len(sizes)), counts)
        room -= np.bincount(part_of[waiting], group_sizes[waiting], len(sizes)).astype(np.int64)
    for part in () if served_first else np.setdiff1d(np.arange(len(sizes)), part_of):
        part_of[order[part_of[order] == np.bincount(part_of).argmax()][0]] = part
    return part_of


def _cut(lengths: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How many of these pieces, laid end to end, have their middle in each share of the whole."""
    middles = (lengths.cumsum() - lengths / 2) / lengths.sum()
    parts = (shares.cumsum() / shares.sum()).searchsorted(middles)
    return np.bincount(parts, minlength=len(shares))


def _serve_all(counts: np.ndarray, is_served: np.ndarray, served_first: Sequence[int]) -> None:
    """Move a group to each part that would get none, from a part that can spare one."""
    for rank, part in enumerate(served_first or range(len(counts))):
        if counts[part] or is_served[part]:
            continue
        spare = counts - ~is_served
        givers = [int(spare.argmax())] * bool(spare.max() > 0) or [
            other for other in served_first[:rank:-1] if counts[other]
        ]
        if givers:
            counts[givers[0]] -= 1
            counts[part] += 1


def _shortfall(
    held: np.ndarray, part_of: np.ndarray, n_parts: int, served_first: Sequence[int]
) -> tuple[int, ...]:
    """The empty parts, then how many strata the parts lack though there are groups enough."""
    has = np.array([held[part_of == part].any(axis=0) for part in range(n_parts)])
    n_groups = (held > 0).sum(axis=0)
    return (
        int((~has.any(axis=1)).sum()),
        *(int((~has[part] & (n_groups > rank)).sum()) for rank, part in enumerate(served_first)),
        int((~has & (n_groups >= n_parts)).sum()),
    )
