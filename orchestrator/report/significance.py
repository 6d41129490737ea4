"""A paired test for overlapping folds, and a correction for making many such tests."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEVEL = 0.05
MIN_FOLDS = 3  # two folds estimate the spread from a single gap
MIN_FOR_IMPORTANCE = 10  # different points with a score; fewer rank parameters by chance


@dataclass(frozen=True)
class PairedTest:
    low: float
    high: float
    p: float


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
    from scipy.special import stdtr, stdtrit

    mean = statistics.fmean(differences)
    error = spread * math.sqrt(1 / k + n_test / n_train)
    margin = error * float(stdtrit(k - 1, 1 - LEVEL / 2))
    return PairedTest(mean - margin, mean + margin, 2 * float(stdtr(k - 1, -abs(mean) / error)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted
