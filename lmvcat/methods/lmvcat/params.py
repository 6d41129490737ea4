"""LMVCAT's parameters and presets. Imports no torch, so that a study file is checked at once."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator, model_validator

from lmvcat.contract.method import NotInKey
from lmvcat.data.scaling import Scaling
from lmvcat.methods.lmvcat.architecture import Architecture, Rate
from lmvcat.spellings import Patience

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


class Params(Architecture):
    """The defaults are those of the `compact` preset."""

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
    mask_views: bool = True
    """If false, an absent view is a row of zeros that the model treats as present."""
    mask_labels: bool = True
    """If false, an unknown training label counts as negative."""

    scaling: Scaling = "power"
    """How features are scaled. `power` suits histograms, and z-scores the other views."""
    view_dropout: Rate = 0.3
    """The chance of hiding a present view in training. A row always keeps one."""
    prior_bias: bool = True
    """Start the output biases at each label's log-odds among the known training labels."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The update rule."""
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate."""
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` raises the learning rate over the first epoch, then lowers it to 0 by the last."""
    momentum: Rate = 0.9
    """SGD's momentum, or AdamW's first beta."""
    weight_decay: float = Field(0.01, ge=0)
    """Decoupled for AdamW; an L2 penalty for SGD."""
    weight_average: Rate = 0.0
    """Score and keep a moving average of the weights, of which this fraction survives an epoch."""
    batch_size: int = Field(128, ge=1)
    """Rows a step. The graph loss compares the rows of one batch."""
    shuffle: bool = True
    """Reorder the training rows every epoch."""
    epochs: int = Field(30, ge=1)
    """The most passes over the training rows."""
    keep_epoch: Literal["ap", "blend", "last"] = "ap"
    """Which epoch to keep, by validation rows. `blend` is 0.25 AP + 0.25 (1-RL) + 0.5 AUC."""
    patience: Patience = None
    """Stop after this many epochs without a better one; null or 0 never stops early."""

    precision: Literal["float32", "tf32", "bf16"] = "float32"
    """The arithmetic of training steps. `tf32` acts on NVIDIA GPUs only."""
    device: Annotated[str, NotInKey] = "auto"
    """`auto` (a CUDA GPU if there is one), `cpu`, `cuda` or `cuda:N`."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {**PRESETS.get(str(given.get("preset")), {}), **given}

    @field_validator("device")
    @classmethod
    def _known_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
            raise ValueError(f"expected auto, cpu, cuda or cuda:N; got '{name}'.")
        return name
