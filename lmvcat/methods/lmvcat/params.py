"""LMVCAT's parameters and presets. Imports no torch, so that a study file is checked at once."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from lmvcat.contract.method import NotInKey
from lmvcat.data.scaling import Scaling
from lmvcat.settings import SettingError, Settings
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


class Architecture(Settings):
    """Sizes, parts and dropout rates. The defaults are those of the `compact` preset."""

    width: int = Field(128, ge=1)
    """The size of every token."""
    heads: int = Field(4, ge=1)
    """Attention heads. They must divide `width`."""
    embedding_width: int | None = Field(256, ge=1)
    """The hidden size of each view's embedding; null means the view's own size."""
    feedforward_width: int = Field(256, ge=1)
    """The hidden size of each block's feed-forward part."""
    vformer_layers: int = Field(2, ge=0)
    """VFormer blocks. With 0, views do not attend to each other."""
    cformer_layers: int = Field(1, ge=0)
    """CFormer blocks. With 0, the main head reads the fused token. Above 1 is far slower."""
    gamma: float = Field(2.0, ge=0)
    """The exponent of the view weights in the fusion. With 0, the fusion is a plain mean."""
    reconstruction_weight: float = Field(0.0, ge=0)
    """Above 0, adds a decoder from the fused token to the views, and its loss with this weight."""
    input_dropout: Rate = 0.0
    """Dropout on the scaled features."""
    embedding_dropout: Rate = 0.2
    """Dropout after each layer of an embedding."""
    dropout: Rate = 0.3
    """Dropout inside the blocks."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise SettingError(
                ("width",), f"{self.width} is not a multiple of heads ({self.heads}); change one."
            )
        return self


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
