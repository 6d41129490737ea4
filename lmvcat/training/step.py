"""One training step. Nothing here reads a value back from the device."""

from typing import Any

import torch
from torch import Tensor

from lmvcat.errors import InputError
from lmvcat.training.batch import Batch
from lmvcat.training.hooks import Hooks
from lmvcat.training.mistakes import Inspector, check_shape
from lmvcat.training.terms import is_switched_off, logits_of, weighted_sum, weighted_terms


def compute_losses(
    method: Hooks, batch: Batch, inspector: Inspector | None = None
) -> dict[str, Tensor]:
    """The weighted sum under `loss`, and each term unweighted."""
    kind = "cuda" if batch.labels.is_cuda else "cpu"
    with torch.autocast(kind, torch.bfloat16, enabled=method.params.precision == "bf16"):
        output: Any = method.forward(batch)
    if not method.pretraining:  # a first stage may have no logits yet
        check_shape(logits := logits_of(output), *batch.labels.shape)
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
    optimizer: torch.optim.Optimizer,
    batch: Batch,
    inspector: Inspector | None = None,
) -> dict[str, Tensor]:
    losses = compute_losses(method, batch, inspector)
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
    optimizer.step()
    method.network.zero_grad()  # also of parameters that no group holds
    optimizer.zero_grad()
    with torch.no_grad():
        method.after_step(batch)
    return {name: loss.detach() for name, loss in losses.items()}
