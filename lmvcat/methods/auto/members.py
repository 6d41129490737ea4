"""What `auto` trains, and on which rows. Only the data's shape decides, so a key has one result."""

from typing import Any, NamedTuple

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.dealing import deal
from lmvcat.errors import InputError

LIMITS = {"rows": 200_000, "labels": 5000, "rows x features": 10**9, "rows x labels": 10**8}
LARGE_ROWS = 3000  # from there networks pay
HEAVY = 2e9  # rows x features x labels, past which a model for each label takes too long
_MOST_DM2L_LABELS = 50  # it decomposes a matrix for each label


class Member(NamedTuple):
    label: str
    method: str
    params: dict[str, Any]
    on_completed_labels: bool = False


class LineUp(NamedTuple):
    members: list[Member]  # in the order in which they train
    parts: int  # of the rows
    bags: int  # each holds one part out


_KERNEL = Member("kernel", "kernel_ridge", {})
_WIDE = Member("wide kernel", "kernel_ridge", {"gamma": 1, "ridge": 0.3})
_Z_SCORE = Member("z-score kernel", "kernel_ridge", {"scaling": "zscore", "gamma": 1.25})
_TREES = Member("extra trees", "extra_trees", {"n_estimators": 100})
_GREEDY = Member(
    "greedy trees",
    "extra_trees",
    {"n_estimators": 50, "feature_power": 0.75, "min_samples_leaf": 3},
)
_LINEAR = [Member("logistic", "logistic", {}), Member("lasso", "lasso", {"C": 0.5})]
_DM2L = Member("DM2L", "dm2l", {"epochs": 6})
_SIP = Member("SIP", "sip", {})
_LMVCAT = Member("LMVCAT", "lmvcat", {"preset": "tuned"})
_COMPLETED = _LMVCAT._replace(label="LMVCAT on completed labels", on_completed_labels=True)

METHODS = {"kernel_ridge", "extra_trees", "logistic", "lasso", "dm2l", "lmvcat", "sip"}


def check_size(rows: int, features: int, labels: int) -> None:
    sizes = (rows, labels, rows * features, rows * labels)
    for (name, limit), size in zip(LIMITS.items(), sizes, strict=True):
        if size > limit:
            raise InputError(
                f"auto takes at most {limit:,} {name}, and this has {size:,}. Use a part of the "
                "data, or a single method such as lmvcat."
            )


def choose_members(
    train: Dataset, rows: int, networks: bool | None, loop: dict[str, Any]
) -> LineUp:
    """Choose the members for this many rows. `loop` has the networks' training settings."""
    is_large = rows >= LARGE_ROWS
    is_heavy = rows * sum(train.view_dims) * train.n_labels > HEAVY
    if not is_large:
        members = [_KERNEL, _WIDE, _Z_SCORE, _TREES]
        members += [] if is_heavy else [_GREEDY, *_LINEAR]
        members += [_DM2L] if train.n_labels <= _MOST_DM2L_LABELS else []
        parts, bags = 5, 5
    elif is_heavy:
        members, parts, bags = [_KERNEL, _WIDE], 10, 3
    else:
        members, parts, bags = [_KERNEL, _TREES, *_LINEAR], 10, 1
    if is_large if networks is None else networks:
        can_complete = train.task == "labels" and not train.known_labels()[1].all()
        deep = [_SIP, _LMVCAT] if is_heavy or not can_complete else [_SIP]
        deep += [_COMPLETED] if can_complete else []
        members += [member._replace(params=member.params | loop) for member in deep]
    return LineUp(members, parts, bags)


def held_out_rows(train: Dataset, line_up: LineUp, seed: int) -> list[np.ndarray]:
    """Choose the rows that each bag holds out. Its members learn from all the others."""
    rows, groups = np.arange(len(train)), train.group_numbers()
    is_labelled = train.known_labels()[1].sum(axis=1) > 0
    count = len(np.unique((rows if groups is None else groups)[is_labelled]))
    sizes = list(map(len, np.array_split(rows, min(count, line_up.parts))))
    bags = deal(train, rows, sizes, np.random.default_rng(seed), stratify=True)
    bags = [bag for bag in bags if 0 < is_labelled[bag].sum() < is_labelled.sum()]
    if not bags:
        raise InputError(
            f"auto weighs its members on held-out rows, and has only {count} labelled "
            f"{'row' if groups is None else 'group'}(s). Use more data, or a single method."
        )
    return bags[: line_up.bags]
