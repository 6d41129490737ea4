"""A study's `report` key, and the metrics that the report shows."""

import math
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.formats import Plan
from orchestrator.records.metrics import usual_metrics
from orchestrator.report.wording import listing
from orchestrator.study.report_keys import ReportSpec
from orchestrator.study.values import listed

USUAL_METRICS = ["ap", "one_minus_hl", "one_minus_rl", "auc", "one_minus_oe", "one_minus_cov"]


def settings_of(plan: Plan) -> ReportSpec:
    return ReportSpec.model_validate(plan.study.report)


def chosen_metrics(plan: Plan, default: list[str]) -> list[str]:
    """Return `report.metrics`, or else the default."""
    chosen: Any = settings_of(plan).metrics
    return list(dict.fromkeys(listed(chosen))) if chosen else default


def paper_metrics(plan: Plan) -> list[str]:
    """Return the metrics of the main table and the radar."""
    usual = dict.fromkeys([*usual_metrics(plan, USUAL_METRICS), plan.metric])
    return chosen_metrics(plan, list(usual))


def threshold_notes(metrics: list[str]) -> list[str]:
    titles = {"macro_f1": "F1", "micro_f1": "F1", "one_minus_hl": "Hamming loss (HL)"}
    named = list(dict.fromkeys(title for name, title in titles.items() if name in metrics))
    verb = "use" if len(named) > 1 else "uses"
    return [f"{listing(named)} {verb} a threshold of 0.5."] if named else []


def fits(plan: Plan, condition: Condition) -> bool:
    """Tell whether a condition has the ratios of `report.at`."""
    at = settings_of(plan).at
    ratios = at.model_dump(exclude_none=True) if at else {}
    return all(math.isclose(condition.value(name), ratio) for name, ratio in ratios.items())
