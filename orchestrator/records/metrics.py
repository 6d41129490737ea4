"""Which metrics say something about a study's data, and so are shown."""

from collections.abc import Iterable

from lmvcat.metrics import AMONG_LABELS, CLASS_METRICS, METRIC_TITLES, RANKING_METRICS
from orchestrator.records.formats import DatasetEntry, Plan

OF_CLASSES = (*CLASS_METRICS, "macro_auc", "macro_ap")
_OF_ONE_LABEL = ("macro_auc", "one_minus_hl", "macro_f1")  # in a folder that knows no task yet


def has_classes(entry: DatasetEntry) -> bool:
    return entry.task in ("classes", "binary")


def metric_title(metric: str) -> str:
    """Return a metric's name in tables, figures and sentences."""
    return METRIC_TITLES.get(metric, metric)


def is_constant(plan: Plan, dataset: str, metric: str) -> bool:
    """Say whether every model has the same score in this metric on this data set."""
    has_one_label = any(d.name == dataset and d.n_labels == 1 for d in plan.datasets)
    return has_one_label and metric in AMONG_LABELS


def informative(plan: Plan, metrics: Iterable[str]) -> list[str]:
    """Leave out the metrics that are constant on every data set."""
    names = [entry.name for entry in plan.datasets] or [""]
    return [m for m in dict.fromkeys(metrics) if not all(is_constant(plan, d, m) for d in names)]


def usual_metrics(plan: Plan, usual: Iterable[str]) -> list[str]:
    """Return `usual`, or their counterparts where every data set has classes."""
    if plan.datasets and all(map(has_classes, plan.datasets)):
        return list(OF_CLASSES)
    return list(dict.fromkeys(usual if informative(plan, ["ap"]) else _OF_ONE_LABEL))


def headline_metrics(plan: Plan) -> list[str]:
    """Return the study's main metric, then the rest of the paper's three."""
    return list(dict.fromkeys([plan.metric, *usual_metrics(plan, RANKING_METRICS)]))
