"""C2AE (Yeh et al., 2017): features and labels meet in one latent space, which is then decoded."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SCALINGS, Solver
from lmvcat.methods.shallow.features import Arrays
from lmvcat.methods.shallow.single_view import SingleView, SingleViewParams


class C2AEParams(SingleViewParams):
    epochs: PositiveInt = 30
    """The most epochs. The one with the best validation AP is kept."""
    patience: NonNegativeInt = 8
    """Stop after this many epochs without a better validation AP; 0 never stops early."""
    hidden: PositiveInt = 256
    """The width of the hidden layers."""
    latent: PositiveInt = 52
    """The length of a code. It is cut to the number of labels."""
    ranking_weight: PositiveFloat = 0.3
    """The weight of the loss on pairs of a positive and a negative label."""
    weight_decay: NonNegativeFloat = 1e-3
    """The penalty on the squared weights."""
    learning_rate: PositiveFloat = 3e-4
    """RMSProp's first step size. It falls by 2% an epoch."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """RMSProp's momentum."""
    batch_size: PositiveInt = 100
    """The most rows in a batch. Keep it above `latent`, or codes cannot be orthogonal."""
    steps: PositiveInt = 12
    """The fewest updates in an epoch. On small data an epoch is then several passes."""


class C2AE(SingleView):
    """C2AE on the best single view."""

    title = "C2AE"
    Params = C2AEParams
    search_space: ClassVar = {
        "scaling": SCALINGS,
        "learning_rate": {"low": 1e-4, "high": 3e-3, "log": True},
        "ranking_weight": {"low": 0.1, "high": 10.0, "log": True},
        "latent": {"choices": [13, 26, 52, 104]},
        "weight_decay": {"low": 1e-4, "high": 0.1, "log": True},
    }

    def solve_view(
        self, features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> Solver:
        from lmvcat.methods.deep.c2ae_network import train

        return train(features, targets, self.params, rng)

    def view_scores(self, features: np.ndarray, weights: Arrays) -> np.ndarray:
        from lmvcat.methods.deep.c2ae_network import predict

        return predict(features, weights)
