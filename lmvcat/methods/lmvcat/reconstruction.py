"""An optional task that is not in the paper: the fused token must describe each of the row's views.

That includes views hidden by view dropout, so the model learns to make up for absent ones. The
targets are principal components, since decoding thousands of features would double the cost.
"""

import torch
from torch import Tensor

from lmvcat.training.batch import Rows
from lmvcat.training.devices import to_device

COMPONENTS = 64  # k below


def principal_components(rows: Tensor) -> Tensor:
    """Centred rows x features -> rows x k, with a mean square of 1. Spare columns are zero."""
    rank = min(COMPONENTS, *rows.shape)
    directions, lengths, _ = torch.svd_lowrank(rows, rank, niter=1)
    components = torch.nn.functional.pad(directions * lengths, (0, COMPONENTS - rank))
    return components / components.square().mean().sqrt().clamp_min(1e-12)


def reconstruction_loss(decoded: Tensor, components: Tensor, present: Tensor) -> Tensor:
    """Return the mean squared error over present views. The shapes are n x m x k, and n x m."""
    errors = (decoded - components).square().mean(dim=2)
    return (errors * present).sum() / present.sum()


def reconstruction_targets(train: Rows) -> tuple[Tensor, Tensor]:
    """Every row's principal components, n x m x k, and the n x m views in which they count."""
    places = to_device(train.places * train.present, train.device)
    components = [
        principal_components(table).index_select(0, at)
        for table, at in zip(train.tables, places.T, strict=True)
    ]
    counted = train.present | (not train.params.mask_views)
    return torch.stack(components, dim=1), to_device(counted, train.device)
