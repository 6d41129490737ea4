"""The losses beside the main one. `labels` and `known` are n x c floats; unknown labels are 0."""

import torch
from torch import Tensor
from torch.nn import functional

from lmvcat.methods.lmvcat.packing import Layout
from lmvcat.methods.lmvcat.pairs import Pairs
from lmvcat.training.batch import Rows
from lmvcat.training.devices import to_device

_LOG_FLOOR = 1e-5
_FAR_BELOW_ANY_LOGIT = -1e9

COMPONENTS = 64  # k, in the reconstruction


def class_loss(logits: Tensor, labels: Tensor, known: Tensor, pairs: Pairs) -> Tensor:
    """Return equation 6 for the p class logits, or its unbiased estimate if pairs are sampled."""
    total = functional.binary_cross_entropy_with_logits(
        logits, labels[pairs.rows, pairs.labels], pairs.weights, reduction="sum"
    )
    return total / known.sum().clamp_min(1)


def ranking_loss(logits: Tensor, labels: Tensor, known: Tensor) -> Tensor:
    """Return the cross-entropy of a softmax over each row's known labels, averaged over true ones.

    It is not in the paper. Unlike the main loss, it compares the labels of one row, as AP does.
    """
    # A finite filler keeps a row with no known label from giving NaN.
    log_shares = logits.masked_fill(known == 0, _FAR_BELOW_ANY_LOGIT).log_softmax(dim=1)
    return -(log_shares * labels).sum() / labels.sum().clamp_min(1)


def graph_loss(tokens: Tensor, packing: Layout, labels: Tensor, known: Tensor) -> Tensor:
    """Pull the cosine of two rows' tokens towards their label similarity (equations 2 to 4).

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


def principal_components(rows: Tensor) -> Tensor:
    """Project centred rows on k components, with a mean square of 1. Spare columns are zero."""
    rank = min(COMPONENTS, *rows.shape)
    directions, lengths, _ = torch.svd_lowrank(rows, rank, niter=1)
    components = torch.nn.functional.pad(directions * lengths, (0, COMPONENTS - rank))
    return components / components.square().mean().sqrt().clamp_min(1e-12)


def reconstruction_loss(decoded: Tensor, components: Tensor, present: Tensor) -> Tensor:
    """Return the mean squared error over present views. The shapes are n x m x k, and n x m.

    This task is not in the paper. The fused token must describe each of the row's views, also those
    that view dropout hid, so the model learns to make up for absent ones.
    """
    errors = (decoded - components).square().mean(dim=2)
    return (errors * present).sum() / present.sum()


def reconstruction_targets(train: Rows) -> tuple[Tensor, Tensor]:
    """Return each row's principal components, n x m x k, and the n x m views in which they count.

    Decoding thousands of features instead would double the cost of training.
    """
    places = to_device(train.places * train.present, train.device)
    components = [
        principal_components(table).index_select(0, at)
        for table, at in zip(train.tables, places.T, strict=True)
    ]
    counted = train.present | (not train.params.mask_views)
    return torch.stack(components, dim=1), to_device(counted, train.device)
