"""A study's `report` key, as the report reads it."""

from typing import Any

from orchestrator.records.formats import Plan
from orchestrator.records.metrics import usual_metrics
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
    """Those of the main table and the radar."""
    return chosen_metrics(
        plan, list(dict.fromkeys([*usual_metrics(plan, USUAL_METRICS), plan.metric]))
    )


def threshold_notes(metrics: list[str]) -> list[str]:
    has = [not {*own}.isdisjoint(metrics) for own in (("macro_f1", "micro_f1"), ("one_minus_hl",))]
    named = [name for name, used in zip(("F1", "Hamming loss (HL)"), has, strict=True) if used]
    verb = "use" if len(named) > 1 else "uses"
    return [f"{' and '.join(named)} {verb} a threshold of 0.5."] if named else []
