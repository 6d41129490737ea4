"""LMVCAT's parameters and presets. Imports no torch, so that a study file is checked at once."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from lmvcat.contract.method import NotInKey
from lmvcat.data.scaling import Scaling
from lmvcat.methods.lmvcat.architecture import Architecture
from lmvcat.training.params import LoopParams, Rate

# What each preset changes in the defaults. Trial keys depend on these, so they never change.
PRESETS: dict[str, dict[str, Any]] = {
    "compact": {},
    "paper": {
        "width": 512,
        "embedding_width": None,
        "feedforward_width": 2048,
        "vformer_layers": 6,
        "alpha": 10.0,
        "class_samples": "all",
        "scaling": "zscore",
        "view_dropout": 0.0,
        "prior_bias": False,
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "weight_decay": 0.0,
        "epochs": 500,
        "keep_epoch": "blend",
    },
    "tuned": {
        "vformer_layers": 1,
        "input_dropout": 0.4,
        "dropout": 0.1,
        "alpha": 0.2,
        "ranking_weight": 0.02,
        "reconstruction_weight": 0.2,
        "class_samples": 1,
        "learning_rate": 2e-3,
        "weight_decay": 0.1,
        "weight_average": 0.7,
        "epochs": 24,
    },
}


class Params(LoopParams, Architecture):
    """The defaults are those of the `compact` preset."""

    presets: ClassVar = PRESETS
    preset: Annotated[Literal["compact", "paper", "tuned"], NotInKey] = "compact"
    """Where the parameters that are not given come from."""

    alpha: float = Field(1.0, ge=0)
    """The weight of the graph loss."""
    beta: float = Field(0.1, ge=0)
    """The weight of the class tokens' auxiliary loss."""
    ranking_weight: float = Field(0.0, ge=0)
    """The weight of a softmax loss that ranks each row's true labels above its other known ones."""
    class_samples: PositiveInt | Literal["all"] = 8
    """Known negatives a row from which the auxiliary loss is estimated; `all` is exact."""
    prior_bias: bool = True
    """Start the output biases at each label's log-odds among the known training labels."""

    scaling: Scaling = "power"
    view_dropout: Rate = 0.3
