"""Paired tests for folds that are not independent, and a correction for making many such tests."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEVEL = 0.05
MIN_FOLDS = 3  # two folds estimate the spread from a single gap
MIN_CANDIDATES = 10  # for a figure of a search; fewer show only chance
# The share of the validation rows' noise that a choice on them passes on, at worst. It holds the
# test's level where every fold makes the very same choice: see benchmarks/protocols.py.
SHARED_LUCK = 2 / 3
T_TEST, BOOTSTRAP = "the corrected t-test", "the paired bootstrap"


@dataclass(frozen=True)
class PairedTest:
    low: float
    high: float
    p: float
    name: str


@dataclass(frozen=True)
class Estimate:
    """A mean difference, with that mean's variance and its degrees of freedom."""

    mean: float
    variance: float
    freedom: float
    names: tuple[str, ...]  # of the tests that the variance comes from

    def test(self) -> PairedTest | None:
        """Test that it is zero, by Student's two-sided test."""
        from scipy.special import stdtr, stdtrit

        error = math.sqrt(self.variance)
        # Equal differences, as a coarse metric can give, would otherwise read as certainty.
        if error < 1e-12:
            return None
        margin = error * float(stdtrit(self.freedom, 1 - LEVEL / 2))
        p = 2 * float(stdtr(self.freedom, -abs(self.mean) / error))
        return PairedTest(self.mean - margin, self.mean + margin, p, " and ".join(self.names))


def corrected(
    differences: Sequence[float], test_to_train: float, test_to_shared: float = 0
) -> Estimate:
    """Estimate the mean difference with Nadeau and Bengio's (2003) variance.

    Splits of one data set share training rows, even where their test rows are disjoint. So the
    variance of the mean of k differences is taken as (1/k + n_test/n_train) s^2.

    `test_to_shared` is n_test/n_validation where all folds have the same validation rows. The luck
    of an epoch or a blend that those rows pick is the same in every fold, so s^2 cannot show it.
    """
    k = len(differences)
    variance = statistics.variance(differences)
    variance *= 1 / k + test_to_train + SHARED_LUCK * test_to_shared
    return Estimate(statistics.fmean(differences), variance, k - 1, (T_TEST,))


def bootstrapped(differences: Sequence[float], resampled: Sequence[float], n_test: int) -> Estimate:
    """Estimate the mean difference of folds that share their test rows.

    `resampled` is the mean difference on each resample of those rows. Its variance adds to that of
    the seeds, s^2/k. Counting resamples instead would give no p small enough to outlast Holm's
    correction in a large study.
    """
    k, n = len(differences), min(n_test, len(resampled))
    parts = [(statistics.variance(differences) / k, k - 1), (statistics.variance(resampled), n - 1)]
    return Estimate(statistics.fmean(differences), *_added(parts), (BOOTSTRAP,))


def of_independent(estimates: Sequence[Estimate]) -> Estimate:
    """Return the plain mean over different data sets."""
    variance, freedom = _added([(estimate.variance, estimate.freedom) for estimate in estimates])
    mean = statistics.fmean(estimate.mean for estimate in estimates)
    return Estimate(mean, variance / len(estimates) ** 2, freedom, _names(estimates))


def of_related(estimates: Sequence[Estimate], weights: Sequence[int]) -> Estimate:
    """Average different splits of the same rows, whose errors need not cancel at all."""
    mean = statistics.fmean([estimate.mean for estimate in estimates], weights)
    error = statistics.fmean([math.sqrt(estimate.variance) for estimate in estimates], weights)
    freedom = min(estimate.freedom for estimate in estimates)
    return Estimate(mean, error**2, freedom, _names(estimates))


def _added(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return the sum of independent variances, with Satterthwaite's degrees of freedom."""
    total = math.fsum(variance for variance, _ in parts)
    spread = math.fsum(variance**2 / freedom for variance, freedom in parts)
    return total, total**2 / spread if spread else 1.0


def _names(estimates: Sequence[Estimate]) -> tuple[str, ...]:
    return tuple(sorted({name for estimate in estimates for name in estimate.names}))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, in the order given."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted
