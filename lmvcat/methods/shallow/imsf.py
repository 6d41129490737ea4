"""iMSF (Yuan et al., 2012): a logistic model for each pattern of present views.

A group lasso makes the patterns choose the same features. Labels are independent problems, solved
side by side, and an unknown label counts as a negative.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views
from lmvcat.methods.shallow.numerics import log_odds, sigmoid, softplus

MOST_DOUBLINGS = 30


class IMSFParams(PcaParams):
    components: PositiveInt = 20
    """The most principal components kept of each view."""
    sparsity: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The group lasso's weight, as a fraction of the weight that would leave no feature."""
    steps: PositiveInt = 5
    """FISTA steps in an epoch."""


class PatternDesign:
    """The rows' features, each placed in the columns of its row's pattern."""

    def __init__(self, views: Views, patterns: np.ndarray) -> None:
        from scipy.sparse import coo_array

        view_of_feature = np.repeat(range(patterns.shape[1]), [x.shape[1] for x in views.features])
        uses = patterns[:, view_of_feature]  # patterns x d
        self.feature_of_column = np.nonzero(uses)[1]
        numbers = {pattern.tobytes(): number for number, pattern in enumerate(patterns)}
        self.pattern_of_row = np.array([numbers.get(row.tobytes(), -1) for row in views.present])
        """-1 where the pattern is not among `patterns`."""
        column_at = np.cumsum(uses).reshape(uses.shape) - 1
        rows, features = np.nonzero(uses[self.pattern_of_row] & (self.pattern_of_row >= 0)[:, None])
        columns = column_at[self.pattern_of_row[rows], features]
        self.matrix = coo_array(
            (views.joined()[rows, features], (rows, columns)), shape=(len(views), uses.sum())
        ).tocsr()


class GroupLasso:
    """Monotone FISTA with a step for each label.

    A point is (columns + patterns) x c: the weights, and under them the intercepts.
    """

    def __init__(self, design: PatternDesign, positive: np.ndarray, sparsity: float) -> None:
        from scipy.sparse import hstack

        self.positive, self.feature_of_column = positive, design.feature_of_column
        self.n_columns = len(design.feature_of_column)
        pattern_adder = _adder(design.pattern_of_row)  # patterns x n
        self.feature_adder = _adder(design.feature_of_column)  # d x columns
        self.matrix = hstack([design.matrix, pattern_adder.T], format="csr")
        sizes, positives = pattern_adder.sum(axis=1)[:, None], pattern_adder @ (1.0 * positive)
        # A pattern with one class has no model for that label, and keeps the label's prior.
        modelled = (positives > 0) & (positives < sizes)  # patterns x c
        self.row_weights = (modelled / sizes)[design.pattern_of_row]  # n x c
        self.prior = log_odds(positive.sum(axis=0), len(positive))
        odds = np.where(modelled, positives / np.maximum(sizes - positives, 1), np.exp(self.prior))
        self.point = np.vstack([np.zeros((self.n_columns, positive.shape[1])), np.log(odds)])
        self.value, gradient = self.loss_and_gradient(self.point)  # c
        self.lasso_weight = sparsity * self.group_norms(gradient).max(axis=0)  # c
        self.curvature = np.full(positive.shape[1], 1 / 64)
        self.ahead, self.age = self.point, np.zeros(positive.shape[1])

    def loss_and_gradient(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = self.matrix @ point
        errors = self.row_weights * (sigmoid(logits) - self.positive)
        return self._loss(logits), self.matrix.T @ errors

    def group_norms(self, point: np.ndarray) -> np.ndarray:
        return np.sqrt(self.feature_adder @ point[: self.n_columns] ** 2)  # d x c

    def step(self) -> None:
        loss_ahead, gradient = self.loss_and_gradient(self.ahead)
        for _ in range(MOST_DOUBLINGS):
            trial = self._shrink(self.ahead - gradient / self.curvature)
            move, loss = trial - self.ahead, self._loss(self.matrix @ trial)
            promised = loss_ahead + (move * (gradient + self.curvature / 2 * move)).sum(axis=0)
            too_long = loss > promised + 1e-9
            if not too_long.any():
                break
            self.curvature[too_long] *= 2
        value = loss + self.lasso_weight * self.group_norms(trial).sum(axis=0)
        better = value <= self.value  # the others stay, and lose their momentum
        trial = np.where(better, trial, self.point)
        self.age = np.where(better, self.age + 1, 0)
        self.ahead = trial + np.maximum(self.age - 1, 0) / (self.age + 2) * (trial - self.point)
        self.point, self.value = trial, np.minimum(value, self.value)

    def _loss(self, logits: np.ndarray) -> np.ndarray:
        return (self.row_weights * (softplus(logits) - self.positive * logits)).sum(axis=0)

    def _shrink(self, point: np.ndarray) -> np.ndarray:
        norms = np.maximum(self.group_norms(point), 1e-100)
        kept = np.maximum(1 - self.lasso_weight / self.curvature / norms, 0)
        point[: self.n_columns] *= kept[self.feature_of_column]
        return point


def _adder(group_of_item: np.ndarray) -> Any:
    """Return the sparse matrix, groups x items, that adds up each group's items."""
    from scipy.sparse import csr_array

    items = np.arange(len(group_of_item))
    return csr_array((np.ones(len(items)), (group_of_item, items)))


class IMSF(Baseline):
    """Scores a row with its pattern's model, or with the labels' priors if the pattern is new."""

    registered_name = "imsf"
    title = "iMSF"
    Params = IMSFParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "components": {"choices": [5, 10, 20, 40]},
        "sparsity": {"low": 0.01, "high": 0.9, "log": True},
    }

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        design = PatternDesign(views, weights["patterns"])
        logits = design.matrix @ weights["weights"] + weights["intercepts"][design.pattern_of_row]
        return sigmoid(logits)

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        patterns = np.unique(views.present, axis=0)
        lasso = GroupLasso(PatternDesign(views, patterns), targets > 0, self.params.sparsity)
        while True:
            for _ in range(self.params.steps):
                lasso.step()
            weights, intercepts = np.split(lasso.point, [lasso.n_columns])
            intercepts = np.vstack([intercepts, lasso.prior])  # row -1, for new patterns
            yield Iterate(
                {"patterns": patterns, "weights": weights, "intercepts": intercepts},
                lasso.value.sum(),
            )
