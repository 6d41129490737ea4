"""One training step. Nothing here reads a value back from the device."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmvcat.errors import InputError
from lmvcat.training.batch import Batch
from lmvcat.training.devices import pinned
from lmvcat.training.hooks import Hooks, declares_fixed_step
from lmvcat.training.mistakes import Inspector, check_shape
from lmvcat.training.terms import is_switched_off, logits_of, weighted_sum, weighted_terms

Losses = dict[str, Tensor]
Rates = Sequence[float] | None  # one for each of the optimiser's groups; None leaves them alone


def draw(method: Hooks, batch: Batch) -> dict[str, Tensor]:
    """Call the `draw` of the nearest class that declares `fixed_step`, and return CPU tensors.

    So a subclass with no declaration still gets what its base class's step needs.
    """
    declaring: Any = next(filter(declares_fixed_step, type(method).__mro__), None)
    values = declaring.draw(method, batch) if declaring else {}
    assert batch.train
    dtype, tensors = batch.train.labels.dtype, {}
    try:
        for name, value in values.items():
            tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
            tensors[name] = tensor.detach().to(dtype if tensor.is_floating_point() else None)
    except (AttributeError, TypeError, ValueError):
        kinds = values
        if isinstance(values, Mapping):
            kinds = {name: type(value).__name__ for name, value in values.items()}
        raise InputError(
            f"draw returned {kinds!r:.80}. Return a dict of numbers, arrays or tensors."
        ) from None
    return {name: pinned(tensor, batch.source.device) for name, tensor in tensors.items()}


def with_draws(method: Hooks, batch: Batch) -> Batch:
    device = batch.source.device
    batch.drawn = {n: t.to(device, non_blocking=True) for n, t in draw(method, batch).items()}
    return batch


def compute_losses(method: Hooks, batch: Batch, inspector: Inspector | None = None) -> Losses:
    """Return the weighted sum under `loss`, and each term unweighted."""
    assert batch.train is not None
    kind = "cuda" if batch.labels.is_cuda else "cpu"
    with torch.autocast(kind, torch.bfloat16, enabled=batch.train.precision == "bf16"):
        output: Any = method.forward(batch)
    if not method.pretraining:  # a first stage may have no logits yet
        logits = logits_of(output)
        check_shape(logits, *batch.labels.shape)
        if inspector:
            inspector.see_logits(logits)
    terms = weighted_terms(method.losses(output, batch))
    values = {"loss": weighted_sum(terms)}
    for name, (weight, value) in terms.items():
        if inspector:
            inspector.see_term(name, value, is_switched_off(weight))
        # What is switched off cannot make a trial diverge.
        values[name] = value.nan_to_num(0, 0, 0) if is_switched_off(weight) else value
    return values


def take_step(
    method: Hooks,
    optimizer: torch.optim.Optimizer | None,
    batch: Batch,
    inspector: Inspector | None = None,
    compute: Callable[[Hooks, Batch, Inspector | None], Losses] = compute_losses,
) -> Losses:
    """Take one step and return its losses. With no optimiser, no weight moves."""
    losses = compute(method, batch, inspector)
    if not losses["loss"].requires_grad:
        raise InputError(
            "The loss has no gradient, so nothing would be learned. Look for a weight of 0 on "
            "every term, or for .detach(), .item() or NumPy between the parameters and the loss."
        )
    losses["loss"].backward()
    if inspector:
        inspector.see_gradients()
    if method.params.clip_norm:
        torch.nn.utils.clip_grad_norm_(method.network.parameters(), method.params.clip_norm)
    if optimizer:
        optimizer.step()
        optimizer.zero_grad()
    method.network.zero_grad()  # also of parameters that no group holds
    with torch.no_grad():
        method.after_step(batch)
    return {name: loss.detach() for name, loss in losses.items()}


def packed_steps(
    method: Hooks,
    optimizer: torch.optim.Optimizer,
    steps: Iterable[tuple[Batch, Rates]],
    inspector: Inspector | None = None,
) -> Generator[Losses, None, None]:
    """Take each step in the packed layout, with no graph."""
    for batch, rates in steps:
        if rates:
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate
        yield take_step(method, optimizer, with_draws(method, batch), inspector)
