"""After lrMMC (Liu et al., 2015): a low-rank common representation, then matrix completion.

First, over codes B, orthonormal bases P_v and view weights theta on the simplex, it minimises
    mu |B|_* + sum_v theta_v |X_v - B P_v'|^2 + evenness |theta|^2 / 2.
Then it completes Z = [logits, codes], which should have low rank and fit what is known.
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views
from lmvcat.methods.shallow.numerics import (
    inner,
    log_odds,
    ridge_regression,
    shrink,
    sigmoid,
    softplus,
    squared_norm,
)

REPRESENTATION_ROUNDS = 20


class LrMMCParams(PcaParams):
    epochs: PositiveInt = 10
    """The most rounds of completion. The round with the best validation AP is kept."""
    rank: PositiveInt = 100
    """The length of a code. It is cut to the widest reduced view's number of features."""
    shrinkage: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """The weight of the codes' nuclear norm, as a fraction of their largest singular value."""
    evenness: PositiveFloat = 10.0
    """How strongly the view weights are drawn towards being equal."""
    label_weight: PositiveFloat = 500.0
    """The weight of the logistic loss on known labels, against the squared loss on codes."""
    ridge: PositiveFloat = 0.1
    """The penalty on the map from codes to completed logits, in units of the codes' variance."""
    steps: PositiveInt = 10
    """Completion steps in an epoch. After each epoch the nuclear norm's weight is halved."""


def onto_simplex(values: np.ndarray) -> np.ndarray:
    """Return the nearest non-negative vector that adds up to 1."""
    values = values - values.max()
    excess = (np.cumsum(np.sort(values)[::-1]) - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - excess.max(), 0)


class CommonRepresentation:
    """Exact minimisation in each block in turn."""

    def __init__(self, views: Views, params: LrMMCParams) -> None:
        width = max(x.shape[1] for x in views.features)
        self.evenness, self.widths = params.evenness, [x.shape[1] for x in views.features]
        self.norms = [float(np.linalg.norm(x)) or 1.0 for x in views.features]
        # Padded with zeros, so that one narrow view does not limit the rank.
        self.views = [
            np.pad(x / norm, ((0, 0), (0, width - x.shape[1])))
            for x, norm in zip(views.features, self.norms, strict=True)
        ]
        joined = np.hstack(self.views) / len(self.views) ** 0.5
        squares, directions = np.linalg.eigh(joined.T @ joined)
        self.codes = joined @ directions[:, -min(params.rank, width) :]
        self.rank_weight = params.shrinkage * max(squares[-1], 0) ** 0.5
        self.view_weights = np.full(len(self.views), 1 / len(self.views))
        self.bases: list[np.ndarray] = []

    def step(self) -> float:
        """Update every block, and return the objective."""
        self.bases = [_nearest_orthonormal(x.T @ self.codes) for x in self.views]
        projected = np.stack([x @ p for x, p in zip(self.views, self.bases, strict=True)])
        mixture = np.tensordot(self.view_weights, projected, 1)
        self.codes, norm = shrink(mixture, self.rank_weight / 2)
        errors = squared_norm(self.codes) + np.array(
            [
                squared_norm(x) - 2 * inner(self.codes, part)
                for x, part in zip(self.views, projected, strict=True)
            ]
        )
        self.view_weights = onto_simplex(-errors / self.evenness)
        evenness = self.evenness * squared_norm(self.view_weights) / 2
        return self.rank_weight * norm + inner(self.view_weights, errors) + evenness

    def encoder(self) -> np.ndarray:
        """Return the map (d x k) from the joined views to their codes."""
        parts = list(zip(self.view_weights, self.bases, strict=True))
        mixture = np.hstack(self.views) @ np.vstack([weight * p for weight, p in parts])
        shrinker, *_ = np.linalg.lstsq(mixture, shrink(mixture, self.rank_weight / 2)[0])
        blocks = [
            weight / norm * p[:width]
            for (weight, p), norm, width in zip(parts, self.norms, self.widths, strict=True)
        ]
        return np.vstack(blocks) @ shrinker


def _nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    # Unlike `polar`, it has full rank even where the matrix has not.
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


class Completion:
    """Proximal gradient on Z, n x (c + k). The logits are offsets from each label's log-odds."""

    def __init__(self, codes: np.ndarray, targets: np.ndarray, label_weight: float) -> None:
        self.codes, self.targets = codes, targets
        n_known = (targets != 0).sum(axis=0)
        self.offsets = log_odds((targets > 0).sum(axis=0), n_known)
        self.label_weight = label_weight / n_known.sum()
        self.step_size = min(codes.size, 3.8 / self.label_weight)  # within 1 / curvature
        self.matrix = np.hstack([np.zeros(targets.shape), codes])
        self.rank_weight = np.linalg.norm(self.matrix, 2) / 4 / self.step_size

    def loss(self, matrix: np.ndarray) -> float:
        margins, code_errors = self._errors(matrix)
        labels = self.label_weight * softplus(-margins[self.targets != 0]).sum()
        return labels + squared_norm(code_errors) / (2 * self.codes.size)

    def gradient(self, matrix: np.ndarray) -> np.ndarray:
        margins, code_errors = self._errors(matrix)
        labels = -self.label_weight * self.targets * sigmoid(-margins)
        return np.hstack([labels, code_errors / self.codes.size])

    def descend(self, steps: int) -> float:
        """Take proximal steps, and return the objective."""
        for _ in range(steps):
            moved = self.matrix - self.step_size * self.gradient(self.matrix)
            self.matrix, norm = shrink(moved, self.step_size * self.rank_weight)
        return self.loss(self.matrix) + self.rank_weight * norm

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, : len(self.offsets)] + self.offsets

    def _errors(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.targets * self.logits(matrix), matrix[:, len(self.offsets) :] - self.codes


class LrMMC(Baseline):
    """Completes the training rows, and carries their logits to new rows by regression."""

    registered_name = "lrmmc"
    title = "lrMMC-style"
    Params = LrMMCParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "rank": {"choices": [10, 25, 50, 100]},
        "evenness": {"low": 0.1, "high": 100.0, "log": True},
        "label_weight": {"low": 10.0, "high": 3000.0, "log": True},
    }

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        return sigmoid(views.joined() @ weights["weights"] + weights["intercept"])

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        common = CommonRepresentation(views, self.params)
        for _ in range(REPRESENTATION_ROUNDS):
            common.step()
        encoder = common.encoder()
        encoder /= (views.joined() @ encoder).std() or 1
        codes = views.joined() @ encoder
        completion = Completion(codes, targets, self.params.label_weight)
        while True:
            loss = completion.descend(self.params.steps)
            logits = completion.logits(completion.matrix)
            weights, intercept = ridge_regression(codes, logits, self.params.ridge)
            arrays = {"weights": encoder @ weights, "intercept": intercept}
            yield Iterate({**arrays, "view_weights": common.view_weights}, loss)
            completion.rank_weight /= 2
