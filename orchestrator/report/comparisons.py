"""Each ablation and baseline against the full method, on the study's main metric."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean
from typing import TypeVar

import numpy as np

from orchestrator.records.chance import is_at_chance
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import draw_count, resampled_differences
from orchestrator.report.caching import once
from orchestrator.report.joining import joined
from orchestrator.report.overlap import Overlap, overlap_of
from orchestrator.report.settings import settings_of
from orchestrator.report.significance import (
    LEVEL,
    MIN_FOLDS,
    Estimate,
    PairedTest,
    bootstrapped,
    corrected,
    holm,
)
from orchestrator.report.wording import grouped


class Verdict(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    TOO_WIDE = "interval too wide"
    CORRECTED = "lost to the correction"
    EQUAL = "equal on every fold"
    TOO_FEW = "too few folds to tell"
    NO_SPREAD = "no spread to test against"
    NO_ROWS = "no stored rows to resample"
    AT_CHANCE = "at chance, so not tested"
    SAME = "same parameters as full"
    NO_SCORES = "no paired scores"


@dataclass(frozen=True, kw_only=True)
class Judged:
    """A difference from the full method, and its test."""

    config: Configuration
    full: Configuration
    mean: float = 0.0  # config minus full
    paired: int = 0  # folds that both have
    test: PairedTest | None = None
    adjusted_p: float | None = None
    is_same: bool = False  # both share their trials
    is_equal: bool = False  # on every fold
    lacks_rows: bool = False  # it needs the bootstrap, and a file for that is gone
    is_at_chance: bool = False  # a baseline that trails, and whose rows may be misordered

    @property
    def is_ablation(self) -> bool:
        return self.config.method == self.full.method

    @property
    def is_detected(self) -> bool:
        return self.adjusted_p is not None and self.adjusted_p < LEVEL

    @property
    def verdict(self) -> Verdict:
        if self.is_same:
            return Verdict.SAME
        if self.is_at_chance:
            return Verdict.AT_CHANCE
        if self.paired < MIN_FOLDS:
            return Verdict.TOO_FEW if self.paired else Verdict.NO_SCORES
        if self.lacks_rows:
            return Verdict.NO_ROWS
        if self.is_detected:
            return Verdict.LOWER if self.mean < 0 else Verdict.HIGHER
        if self.is_equal:
            return Verdict.EQUAL
        if self.test is None:
            return Verdict.NO_SPREAD
        return Verdict.CORRECTED if self.test.p < LEVEL else Verdict.TOO_WIDE


@dataclass(frozen=True, kw_only=True)
class Comparison(Judged):
    """Within one setting: a data set at a condition."""

    folds: list[int]
    differences: list[float]
    is_resampled: bool = False


J = TypeVar("J", bound=Judged)


def compare(results: Results) -> list[Comparison]:
    """Those that are shown."""
    shown = joined(results)
    return [c for c in every_comparison(shown.whole) if shown.shows(c.config)]


@once
def every_comparison(results: Results) -> list[Comparison]:
    fulls = {(config.dataset, config.condition): config for config in full_configs(results)}
    comparisons = [
        _pair(results, config, full)
        for config in results.finals
        if (full := fulls.get((config.dataset, config.condition))) and config is not full
    ]
    is_apart = settings_of(results.plan).family == "setting"
    families = grouped(comparisons, lambda c: id(c.full) if is_apart else None)
    return [c for family in families.values() for c in with_holm(family)]


def with_holm(family: list[J]) -> list[J]:
    """One with no test yet still counts, or an unfinished study would be judged leniently."""
    adjusted = iter(holm([c.test.p if c.test else 1.0 for c in family if not c.is_same]))
    ps = [None if c.is_same else next(adjusted) for c in family]
    return [replace(o, adjusted_p=p) if o.test else o for o, p in zip(family, ps, strict=True)]


def family_size(family: Iterable[Judged]) -> int:
    return sum(not c.is_same for c in family)


def estimate_of(results: Results, settings: Sequence[Comparison], folds: list[int]) -> Estimate:
    """Of the mean difference over settings with the same splits, which is taken within a fold."""
    by_fold = [dict(zip(c.folds, c.differences, strict=True)) for c in settings]
    differences = [fmean(setting[fold] for setting in by_fold) for fold in folds]
    if not settings[0].is_resampled:
        to_train = fmean(c.config.n_test / c.config.n_train for c in settings)
        return corrected(differences, to_train, fmean(_to_shared(results, c) for c in settings))
    every = [resampled_differences(results, c.config, c.full, folds) for c in settings]
    means = np.mean([resampled for resampled in every if resampled is not None], axis=0)
    means = means[np.isfinite(means)]  # a resample can leave an AUC undefined
    if min(len(means), n_test := draw_count(results, settings[0].config, folds[0])) < 2:
        return Estimate(fmean(differences), 0.0, 1.0, ())
    return bootstrapped(differences, means.tolist(), n_test)


def _to_shared(results: Results, comparison: Comparison) -> float:
    """Return n_test/n_validation under `holdout`, and else 0."""
    config = comparison.config
    for entry in results.plan.datasets:
        if (entry.name, entry.split) == (config.dataset, "holdout"):
            return config.n_test / (entry.rows - config.n_train - config.n_test)
    return 0


def full_configs(results: Results) -> list[Configuration]:
    """The main method with nothing overridden, for each data set and condition."""
    main = results.plan.main.label
    return [config for config in results.finals if (config.method, config.variant) == (main, FULL)]


def untuned(results: Results) -> list[Comparison]:
    """Those in which `full` has a search's winner and the other side had no search of its own."""
    searches = {(search.id, search.method, search.variant) for search in results.plan.searches}
    borrowed = bool(results.plan.study.params_from)

    def lacks_tuning(c: Comparison) -> bool:
        if c.is_same or (c.config.search, c.config.method, c.config.variant) in searches:
            return False
        # A baseline may have no parameters to tune, or may have borrowed a winner too.
        return c.is_ablation or (bool(c.config.params) and not (borrowed and c.config.base))

    return [c for c in compare(results) if (c.full.search or borrowed) and lacks_tuning(c)]


def _pair(results: Results, config: Configuration, full: Configuration) -> Comparison:
    metric = results.plan.metric
    theirs, reference = (results.scores(side, metric) for side in (config, full))
    folds = [fold for fold in theirs if fold in reference]
    differences = [theirs[fold] - reference[fold] for fold in folds]
    if len(folds) >= MIN_FOLDS and results.pooled.applies(full, metric):
        sides = [results.pooled.pseudo_values(side, metric, folds) for side in (config, full)]
        if sides[0] and sides[1]:
            differences = np.subtract(sides[0], sides[1]).tolist()
    pair = Comparison(
        config=config,
        full=full,
        mean=fmean(differences or [0.0]),
        paired=len(folds),
        is_same=bool(config.keys) and config.keys == full.keys,
        is_equal=not any(differences),
        folds=folds,
        differences=differences,
    )
    if pair.mean < 0 and not pair.is_ablation and is_at_chance(results, config):
        return replace(pair, is_at_chance=True)
    if len(folds) < MIN_FOLDS:
        return pair
    if overlap_of(results, [config]) is Overlap.ALL:
        if resampled_differences(results, config, full, folds) is not None:
            pair = replace(pair, is_resampled=True)
        elif any(d.split == "given" for d in results.plan.datasets if d.name == config.dataset):
            return replace(pair, lacks_rows=True)
    return replace(pair, test=estimate_of(results, [pair], folds).test())
