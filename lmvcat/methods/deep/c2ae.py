"""C2AE (Yeh et al., 2017): features and labels meet in one latent space, which is then decoded."""

from typing import ClassVar

import numpy as np

from lmvcat.methods.deep.c2ae_params import C2AEParams
from lmvcat.methods.shallow.baseline import SCALINGS, SingleView, Solver
from lmvcat.methods.shallow.features import Arrays, Views


class C2AE(SingleView):
    """C2AE on the best single view."""

    registered_name = "c2ae"
    title = "C2AE"
    Params = C2AEParams
    uses_torch = True
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "learning_rate": {"low": 1e-4, "high": 3e-3, "log": True},
        "ranking_weight": {"low": 0.1, "high": 10.0, "log": True},
        "latent": {"choices": [13, 26, 52, 104]},
        "weight_decay": {"low": 1e-4, "high": 0.1, "log": True},
    }

    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        from lmvcat.methods.deep.c2ae_network import train

        return train(views.joined(), targets, self.params, rng)

    def view_scores(self, features: np.ndarray, weights: Arrays) -> np.ndarray:
        from lmvcat.methods.deep.c2ae_network import predict

        return predict(features, weights)
