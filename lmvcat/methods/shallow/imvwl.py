"""After iMvWL (Tan et al., 2018): a shared non-negative code, a predictor and label correlations.

With codes V (n x k), a basis U_v for each view, predictor W and correlations S, it minimises
    sum_v |present_v * (X_v - V U_v')|^2 + alpha (|known * (V W S - targets)|^2 + ridge |W|^2)
    + beta |S|_*.
"""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from lmvcat.data.dataset import Dataset
from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, BaselineParams, Iterate, Solver
from lmvcat.methods.shallow.features import Arrays, Views, apply_shift, learn_shift
from lmvcat.methods.shallow.numerics import (
    centre_targets,
    inner,
    shrink,
    solve_ridge,
    squared_norm,
    squash,
)

TINY = 1e-12  # also a floor: a factor at zero could never grow, and subnormal numbers are slow


class IMvWLParams(BaselineParams):
    epochs: PositiveInt = 8
    """The most rounds of the solver. The round with the best validation AP is kept."""
    rank: PositiveInt = 100
    """The length of a code. It is cut to the widest view's number of features."""
    alpha: PositiveFloat = 1e-3
    """The weight of the label loss."""
    beta: NonNegativeFloat = 1e-3
    """The weight of the nuclear norm of the label correlations."""
    ridge: PositiveFloat = 1.0
    """The penalty on the predictor, which could otherwise grow and so cancel beta."""
    steps: PositiveInt = 10
    """Updates of every block in an epoch."""


class JointFactorisation:
    """Each update minimises an upper bound that touches the objective, so none raises it."""

    def __init__(
        self, views: Views, targets: np.ndarray, params: IMvWLParams, rng: np.random.Generator
    ) -> None:
        self.params, self.views = params, list(views.present_rows())
        self.known = targets != 0
        self.targets, self.intercept = centre_targets(targets)
        widths = [features.shape[1] for features in views.features]
        k, c = min(params.rank, max(widths)), targets.shape[1]
        self.codes = rng.random((len(views), k))
        self.bases = [rng.random((d, k), np.float32) / k for d in widths]
        self.predictor, self.correlations = np.zeros((k, c)), np.eye(c)

    def objective(self) -> float:
        total = self.params.beta * np.linalg.norm(self.correlations, "nuc")
        total += self.params.alpha * squared_norm(self._label_errors())
        total += self.params.alpha * self.params.ridge * squared_norm(self.predictor)
        for (rows, features), basis in zip(self.views, self.bases, strict=True):
            codes = self.codes[rows]  # expanded, to spare a rows x d residual
            total += (features**2).sum(dtype=np.float64) - 2 * inner(codes, features @ basis)
            total += inner(codes.T @ codes, basis.T @ basis)
        return float(total)

    def basis_forces(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return two non-negative parts, up and down: a basis's gradient is 2 (down - up)."""
        rows, features = self.views[index]
        codes = self.codes[rows].astype(features.dtype)
        return (codes.T @ features).T, self.bases[index] @ (codes.T @ codes)

    def code_forces(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for the codes."""
        decoder = self.predictor @ self.correlations  # k x c
        plus, minus = np.maximum(decoder, 0), np.maximum(-decoder, 0)
        raised, lowered = self.known * (self.codes @ plus), self.known * (self.codes @ minus)
        pull = self.targets @ decoder.T
        up = self.params.alpha * (np.maximum(pull, 0) + raised @ minus.T + lowered @ plus.T)
        down = self.params.alpha * (np.maximum(-pull, 0) + raised @ plus.T + lowered @ minus.T)
        for (rows, features), basis in zip(self.views, self.bases, strict=True):
            up[rows] += features @ basis
            down[rows] += self.codes[rows] @ (basis.T @ basis)
        return up, down

    def predictor_gradient(self) -> np.ndarray:
        """Return the predictor's gradient, divided by 2 alpha."""
        fit = self.codes.T @ self._label_errors() @ self.correlations.T
        return fit + self.params.ridge * self.predictor

    def correlations_gradient(self) -> np.ndarray:
        """Return the correlations' gradient, divided by 2 alpha, without the nuclear norm."""
        return self.predictor.T @ (self.codes.T @ self._label_errors())

    def step(self) -> None:
        for index, basis in enumerate(self.bases):
            up, down = self.basis_forces(index)
            self.bases[index] = np.maximum(basis * up / (down + TINY), TINY)
        up, down = self.code_forces()
        self.codes = np.maximum(self.codes * np.sqrt(up / (down + TINY)), TINY)
        gram = self.codes.T @ self.codes
        bound = gram * np.linalg.eigvalsh(self.correlations.T @ self.correlations)[-1]
        for _ in range(3):
            move = solve_ridge(bound, self.predictor_gradient(), self.params.ridge)
            self.predictor = self.predictor - move
        curvature = np.linalg.eigvalsh(self.predictor.T @ gram @ self.predictor)[-1]
        if curvature > TINY:
            moved = self.correlations - self.correlations_gradient() / curvature
            amount = self.params.beta / (2 * self.params.alpha * curvature)
            self.correlations, _ = shrink(moved, amount)

    def _label_errors(self) -> np.ndarray:
        return self.known * (self.codes @ (self.predictor @ self.correlations) - self.targets)


def encode(views: Views, bases: list[np.ndarray]) -> np.ndarray:
    """Return the non-negative codes (n x k) that best rebuild each row's present views."""
    from scipy.optimize import nnls

    bases = [basis.astype(np.float64) for basis in bases]
    grams = np.stack([basis.T @ basis for basis in bases])  # views x k x k
    pulls = np.sum([x @ basis for x, basis in zip(views.features, bases, strict=True)], axis=0)
    codes, k = np.empty(pulls.shape), pulls.shape[1]
    for pattern, rows in views.patterns():
        gram = grams[pattern].sum(axis=0)
        # The ridge settles a code that has more entries than its views have features.
        factor = np.linalg.cholesky(gram + 1e-4 * gram.diagonal().mean() * np.eye(k))
        for row, target in zip(rows, np.linalg.solve(factor, pulls[rows].T).T, strict=True):
            codes[row], _ = nnls(factor.T, target, maxiter=30 * k)
    return codes


class IMvWL(Baseline):
    """Learns the bases from training rows, and finds a new row's code with them fixed."""

    registered_name = "imvwl"
    title = "iMvWL-style"
    Params = IMvWLParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "rank": {"choices": [25, 50, 100]},
        "alpha": {"low": 1e-5, "high": 1e-2, "log": True},
        "beta": {"low": 1e-5, "high": 1e-2, "log": True},
        "ridge": {"low": 0.1, "high": 100.0, "log": True},
    }

    def learn_preparation(self, train: Dataset, rng: np.random.Generator) -> Arrays:
        return learn_shift(train, self.params.scaling)

    def prepare(self, data: Dataset, arrays: Arrays) -> Views:
        return apply_shift(data, self.params.scaling, arrays)

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        codes = encode(views, [weights[f"basis{index}"] for index in range(len(views.features))])
        return squash(codes @ weights["weights"] + weights["intercept"])

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        model = JointFactorisation(views, targets, self.params, rng)
        while True:
            for _ in range(self.params.steps):
                model.step()
            weights = {f"basis{index}": basis for index, basis in enumerate(model.bases)}
            weights.update(weights=model.predictor @ model.correlations, intercept=model.intercept)
            yield Iterate(weights, model.objective())
