"""After MVL-IV (Xu, Tao and Xu, 2015): one code generates every view, present or not.

It minimises |present * (X - V U')|^2 / 2 over codes V (n x k) and a basis U (d x k) of the joined
views. A ridge classifier on the codes follows, for which an unknown label counts as a negative.
"""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views
from lmvcat.methods.shallow.numerics import ridge_regression, solve_ridge, squared_norm, squash


class MVLIVParams(PcaParams):
    rank: PositiveInt = 100
    """The length of a code."""
    code_ridge: PositiveFloat = 0.1
    """Steadies the code of a row with few views. A complete row's Gram matrix is the identity."""
    ridge: PositiveFloat = 0.1
    """The classifier's penalty, in units of the codes' mean variance."""
    steps: PositiveInt = 3
    """Updates of the factors in an epoch."""


class OverRelaxation:
    """Alternating least squares on a completed matrix, with the residual exaggerated."""

    def __init__(self, views: Views, rank: int) -> None:
        self.joined = views.joined()
        self.observed = views.present[:, _view_of_feature(views)]  # n x d
        _, directions = np.linalg.eigh(self.joined.T @ self.joined)
        self.basis = directions[:, -min(rank, len(views)) :]  # kept orthonormal
        self.codes = self.joined @ self.basis
        self.relaxation = 1.0

    def residual(self, codes: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return minus the objective's gradient in the product V U'."""
        return self.observed * (self.joined - codes @ basis.T)

    def objective(self) -> float:
        return squared_norm(self.residual(self.codes, self.basis)) / 2

    def step(self) -> None:
        residual = self.residual(self.codes, self.basis)
        completed = self.codes @ self.basis.T + self.relaxation * residual
        # Only the basis's span matters, so QR stands in for both pseudo-inverses.
        basis, _ = np.linalg.qr(completed.T @ self.codes)
        codes = completed @ basis
        before, after = np.linalg.norm(residual), np.linalg.norm(self.residual(codes, basis))
        if after > before:
            self.relaxation = 1.0
            return
        self.codes, self.basis = codes, basis
        if after > 0.7 * before:
            self.relaxation = min(self.relaxation + 0.1, 1.9)


def encode(views: Views, basis: np.ndarray, ridge: float) -> np.ndarray:
    """Return the codes (n x k) that best rebuild each row's present views."""
    view_of_feature = _view_of_feature(views)
    codes = views.joined() @ basis
    for pattern, rows in views.patterns():
        seen = basis[pattern[view_of_feature]]
        codes[rows] = solve_ridge(seen.T @ seen, codes[rows].T, ridge).T
    return codes


def _view_of_feature(views: Views) -> np.ndarray:
    return np.repeat(range(len(views.features)), [x.shape[1] for x in views.features])


class MVLIV(Baseline):
    """Learns the basis from training rows, and finds a new row's code with it fixed."""

    registered_name = "mvl_iv"
    title = "MVL-IV-style"
    Params = MVLIVParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "rank": {"choices": [10, 25, 50, 100, 200]},
        "code_ridge": {"low": 0.01, "high": 3.0, "log": True},
        "ridge": {"low": 0.01, "high": 10.0, "log": True},
    }

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        codes = encode(views, weights["basis"], self.params.code_ridge)
        return squash(codes @ weights["weights"] + weights["intercept"])

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        model, signs = OverRelaxation(views, self.params.rank), np.where(targets > 0, 1.0, -1.0)
        while True:
            for _ in range(self.params.steps):
                model.step()
            # Encoded as new rows will be, so that the classifier meets the same kind of code.
            codes = encode(views, model.basis, self.params.code_ridge)
            weights, intercept = ridge_regression(codes, signs, self.params.ridge)
            yield Iterate(
                {"basis": model.basis, "weights": weights, "intercept": intercept},
                model.objective(),
            )
