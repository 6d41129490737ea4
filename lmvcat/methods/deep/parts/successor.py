"""The base class of the seven, and the settings that they have in common."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lmvcat.contract.method import NotInKey
from lmvcat.contract.wording import Wording
from lmvcat.data.scaling import Scaling
from lmvcat.methods.deep.parts.layers import Layers, perceptron
from lmvcat.methods.deep.parts.losses import log_loss, masked_mean
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.settings import validate
from lmvcat.training.batch import Batch, TrainingRows
from lmvcat.training.hooks import Terms
from lmvcat.training.method import TorchMethod
from lmvcat.training.params import LoopParams, Rate
from lmvcat.training.terms import logits_of


class Output:
    """`logits`, and whatever the losses need. torch.compile cannot make a SimpleNamespace."""

    def __init__(self, **parts: Any) -> None:
        for name, part in parts.items():
            setattr(self, name, part)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


# How all seven papers train. A method's `paper` preset adds its own settings to one of these.
_PAPER = {
    "scaling": "zscore",
    "view_dropout": 0.0,
    "prior_bias": False,
    "schedule": "constant",
    "weight_decay": 0.0,
    "weight_average": 0.0,
    "keep_epoch": "blend",
}
PAPER_SGD = {**_PAPER, "optimizer": "sgd", "learning_rate": 0.1}
PAPER_ADAM = {**_PAPER, "optimizer": "adam", "learning_rate": 1e-3}
PAPER_WIDE = {**PAPER_SGD, "hidden_ratio": 0.8, "max_hidden": None, "inner_width": 1500}


def log_range(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


INDUCTIVE = (
    "inductive",
    "it predicts from what it stored in training, where its authors' code uses the "
    "other test rows of a batch",
)


class SuccessorParams(LoopParams):
    """The defaults are those of the `compact` preset."""

    preset: Annotated[Literal["compact", "paper"], NotInKey] = "compact"
    """Where the parameters that are not given come from."""
    prior_bias: bool = True
    """Start the output biases at each label's log-odds among the known training labels."""

    scaling: Scaling = "power"
    view_dropout: Rate = 0.4
    learning_rate: float = 3e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: float = 0.3
    weight_average: Rate = 0.7
    batch_size: int = Field(128, ge=2)
    epochs: int = 20


class WideParams(SuccessorParams):
    """Of the autoencoders of DICNet, MTD and RANK, whose widths follow the views'."""

    hidden_ratio: PositiveFloat = 4.0
    """The width of the two hidden layers next to a view, over the view's number of features."""
    max_hidden: PositiveInt | None = 192
    """The most that this width may be; null sets no limit."""
    inner_width: PositiveInt = 256
    """The width of the hidden layer next to the code."""

    def hidden_widths(self, features: int) -> tuple[int, int, int]:
        """Return the hidden layers' widths, from the view towards the code."""
        hidden = max(round(self.hidden_ratio * features), 1)
        hidden = min(hidden, self.max_hidden or hidden)
        return hidden, hidden, self.inner_width

    def encoder(self, features: int, width: int) -> Layers:
        return perceptron(features, *self.hidden_widths(features), width, normalized=True)

    def decoder(self, features: int, *first_widths: int) -> Layers:
        return perceptron(*first_widths, *reversed(self.hidden_widths(features)), features)


class Successor(TorchMethod):
    """Its network is called with a batch's `layout_views` and a `Presence`, and has a `head`."""

    Network: ClassVar[type[nn.Module]]
    wording = Wording(has_paper_preset=True)
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "learning_rate": log_range(3e-4, 1e-2)
    }

    @classmethod
    def default_space(cls, params: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        """Return the default ranges, with far larger learning rates for SGD than for Adam."""
        if validate(cls.Params, params).optimizer == "sgd":
            return {**cls.search_space, "learning_rate": log_range(0.01, 2.0)}
        return cls.search_space

    def build(self, view_dims: list[int], n_labels: int) -> nn.Module:
        return self.Network(view_dims, n_labels, self.params)

    def setup(self, train: TrainingRows) -> None:
        super().setup(train)
        for head in self.network.head.modules():
            if self.params.prior_bias and isinstance(head, nn.Linear):
                with torch.no_grad():
                    head.bias.copy_(train.log_odds())

    def forward(self, batch: Batch) -> Output:
        return self.network(batch.layout_views, Presence.of(batch))

    def losses(self, output: Output, batch: Batch) -> Terms:
        errors = log_loss(logits_of(output).sigmoid(), batch.labels)
        return {"main_loss": masked_mean(errors, batch.label_mask)}


def computed(**terms: tuple[float | Tensor, Tensor | None]) -> Terms:
    """Return the (weight, value) terms, less those of parts that an ablation has removed."""
    return {name: (weight, value) for name, (weight, value) in terms.items() if value is not None}
