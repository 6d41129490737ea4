"""Each ablation and baseline against the full method, on the study's main metric."""

import statistics
from dataclasses import dataclass, replace
from enum import StrEnum

from orchestrator.records.formats import FULL, Arm
from orchestrator.records.results import Results
from orchestrator.report.significance import LEVEL, MIN_FOLDS, PairedTest, corrected_t_test, holm


class Verdict(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    UNDETECTED = "no detectable difference"
    TOO_FEW = "too few folds to tell"
    NO_SPREAD = "no spread to test against"
    SAME = "same parameters as full"
    NO_SCORES = "no paired scores"


@dataclass(frozen=True)
class Comparison:
    arm: Arm
    full: Arm
    differences: list[float]  # arm minus full, on the folds that both have
    test: PairedTest | None
    adjusted_p: float | None = None

    @property
    def is_ablation(self) -> bool:
        return self.arm.method == self.full.method

    @property
    def is_same(self) -> bool:
        return bool(self.arm.keys) and self.arm.keys == self.full.keys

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
        if self.is_detected:
            return Verdict.LOWER if self.mean < 0 else Verdict.HIGHER
        return Verdict.UNDETECTED if self.test or not any(self.differences) else Verdict.NO_SPREAD


def compare(results: Results) -> list[Comparison]:
    """The study's comparisons, with Holm's correction over all of them."""
    fulls = {(arm.dataset, arm.condition): arm for arm in full_arms(results)}
    comparisons = [
        _pair(results, arm, full)
        for arm in results.finals
        if (full := fulls.get((arm.dataset, arm.condition))) and arm is not full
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


def full_arms(results: Results) -> list[Arm]:
    """The main method with nothing overridden, for each data set and condition."""
    main = results.outline.methods[0].label
    return [arm for arm in results.finals if (arm.method, arm.variant) == (main, FULL)]


def untuned(results: Results, comparisons: list[Comparison]) -> list[Comparison]:
    """Those in which `full` has a search's winner and the other side had no search of its own."""
    searches = {(search.id, search.method, search.variant) for search in results.outline.searches}
    borrowed = bool(results.outline.study.get("params_from"))

    def lacks_tuning(c: Comparison) -> bool:
        if c.is_same or (c.arm.search, c.arm.method, c.arm.variant) in searches:
            return False
        # A baseline may have no parameters to tune, or may have borrowed a winner too.
        return c.is_ablation or (bool(c.arm.params) and not (borrowed and c.arm.base))

    return [c for c in comparisons if (c.full.search or borrowed) and lacks_tuning(c)]


def _pair(results: Results, arm: Arm, full: Arm) -> Comparison:
    own, reference = (results.scores(side, results.outline.metric) for side in (arm, full))
    differences = [score - reference[fold] for fold, score in own.items() if fold in reference]
    test = corrected_t_test(differences, arm.n_train, arm.n_test)
    return Comparison(arm, full, differences, test)
