"""Whether a search has seen the rows that a final trial is tested on."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition
from lmvcat.errors import InputError
from orchestrator.study.sources import FoldMaker, Source

_STAND_IN_ROWS = 10_000


@dataclass(frozen=True)
class Splits:
    """The first `folds` folds that `maker` makes at one condition."""

    maker: FoldMaker
    condition: Condition
    folds: int


@dataclass(frozen=True)
class Overlap:
    fold: int
    seen: int
    tested: int
    estimated: bool  # the data is not read, so the counts are those of a stand-in

    def __str__(self) -> str:
        if self.estimated:
            return f"about {self.seen / self.tested:.0%} of the test rows of fold {self.fold}"
        return f"{self.seen} of the {self.tested} test rows of fold {self.fold}"


def split_of(condition: Condition) -> Condition:
    """Return the part of a condition that decides which rows go where."""
    return Condition(0.0, 0.0, condition.train_ratio, condition.validation_ratio)


def split_text(condition: Condition) -> str:
    ratios = split_of(condition).ratios().items()
    texts = [f"{name} {ratio:g}" for name, ratio in ratios if name.endswith("_ratio")]
    return " and ".join(texts) or "the default validation_ratio"


def on_split_of(final: Condition, search: Condition) -> Condition:
    """Return the condition of `search`, with the split of `final`."""
    return replace(search, train_ratio=final.train_ratio, validation_ratio=final.validation_ratio)


def maker_of(source: Source, seed: int) -> FoldMaker:
    """Return a data set's fold maker, or for unread data, one on stand-in rows.

    Classes and groups move rows between the parts, so a stand-in shows less than the data may.
    """
    return source.maker or FoldMaker(
        _stand_in(), seed, None, source.split, source.folds, source.stratify
    )


def overlap(search: Splits, final: Splits, every_fold: bool) -> Overlap | None:
    """Find the first fold whose test rows the search trains or validates on in that same fold.

    With `every_fold`, a fold's test rows must also lack the search's other validation rows.
    """
    searched, tested = split_of(search.condition), split_of(final.condition)
    if search.maker is final.maker and searched == tested:
        return None
    try:
        used = [search.maker.rows(searched, fold)[:2] for fold in range(search.folds)]
        tests = [final.maker.rows(tested, fold)[2] for fold in range(final.folds)]
    except InputError:  # a split that cannot be made is refused where its trials are planned
        return None
    validated = [validation for _, validation in used] if every_fold else []
    for fold, test_rows in enumerate(tests):
        seen_rows = [*validated, *(used[fold] if fold < len(used) else ())]
        if seen_rows and (seen := np.isin(test_rows, np.concatenate(seen_rows))).any():
            return Overlap(fold, int(seen.sum()), len(test_rows), final.maker.data is _stand_in())
    return None


@cache
def _stand_in() -> Dataset:
    return Dataset([np.ones((_STAND_IN_ROWS, 1))], np.arange(_STAND_IN_ROWS)[:, None] % 2)
