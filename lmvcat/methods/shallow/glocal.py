"""GLOCAL (Zhu, Kwok and Zhou, 2018): latent labels, with global and local label correlations.

With codes V (n x k), decoder U (c x k), encoder W (d x k), scores F = X W U', and for each cluster
j of rows a matrix Z_j whose rows have unit length, it minimises half of
    |known * (V U' - targets)|^2 + fit |V - X W|^2 + ridges on V, U and W
    + sum_j (global n_j / n |F Z_j|^2 + local |F_j Z_j|^2).
"""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Iterate, SingleView, SingleViewParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views, unit_rows, with_constant
from lmvcat.methods.shallow.numerics import Quadratic, inner, squared_norm, squash

BLOCK_STEPS = 20


class GLOCALParams(SingleViewParams):
    epochs: PositiveInt = 5
    """The most rounds after the warm-up. The round with the best validation AP is kept."""
    rank: PositiveInt = 50
    """The number of latent labels, and the rank of each learned Laplacian."""
    clusters: PositiveInt = 3
    """The number of k-means clusters, each with label correlations of its own."""
    fit_weight: PositiveFloat = 1.0
    """How closely the latent labels must follow from the features."""
    ridge: PositiveFloat = 0.125
    """The penalty on the latent labels and on their decoder."""
    encoder_ridge: PositiveFloat = 0.125
    """The penalty on the map from features to latent labels."""
    global_weight: NonNegativeFloat = 1e-3
    """The weight of label correlations over all rows."""
    local_weight: NonNegativeFloat = 1e-5
    """The weight of label correlations within each cluster."""
    warm_up: NonNegativeInt = 5
    """Rounds without the correlation terms, before the first epoch."""


class Factorisation:
    """Block descent. The objective is quadratic in each of V, U and W."""

    def __init__(
        self,
        design: np.ndarray,
        targets: np.ndarray,
        params: GLOCALParams,
        rng: np.random.Generator,
    ) -> None:
        (n, d), c = design.shape, targets.shape[1]
        k = min(params.rank, c)
        self.design, self.targets, self.known = design, targets, 1.0 * (targets != 0)
        self.gram = design.T @ design
        # Every term is weighed as if it had as many entries as there are known labels.
        n_known = self.known.sum()
        self.fit_weight = params.fit_weight * n_known / (n * k)
        self.code_ridge = params.ridge * n_known / (n * k)
        self.decoder_ridge = params.ridge * n_known / (c * k)
        self.encoder_ridge = params.encoder_ridge * n_known / (d * k)
        clusters = _clusters(design, params.clusters, rng)
        global_weight = params.global_weight * n_known / n**2
        local_weight = params.local_weight * n_known / (n / len(clusters)) ** 2
        self.cluster_grams = np.stack(  # clusters x d x d
            [global_weight * len(x) / n * self.gram + local_weight * x.T @ x for x in clusters]
        )
        self.codes, self.decoder = rng.random((n, k)), rng.random((c, k))
        self.encoder = np.zeros((d, k))
        # Zero switches the correlation terms off until `start_correlations`.
        self.laplacian_roots = np.zeros((len(clusters), c, k))

    def start_correlations(self, rng: np.random.Generator) -> None:
        self.laplacian_roots = unit_rows(rng.random(self.laplacian_roots.shape))

    def objective(self) -> float:
        return (
            squared_norm(self.known * (self.codes @ self.decoder.T - self.targets))
            + self.fit_weight * squared_norm(self.codes - self.design @ self.encoder)
            + self.code_ridge * squared_norm(self.codes)
            + self.decoder_ridge * squared_norm(self.decoder)
            + self.encoder_ridge * squared_norm(self.encoder)
            + inner(self._code_grams(), self._decoder_grams())
        ) / 2

    def codes_block(self) -> Quadratic:
        ridge = self.fit_weight + self.code_ridge
        return Quadratic(
            lambda codes: (self.known * (codes @ self.decoder.T)) @ self.decoder + ridge * codes,
            self.targets @ self.decoder + self.fit_weight * self.design @ self.encoder,
        )

    def decoder_block(self) -> Quadratic:
        roots, code_grams = self.laplacian_roots, self._code_grams()

        def hessian(decoder: np.ndarray) -> np.ndarray:
            fit = (self.known * (self.codes @ decoder.T)).T @ self.codes
            correlation = (roots @ (roots.mT @ decoder @ code_grams)).sum(axis=0)
            return fit + self.decoder_ridge * decoder + correlation

        return Quadratic(hessian, self.targets.T @ self.codes)

    def encoder_block(self) -> Quadratic:
        decoder_grams = self._decoder_grams()

        def hessian(encoder: np.ndarray) -> np.ndarray:
            fit = self.fit_weight * (self.gram @ encoder)
            correlation = (self.cluster_grams @ encoder @ decoder_grams).sum(axis=0)
            return fit + self.encoder_ridge * encoder + correlation

        return Quadratic(hessian, self.fit_weight * self.design.T @ self.codes)

    def score_grams(self) -> np.ndarray:
        """Return clusters x c x c, which times the Laplacians' roots is the gradient in them."""
        return self.decoder @ self._code_grams() @ self.decoder.T

    def round(self) -> None:
        if self.laplacian_roots.any():
            self._descend_roots()
        self.codes = self.codes_block().descend(self.codes, BLOCK_STEPS)
        self.decoder = self.decoder_block().descend(self.decoder, BLOCK_STEPS)
        self.encoder = self.encoder_block().descend(self.encoder, BLOCK_STEPS)

    def _descend_roots(self) -> None:
        # A projected step no longer than 1 / the largest eigenvalue cannot raise a quadratic.
        grams = self.score_grams()
        steps = grams / (1.01 * np.linalg.norm(grams, axis=(1, 2), keepdims=True) + 1e-100)
        for _ in range(BLOCK_STEPS):
            self.laplacian_roots = unit_rows(self.laplacian_roots - steps @ self.laplacian_roots)

    def _code_grams(self) -> np.ndarray:
        return self.encoder.T @ self.cluster_grams @ self.encoder  # clusters x k x k

    def _decoder_grams(self) -> np.ndarray:
        projected = self.laplacian_roots.mT @ self.decoder
        return projected.mT @ projected  # clusters x k x k


def _clusters(design: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(design.round(6), axis=0)))
    cluster_of_row = KMeans(count, random_state=int(rng.integers(2**31))).fit_predict(design)
    return [design[cluster_of_row == cluster] for cluster in np.unique(cluster_of_row)]


class GLOCAL(SingleView):
    """GLOCAL on the best single view."""

    registered_name = "glocal"
    title = "GLOCAL"
    Params = GLOCALParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "rank": {"choices": [10, 20, 50]},
        "ridge": {"low": 1e-3, "high": 0.3, "log": True},
        "encoder_ridge": {"low": 1e-3, "high": 1.0, "log": True},
        "global_weight": {"low": 1e-5, "high": 1e-1, "log": True},
        "local_weight": {"low": 1e-6, "high": 1e-2, "log": True},
    }

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        model = Factorisation(with_constant(views.joined()), targets, self.params, rng)
        for _ in range(self.params.warm_up):
            model.round()
        model.start_correlations(rng)
        while True:
            model.round()
            yield Iterate({"weights": model.encoder @ model.decoder.T}, model.objective())

    def view_scores(self, features: np.ndarray, weights: Arrays) -> np.ndarray:
        return squash(with_constant(features) @ weights["weights"])
