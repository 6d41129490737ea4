"""The methods in order of their mean scores, among those that completed the same settings."""

from dataclasses import dataclass
from statistics import fmean

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.labels import row_groups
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


@dataclass(frozen=True)
class Standing:
    settings: list[Setting]
    scores: dict[str, float]  # by method, the highest first, to three decimals as in the tables


def standings(results: Results) -> list[Standing]:
    """Rank the methods on the main method's settings, and on each subset that a rival has."""
    complete = {key[0]: means for key, means in _means(results).items() if key[1] == FULL}
    main = complete.get(results.plan.main.label, {})
    subsets = dict.fromkeys(tuple(s for s in main if s in means) for means in complete.values())
    found = []
    for subset in sorted(filter(None, subsets), key=len, reverse=True):
        scores = mean_scores(results, list(subset))
        methods = {method: score for (method, variant), score in scores.items() if variant == FULL}
        found.append(Standing(list(subset), methods))
    return found


def mean_scores(results: Results, settings: list[Setting]) -> dict[tuple[str, str], float]:
    """Average each method and variant that completed all these settings. Data sets weigh alike."""
    groups = row_groups(results)
    datasets = grouped(settings, lambda setting: groups[setting[0]]).values()
    scores = {
        key: round(fmean(fmean(means[setting] for setting in some) for some in datasets), 3)
        for key, means in _means(results).items()
        if all(setting in means for setting in settings)
    }
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def best_rival(results: Results) -> str | None:
    methods = (method for standing in standings(results) for method in standing.scores)
    return next((method for method in methods if method != results.plan.main.label), None)


def scope(results: Results, settings: list[Setting]) -> str:
    """Say which of the study's settings these are."""
    every = {setting: place_of(*setting) for setting in map(setting_of, results.finals)}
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


def _means(results: Results) -> dict[tuple[str, str], dict[Setting, float]]:
    found: dict[tuple[str, str], dict[Setting, float]] = {}
    for config in results.finals:
        scores = results.scores(config, results.plan.metric).values()
        if len(scores) == config.folds:
            found.setdefault((config.method, config.variant), {})[setting_of(config)] = fmean(
                scores
            )
    return found
