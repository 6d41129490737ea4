"""Making a network's weights, and copying them out and back in."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LARGE_NETWORK = 10**7  # weights


def is_large(network: nn.Module) -> bool:
    return sum(weight.numel() for weight in network.parameters()) >= _LARGE_NETWORK


def new_network(build: Callable[[], nn.Module], device: torch.device, is_pure: bool) -> nn.Module:
    """Build a network for a device. A large one draws its first weights on the GPU.

    Its size is found by building it with no memory, so `build` must be known to be pure torch.
    """
    if is_pure and device.type == "cuda":
        with torch.device("meta"), torch.random.fork_rng(devices=[]):  # the trial keeps its draws
            draws_there = is_large(build())
        if draws_there:
            with device:
                return build().to(device)
    return build().to(device)


def load_weights(network: nn.Module, weights: Mapping[str, Any]) -> None:
    """Load a `state_dict`, whose buffers may have taken their shape and type in training."""
    for name, buffer in list(network.named_buffers()):
        saved = weights.get(name, buffer)
        if (saved.shape, saved.dtype) != (buffer.shape, buffer.dtype):
            set_buffer(network, name, saved.to(buffer.device, copy=True))
    network.load_state_dict(weights)


def as_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    """Convert a `state_dict`.

    A buffer that is assigned under autocast is bf16, which NumPy lacks.
    """
    return {
        name: (weight.float() if weight.dtype == torch.bfloat16 else weight).cpu().numpy()
        for name, weight in network.state_dict().items()
    }


def set_buffer(network: nn.Module, name: str, value: Tensor) -> None:
    module, _, attribute = name.rpartition(".")
    setattr(network.get_submodule(module), attribute, value)
