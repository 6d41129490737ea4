"""The stacks of linear layers from which the successors' encoders and decoders are made."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.deep.parts.presence import Calls
from lmvcat.training.terms import widened

Activation = Callable[[Tensor], Tensor]


class Layer(nn.Linear):
    """A linear map, and whichever of batch normalisation, an activation and dropout follow it."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: Activation | None = None,
        normalized: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(inputs, outputs)
        self.bn = nn.BatchNorm1d(outputs) if normalized else None
        self.activation, self.dropout = activation, dropout

    def run(self, x: Tensor, calls: Calls) -> Tensor:
        x = self(x)
        bn = self.bn
        if bn and self.training and calls.size > 1:
            x = calls.reduce(torch.cat([bn(part) for part in calls.expand(x).split(calls.size)]))
        elif bn:  # also for a lone row, such as a data set's one label, which has no variance
            x = functional.batch_norm(x, bn.running_mean, bn.running_var, bn.weight, bn.bias)
        if self.activation:
            x = self.activation(x)
        return functional.dropout(x, self.dropout, self.training) if self.dropout else x


class Layers(nn.ModuleList):
    def forward(self, x: Tensor, calls: Calls | None = None, rows: Tensor | None = None) -> Tensor:
        """Map the rows that `calls` computes to all rows, or to `rows` alone."""
        calls = calls or Calls(len(x))
        layers = [layer for layer in self if isinstance(layer, Layer)]
        if self.training and any(layer.dropout for layer in layers):
            x, calls = calls.expand(x), Calls(calls.size)  # absent rows will not stay alike
        # After the last normalisation, rows no longer affect each other.
        coupled = max([0, *(k for k, layer in enumerate(layers, 1) if layer.bn)])
        cut = len(layers) if rows is None else coupled
        for layer in layers[:cut]:
            x = layer.run(x, calls)
        x = calls.expand(x, rows)
        for layer in layers[cut:]:
            x = layer.run(x, calls)
        return widened(x)


def perceptron(*widths: int, normalized: bool = False) -> Layers:
    """Build layers with ReLU between them, and batch normalisation at most after the last."""
    hidden = [Layer(a, b, functional.relu) for a, b in pairwise(widths[:-1])]
    return Layers([*hidden, Layer(widths[-2], widths[-1], normalized=normalized)])


def block(
    *widths: int,
    bare_end: bool = False,
    activation: Activation = functional.gelu,
    dropout: float = 0,
) -> Layers:
    """Build layers with batch normalisation and an activation after each, or all but the last."""
    layers = [
        Layer(a, b, activation, True, dropout) for a, b in pairwise(widths[: -bare_end or None])
    ]
    return Layers([*layers, Layer(widths[-2], widths[-1])] if bare_end else layers)


def for_each(view_dims: Iterable[int], make: Callable[[int], nn.Module]) -> nn.ModuleList:
    """Make a network for each view, from the view's number of features."""
    return nn.ModuleList(map(make, view_dims))


def gated_logits(codes: Tensor, label_vectors: Tensor, gate: nn.Linear, head: nn.Linear) -> Tensor:
    """Map codes (n x d) to logits (n x c), with each label's vector (c x d) as the head's gate."""
    return widened(functional.linear(codes, head.weight * gate(label_vectors).sigmoid(), head.bias))
