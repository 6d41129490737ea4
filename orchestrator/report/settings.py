"""A study's `report` key, and the metrics and the conditions that the report shows."""

import math
from collections import Counter
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.formats import Configuration, Plan
from orchestrator.records.metrics import usual_metrics
from orchestrator.records.results import Results
from orchestrator.report.caching import once
from orchestrator.report.wording import grouped
from orchestrator.study.report_keys import ReportSpec
from orchestrator.study.values import listed

USUAL_METRICS = ["ap", "one_minus_hl", "one_minus_rl", "auc", "one_minus_oe", "one_minus_cov"]


def settings_of(plan: Plan) -> ReportSpec:
    return ReportSpec.model_validate(plan.study.report)


def chosen_metrics(plan: Plan, default: list[str]) -> list[str]:
    """`report.metrics`, where it is set."""
    chosen: Any = settings_of(plan).metrics
    return list(dict.fromkeys(listed(chosen))) if chosen else default


def paper_metrics(plan: Plan) -> list[str]:
    """Return the metrics of the main table and the radar."""
    return chosen_metrics(
        plan, list(dict.fromkeys([*usual_metrics(plan, USUAL_METRICS), plan.metric]))
    )


def threshold_notes(metrics: list[str]) -> list[str]:
    has = [
        not {*group}.isdisjoint(metrics) for group in (("macro_f1", "micro_f1"), ("one_minus_hl",))
    ]
    named = [name for name, used in zip(("F1", "Hamming loss (HL)"), has, strict=True) if used]
    verb = "use" if len(named) > 1 else "uses"
    return [f"{' and '.join(named)} {verb} a threshold of 0.5."] if named else []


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

    return dict(
        max(places, key=merit) for places in grouped(sizes, lambda place: place[0]).values()
    )


def shown_configs(results: Results) -> list[Configuration]:
    conditions = shown_conditions(results)
    return [config for config in results.finals if config.condition == conditions[config.dataset]]
