"""Paired tests for folds that are not independent, and a correction for making many such tests."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEVEL = 0.05
MIN_FOLDS = 3  # two folds estimate the spread from a single gap
MIN_FOR_IMPORTANCE = 10  # different points with a score; fewer rank parameters by chance
T_TEST, BOOTSTRAP = "the corrected t-test", "the paired bootstrap"


@dataclass(frozen=True)
class PairedTest:
    low: float
    high: float
    p: float
    name: str


def corrected_t_test(differences: Sequence[float], n_train: int, n_test: int) -> PairedTest | None:
    """Nadeau and Bengio's (2003) two-sided test that the mean difference is zero.

    Splits of one data set share training rows, even where their test rows are disjoint. So the
    variance of the mean of k differences is taken as (1/k + n_test/n_train) s^2. Returns None where
    s cannot be estimated.
    """
    k = len(differences)
    # Equal differences, as a coarse metric can give, would otherwise read as certainty.
    if k < MIN_FOLDS or (spread := statistics.stdev(differences)) < 1e-12:
        return None
    error = spread * math.sqrt(1 / k + n_test / n_train)
    return _student(statistics.fmean(differences), error, k - 1, T_TEST)


def bootstrap_test(
    differences: Sequence[float], resampled: Sequence[float], n_test: int
) -> PairedTest | None:
    """The same for folds that share their test rows, whose spread shows nothing of other rows.

    `resampled` is the mean difference on each resample of those rows. Its variance adds to that of
    the seeds, s^2/k, with Welch and Satterthwaite's degrees of freedom. Counting resamples instead
    would give no p small enough to outlast Holm's correction in a large study.
    """
    k = len(differences)
    if k < MIN_FOLDS or min(len(resampled), n_test) < 2:
        return None
    of_seeds, of_rows = statistics.variance(differences) / k, statistics.variance(resampled)
    if (variance := of_seeds + of_rows) < 1e-24:
        return None
    freedom = variance**2 / (of_seeds**2 / (k - 1) + of_rows**2 / (min(n_test, len(resampled)) - 1))
    return _student(statistics.fmean(differences), math.sqrt(variance), freedom, BOOTSTRAP)


def _student(mean: float, error: float, freedom: float, name: str) -> PairedTest:
    from scipy.special import stdtr, stdtrit

    margin = error * float(stdtrit(freedom, 1 - LEVEL / 2))
    p = 2 * float(stdtr(freedom, -abs(mean) / error))
    return PairedTest(mean - margin, mean + margin, p, name)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted
