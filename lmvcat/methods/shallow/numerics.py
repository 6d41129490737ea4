"""Small pieces of linear algebra and label arithmetic that several methods use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Quadratic(NamedTuple):
    """The convex function <x, hessian(x)> / 2 - <x, pull> of a matrix x."""

    hessian: Callable[[np.ndarray], np.ndarray]
    pull: np.ndarray

    def descend(self, start: np.ndarray, steps: int) -> np.ndarray:
        """Take conjugate-gradient steps, none of which raises the function."""
        from scipy.sparse.linalg import LinearOperator, cg

        operator = LinearOperator(
            (start.size, start.size),
            lambda flat: self.hessian(flat.reshape(start.shape)).ravel(),
            dtype=start.dtype,
        )
        end, _ = cg(operator, self.pull.ravel(), start.ravel(), rtol=1e-6, maxiter=steps)
        return end.reshape(start.shape)


def inner(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.vdot(left, right))


def squared_norm(matrix: np.ndarray) -> float:
    return inner(matrix, matrix)


def solve_ridge(gram: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), right)


def ridge_regression(
    features: np.ndarray, targets: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (d x c) and an intercept (c). `ridge` is in units of a column's mean variance."""
    centre = features.mean(axis=0)
    centred = features - centre
    gram = centred.T @ centred
    weights = solve_ridge(gram, centred.T @ targets, ridge * (gram.diagonal().mean() or 1))
    return weights, targets.mean(axis=0) - centre @ weights


def centre_targets(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Known targets less their label's mean, and the means, which then serve as an intercept."""
    known = targets != 0
    counts = known.sum(axis=0)
    means = np.where(counts > 0, targets.sum(axis=0) / np.maximum(counts, 1), -1)
    return known * (targets - means), means


def log_odds(positives: np.ndarray, totals: np.ndarray | int) -> np.ndarray:
    """Smoothed, so that a label with one class stays finite."""
    return np.log((positives + 0.5) / (totals - positives + 0.5))


def softplus(values: np.ndarray) -> np.ndarray:
    # Several times quicker than np.logaddexp.
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    from scipy.special import expit

    return expit(logits)


def squash(scores: np.ndarray) -> np.ndarray:
    """Map the scale of -1/+1 targets into (0, 1). Unlike a sigmoid, this does not saturate."""
    return 0.5 + np.arctan(scores.astype(np.float64)) / np.pi
