"""A stand-in for MvEL (Zhang et al., 2013), from its ingredients. The objective is our own.

Over completed labels F and view weights theta on the simplex, it minimises
    |known * (F - targets)|^2 + a sum_v theta_v^2 tr(F' L_v F) + b tr(F L_c F'),
where L_v is the Laplacian of a view's neighbour graph and L_c that of the labels' similarity.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views, unit_rows
from lmvcat.methods.shallow.numerics import (
    Quadratic,
    centre_targets,
    inner,
    ridge_regression,
    squared_norm,
    squash,
)


class MvELParams(PcaParams):
    epochs: PositiveInt = 5
    """The most rounds of the solver. The round with the best validation AP is kept."""
    neighbours: PositiveInt = 10
    """The number of nearest rows that each row is linked to, in each view."""
    neighbour_weight: NonNegativeFloat = 0.1
    """How strongly neighbours are drawn to the same labels."""
    label_weight: NonNegativeFloat = 0.01
    """How strongly labels that occur together are drawn to the same scores."""
    ridge: PositiveFloat = 0.2
    """The penalty on the map from features to completed labels, in units of their variance."""
    steps: PositiveInt = 10
    """Conjugate-gradient steps in an epoch."""


class Smoothing:
    """Alternates between the completed labels and the view weights."""

    def __init__(self, views: Views, targets: np.ndarray, params: MvELParams) -> None:
        from scipy.sparse.csgraph import laplacian

        self.params, self.known = params, targets != 0
        self.targets, self.intercept = centre_targets(targets)
        self.laplacians = [
            laplacian(_neighbour_graph(rows, x, len(views), params.neighbours), normed=True).tocsr()
            for rows, x in views.present_rows()
        ]
        occurrences = unit_rows(1.0 * (targets > 0).T)  # c x n
        self.label_laplacian = laplacian(occurrences @ occurrences.T, normed=True)
        self.completed = np.zeros(targets.shape)
        self.view_weights = np.full(len(self.laplacians), 1 / len(self.laplacians))

    def labels_block(self) -> Quadratic:
        """Return half the objective, as a function of the completed labels."""
        shares = self.params.neighbour_weight * self.view_weights**2
        mixed = sum(share * part for share, part in zip(shares, self.laplacians, strict=True))
        between_labels = self.params.label_weight * self.label_laplacian
        return Quadratic(lambda f: self.known * f + mixed @ f + f @ between_labels, self.targets)

    def objective(self) -> float:
        f = self.completed
        return (
            squared_norm(self.known * (f - self.targets))
            + self.params.neighbour_weight * inner(self.view_weights**2, self._roughness())
            + self.params.label_weight * inner(f, f @ self.label_laplacian)
        )

    def round(self) -> None:
        self.completed = self.labels_block().descend(self.completed, self.params.steps)
        # A view with no links is perfectly smooth, and would take all the weight.
        linked = np.array([part.count_nonzero() > 0 for part in self.laplacians])
        if linked.any():
            smoothness = linked / np.maximum(self._roughness(), 1e-12)
            self.view_weights = smoothness / smoothness.sum()

    def _roughness(self) -> np.ndarray:
        return np.array([inner(self.completed, part @ self.completed) for part in self.laplacians])


def _neighbour_graph(rows: np.ndarray, features: np.ndarray, n_rows: int, neighbours: int) -> Any:
    """Link each row to its neighbours, as sparse n x n. Mean-filled rows get no links."""
    from scipy.sparse import csr_array
    from sklearn.neighbors import kneighbors_graph

    if len(rows) < 2:
        return csr_array((n_rows, n_rows))
    links = kneighbors_graph(features, min(neighbours, len(rows) - 1)).tocoo()
    graph = csr_array((links.data, (rows[links.row], rows[links.col])), shape=(n_rows, n_rows))
    return graph.maximum(graph.T)


class MvEL(Baseline):
    """Completes the training labels over graphs, and regresses them on the joined views."""

    registered_name = "mvel"
    title = "MvEL-inspired"
    Params = MvELParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "neighbour_weight": {"low": 0.01, "high": 100.0, "log": True},
        "label_weight": {"low": 1e-3, "high": 10.0, "log": True},
        "ridge": {"low": 0.01, "high": 10.0, "log": True},
    }

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        return squash(views.joined() @ weights["weights"] + weights["intercept"])

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        features, model = views.joined(), Smoothing(views, targets, self.params)
        while True:
            model.round()
            completed = model.completed + model.intercept
            weights, intercept = ridge_regression(features, completed, self.params.ridge)
            yield Iterate(
                {"weights": weights, "intercept": intercept, "view_weights": model.view_weights},
                model.objective(),
            )
