"""Each ablation and baseline against the full method: in each setting, and over the whole study."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean
from typing import TypeVar

import numpy as np

from orchestrator.records.chance import is_at_chance
from orchestrator.records.formats import Configuration
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import draw_count, resampled_differences
from orchestrator.report.joining import Report, entry_of, joined, once
from orchestrator.report.labels import row_groups
from orchestrator.report.overlap import Overlap, overlap_of
from orchestrator.report.significance import (
    LEVEL,
    MIN_FOLDS,
    Estimate,
    PairedTest,
    bootstrapped,
    corrected,
    holm,
    of_independent,
    of_related,
)
from orchestrator.report.wording import counted, grouped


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
class Difference:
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
class Comparison(Difference):
    """A difference within one setting: a data set at a condition."""

    folds: list[int]
    differences: list[float]
    is_resampled: bool = False


D = TypeVar("D", bound=Difference)


def compare(results: Results) -> list[Comparison]:
    """Compare each ablation and baseline that is shown, in each setting."""
    report = joined(results)
    return [c for c in every_comparison(report.whole) if report.shows(c.config)]


@once
def every_comparison(report: Report) -> list[Comparison]:
    fulls = {(config.dataset, config.condition): config for config in report.mains}
    comparisons = [
        _pair(report, config, full)
        for config in report.finals
        if (full := fulls.get((config.dataset, config.condition))) and config is not full
    ]
    is_apart = report.settings.family == "setting"
    families = grouped(comparisons, lambda c: id(c.full) if is_apart else None)
    return [c for family in families.values() for c in with_holm(family)]


def with_holm(family: list[D]) -> list[D]:
    """Adjust the p-values. Untested ones count, or an unfinished study would pass too easily."""
    adjusted = iter(holm([c.test.p if c.test else 1.0 for c in family if not c.is_same]))
    ps = [None if c.is_same else next(adjusted) for c in family]
    return [replace(c, adjusted_p=p) if c.test else c for c, p in zip(family, ps, strict=True)]


def family_size(family: Iterable[Difference]) -> str:
    """Count the comparisons that Holm's correction spans, in words."""
    return counted(sum(not c.is_same for c in family), "comparison")


def estimate_of(report: Report, settings: Sequence[Comparison], folds: list[int]) -> Estimate:
    """Estimate the mean difference over settings with the same splits, taken within each fold."""
    by_fold = [dict(zip(c.folds, c.differences, strict=True)) for c in settings]
    differences = [fmean(setting[fold] for setting in by_fold) for fold in folds]
    if not settings[0].is_resampled:
        to_train = fmean(c.config.n_test / c.config.n_train for c in settings)
        to_shared = fmean(_to_shared(report, c.config) for c in settings)
        return corrected(differences, to_train, to_shared)
    every = [resampled_differences(report, c.config, c.full, folds) for c in settings]
    means = np.mean([resampled for resampled in every if resampled is not None], axis=0)
    means = means[np.isfinite(means)]  # a resample can leave an AUC undefined
    n_test = draw_count(report, settings[0].config, folds[0])
    if min(len(means), n_test) < 2:
        return Estimate(fmean(differences), 0.0, 1.0, ())
    return bootstrapped(differences, means.tolist(), n_test)


def _to_shared(report: Report, config: Configuration) -> float:
    """Return n_test/n_validation under `holdout`, and else 0."""
    entry = entry_of(report.plan, config.dataset)
    n_validation = entry.rows - config.n_train - config.n_test
    return config.n_test / n_validation if entry.split == "holdout" else 0


def untuned(report: Report) -> list[Comparison]:
    """List the comparisons in which only the full model had a search of its own."""
    searches = {(search.id, search.method, search.variant) for search in report.plan.searches}
    borrowed = bool(report.plan.study.params_from)

    def lacks_tuning(c: Comparison) -> bool:
        if c.is_same or (c.config.search, c.config.method, c.config.variant) in searches:
            return False
        # A baseline may have no parameters to tune, or may have borrowed a winner too.
        return c.is_ablation or (bool(c.config.params) and not (borrowed and c.config.base))

    return [c for c in compare(report) if (c.full.search or borrowed) and lacks_tuning(c)]


