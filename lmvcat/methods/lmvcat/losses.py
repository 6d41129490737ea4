"""The losses beside the main one. `labels` and `known` are n x c floats; unknown labels are 0."""

import torch
from torch import Tensor
from torch.nn import functional

from lmvcat.methods.lmvcat.packing import Layout
from lmvcat.methods.lmvcat.pairs import Pairs

_LOG_FLOOR = 1e-5
_FAR_BELOW_ANY_LOGIT = -1e9


def class_loss(logits: Tensor, labels: Tensor, known: Tensor, pairs: Pairs) -> Tensor:
    """Equation 6 for the class heads' p logits, or its unbiased estimate if pairs are sampled."""
    total = functional.binary_cross_entropy_with_logits(
        logits, labels[pairs.rows, pairs.labels], pairs.weights, reduction="sum"
    )
    return total / known.sum().clamp_min(1)


def ranking_loss(logits: Tensor, labels: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy of a softmax over each row's known labels, averaged over true ones.

    It is not in the paper. Unlike the main loss, it compares the labels of one row, as AP does.
    """
    # A finite filler keeps a row with no known label from giving NaN.
    log_shares = logits.masked_fill(known == 0, _FAR_BELOW_ANY_LOGIT).log_softmax(dim=1)
    return -(log_shares * labels).sum() / labels.sum().clamp_min(1)


def graph_loss(tokens: Tensor, packing: Layout, labels: Tensor, known: Tensor) -> Tensor:
    """Pulls the cosine of two rows' tokens towards their label similarity (equations 2 to 4).

    `tokens` is t x d. A view with under two rows adds 0. Below, k is the most rows with one view.
    """
    target = packing.pairs_by_view(labels @ labels.T / (known @ known.T).clamp_min(1))  # m x k x k
    unit, has_view = packing.by_view(functional.normalize(tokens, dim=1))  # m x k x d, and m x k
    # Clamped, as TF32 products can leave a cosine further above 1 than the floor.
    similarity = ((unit @ unit.mT + 1) / 2).clamp(0, 1)
    likelihood = torch.lerp(
        (1 - similarity + _LOG_FLOOR).log(), (similarity + _LOG_FLOOR).log(), target
    )
    has_view = has_view.to(likelihood.dtype)
    counted = has_view[:, :, None] * has_view[:, None, :]
    counted = counted * (1 - torch.eye(unit.shape[1], dtype=counted.dtype, device=counted.device))
    by_view = (likelihood * counted).sum(dim=(1, 2)) / counted.sum(dim=(1, 2)).clamp_min(1)
    return -by_view.mean() / 2
