"""NAIML (NAIM3L; Li and Chen, 2022): DM2L's objective, with one linear model for each view.

The scores of every view's present rows are stacked, so only the nuclear norms couple the views.
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views, with_constant
from lmvcat.methods.shallow.numerics import (
    LabelGroups,
    polar,
    shrink,
    solve_ridge,
    squared_norm,
    squash,
)

SINGULAR_FLOOR = 0.005**0.5


class NAIMLParams(PcaParams):
    rank_weight: NonNegativeFloat = 0.15
    """The paper's lambda: the weight of the nuclear norms."""
    penalty: Annotated[float, Field(ge=1)] = 1.0
    """ADMM's mu. A larger one takes smaller steps; from 1 up they are stable."""


class LinearisedAdmm:
    """Splits each group's scores off as a copy, on which the nuclear norm is a simple shrinkage."""

    def __init__(
        self, views: Views, targets: np.ndarray, rank_weight: float, penalty: float
    ) -> None:
        rows, features = zip(*views.present_rows(), strict=True)
        self.designs = [with_constant(view) for view in features]
        self.targets = targets[np.concatenate(rows)]  # stacked rows x c
        self.rank_weight, self.penalty = rank_weight, penalty
        self.groups = LabelGroups(self.targets)
        self.cuts = np.cumsum([len(design) for design in self.designs])[:-1]
        memberships = np.split(self.groups.memberships, self.cuts)
        self.grams = [(x.T * count) @ x for x, count in zip(self.designs, memberships, strict=True)]
        self.weights = [np.zeros((x.shape[1], targets.shape[1])) for x in self.designs]
        self.copies = np.zeros((len(self.groups.rows), targets.shape[1]))
        self.duals = np.zeros(self.copies.shape)  # divided by the penalty
        _, self.gradient = self.linearised_part(np.zeros(self.targets.shape))

    def linearised_part(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared loss less the overall nuclear norm, and its gradient in the scores."""
        residual = (self.targets != 0) * (scores - self.targets)
        slope, norm = polar(scores, SINGULAR_FLOOR)
        value = squared_norm(residual) / 2 - self.rank_weight * norm
        return value, residual - self.rank_weight * slope

    def round(self) -> float:
        """Take one round, and return the objective, with the groups' norms from their copies."""
        wanted = self.groups.unstack(self.copies - self.duals) - self.gradient / self.penalty
        parts = zip(self.designs, self.grams, np.split(wanted, self.cuts), strict=True)
        self.weights = [solve_ridge(gram, x.T @ part, 1e-6) for x, gram, part in parts]
        scores = np.vstack([x @ w for x, w in zip(self.designs, self.weights, strict=True)])
        self.duals += scores[self.groups.rows]
        self.copies, norms = self.groups.apply(shrink, self.duals, self.rank_weight / self.penalty)
        self.duals -= self.copies
        value, self.gradient = self.linearised_part(scores)
        return value + self.rank_weight * norms


class NAIML(Baseline):
    """Scores a row with the mean over its present views."""

    registered_name = "naiml"
    title = "NAIML"
    Params = NAIMLParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "components": {"choices": [25, 50, 100]},
        "rank_weight": {"low": 0.02, "high": 2.0, "log": True},
    }

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        total = np.zeros((len(views), weights["weights0"].shape[1]))
        for index, (rows, features) in enumerate(views.present_rows()):
            total[rows] += with_constant(features) @ weights[f"weights{index}"]
        return squash(total / views.present.sum(axis=1, keepdims=True))

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        admm = LinearisedAdmm(views, targets, self.params.rank_weight, self.params.penalty)
        while True:
            loss = admm.round()
            yield Iterate({f"weights{index}": w for index, w in enumerate(admm.weights)}, loss)
