"""C2AE's parameters."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lmvcat.methods.shallow.baseline import SingleViewParams
from lmvcat.spellings import PatienceOrZero


class C2AEParams(SingleViewParams):
    epochs: PositiveInt = 30
    """The most epochs. The one with the best validation AP is kept."""
    patience: PatienceOrZero = 8
    """Stop after this many epochs without a better validation AP; 0 or null never stops early."""
    hidden: PositiveInt = 256
    """The width of the hidden layers."""
    latent: PositiveInt = 52
    """The length of a code. It is cut to the number of labels."""
    ranking_weight: PositiveFloat = 0.3
    """The weight of the loss on pairs of a positive and a negative label."""
    weight_decay: NonNegativeFloat = 1e-3
    """The penalty on the squared weights."""
    learning_rate: PositiveFloat = 3e-4
    """RMSProp's first learning rate. It falls by 2% an epoch."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """RMSProp's momentum."""
    batch_size: PositiveInt = 100
    """The most rows in a batch. Keep it above `latent`, or codes cannot be orthogonal."""
    steps: PositiveInt = 12
    """The fewest updates in an epoch. On small data an epoch is then several passes."""
