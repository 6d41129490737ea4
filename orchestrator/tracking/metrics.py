"""A trial's scores, costs and curves as MLflow's metrics."""

import math

from orchestrator.records.ensembles import weights_in
from orchestrator.records.formats import Configuration, Curves, Params, Record
from orchestrator.records.results import Trial
from orchestrator.study.space import is_number
from orchestrator.tracking.tags import safe_key

SCORE_PREFIXES = ("val.", "test.")

Points = dict[tuple[str, int], float]  # (metric, step) -> value


def score_values(record: Record) -> dict[str, float]:
    """Return a record's scores. Unlike its other values, they follow the study's metrics."""
    return {
        safe_key(prefix + name): _number(value)
        for prefix, scores in zip(SCORE_PREFIXES, (record.validation, record.test), strict=True)
        for name, value in scores.items()
    }


def searched_values(point: Params) -> dict[str, float]:
    """Give a candidate's numbers as metrics, since MLflow sorts and filters parameters as text."""
    return {searched_key(name): float(value) for name, value in point.items() if is_number(value)}


def searched_key(name: str) -> str:
    return safe_key(f"searched.{name}")


def trial_points(trial: Trial, record: Record, curves: Curves) -> Points:
    """Return all that a finished trial's run shows."""
    weights = weights_in(trial.group, record) if isinstance(trial.group, Configuration) else {}
    values = {
        **score_values(record),
        **searched_values(record.point),
        **{weight_key(member): weight for member, weight in weights.items()},
        "epochs_trained": record.epochs,
        "seconds": record.seconds,
        "peak_memory_mb": record.peak_memory_mb,
        "peak_gpu_memory_mb": record.peak_gpu_memory_mb,
    }
    measured = {(key, 0): _number(value) for key, value in values.items() if value is not None}
    return curve_points(curves) | measured


def weight_key(member: str) -> str:
    return safe_key(f"weight.{member}")


def curve_points(curves: Curves) -> Points:
    points: Points = {}
    for name, curve in curves.items():
        key = safe_key(f"curve.{name}")
        points |= {(key, epoch): _number(value) for epoch, value in curve}
    return points


def mean_curve_points(folds: list[Curves]) -> Points:
    """Average the folds' curves, at the epochs that every fold reached."""
    first, *others = map(curve_points, folds)
    return {
        place: math.fsum([value, *(other[place] for other in others)]) / len(folds)
        for place, value in first.items()
        if all(place in other for other in others)
    }


def is_same(value: float, other: float | None) -> bool:
    return value == other or (other is not None and math.isnan(value) and math.isnan(other))


def _number(value: float) -> float:
    """Turn infinity into NaN, since MLflow would store 1.8e308, which flattens a chart."""
    return float(value) if math.isfinite(value) else math.nan
