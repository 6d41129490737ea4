"""Ranks of the methods, and Friedman's test across data sets."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.caching import once
from orchestrator.report.labels import row_groups
from orchestrator.report.significance import LEVEL
from orchestrator.report.wording import grouped

_EXACT_UP_TO = {3: 30, 4: 12, 5: 6, 6: 4, 7: 2, 8: 2}  # methods -> data sets; more take seconds


def printed_mean(results: Results, config: Configuration, metric: str) -> float | None:
    """Rounded as in the tables, so that a reader finds the same ranks. None if a fold lacks it."""
    scores = results.scores(config, metric).values()
    return float(f"{statistics.fmean(scores):.3f}") if len(scores) == config.folds else None


def mean_ranks(blocks: Sequence[Sequence[float]]) -> list[float]:
    """Average the methods' ranks over the blocks. The highest gets 1, and ties share ranks."""
    return _ranks(blocks).mean(axis=0).tolist()


def _ranks(blocks: Sequence[Sequence[float]]) -> np.ndarray:
    scores, others = np.array(blocks)[:, :, None], np.array(blocks)[:, None, :]
    return ((others > scores) + (others == scores) / 2).sum(axis=2) + 0.5


@dataclass(frozen=True)
class Friedman:
    statistic: float
    p: float
    critical_difference: float  # Nemenyi's
    has_too_few: bool  # not even the same order on every data set could show a difference
    is_exact: bool  # or p comes from the chi-square distribution

    @property
    def is_detected(self) -> bool:
        return self.p < LEVEL and not self.has_too_few


@cache
def _nemenyi(methods: int) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(1 - LEVEL, methods, math.inf)) / math.sqrt(2)


def _exact_p(blocks: Sequence[Sequence[float]]) -> float:
    """The share of all orders within each block whose rank sums lie at least as far apart."""
    ranks = (2 * _ranks(blocks)).astype(np.int64)  # whole numbers, even with ties
    digits = (int(ranks.max()) * len(ranks) + 1) ** np.arange(ranks.shape[1])
    # The statistic is blind to which method has which sum, so sums are kept sorted.
    sums = np.sort(ranks[:1])
    shares: np.ndarray = np.ones(1)
    for block in ranks[1:-1]:
        orders = np.array(list(set(permutations(block))))
        every = np.sort((sums[:, None] + orders).reshape(-1, len(block)))
        _, first, alike = np.unique(every @ digits, return_index=True, return_inverse=True)
        sums, shares = every[first], np.bincount(alike, shares.repeat(len(orders)) / len(orders))
    orders = np.array(list(set(permutations(ranks[-1]))))
    squares = (sums**2).sum(axis=1)[:, None] + 2 * sums @ orders.T + (ranks[-1] ** 2).sum()
    return min(1.0, float(shares @ (squares >= (ranks.sum(axis=0) ** 2).sum()).mean(axis=1)))


def friedman(blocks: Sequence[Sequence[float]]) -> Friedman:
    """Run Friedman's test, corrected for ties. For two methods it is the exact sign test."""
    from scipy.stats import binomtest, friedmanchisquare

    n, k = len(blocks), len(blocks[0])
    is_exact = k == 2 or n <= _EXACT_UP_TO.get(k, 0)
    if all(len(set(block)) == 1 for block in blocks):
        statistic, p = 0.0, 1.0
    elif k == 2:
        wins, losses = sum(a > b for a, b in blocks), sum(a < b for a, b in blocks)
        statistic, p = (wins - losses) ** 2 / (wins + losses), binomtest(wins, wins + losses).pvalue
    else:
        statistic, p = friedmanchisquare(*zip(*blocks, strict=True))
        p = _exact_p(blocks) if is_exact else p
    difference = _nemenyi(k) * math.sqrt(k * (k + 1) / (6 * n))
    log_smallest_p = -(n - 1) * math.lgamma(k + 1)
    has_too_few = difference >= k - 1 or log_smallest_p >= math.log(LEVEL)
    return Friedman(float(statistic), float(p), difference, has_too_few, is_exact)


@dataclass(frozen=True)
class Ranking:
    """The methods at one condition, on the study's main metric."""

    condition: Condition
    datasets: list[str]
    scores: dict[str, list[float]]  # by method, for those that have every data set
    lacking: dict[str, list[str]]  # the other methods -> the data sets that they lack
    ranks: dict[str, float]
    test: Friedman

    def record(self, method: str) -> tuple[int, int, int]:
        """Count a method's wins, ties and losses against every other on every data set."""
        gaps = [
            ours - theirs
            for other, scores in self.scores.items()
            if other != method
            for ours, theirs in zip(self.scores[method], scores, strict=True)
        ]
        return sum(g > 0 for g in gaps), sum(g == 0 for g in gaps), sum(g < 0 for g in gaps)


@once
def rankings(results: Results) -> list[Ranking]:
    """Rank the methods at each condition that has enough data sets to tell two of them apart."""
    found = []
    fulls = [config for config in results.finals if config.variant == FULL]
    for condition, here in sorted(grouped(fulls, lambda config: config.condition).items()):
        means: dict[str, dict[str, float]] = {config.method: {} for config in here}
        for config in here:
            if (mean := printed_mean(results, config, results.plan.metric)) is not None:
                means[config.method][config.dataset] = mean
        # A data set that only one method has compares nothing, and would unrank all the others.
        datasets = [
            entry.name
            for entry in results.plan.datasets
            if sum(entry.name in by_dataset for by_dataset in means.values()) > 1
        ]
        # Entries that share their rows are one data set, for which the first stands.
        datasets = [alike[0] for alike in grouped(datasets, row_groups(results).get).values()]
        gaps = {
            method: [d for d in datasets if d not in by_dataset]
            for method, by_dataset in means.items()
        }
        scores = {
            m: [by_dataset[d] for d in datasets] for m, by_dataset in means.items() if not gaps[m]
        }
        if len(scores) > 1 and len(datasets) > 1:
            blocks = list(zip(*scores.values(), strict=True))
            ranks = dict(zip(scores, mean_ranks(blocks), strict=True))
            lacking = {method: names for method, names in gaps.items() if names}
            found.append(Ranking(condition, datasets, scores, lacking, ranks, friedman(blocks)))
    return [ranking for ranking in found if not ranking.test.has_too_few]
