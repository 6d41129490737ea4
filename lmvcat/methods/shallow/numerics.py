"""Linear algebra that several solvers use, with the nuclear norm and arithmetic on labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SpectralStep = Callable[[np.ndarray, float], tuple[np.ndarray, float]]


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
    """Fit weights (d x c) and an intercept (c). `ridge` is in units of a column's mean variance."""
    centre = features.mean(axis=0)
    centred = features - centre
    gram = centred.T @ centred
    weights = solve_ridge(gram, centred.T @ targets, ridge * (gram.diagonal().mean() or 1))
    return weights, targets.mean(axis=0) - centre @ weights


def centre_targets(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each label's mean from its known targets. Also return the means, as an intercept."""
    known = targets != 0
    counts = known.sum(axis=0)
    means = np.where(counts > 0, targets.sum(axis=0) / np.maximum(counts, 1), -1)
    return known * (targets - means), means


def log_odds(positives: np.ndarray, totals: np.ndarray | int) -> np.ndarray:
    """Return log odds, smoothed so that a label with one class stays finite."""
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


def polar(matrices: np.ndarray, floor: float = 0.0) -> tuple[np.ndarray, float]:
    """Return a subgradient of the nuclear norm, and the norm. Singular values to `floor` are 0."""
    result, singular = _with_spectrum(matrices, lambda singular: 1.0 * (singular > floor))
    return result, float(singular.sum())


def shrink(matrices: np.ndarray, amount: float) -> tuple[np.ndarray, float]:
    """Lower every singular value by `amount`. Returns the result and its nuclear norm."""
    result, singular = _with_spectrum(matrices, lambda singular: np.maximum(singular - amount, 0))
    return result, float(np.maximum(singular - amount, 0).sum())


def _with_spectrum(
    matrices: np.ndarray, change: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return U change(s) V' and s, for a matrix U s V' or a batch of them.

    The smaller Gram matrix is several times quicker to factor than the matrix itself. It squares
    the condition number, hence float64.
    """
    matrices = matrices.astype(np.float64, copy=False)
    tall = matrices.shape[-2] > matrices.shape[-1]
    squares, vectors = np.linalg.eigh(matrices.mT @ matrices if tall else matrices @ matrices.mT)
    singular = np.sqrt(np.where(squares > 1e-14 * squares[..., -1:], squares, 0))
    factor = change(singular) / np.where(singular > 0, singular, np.inf)
    mixer = (vectors * factor[..., None, :]) @ vectors.mT
    return (matrices @ mixer if tall else mixer @ matrices), singular


class LabelGroups:
    """For each label, the rows that are known to have it.

    Rows with no known positive form one more group. With every row in some group, the groups'
    nuclear norms add up to at least that of the whole, which bounds DM2L and NAIML from below.
    """

    def __init__(self, targets: np.ndarray) -> None:
        from scipy.sparse import csr_array

        positive = targets > 0
        members = np.column_stack([positive, ~positive.any(axis=1)])
        groups = sorted((np.flatnonzero(column) for column in members.T if column.any()), key=len)
        self.rows = np.concatenate(groups)
        """`matrix[rows]` is the stack: every group's rows, one group after another."""
        self.memberships = members.sum(axis=1)  # n
        self._sizes, self._counts = np.unique([len(group) for group in groups], return_counts=True)
        places = np.arange(len(self.rows))
        self._adder = csr_array((np.ones(len(places)), (self.rows, places)))

    def apply(
        self, step: SpectralStep, stack: np.ndarray, setting: float
    ) -> tuple[np.ndarray, float]:
        """Run `polar` or `shrink` on each group of a stack, and add up the norms."""
        result, total, start = np.empty(stack.shape), 0.0, 0
        for size, count in zip(self._sizes, self._counts, strict=True):
            batch = slice(start, start + size * count)  # groups of one size go in one call
            changed, norm = step(stack[batch].reshape(count, size, -1), setting)
            result[batch] = changed.reshape(count * size, -1)
            total, start = total + norm, batch.stop
        return result, total

    def unstack(self, stack: np.ndarray) -> np.ndarray:
        """Return, for each row, the sum of its copies in a stack."""
        return self._adder @ stack
