"""RANK: views are fused by a learned quality, under a loss that knows how labels occur together.

Liu, Wen, Xu, Zhang, Nie and Zhang, "Reliable Representation Learning for Incomplete Multi-View
Missing Multi-Label Classification", TPAMI 2025. Shapes: n rows, N training rows, m views, c labels,
and codes of d.
"""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.layers import for_each, perceptron
from lmvcat.methods.deep.parts.losses import (
    co_occurrence,
    distinct_pairs,
    log_loss,
    masked_mean,
    reconstruction,
)
from lmvcat.methods.deep.parts.presence import Presence, Selection
from lmvcat.methods.deep.parts.successor import (
    PAPER_WIDE,
    Output,
    Successor,
    WideParams,
    computed,
    log_range,
)
from lmvcat.training.batch import Batch, TrainingRows
from lmvcat.training.hooks import Terms
from lmvcat.training.terms import is_switched_off, logits_of

PAPER = {
    **PAPER_WIDE,
    "width": 512,
    "mask_fusion": False,
    "threshold": 0.0,
    "graph_weight": 1.0,
    "quality_weight": 1.0,
    "reconstruction_weight": 0.1,
    "epochs": 250,
}


class Params(WideParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 256
    """The length of a code."""
    fusion: Literal["quality", "mean"] = "quality"
    """Whether views are weighed by their learned quality, or present ones averaged."""
    mask_fusion: bool = True
    """Give an absent view no weight. If false, it has to learn a low quality."""
    threshold: float = Field(0.5, ge=0, le=1)
    """A label's loss takes in the labels that more than this share of its rows have."""
    ramp: float = Field(0.97, ge=0, le=1)
    """After t epochs, the loss that aligns a row's codes has the weight 1 - ramp ** t."""
    graph_weight: NonNegativeFloat = 0.01
    """The weight of the loss that makes rows' codes as alike as their labels."""
    quality_weight: NonNegativeFloat = 0.01
    """The weight of the loss that teaches the views' quality."""
    reconstruction_weight: NonNegativeFloat = 0.01
    """The weight of the decoders' error."""


class Network(nn.Module):
    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        self.mask_fusion, d = params.mask_fusion, params.width
        decoded = view_dims if params.reconstruction_weight else []
        self.encoder = for_each(view_dims, lambda features: params.encoder(features, d))
        self.decoder = for_each(decoded, lambda features: params.decoder(features, d))
        self.quality = perceptron(d, d, 1) if params.fusion == "quality" else None
        self.head = nn.Linear(d, n_labels)

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        codes = presence.encode(self.encoder, views)  # n x m x d
        if self.quality:
            quality = presence.share(self.quality, codes)[..., 0]  # n x m
            weights = presence.softmax(quality) if self.mask_fusion else quality.softmax(dim=1)
        else:
            weights = presence.softmax(codes.new_zeros(len(views)))
        fused = (weights.detach()[..., None] * codes).sum(dim=1)  # n x d
        error = reconstruction(self.decoder, codes, views, presence)
        return Output(
            logits=self.head(fused.relu()),
            codes=codes,
            view_weights=weights,
            fused=fused,
            error=error,
            presence=presence,
        )


def label_loss(scores: Tensor, labels: Tensor, known: Tensor, graph: Tensor) -> Tensor:
    """Return the main loss.

    A positive also raises the labels that it implies; a negative lowers those that imply it.
    """
    scores = scores.clamp(1e-10, 0.9)
    positive, negative = (known * scores.log()) @ graph.T, (known * (1 - scores).log()) @ graph
    return -(known * (labels * positive + (1 - labels) * negative)).mean()


def alignment_loss(units: Tensor, mask: Tensor) -> Tensor:
    """Sum over pairs of views the mean squared difference between a row's two unit codes."""
    products = units @ units.mT  # n x m x m
    lengths = products.diagonal(dim1=1, dim2=2)
    distances = lengths[:, :, None] + lengths[:, None] - 2 * products
    return masked_mean(distances, mask[:, :, None] & mask[:, None], dim=0).sum() / (
        2 * units.shape[2]
    )


class RANK(Successor):
    """Reliable representation learning (Liu et al., TPAMI 2025)."""

    registered_name = "rank"
    title = "RANK"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 1, "one_minus_rl": 1, "auc": 2}
    search_space: ClassVar = {
        **Successor.search_space,
        "threshold": {"choices": [0.0, 0.25, 0.5, 1.0]},
        "graph_weight": log_range(1e-3, 10.0),
        "reconstruction_weight": log_range(1e-3, 1.0),
    }
    ablations: ClassVar = {
        "no_reconstruction": {"reconstruction_weight": 0.0},
        "no_alignment": {"ramp": 1.0},
        "no_graph_loss": {"graph_weight": 0.0},
        "no_label_correlation": {"threshold": 1.0},
        "mean_fusion": {"fusion": "mean"},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_reconstruction": "w/o reconstruction",
            "no_alignment": "w/o alignment",
            "no_graph_loss": "w/o graph loss",
            "no_label_correlation": "w/o label correlation",
            "mean_fusion": "Mean fusion",
        },
        parts={
            "graph_weight": "Graph loss",
            "ramp": {"Alignment": [1.0]},
            "threshold": {"Label correlation": [1.0]},
            "fusion": {"Weighted fusion": ["mean"]},
        },
    )

    def setup(self, train: TrainingRows) -> None:
        super().setup(train)
        shares = co_occurrence(train.labels)
        self.graph = torch.where(
            distinct_pairs(train.n_labels, train.device),
            shares * (shares > self.params.threshold),
            1,
        )  # c x c
        # Every training row's latest unit codes, and which of them a step has seen.
        self.bank = shares.new_zeros(len(train.view_dims), len(train), self.params.width)
        self.banked = np.zeros(train.present.shape, bool)  # N x m

    def draw(self, batch: Batch) -> dict[str, Any]:
        self.banked[batch.row_numbers] |= batch.present
        return {
            "alignment_weight": 1 - self.params.ramp ** (batch.epoch - 1),
            "graph_weight": self.params.graph_weight * (batch.epoch > 1),  # the bank fills first
            "banked": self.banked,
        }

    def losses(self, output: Output, batch: Batch) -> Terms:
        params, drawn, quality, graph = batch.params, batch.drawn, None, None
        units = functional.normalize(output.codes, dim=2)
        scores = logits_of(output).sigmoid()
        if params.fusion == "quality":
            targets = self.target_weights(output, batch)
            quality = -(targets * (output.view_weights + 1e-10).log()).sum(dim=1).mean()
        if not is_switched_off(params.graph_weight):
            graph = self.graph_loss(units, output.presence, batch)
        return computed(
            main_loss=(1, label_loss(scores, batch.labels, batch.label_mask, self.graph)),
            reconstruction_loss=(params.reconstruction_weight, output.error),
            alignment_loss=(
                drawn["alignment_weight"] if self.params.ramp < 1 else 0,
                alignment_loss(units, batch.view_mask),
            ),
            graph_loss=(drawn["graph_weight"], graph),
            quality_loss=(params.quality_weight, quality),
        )

    @torch.no_grad()
    def target_weights(self, output: Output, batch: Batch) -> Tensor:
        """Weigh each view (n x m) by how well it alone predicts the row's known labels."""
        scores = self.network.head(output.codes.relu()).sigmoid()  # n x m x c
        errors = log_loss(scores, batch.labels[:, None], margin=1e-10)
        return output.presence.softmax(-masked_mean(errors, batch.label_mask[:, None], dim=2))

    def graph_loss(self, units: Tensor, presence: Presence, batch: Batch) -> Tensor:
        """Compare each code's cosines with the banked ones to the similarity of their labels."""
        train = batch.train
        assert train is not None
        known = train.label_mask.to(units.dtype)
        is_other = batch.rows[:, None] != torch.arange(len(train), device=train.device)  # n x N
        likeness = is_other * (batch.labels @ train.labels.T) / (known[batch.rows] @ known.T + 1e-9)
        likeness /= likeness.amax(dim=1, keepdim=True) + 1e-9
        latest, has_view = units.detach().transpose(0, 1), presence.mask.T[..., None]
        self.bank[:, batch.rows] = torch.where(has_view, latest, self.bank[:, batch.rows])
        banked = batch.drawn["banked"] if batch.is_padded else self.banked
        total = units.new_zeros(())
        for v, bank in enumerate(self.bank):
            rows, others = presence.rows(v), Selection.of(banked[:, v], train.device)
            scores = ((1 + rows.take(units[:, v]) @ others.take(bank).T) / 2).clamp(0, 1)
            errors = log_loss(scores, others.take(rows.take(likeness), dim=1))
            counted = others.keep(others.take(rows.keep(rows.take(is_other)), dim=1), dim=1)
            total = total + masked_mean(errors, counted)
        return total / (2 * len(self.bank))
