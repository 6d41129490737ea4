"""A model of the score over a search's missing ratios and parameters: Optuna's Gaussian process."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from optuna._gp import gp, prior

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Dimension, Params, Search
from orchestrator.study.space import is_number, position, value_at

MOST_FITTED = 300  # the latest candidates; a fit's time grows with the cube of their number
SURE = 0.99  # the probability at which a best value is said to move
_ENDS = (0.1, 0.9)  # a low and a high ratio, as places in its range
_STEPS, _DRAWS = 21, 2000


@dataclass(frozen=True)
class Effect:
    """How the score depends on one parameter, at a low and at a high value of one ratio."""

    parameter: str
    ratio: str
    levels: list[float]  # the low and the high ratio
    values: list[Any]  # of the parameter
    gains: np.ndarray  # levels x values: the score above that level's mean
    errors: np.ndarray  # their standard deviations
    moves: bool

    @property
    def is_clear(self) -> bool:
        """Whether some value lies three standard errors from the mean."""
        return bool((abs(self.gains) > 3 * self.errors).any())

    @property
    def best(self) -> list[Any]:
        return [self.values[index] for index in self.gains.argmax(axis=1)]


class Surrogate:
    """The process is fitted to what a plane through the ratios leaves of the scores.

    The ratios move the score far more than the parameters do, and would drown their effects.
    """

    def __init__(self, search: Search, scored: Sequence[CandidateResult]) -> None:
        self.search, self.scored = search, scored[-MOST_FITTED:]
        self._names = list(search.space)
        self._ratios = [self._names.index(name) for name in search.ratios]
        self._places = self._encoded([result.candidate.point for result in self.scored])
        scores = np.array([result.score for result in self.scored])
        design = self._design(self._places)
        self._plane = np.linalg.lstsq(design, scores)[0]
        rest = scores - design @ self._plane
        self._scale = max(float(rest.std()), 1e-9)
        self._plane_covariance = self._scale**2 * np.linalg.pinv(design.T @ design)
        self._process = gp.fit_kernel_params(
            X=self._places,
            Y=rest / self._scale,
            is_categorical=np.array([not is_ordered(axis) for axis in search.space.values()]),
            log_prior=prior.default_log_prior,
            minimum_noise=prior.DEFAULT_MINIMUM_NOISE_VAR,
            deterministic_objective=False,
        )

    def varied(self, names: Iterable[str]) -> dict[str, list[Any]]:
        """Give the values of those of these dimensions that the search has and varies."""
        values = {name: values_of(self.search.space[name]) for name in names if name in self._names}
        return {name: values[name] for name in values if len(values[name]) > 1}

    def best_at(self, ratios: Mapping[str, float]) -> tuple[CandidateResult, float, float]:
        """Find the candidate whose parameters suit these ratios, its score there and its error."""
        places = self._places.copy()
        for name, column in zip(self.search.ratios, self._ratios, strict=True):
            if name in ratios:
                places[:, column] = _place(self.search.space[name], ratios[name])
        means, variances = self._posterior(places)
        best, design = int(means.round(9).argmax()), self._design(places)[0]
        error = np.sqrt(variances[best] + design @ self._plane_covariance @ design)
        return self.scored[best], float(means[best] + design @ self._plane), float(error)

    def effect(self, parameter: str, ratio: str) -> Effect:
        """Estimate a parameter's effect at a low and a high value of one ratio.

        The other ratio stays in the middle, and the other parameters at their best there.
        """
        space = self.search.space
        middle = {name: _value(space[name], 0.5) for name in self.search.ratios}
        point = self.best_at(middle)[0].candidate.point | middle
        levels, values = [_value(space[ratio], end) for end in _ENDS], values_of(space[parameter])
        points = [point | {ratio: level, parameter: value} for level in levels for value in values]
        mean, covariance = self._posterior(self._encoded(points), joint=True)
        draws = np.random.default_rng(0).multivariate_normal(
            mean, covariance, _DRAWS, check_valid="ignore", method="eigh"
        )
        gains, drawn = (
            curves - curves.mean(axis=-1, keepdims=True)
            for curves in (mean.reshape(2, -1), draws.reshape(_DRAWS, 2, -1))
        )
        # It moves if each level's best value is surely better there than the other level's.
        low, high = gains.argmax(axis=1)
        holds = (drawn[:, 0, low] > drawn[:, 0, high]) & (drawn[:, 1, high] > drawn[:, 1, low])
        moves = bool(holds.mean() >= SURE)
        return Effect(parameter, ratio, levels, values, gains, drawn.std(axis=0), moves)

    def importances(self) -> dict[str, float]:
        """Give each parameter's share of the variance that they cause: Sobol's total effects."""
        rng, axes = np.random.default_rng(0), self.search.space.values()
        columns = [[_place(axis, value) for value in values_of(axis)] for axis in axes]
        places = np.column_stack([rng.choice(column, _DRAWS) for column in columns])
        means, totals = self._posterior(places)[0], {}
        for name in self.varied(name for name in self._names if name not in self.search.ratios):
            changed, column = places.copy(), self._names.index(name)
            changed[:, column] = rng.permutation(changed[:, column])
            totals[name] = float(np.mean((self._posterior(changed)[0] - means) ** 2))
        whole = sum(totals.values()) or 1.0
        return {name: totals[name] / whole for name in sorted(totals, key=lambda n: -totals[n])}

    def _encoded(self, points: Sequence[Params]) -> np.ndarray:
        space = self.search.space
        return np.array([[_place(space[name], point[name]) for name in space] for point in points])

    def _design(self, places: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(places)), places[:, self._ratios]])

    def _posterior(self, places: np.ndarray, joint: bool = False) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._process.posterior(torch.from_numpy(places), joint)
        return self._scale * mean.numpy(), self._scale**2 * variance.numpy()


def is_ordered(axis: Dimension) -> bool:
    return all(map(is_number, axis.choices or ()))


def values_of(axis: Dimension) -> list[Any]:
    """List a dimension's choices, or evenly spread values of its range."""
    if axis.choices:
        return sorted(axis.choices) if is_ordered(axis) else axis.choices
    return list(dict.fromkeys(value_at(axis, step / (_STEPS - 1)) for step in range(_STEPS)))


def _value(axis: Dimension, place: float) -> Any:
    values = values_of(axis)
    return values[round(place * (len(values) - 1))]


def _place(axis: Dimension, value: Any) -> float:
    """Put a value between 0 and 1. A ratio outside its range counts as that range's end."""
    if not axis.choices:
        return min(max(position(axis, value), 0.0), 1.0)
    values = values_of(axis)
    if is_ordered(axis):
        return float(np.interp(value, values, np.linspace(0, 1, len(values))))
    return float(values.index(value))
