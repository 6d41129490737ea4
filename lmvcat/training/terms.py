"""From a method's output and loss terms to the one number that is minimised."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lmvcat.errors import InputError
from lmvcat.metrics import METRICS


def widened(tensor: Tensor) -> Tensor:
    """Convert to at least float32, since losses are computed in full precision."""
    return tensor.float() if tensor.element_size() < 4 else tensor


def logits_of(output: Any) -> Tensor:
    logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        found = (
            f"a tensor of {logits.dtype}" if isinstance(logits, Tensor) else type(logits).__name__
        )
        raise InputError(
            f"forward returned {found}. Return the logits, a float tensor of shape rows x labels, "
            "or an object that has them as .logits."
        )
    return widened(logits)


def cross_entropy(logits: Tensor, labels: Tensor, known: Tensor) -> Tensor:
    """Return the binary cross-entropy of n x c logits, averaged over known labels."""
    known = known.to(logits.dtype)
    total = functional.binary_cross_entropy_with_logits(logits, labels, known, reduction="sum")
    return total / known.sum().clamp_min(1)


def weighted_terms(terms: Any) -> dict[str, tuple[Any, Tensor]]:
    """Check what `losses` returned, and write each term as (weight, a tensor of one number)."""
    if not isinstance(terms, Mapping) or not terms:
        raise InputError(
            f"losses returned {type(terms).__name__}. Return a dict of named terms, such as "
            "super().losses(output, batch) | {'mine': (0.1, tensor)}."
        )
    found = {}
    for name, term in terms.items():
        weight, value = term if isinstance(term, tuple) and len(term) == 2 else (1, term)
        if not isinstance(name, str) or name in ("loss", *METRICS):
            raise InputError(
                f"A loss term is named {name!r}. Give it a text name other than 'loss', which is "
                "the sum's, and the metrics'."
            )
        if not isinstance(value, Tensor) or value.numel() != 1:
            what = f"has the shape {tuple(value.shape)}" if isinstance(value, Tensor) else None
            raise InputError(
                f"The loss term '{name}' {what or f'is a {type(value).__name__}'}. Make it a "
                "tensor of one number, as .mean() gives, or (weight, tensor)."
            )
        found[name] = weight, widened(value.reshape(()) if value.ndim else value)
    return found


def is_switched_off(weight: Any) -> bool:
    return not isinstance(weight, Tensor) and weight == 0


def weighted_sum(terms: Mapping[str, tuple[Any, Tensor]]) -> Tensor:
    """Add up the terms. One of weight 0 is left out, so that it changes not even the rounding."""
    parts = [
        value if isinstance(weight, int) and weight == 1 else weight * value
        for weight, value in terms.values()
        if not is_switched_off(weight)
    ]
    return sum(parts[1:], parts[0]) if parts else torch.zeros(())
