"""Tiny networks and batches for the model's tests."""

from dataclasses import replace

import numpy as np
import torch

from lmvcat import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.methods.lmvcat.batches import Batches, Features
from lmvcat.methods.lmvcat.network import Network
from lmvcat.methods.lmvcat.params import Params

CPU = torch.device("cpu")
TINY = {"width": 8, "heads": 2, "embedding_width": 6, "feedforward_width": 12}
NO_CHANCE = {
    "dropout": 0,
    "embedding_dropout": 0,
    "view_dropout": 0,
    "class_samples": "all",
    "shuffle": False,
}


def plain_params(**changes):
    return Params(**TINY | NO_CHANCE | changes)


def random_data(rows=9, view_dims=(4, 3, 5), labels=6, share=0.6, seed=0):
    """`share` of the views are present, and of the labels known."""
    rng = np.random.default_rng(seed)
    present = rng.random((rows, len(view_dims))) < share
    present[np.arange(rows), rng.integers(len(view_dims), size=rows)] = True
    known = rng.random((rows, labels)) < share
    known[0, 0] = True
    views = [rng.normal(size=(rows, dim)) for dim in view_dims]
    return Dataset(views, rng.random((rows, labels)) < 0.35, present, known)


def batches_of(data, params, device=CPU):
    scalers = [Scaler.fit(view, "none") for view in data.views]
    features = Features(data, scalers, params.mask_views, device)
    return Batches(features, data, params, np.random.default_rng(0))


def first_batch(data, params, dtype=torch.float32, device=CPU):
    batch = next(iter(batches_of(data, params, device)))
    return replace(
        batch,
        views=[view.to(dtype) for view in batch.views],
        labels=batch.labels.to(dtype),
        known=batch.known.to(dtype),
    )


def random_network(data, params, seed=0):
    """With every weight moved off its start, where norms are identities and would hide faults."""
    torch.manual_seed(seed)
    network = Network(data.view_dims, data.n_labels, params)
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.2 * torch.randn_like(weight)
    return network
