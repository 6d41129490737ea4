"""The update rules and the schedule."""

import math
from typing import Any

import torch

from lmvcat.errors import InputError
from lmvcat.training.params import LoopParams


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


def load_state(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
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
