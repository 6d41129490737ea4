"""Each ablation and baseline against the full method, on the study's main metric."""

import statistics
from dataclasses import dataclass, replace
from enum import StrEnum

from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import resampled_differences
from orchestrator.report.overlap import Overlap, overlap_of
from orchestrator.report.significance import (
    LEVEL,
    MIN_FOLDS,
    PairedTest,
    bootstrap_test,
    corrected_t_test,
    holm,
)


class Verdict(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    UNDETECTED = "no detectable difference"
    TOO_FEW = "too few folds to tell"
    NO_SPREAD = "no spread to test against"
    NO_ROWS = "no stored rows to resample"
    SAME = "same parameters as full"
    NO_SCORES = "no paired scores"


@dataclass(frozen=True)
class Comparison:
    config: Configuration
    full: Configuration
    differences: list[float]  # config minus full, on the folds that both have
    test: PairedTest | None
    adjusted_p: float | None = None
    lacks_rows: bool = False  # it needs the bootstrap, and a file for that is gone

    @property
    def is_ablation(self) -> bool:
        return self.config.method == self.full.method

    @property
    def is_same(self) -> bool:
        return bool(self.config.keys) and self.config.keys == self.full.keys

    @property
    def mean(self) -> float:
        return statistics.fmean(self.differences)

    @property
    def is_detected(self) -> bool:
        return self.adjusted_p is not None and self.adjusted_p < LEVEL

    @property
    def verdict(self) -> Verdict:
        if self.is_same:
            return Verdict.SAME
        if not self.differences:
            return Verdict.NO_SCORES
        if len(self.differences) < MIN_FOLDS:
            return Verdict.TOO_FEW
        if self.lacks_rows:
            return Verdict.NO_ROWS
        if self.is_detected:
            return Verdict.LOWER if self.mean < 0 else Verdict.HIGHER
        return Verdict.UNDETECTED if self.test or not any(self.differences) else Verdict.NO_SPREAD


def compare(results: Results) -> list[Comparison]:
    """The study's comparisons, with Holm's correction over all of them."""
    fulls = {(config.dataset, config.condition): config for config in full_configs(results)}
    comparisons = [
        _pair(results, config, full)
        for config in results.finals
        if (full := fulls.get((config.dataset, config.condition))) and config is not full
    ]
    # One that cannot be tested yet still counts, or an unfinished study would be judged leniently.
    family = [index for index, comparison in enumerate(comparisons) if not comparison.is_same]
    tests = [comparisons[index].test for index in family]
    adjusted = holm([test.p if test else 1.0 for test in tests])
    for index, test, p in zip(family, tests, adjusted, strict=True):
        if test:
            comparisons[index] = replace(comparisons[index], adjusted_p=p)
    return comparisons


def family_size(comparisons: list[Comparison]) -> int:
    return sum(not comparison.is_same for comparison in comparisons)


def full_configs(results: Results) -> list[Configuration]:
    """The main method with nothing overridden, for each data set and condition."""
    main = results.plan.methods[0].label
    return [config for config in results.finals if (config.method, config.variant) == (main, FULL)]


def untuned(results: Results, comparisons: list[Comparison]) -> list[Comparison]:
    """Those in which `full` has a search's winner and the other side had no search of its own."""
    searches = {(search.id, search.method, search.variant) for search in results.plan.searches}
    borrowed = bool(results.plan.study.get("params_from"))

    def lacks_tuning(c: Comparison) -> bool:
        if c.is_same or (c.config.search, c.config.method, c.config.variant) in searches:
            return False
        # A baseline may have no parameters to tune, or may have borrowed a winner too.
        return c.is_ablation or (bool(c.config.params) and not (borrowed and c.config.base))

    return [c for c in comparisons if (c.full.search or borrowed) and lacks_tuning(c)]


def _pair(results: Results, config: Configuration, full: Configuration) -> Comparison:
    own, reference = (results.scores(side, results.plan.metric) for side in (config, full))
    folds = [fold for fold in own if fold in reference]
    differences = [own[fold] - reference[fold] for fold in folds]
    if len(folds) >= MIN_FOLDS and overlap_of(results, [config]) is Overlap.ALL:
        if (resampled := resampled_differences(results, config, full, folds)) is not None:
            test = bootstrap_test(differences, resampled, config.n_test)
            return Comparison(config, full, differences, test)
        if any(d.split == "given" for d in results.plan.datasets if d.name == config.dataset):
            return Comparison(config, full, differences, None, lacks_rows=True)
    test = corrected_t_test(differences, config.n_train, config.n_test)
    return Comparison(config, full, differences, test)
