"""Where a row of results comes from, and what is planned for each of its folds."""

from dataclasses import dataclass, field
from typing import Any

Params = dict[str, Any]


@dataclass(frozen=True)
class Trained:
    base: Params  # as written, under the winner's point
    overrides: Params  # the ablation's, or the grid's point, over the winner's


@dataclass(frozen=True)
class Blended:
    members: list[tuple[str, str]]  # each one's method and variant


@dataclass(frozen=True)
class Outside:
    pattern: str  # the path of its files of scores


Origin = Trained | Blended | Outside


@dataclass(frozen=True, slots=True)
class FoldPlan:
    fold_digest: str = ""  # of its rows and masks; empty where they are not known
    search: str | None = None  # the id of the search whose winner it takes
    has_own_search: bool = False  # that search serves no other fold, and sees no test row of this
    # The rest is empty until all that it waits for is recorded.
    winner: int | None = None
    point: Params = field(default_factory=dict)  # the winner's values for the method's parameters
    params: Params = field(default_factory=dict)  # resolved
    key: str | None = None
