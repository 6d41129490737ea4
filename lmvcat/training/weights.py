"""A network's weights: making them, their optimiser and its schedule, and copying them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lmvcat.errors import InputError
from lmvcat.training.params import LoopParams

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


def make_optimizer(groups: list[dict[str, Any]], params: LoopParams) -> torch.optim.Optimizer:
    groups = [group | {"params": list(group["params"])} for group in groups]
    weights = [weight for group in groups for weight in group["params"]]
    if not weights:
        raise InputError(
            "The network has no parameters. Keep its layers in attributes or in an nn.ModuleList, "
            "not in a plain list."
        )
    fused = weights[0].device.type in ("cpu", "cuda") and all(
        w.is_floating_point() for w in weights
    )
    shared: dict[str, Any] = {"weight_decay": params.weight_decay, "fused": fused}
    if params.optimizer == "sgd":
        sgd = torch.optim.SGD(groups, params.learning_rate, params.momentum, **shared)
        sgd.register_step_pre_hook(_start_momenta)
        return sgd
    adam = torch.optim.AdamW if params.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, params.learning_rate, (params.momentum, 0.999), **shared)


def _start_momenta(sgd: torch.optim.Optimizer, *_: object) -> None:
    """Give zero momentum to a weight whose first gradient comes late, as the fused step needs."""
    for group in sgd.param_groups:
        for weight in group["params"] if sgd.state and group["momentum"] else ():
            if weight.grad is not None and "momentum_buffer" not in sgd.state[weight]:
                sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)


def load_optimizer_state(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load an optimiser's state with the strides of its weights, as a fused step needs."""
    optimizer.load_state_dict(saved)
    for weight, state in optimizer.state.items():
        for name, value in state.items() if isinstance(weight, torch.Tensor) else ():
            is_alike = isinstance(value, torch.Tensor) and value.shape == weight.shape
            if is_alike and value.stride() != weight.stride():
                state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def cosine_rate(rate: float, step: int, steps_an_epoch: int, epochs: int) -> float:
    """Return the learning rate of a step, counted from 0."""
    warmed = min((step + 1) / steps_an_epoch, 1)
    return rate * warmed * (1 + math.cos(math.pi * (step / (epochs * steps_an_epoch)))) / 2