def _pair(report: Report, config: Configuration, full: Configuration) -> Comparison:
    metric = report.plan.metric
    theirs, reference = (report.scores(side, metric) for side in (config, full))
    folds = [fold for fold in theirs if fold in reference]
    differences = [theirs[fold] - reference[fold] for fold in folds]
    if len(folds) >= MIN_FOLDS and report.pooled.applies(full, metric):
        sides = [report.pooled.pseudo_values(side, metric, folds) for side in (config, full)]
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
    if pair.mean < 0 and not pair.is_ablation and is_at_chance(report, config):
        return replace(pair, is_at_chance=True)
    if len(folds) < MIN_FOLDS:
        return pair
    if overlap_of(report, [config]) is Overlap.ALL:
        if resampled_differences(report, config, full, folds) is not None:
            pair = replace(pair, is_resampled=True)
        elif entry_of(report.plan, config.dataset).split == "given":
            return replace(pair, lacks_rows=True)
    return replace(pair, test=estimate_of(report, [pair], folds).test())


@dataclass(frozen=True, kw_only=True)
class Overall(Difference):
    """A difference over the whole study. `config` and `full` are those of its first setting."""

    used: Sequence[Comparison] = ()  # the settings behind it
    datasets: int = 0  # entries that share rows count once
    is_partial: bool = False  # it lacks a fold of one of those settings


@dataclass(frozen=True)
class _Part:
    """Settings that have the same splits of the same rows, on the folds that all of them have."""

    settings: list[Comparison]
    folds: list[int]


def overall(results: Results) -> list[Overall]:
    """Compare each ablation and baseline that is shown, over the whole study."""
    report = joined(results)
    return [c for c in every_overall(report.whole) if report.shows(c.config)]


@once
def every_overall(report: Report) -> list[Overall]:
    rivals = grouped(every_comparison(report), lambda c: (c.config.method, c.config.variant))
    return with_holm([_overall(report, comparisons) for comparisons in rivals.values()])


def _overall(report: Report, comparisons: list[Comparison]) -> Overall:
    first = Overall(config=comparisons[0].config, full=comparisons[0].full)
    if not any(c.differences and not c.is_same for c in comparisons):
        return replace(first, is_same=all(c.is_same for c in comparisons))
    paired = [c for c in comparisons if c.differences]
    # Misordered rows spoil every setting, although luck may lift one of many above chance.
    is_at_chance = 2 * sum(c.is_at_chance for c in paired) >= len(paired)
    sound = [] if is_at_chance else [c for c in paired if not (c.lacks_rows or c.is_at_chance)]
    testable = _same_splits(report, [c for c in sound if c.paired >= MIN_FOLDS])
    testable = [part for part in testable if len(part.folds) >= MIN_FOLDS]
    parts = testable or [_Part([c], c.folds) for c in paired]
    groups = row_groups(report)
    datasets = grouped(parts, lambda part: groups[part.settings[0].config.dataset]).values()

    def mean_score(side: Callable[[Comparison], Configuration]) -> float:
        def score(c: Comparison, folds: list[int]) -> float:
            scores = report.scores(side(c), report.plan.metric)
            return fmean(scores[fold] for fold in folds)

        return fmean(
            fmean(score(c, p.folds) for p in dataset for c in p.settings) for dataset in datasets
        )

    estimates = [_of_dataset(report, dataset) for dataset in datasets] if testable else []
    return replace(
        first,
        mean=mean_score(lambda c: c.config) - mean_score(lambda c: c.full),
        test=of_independent(estimates).test() if estimates else None,
        used=[c for part in parts for c in part.settings],
        datasets=len(datasets),
        paired=min(len(part.folds) for part in parts),
        is_partial=any(len(p.folds) < c.config.folds for p in parts for c in p.settings),
        is_equal=all(c.is_equal for c in paired),
        is_at_chance=is_at_chance,
        lacks_rows=not testable and any(c.lacks_rows for c in paired),
    )


def _same_splits(report: Report, comparisons: list[Comparison]) -> list[_Part]:
    def splits(c: Comparison) -> tuple[object, ...]:
        entry = entry_of(report.plan, c.config.dataset)
        given = entry.fold_file_digest or entry.fold_file, entry.test_rows_digest
        drawn = entry.split, entry.stratify, entry.n_groups, c.config.folds
        return row_groups(report)[entry.name], entry.rows, drawn, given, c.is_resampled

    return [
        _Part(alike, sorted(set.intersection(*(set(c.folds) for c in alike))))
        for alike in grouped(comparisons, splits).values()
    ]


def _of_dataset(report: Report, parts: list[_Part]) -> Estimate:
    estimates = [estimate_of(report, part.settings, part.folds) for part in parts]
    return of_related(estimates, [len(part.settings) for part in parts])
