"""One training step. Nothing here reads a value back from the device."""

import math

import torch
from torch import Tensor

from lmvcat.methods.lmvcat.batches import Batch
from lmvcat.methods.lmvcat.losses import class_loss, graph_loss, main_loss, ranking_loss
from lmvcat.methods.lmvcat.network import Network
from lmvcat.methods.lmvcat.params import Params
from lmvcat.methods.lmvcat.reconstruction import reconstruction_loss


def compute_losses(network: Network, batch: Batch, params: Params) -> dict[str, Tensor]:
    """The weighted total under `loss` (equation 7), and each term that has a weight."""
    labels, known = batch.labels, batch.known
    with torch.autocast(
        "cuda" if labels.is_cuda else "cpu", torch.bfloat16, enabled=params.precision == "bf16"
    ):
        outputs = network(batch.views, batch.packing, batch.pairs)
    logits, encoded = outputs.logits.to(labels.dtype), outputs.encoded.to(labels.dtype)
    terms = {"main_loss": main_loss(logits, labels, known)}
    total = terms["main_loss"]
    if params.alpha:
        terms["graph_loss"] = graph_loss(encoded, batch.packing, labels, known)
        total = total + params.alpha * terms["graph_loss"]
    if outputs.class_logits is not None and batch.pairs is not None:
        class_logits = outputs.class_logits.to(labels.dtype)
        terms["class_loss"] = class_loss(class_logits, labels, known, batch.pairs)
        total = total + params.beta * terms["class_loss"]
    if params.ranking_weight:
        terms["ranking_loss"] = ranking_loss(logits, labels, known)
        total = total + params.ranking_weight * terms["ranking_loss"]
    if outputs.decoded is not None and batch.targets is not None:
        decoded = outputs.decoded.to(labels.dtype)
        terms["reconstruction_loss"] = reconstruction_loss(decoded, *batch.targets)
        total = total + params.reconstruction_weight * terms["reconstruction_loss"]
    return {"loss": total, **terms}


def make_optimizer(network: torch.nn.Module, params: Params) -> torch.optim.Optimizer:
    weights = list(network.parameters())
    rate, decay = params.learning_rate, params.weight_decay
    fused = weights[0].device.type in ("cpu", "cuda")
    if params.optimizer == "sgd":
        return torch.optim.SGD(weights, rate, params.momentum, weight_decay=decay, fused=fused)
    return torch.optim.AdamW(
        weights, rate, betas=(params.momentum, 0.999), weight_decay=decay, fused=fused
    )


def learning_rate(params: Params, step: int, steps_an_epoch: int) -> float:
    """For a step counted from 0."""
    if params.schedule == "constant":
        return params.learning_rate
    warmed = min((step + 1) / steps_an_epoch, 1)
    progress = step / (params.epochs * steps_an_epoch)
    return params.learning_rate * warmed * (1 + math.cos(math.pi * progress)) / 2


def take_step(
    network: Network, optimizer: torch.optim.Optimizer, batch: Batch, params: Params
) -> dict[str, Tensor]:
    losses = compute_losses(network, batch, params)
    losses["loss"].backward()
    optimizer.step()
    optimizer.zero_grad()
    return {name: loss.detach() for name, loss in losses.items()}
