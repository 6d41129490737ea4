"""The one condition of each data set that the section's tables, and some figures, show."""

import math
from collections import Counter

from lmvcat.data.folds import Condition
from orchestrator.records.formats import Configuration, Plan
from orchestrator.records.results import Results
from orchestrator.report.caching import once
from orchestrator.report.settings import settings_of
from orchestrator.report.wording import grouped


def fits(plan: Plan, condition: Condition) -> bool:
    """Whether it has the ratios of `report.at`."""
    at = settings_of(plan).at
    ratios = at.model_dump(exclude_none=True) if at else {}
    return all(math.isclose(condition.value(name), ratio) for name, ratio in ratios.items())


@once
def shown_conditions(results: Results) -> dict[str, Condition]:
    """By `report.at`, then the most methods and variants, then a search's, then the hardest."""
    sizes = Counter((config.dataset, config.condition) for config in results.finals)
    scored = {(c.dataset, c.condition) for c in results.finals if results.statistics(c)["n"]}
    searched = {(search.dataset, search.condition) for search in results.plan.searches}

    def merit(place: tuple[str, Condition]) -> tuple[float, ...]:
        condition = place[1]
        missing = condition.view_missing + condition.label_missing
        is_wanted = fits(results.plan, condition)
        return is_wanted, place in scored, sizes[place], place in searched, missing

    return dict(max(own, key=merit) for own in grouped(sizes, lambda place: place[0]).values())


def shown_configs(results: Results) -> list[Configuration]:
    conditions = shown_conditions(results)
    return [config for config in results.finals if config.condition == conditions[config.dataset]]
