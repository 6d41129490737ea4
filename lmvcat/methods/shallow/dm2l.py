"""DM2L (Ma and Chen, 2021): scores of low rank within each label and of high rank overall.

With scores F and F_k their rows that are known to have label k, it minimises
    |known * (F - targets)|^2 / 2 + rank_weight * (sum_k |F_k|_* - |F|_*).
"""

from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views, unit_rows, with_constant
from lmvcat.methods.shallow.numerics import LabelGroups, inner, polar, squared_norm, squash

SINGULAR_FLOOR = 0.005
MOST_HALVINGS = 10
KERNEL_BLOCK = 2048  # rows


class DM2LParams(PcaParams):
    kernel: Literal["gaussian", "polynomial", "linear"] = "gaussian"
    """`linear` is the paper's linear form, which needs no kernel matrix."""
    rank_weight: NonNegativeFloat = 0.3
    """The paper's lambda: the weight of the nuclear norms."""
    width: PositiveFloat = 0.7
    """The Gaussian kernel's sigma."""
    degree: PositiveInt = 2
    """The power in the polynomial kernel, (x'y + 1) ^ degree."""
    landmarks: PositiveInt = 4000
    """The most kernel columns. With more training rows, a random sample approximates the rest."""
    steps: PositiveInt = 2
    """Conjugate-gradient steps on each round's convex bound."""


class Point(NamedTuple):
    """Scores, with the value and a subgradient of the objective's convex part there."""

    scores: np.ndarray  # n x c
    value: float
    gradient: np.ndarray  # n x c


class ConcaveConvex:
    """Minimises the objective over scores = design @ weights."""

    def __init__(self, design: np.ndarray, targets: np.ndarray, rank_weight: float) -> None:
        self.design, self.targets, self.rank_weight = design, targets, rank_weight
        self.known = targets != 0
        self.groups = LabelGroups(targets)
        self.weights = np.zeros((design.shape[1], targets.shape[1]))
        self.point = self.convex_part(np.zeros(targets.shape))
        self.tangent = np.zeros(targets.shape)  # of the subtracted term, at the round's start
        self.last_step: tuple[np.ndarray, np.ndarray] | None = None  # its gradient and direction

    def convex_part(self, scores: np.ndarray) -> Point:
        residual = self.known * (scores - self.targets)
        slopes, norms = self.groups.apply(polar, scores[self.groups.rows], SINGULAR_FLOOR)
        value = squared_norm(residual) / 2 + self.rank_weight * norms
        return Point(scores, value, residual + self.rank_weight * self.groups.unstack(slopes))

    def bound_gradient(self) -> np.ndarray:
        """Return the gradient, in the weights, of the convex part less the tangent."""
        return self.design.T @ (self.point.gradient - self.tangent).astype(self.design.dtype)

    def round(self, steps: int) -> float:
        """Lower the convex bound, move the tangent, and return the objective."""
        for _ in range(steps):
            self._step()
        slope, norm = polar(self.point.scores, SINGULAR_FLOOR)
        self.tangent = self.rank_weight * slope
        return self.point.value - self.rank_weight * norm

    def _step(self) -> None:
        gradient = self.bound_gradient()
        direction = -gradient
        if self.last_step is not None:  # Polak-Ribiere
            last_gradient, last_direction = self.last_step
            share = inner(gradient, gradient - last_gradient) / squared_norm(last_gradient)
            conjugate = direction + max(share, 0) * last_direction
            if inner(conjugate, gradient) < 0:
                direction = conjugate
        self.last_step = None
        change = (self.design @ direction).astype(np.float64)  # n x c
        curvature = squared_norm(self.known * change)
        if curvature == 0:
            return
        # Exact for the squared loss. The norms only add curvature, so no longer step is better.
        length = -inner(gradient, direction) / curvature
        tangent_slope = inner(self.tangent, change)
        for _ in range(MOST_HALVINGS):
            trial = self.convex_part(self.point.scores + length * change)
            if trial.value - length * tangent_slope < self.point.value:
                self.point, self.weights = trial, self.weights + length * direction
                self.last_step = gradient, direction
                return
            length /= 2


class DM2L(Baseline):
    """Linear or kernel DM2L on the joined, mean-filled views."""

    registered_name = "dm2l"
    holds_training_data = True  # its kernel's landmarks
    title = "DM2L"
    Params = DM2LParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "rank_weight": {"low": 0.01, "high": 2.0, "log": True},
        "width": {"low": 0.4, "high": 2.0, "log": True},
    }

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        rows = self._joined(views)
        if self.params.kernel == "linear":
            return self._descend(with_constant(rows), targets)
        return self._solve_kernel(rows, targets, rng)

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        rows = self._joined(views)
        if self.params.kernel == "linear":
            return squash(with_constant(rows) @ weights["weights"])
        blocks = np.split(rows, range(KERNEL_BLOCK, len(rows), KERNEL_BLOCK))
        scores = [self._kernel(b, weights["landmarks"]) @ weights["weights"] for b in blocks]
        return squash(np.vstack(scores))

    def _joined(self, views: Views) -> np.ndarray:
        """Join the views at a length that does not depend on how many a row has."""
        if self.params.unit_rows:
            return unit_rows(views.joined())
        return views.joined() / np.sqrt(views.present.sum(axis=1, keepdims=True))

    def _kernel(self, rows: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        products = rows @ landmarks.T
        if self.params.kernel == "polynomial":
            return ((products + 1) / 2) ** self.params.degree  # halved to stay near 1
        products -= (rows**2).sum(axis=1, keepdims=True) / 2
        products -= (landmarks**2).sum(axis=1) / 2
        products /= self.params.width**2
        return np.exp(products, out=products)

    def _descend(self, design: np.ndarray, targets: np.ndarray) -> Solver:
        procedure = ConcaveConvex(
            design.astype(np.float32, copy=False), targets, self.params.rank_weight
        )
        while True:
            loss = procedure.round(self.params.steps)
            yield Iterate({"weights": procedure.weights}, loss)

    def _solve_kernel(
        self, rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> Solver:
        """Descend in the basis K L^-T, where L L' is the landmarks' own kernel matrix.

        It spans the same scores as K, with the square root of its condition number.
        """
        from scipy.linalg import solve_triangular

        landmarks = rows[np.sort(rng.permutation(len(rows))[: self.params.landmarks])]
        factor = self._kernel(landmarks, landmarks)
        factor[np.diag_indices_from(factor)] *= 1 + 1e-6  # equal rows make it singular
        factor = np.linalg.cholesky(factor)
        if len(landmarks) == len(rows):
            design = factor.astype(np.float32)
        else:
            design = np.empty((len(rows), len(landmarks)), np.float32)
            for start in range(0, len(rows), KERNEL_BLOCK):
                block = slice(start, start + KERNEL_BLOCK)
                columns = self._kernel(rows[block], landmarks).T
                design[block] = solve_triangular(factor, columns, lower=True, check_finite=False).T
        for weights, loss in self._descend(design, targets):
            mixture = solve_triangular(factor.T, weights["weights"], check_finite=False)
            yield Iterate({"weights": mixture, "landmarks": landmarks}, loss)
