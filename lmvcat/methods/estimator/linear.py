"""Logistic regression with an L2 penalty, and with an L1 penalty (Tibshirani, 1996)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from lmvcat.data.dataset import Dataset
from lmvcat.data.memory import require_memory
from lmvcat.methods.estimator.base import (
    TableMethod,
    TableParams,
    Target,
    has_whole_classes,
    targets,
)

_MOST_STEPS = 1000
_BLOCK = 1024  # columns
_FIRST_FEATURES = 200
_INTERCEPT_SCALING = 10  # liblinear penalises the intercept, by this much less than a weight
_SCALINGS = {"choices": ["zscore", "power"]}


class _Linear(TableMethod):
    """Its arrays are `weights` (labels x columns), `bias`, and how scores follow from logits."""

    def score(self, table: np.ndarray) -> np.ndarray:
        arrays, learned = self.arrays, self.arrays["learned"]
        scores = np.tile(arrays["frequency"], (len(table), 1))
        logits = (table @ arrays["weights"].T + arrays["bias"].astype(np.float64))[:, learned]
        logs = logits if arrays["softmax"] else -np.logaddexp(0, -logits)
        if arrays["classes"] and learned.any():
            logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
        scores[:, learned] = np.exp(logs)
        return scores


def _blank(train: Dataset, n_columns: int) -> dict[str, np.ndarray]:
    return {
        "weights": np.zeros((train.n_labels, n_columns), np.float32),
        "bias": np.zeros(train.n_labels, np.float32),
        "learned": np.zeros(train.n_labels, bool),
        "classes": np.array(has_whole_classes(train)),
        "softmax": np.array(False),
    }


class LogisticParams(TableParams):
    scaled_C: PositiveFloat = 10.0
    """scikit-learn's C, the inverse of the penalty, times the number of features."""


class Logistic(_Linear):
    """A logistic regression for each label, or a multinomial one for classes."""

    registered_name = "logistic"
    holds_training_data = False
    title = "Logistic regression"
    Params = LogisticParams
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "scaled_C": {"low": 0.1, "high": 1000, "log": True},
        "scaling": _SCALINGS,
    }

    def learn(self, table: np.ndarray, train: Dataset, seed: int) -> dict[str, np.ndarray]:
        from scipy.linalg import solve_triangular
        from sklearn.linear_model import LogisticRegression

        each = targets(train)
        # The weights lie in the span of the rows, and finding that pays over many labels.
        is_wide = table.shape[1] > 2 * len(table) and len(each) > len(table) / 100
        factor = _gram_factor(table) if is_wide else None
        inputs = table if factor is None else factor.astype(np.float32)
        arrays, C = _blank(train, inputs.shape[1]), self.params.scaled_C / sum(train.view_dims)
        for labels, rows, values in each:
            model = LogisticRegression(C=C, max_iter=_MOST_STEPS).fit(inputs[rows], values)
            last = labels[-len(model.coef_) :]  # the first of two classes keeps the logit 0
            arrays["weights"][last], arrays["bias"][last] = model.coef_, model.intercept_
            arrays["learned"][labels] = True
            self.on_progress()
        if factor is not None:
            of_rows = solve_triangular(factor, arrays["weights"].T, trans="T", lower=True)
            arrays["weights"] = of_rows.T.astype(np.float32) @ table
        return arrays | {"softmax": arrays["classes"]}


def _gram_factor(table: np.ndarray) -> np.ndarray:
    """Return a matrix of rows x rows whose rows have the inner products of the table's."""
    require_memory(24 * len(table) ** 2, f"logistic on {len(table):,} rows")
    gram = np.zeros((len(table), len(table)))
    for start in range(0, table.shape[1], _BLOCK):
        block = table[:, start : start + _BLOCK].astype(np.float64)
        gram += block @ block.T
    gram[np.diag_indices_from(gram)] += 1e-7 * (gram.diagonal().mean() or 1)  # it is singular
    return np.linalg.cholesky(gram)


class LassoParams(TableParams):
    C: PositiveFloat = 0.15
    """The inverse of the penalty, as in scikit-learn. A smaller one keeps fewer features."""


class Lasso(_Linear):
    """A sparse logistic regression for each label. The scores of classes are scaled to sum to 1."""

    registered_name = "lasso"
    holds_training_data = False
    title = "Lasso"
    Params = LassoParams
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "C": {"low": 0.01, "high": 10, "log": True},
        "scaling": _SCALINGS,
    }

    def learn(self, table: np.ndarray, train: Dataset, seed: int) -> dict[str, np.ndarray]:
        arrays = _blank(train, table.shape[1])
        for target in targets(train, join_classes=False):
            (label,), (columns, coefficients) = target.labels, self._solve(table, target, seed)
            arrays["weights"][label, columns] = coefficients.coef_[0]
            arrays["bias"][label], arrays["learned"][label] = coefficients.intercept_[0], True
            self.on_progress()
        return arrays

    def _solve(self, table: np.ndarray, target: Target, seed: int) -> tuple[np.ndarray, Any]:
        """Fit on a growing set of columns, until no other's gradient outweighs the penalty."""
        from sklearn.linear_model import LogisticRegression

        _, rows, values = target
        model = LogisticRegression(
            C=self.params.C,
            l1_ratio=1,
            solver="liblinear",
            intercept_scaling=_INTERCEPT_SCALING,
            max_iter=_MOST_STEPS,
            random_state=seed,
        )
        columns, residuals = np.zeros(0, int), np.zeros(len(table), np.float32)
        residuals[rows] = values - values.mean()
        while True:
            pull = self.params.C * abs(residuals @ table)
            pull[columns] = 0
            strongest = np.argsort(-pull, kind="stable")[: max(_FIRST_FEATURES, len(columns))]
            if len(columns):
                strongest = strongest[pull[strongest] > 1]
            if not len(strongest):
                return columns, model
            columns = np.union1d(columns, strongest)
            inputs = table[np.ix_(rows, columns)]
            residuals[rows] = values - model.fit(inputs, values).predict_proba(inputs)[:, 1]
