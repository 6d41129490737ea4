"""A search, its points and its results in Optuna's terms."""

import json
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import TrialState

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Dimension, Params, Search

STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def directions_of(search: Search) -> list[StudyDirection]:
    return [StudyDirection.MAXIMIZE] * (1 + len(search.ratios))


def objectives_of(search: Search, result: CandidateResult) -> list[float] | None:
    if result.score is None:
        return None
    return [result.score, *(result.candidate.point[name] for name in search.ratios)]


def distributions_of(search: Search) -> dict[str, BaseDistribution]:
    return {name: _distribution(axis) for name, axis in search.space.items()}


def _distribution(axis: Dimension) -> BaseDistribution:
    if axis.choices:
        return CategoricalDistribution([_encoded(choice) for choice in axis.choices])
    assert axis.low is not None
    assert axis.high is not None
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), axis.log, int(axis.step or 1))
    return FloatDistribution(axis.low, axis.high, axis.log, axis.step)


def _encoded(value: Any) -> Any:
    """Turn a list or a mapping into text, since Optuna stores only scalars as choices."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def encoded_point(search: Search, point: Params) -> Params:
    return {name: _encoded(point[name]) for name in search.space}


def decoded(axis: Dimension, value: Any) -> Any:
    if axis.choices:
        return next(choice for choice in axis.choices if _encoded(choice) == value)
    return round(value, 12) if axis.step else value
