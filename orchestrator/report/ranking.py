"""The methods in order: by their mean scores, and by their ranks across data sets."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from statistics import fmean

import numpy as np

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration
from orchestrator.report.joining import Report, once
from orchestrator.report.labels import row_groups
from orchestrator.report.significance import LEVEL
from orchestrator.report.wording import (
    DATASET,
    describe,
    grouped,
    listing,
    place_of,
    shared,
    without,
)

Setting = tuple[str, Condition]  # a data set at a condition
_EXACT_UP_TO = {3: 30, 4: 12, 5: 6, 6: 4, 7: 2, 8: 2}  # methods -> data sets; more take seconds


@dataclass(frozen=True)
class Standing:
    settings: list[Setting]
    scores: dict[str, float]  # by method, the highest first, to three decimals as in the tables


def standings(report: Report) -> list[Standing]:
    """Rank the methods on the main method's settings, and on each subset that a rival has."""
    complete = {key[0]: means for key, means in _means(report).items() if key[1] == FULL}
    main = complete.get(report.plan.main.label, {})
    subsets = dict.fromkeys(tuple(s for s in main if s in means) for means in complete.values())
    found = []
    for subset in sorted(filter(None, subsets), key=len, reverse=True):
        scores = mean_scores(report, list(subset))
        methods = {method: score for (method, variant), score in scores.items() if variant == FULL}
        found.append(Standing(list(subset), methods))
    return found


def mean_scores(report: Report, settings: list[Setting]) -> dict[tuple[str, str], float]:
    """Average each method and variant that completed all these settings. Data sets weigh alike."""
    groups = row_groups(report)
    datasets = grouped(settings, lambda setting: groups[setting[0]]).values()
    scores = {
        key: round(fmean(fmean(means[setting] for setting in some) for some in datasets), 3)
        for key, means in _means(report).items()
        if all(setting in means for setting in settings)
    }
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def best_rival(report: Report) -> str | None:
    methods = (method for standing in standings(report) for method in standing.scores)
    return next((method for method in methods if method != report.plan.main.label), None)


def scope(report: Report, settings: list[Setting]) -> str:
    """Say which of the study's settings these are."""
    every = {setting: place_of(*setting) for setting in map(setting_of, report.finals)}
    places, common = [every[setting] for setting in settings], shared(list(every.values()))
    if len(settings) == 1:
        return describe(without(places[0], common.keys() - {DATASET}))
    if len(settings) == len(every):
        return f"all {len(every)} settings of {listing((name for name, _ in settings), 4)}"
    part = shared(places)
    if sum(part.items() <= place.items() for place in every.values()) == len(settings):
        return f"the {len(settings)} settings with {describe(without(part, common))}"
    names = "; ".join(describe(without(place, common)) for place in places)
    return f"{len(settings)} of the {len(every)} settings" + ("" if places[4:] else f" ({names})")


def setting_of(config: Configuration) -> Setting:
    return config.dataset, config.condition


def _means(report: Report) -> dict[tuple[str, str], dict[Setting, float]]:
    found: dict[tuple[str, str], dict[Setting, float]] = defaultdict(dict)
    for config in report.finals:
        if (mean := report.mean(config)) is not None:
            found[config.method, config.variant][setting_of(config)] = mean
    return found


def printed_mean(report: Report, config: Configuration, metric: str) -> float | None:
    """Round a mean as the tables do, so that a reader finds the same ranks."""
    mean = report.mean(config, metric)
    return None if mean is None else round(mean, 3)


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
    """Compute the share of all orders within the blocks whose rank sums lie as far apart."""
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
def rankings(report: Report) -> list[Ranking]:
    """Rank the methods at each condition that has enough data sets to tell two of them apart."""
    found = []
    for condition, here in sorted(grouped(report.fulls, lambda config: config.condition).items()):
        means: dict[str, dict[str, float]] = {config.method: {} for config in here}
        for config in here:
            if (mean := printed_mean(report, config, report.plan.metric)) is not None:
                means[config.method][config.dataset] = mean
        # A data set that only one method has compares nothing, and would unrank all the others.
        counts = Counter(dataset for by_dataset in means.values() for dataset in by_dataset)
        datasets = [entry.name for entry in report.plan.datasets if counts[entry.name] > 1]
        # Entries that share their rows are one data set, for which the first stands.
        datasets = [alike[0] for alike in grouped(datasets, row_groups(report).get).values()]
        scores, lacking = {}, {}
        for method, by_dataset in means.items():
            if gaps := [dataset for dataset in datasets if dataset not in by_dataset]:
                lacking[method] = gaps
            else:
                scores[method] = [by_dataset[dataset] for dataset in datasets]
        if len(scores) > 1 and len(datasets) > 1:
            blocks = list(zip(*scores.values(), strict=True))
            ranks = dict(zip(scores, mean_ranks(blocks), strict=True))
            found.append(Ranking(condition, datasets, scores, lacking, ranks, friedman(blocks)))
    return [ranking for ranking in found if not ranking.test.has_too_few]
