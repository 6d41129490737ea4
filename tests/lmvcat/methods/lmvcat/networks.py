"""Tiny networks and batches for the model's tests."""

import numpy as np
import torch

from lmvcat import LMVCAT, Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.methods.lmvcat.network import Network
from lmvcat.methods.lmvcat.params import Params
from lmvcat.training.batch import TrainingRows
from lmvcat.training.step import compute_losses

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


def first_batch(data, params, dtype=torch.float32, device=CPU):
    scalers = [Scaler.fit(view, "none") for view in data.views]
    rows = TrainingRows(data, scalers, params, device, np.random.default_rng(0))
    rows.tables, rows.labels = [table.to(dtype) for table in rows.tables], rows.labels.to(dtype)
    return next(rows.batches(1))


def method_around(network, batch, params):
    method = LMVCAT(**params.model_dump())
    method.setup(batch.train)
    method.network = network
    return method


def losses_of(network, batch, params):
    return compute_losses(method_around(network, batch, params), batch)


def random_network(data, params, seed=0):
    """With every weight moved off its start, where norms are identities and would hide faults."""
    torch.manual_seed(seed)
    network = Network(data.view_dims, data.n_labels, params)
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.2 * torch.randn_like(weight)
    return network
