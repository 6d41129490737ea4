"""C2AE's three networks, its loss and its training."""

import math
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lmvcat.methods.deep.c2ae_params import C2AEParams
from lmvcat.methods.shallow.baseline import Iterate, Solver
from lmvcat.methods.shallow.features import Arrays

Tensors = dict[str, Tensor]

DEPTHS = {"feature_encoder": 3, "label_encoder": 2, "decoder": 2}
SHARPNESS = 5


def initial_weights(d: int, c: int, params: C2AEParams, rng: np.random.Generator) -> Arrays:
    """Draw the first weights with NumPy, which leaves torch's global random state alone."""
    hidden, k = params.hidden, min(params.latent, c)
    widths = {
        "feature_encoder": (d, hidden, hidden, k),
        "label_encoder": (c, hidden, k),
        "decoder": (k, hidden, c),
    }
    weights = {}
    for network, sizes in widths.items():
        for layer, (n_in, n_out) in enumerate(pairwise(sizes), 1):
            is_last = layer == DEPTHS[network]
            limit = 4 * math.sqrt(6 / (n_in + n_out)) if is_last else 0.01
            weights[f"{network}.{layer}.weight"] = rng.uniform(-limit, limit, (n_out, n_in))
            weights[f"{network}.{layer}.bias"] = rng.uniform(0, 0 if is_last else 0.1, n_out)
    return weights


def label_input(targets: np.ndarray) -> np.ndarray:
    """Code the labels for their encoder. With gaps, positives share +1 and negatives share -1."""
    positive, negative = targets > 0, targets < 0
    if targets.all():
        return positive.astype(np.float64)
    n_positive = np.maximum(positive.sum(axis=1, keepdims=True), 1)
    n_negative = np.maximum(negative.sum(axis=1, keepdims=True), 1)
    return positive / n_positive - negative / n_negative


def batch_loss(
    weights: Tensors, features: Tensor, labels_in: Tensor, targets: Tensor, ranking_weight: float
) -> Tensor:
    """Return the sum over the batch, without the weight decay."""
    feature_codes = _run(weights, "feature_encoder", features).sigmoid() - 0.5  # n x k
    label_codes = _run(weights, "label_encoder", labels_in).sigmoid() - 0.5  # n x k
    identity = torch.eye(label_codes.shape[1])
    loss = (feature_codes - label_codes).square().sum()
    for codes in (feature_codes, label_codes):
        loss = loss + (codes.T @ codes - identity).square().sum() / 2
    scores = _run(weights, "decoder", label_codes).sigmoid()  # n x c
    return loss + ranking_weight * ranking_loss(scores, targets)


def ranking_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Return the sum over rows of the mean of exp(-5 (positive - negative)), which factorises."""
    positive, negative = targets > 0, targets < 0
    pairs = (positive.sum(dim=1) * negative.sum(dim=1)).clamp(min=1)
    raised = (SHARPNESS * scores).exp()
    return ((positive / raised).sum(dim=1) * (negative * raised).sum(dim=1) / pairs).sum()


def train(
    features: np.ndarray, targets: np.ndarray, params: C2AEParams, rng: np.random.Generator
) -> Solver:
    start = initial_weights(features.shape[1], targets.shape[1], params, rng)
    weights = {name: _tensor(array).requires_grad_() for name, array in start.items()}
    groups: list[dict[str, Any]] = [
        {"params": [w for w in weights.values() if w.ndim == 1], "weight_decay": 0},
        {"params": [w for w in weights.values() if w.ndim == 2]},
    ]
    optimiser = torch.optim.RMSprop(
        groups,
        lr=params.learning_rate,
        alpha=0.9,
        momentum=params.momentum,
        weight_decay=2 * params.weight_decay,
    )
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.98)
    inputs = [_tensor(array) for array in (features, label_input(targets), targets)]
    # Batches of equal size, because the orthogonality terms depend on it.
    n_batches = math.ceil(len(targets) / params.batch_size)
    n_passes = math.ceil(params.steps / n_batches)
    while True:
        total = 0.0
        orders = [rng.permutation(len(targets)) for _ in range(n_passes)]
        for rows in chain.from_iterable(np.array_split(order, n_batches) for order in orders):
            batch_features, labels_in, batch_targets = (tensor[rows] for tensor in inputs)
            optimiser.zero_grad()
            loss = batch_loss(
                weights, batch_features, labels_in, batch_targets, params.ranking_weight
            )
            loss.backward()
            optimiser.step()
            total += loss.item() / n_passes
        schedule.step()
        needed = (name for name in weights if not name.startswith("label_encoder"))
        yield Iterate({name: weights[name].detach().numpy().copy() for name in needed}, total)


def predict(features: np.ndarray, arrays: Arrays) -> np.ndarray:
    weights = {name: _tensor(a) for name, a in arrays.items() if name.split(".")[0] in DEPTHS}
    codes = _run(weights, "feature_encoder", _tensor(features)).sigmoid() - 0.5
    logits = _run(weights, "decoder", codes).double()
    # The ranking loss drives logits far out, where a plain sigmoid would tie them at 1.
    return logits.asinh().sigmoid().numpy()


def _run(weights: Tensors, network: str, values: Tensor) -> Tensor:
    for layer in range(1, DEPTHS[network] + 1):
        if layer > 1:
            values = functional.leaky_relu(values, 0.1)
        name = f"{network}.{layer}"
        values = functional.linear(values, weights[f"{name}.weight"], weights[f"{name}.bias"])
    return values


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
