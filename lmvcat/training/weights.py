"""Copying a network's weights out, and back in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def load_weights(network: nn.Module, weights: Mapping[str, Any]) -> None:
    """As `load_state_dict`, but a buffer may have taken its shape and type in training."""
    for name, buffer in list(network.named_buffers()):
        saved = weights.get(name, buffer)
        if (saved.shape, saved.dtype) != (buffer.shape, buffer.dtype):
            set_buffer(network, name, saved.to(buffer.device, copy=True))
    network.load_state_dict(weights)


def as_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    """Its `state_dict`. A buffer that is assigned under autocast is bf16, which NumPy lacks."""
    return {
        name: (weight.float() if weight.dtype == torch.bfloat16 else weight).cpu().numpy()
        for name, weight in network.state_dict().items()
    }


def set_buffer(network: nn.Module, name: str, value: Tensor) -> None:
    module, _, attribute = name.rpartition(".")
    setattr(network.get_submodule(module), attribute, value)
