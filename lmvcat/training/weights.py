"""Copying a network's weights out, and back in."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def load_weights(network: nn.Module, weights: Mapping[str, Any]) -> None:
    """As `load_state_dict`, but a buffer may have taken its shape from the training rows."""
    for name, buffer in list(network.named_buffers()):
        if name in weights and weights[name].shape != buffer.shape:
            set_buffer(network, name, weights[name].to(buffer.device, copy=True))
    network.load_state_dict(weights)


def set_buffer(network: nn.Module, name: str, value: Tensor) -> None:
    module, _, attribute = name.rpartition(".")
    setattr(network.get_submodule(module), attribute, value)
