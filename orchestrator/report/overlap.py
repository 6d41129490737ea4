"""How the folds' test rows overlap, found from the stored predictions, and the words for it."""

import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from itertools import combinations
from statistics import fmean

from lmvcat.data.folds import Condition
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration
from orchestrator.records.results import Results
from orchestrator.report.joining import entry_of, once, rows_tested
from orchestrator.report.wording import grouped


class Overlap(Enum):
    """How the folds' test rows overlap. A value finishes "over 5 folds, which are ..."."""

    SOME = "overlapping splits of the same rows"
    NONE = "splits of the same rows with disjoint test rows"
    MOST = "splits that share more of their test rows than random ones would"
    ALL = "splits that all have the same test rows"
    UNKNOWN = "splits of the same rows"


# Disjoint test rows need the same correction, since the training rows still overlap. That is
# Bouckaert and Frank's (2004) test for cross-validation.
DEPENDENCE = {
    Overlap.SOME: "Folds overlap",
    Overlap.NONE: "Folds have disjoint test rows but share training rows",
    Overlap.MOST: "Folds share many of their test rows",
    Overlap.ALL: "Folds have the same test rows",
    Overlap.UNKNOWN: "Folds are splits of the same rows",
}

_BY_SPLIT = {
    "random": Overlap.SOME,
    "holdout": Overlap.SOME,
    "kfold": Overlap.NONE,
    "given": Overlap.ALL,
}


def overlap_of(results: Results, configs: Iterable[Configuration]) -> Overlap:
    """Return the overlap that holds for all these final configurations."""
    found = _by_place(results)
    kinds = {found[c.dataset, c.condition] for c in configs if c.folds > 1}
    return kinds.pop() if len(kinds) == 1 else Overlap.UNKNOWN


def with_fixed_test_rows(results: Results, configs: Iterable[Configuration]) -> list[str]:
    """Return the data sets whose folds show too little of how a score varies with the test rows."""
    found, fixed = _by_place(results), (Overlap.MOST, Overlap.ALL)
    names = (c.dataset for c in configs if c.folds > 1 and found[c.dataset, c.condition] in fixed)
    return list(dict.fromkeys(names))


def searches_saw_test_rows(results: Results) -> bool:
    """Tell whether a search that serves several folds was scored on rows that they test."""
    found, borrowed = _by_place(results), int(bool(results.plan.study.params_from))
    held_out = {entry.name for entry in results.plan.datasets if entry.split == "holdout"}
    if borrowed and (results.plan.study.search or {}).get("per_fold") is False:
        held_out = set()  # the other study's rows need not be these
    return any(
        found[c.dataset, c.condition] is not Overlap.ALL
        for c in results.finals
        if c.dataset not in held_out and 0 < (len(c.searches) or borrowed) < c.folds
    )


def overlap_files(results: Results) -> dict[str, bytes]:
    """Return what an export holds in place of the folds' test rows."""
    found = _by_place(results)
    return {_file_name(c): found[c.dataset, c.condition].name.encode() for c in results.finals}


def _file_name(config: Configuration) -> str:
    return f"by_label/{digest(config.keys)}.overlap"


@once
def _by_place(results: Results) -> dict[tuple[str, Condition], Overlap]:
    places = grouped(results.finals, lambda config: (config.dataset, config.condition))
    return {place: _measure(results, configs) for place, configs in places.items()}


def _measure(results: Results, configs: list[Configuration]) -> Overlap:
    first = configs[0]
    tests = [_test_rows(results, configs, fold) for fold in range(first.folds)]
    if len(tests) < 2 or not all(tests):  # unfinished, or the predictions were deleted
        with suppress(OSError, ValueError, KeyError):
            return Overlap[(results.store.folder / _file_name(first)).read_text()]
        entry = entry_of(results.plan, first.dataset)
        return Overlap.UNKNOWN if entry.fold_file else _BY_SPLIT[entry.split]
    shared = fmean(
        len(one & other) / max(len(one), len(other)) for one, other in combinations(tests, 2)
    )
    if shared in (0, 1):
        return Overlap.ALL if shared else Overlap.NONE
    # The correlation between folds that the corrected t-test allows for, and what chance adds.
    allowed = first.n_test / (first.n_test + first.n_train)
    chance = 3 * math.sqrt(allowed * (1 - allowed) / first.n_test)
    return Overlap.MOST if shared > allowed + chance else Overlap.SOME


def _test_rows(results: Results, configs: list[Configuration], fold: int) -> set[int]:
    """Read a fold's test rows. Every method has the same, so any one trial will do."""
    keys = (key for c in configs for key in c.keys[fold : fold + 1] if key in results.records)
    return next(filter(None, (rows_tested(results, key) for key in keys)), set())
