"""MTD: a shared and a private code for each view, learned from features with a span masked out.

Liu, Wen, Liu, Huang, Wu, Luo and Xu, "Masked Two-channel Decoupling Framework for Incomplete
Multi-view Weak Multi-label Learning", NeurIPS 2023. Shapes: n rows, m views, c labels, and codes
of d.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.layers import for_each
from lmvcat.methods.deep.parts.losses import distinct_pairs, masked_mean, reconstruction
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.methods.deep.parts.successor import (
    PAPER_WIDE,
    Output,
    Successor,
    WideParams,
    computed,
    log_range,
)
from lmvcat.training.batch import Batch
from lmvcat.training.hooks import Terms
from lmvcat.training.params import Rate

PAPER = {
    **PAPER_WIDE,
    "width": 512,
    "span": 0.25,
    "contrast_weight": 1e-4,
    "graph_weight": 1e-4,
    "reconstruction_weight": 0.1,
    "epochs": 200,
}


class Params(WideParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 256
    """The length of a code."""
    span: Rate = 0.1
    """The share of a view's features, all in one run, that training sets to 0."""
    private_channel: bool = True
    """If false, a view has only its shared code, and there is no contrastive loss."""
    contrast_weight: NonNegativeFloat = 1e-5
    """The weight of the loss that draws shared codes together and keeps private ones apart."""
    graph_weight: NonNegativeFloat = 1e-4
    """The weight of the loss that draws rows with the same labels together."""
    reconstruction_weight: NonNegativeFloat = 0.01
    """The weight of the decoders' error."""


class Network(nn.Module):
    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        d = params.width
        private = view_dims if params.private_channel else []
        decoded = view_dims if params.reconstruction_weight else []
        self.shared = for_each(view_dims, lambda features: params.encoder(features, d))
        self.private = for_each(private, lambda features: params.encoder(features, d))
        self.decoder = for_each(decoded, lambda features: params.decoder(features, d, d))
        self.head = nn.Linear(d, n_labels)

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        codes = shared = presence.encode(self.shared, views)  # n x m x d
        fused, private = presence.mean(shared).relu(), None  # n x d
        if self.private:
            private = presence.encode(self.private, views)  # n x m x d
            codes, fused = shared + private, fused * presence.mean(private).sigmoid()
        # The decoders' target has the span masked too, as in the authors' code.
        error = reconstruction(self.decoder, codes, views, presence)
        return Output(
            logits=self.head(fused), shared=shared, private=private, fused=fused, error=error
        )


def span_length(features: int, span: float) -> int:
    """Return how many features are masked, which is 0 for a view too narrow to place a run."""
    length = int(span * features)
    return length if length < features - 1 else 0


def mask_span(view: Tensor, starts: Tensor, length: int) -> Tensor:
    """Zero a run of features in each row."""
    if not length:
        return view
    return view.scatter(1, starts[:, None] + torch.arange(length, device=view.device), 0)


def contrast_loss(shared: Tensor, private: Tensor, mask: Tensor) -> Tensor:
    """Sum over rows the similarity of all other pairs of codes, over that of the shared ones."""
    m = mask.shape[1]
    units = functional.normalize(torch.cat([shared, private], dim=1), dim=2)  # n x 2m x d
    cosines, present = units @ units.mT, mask.repeat(1, 2)
    pairs = present[:, :, None] & present[:, None] & distinct_pairs(2 * m, mask.device)
    is_shared = torch.arange(2 * m, device=mask.device) < m
    both_shared = is_shared[:, None] & is_shared
    together = masked_mean((cosines + 1 + 1e-6) / 2, pairs & both_shared, dim=(1, 2))
    apart = masked_mean(cosines.square(), pairs & ~both_shared, dim=(1, 2))
    has_pair = mask.sum(dim=1) > 1
    return (has_pair * apart / (2 * torch.where(has_pair, together, 1))).sum()


def graph_loss(fused: Tensor, labels: Tensor, known: Tensor) -> Tensor:
    ties = (labels @ labels.T) * (known @ known.T)  # n x n
    units = functional.normalize(fused, dim=1)
    lengths = units.square().sum(dim=1)  # 0 for a code of zeros
    distances = lengths[:, None] + lengths - 2 * units @ units.T
    return (ties / (ties + 100) * distances).mean() / 2


class MTD(Successor):
    """Masked two-channel decoupling (Liu et al., NeurIPS 2023)."""

    registered_name = "mtd"
    title = "MTD"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 2, "one_minus_rl": 1, "auc": 2}
    search_space: ClassVar = {
        **Successor.search_space,
        "span": {"low": 0.0, "high": 0.5},
        "graph_weight": log_range(1e-5, 1.0),
        "contrast_weight": log_range(1e-6, 1e-2),
        "reconstruction_weight": log_range(1e-3, 1.0),
    }
    ablations: ClassVar = {
        "no_span": {"span": 0.0},
        "no_contrast": {"contrast_weight": 0.0},
        "no_graph_loss": {"graph_weight": 0.0},
        "no_reconstruction": {"reconstruction_weight": 0.0},
        "one_channel": {"private_channel": False, "contrast_weight": 0.0},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_span": "w/o span masking",
            "no_contrast": "w/o contrastive loss",
            "no_graph_loss": "w/o graph loss",
            "no_reconstruction": "w/o reconstruction",
            "one_channel": "One channel",
        },
        parts={
            "contrast_weight": "Contrastive loss",
            "graph_weight": "Graph loss",
            "span": "Span masking",
        },
    )

    def draw(self, batch: Batch) -> dict[str, np.ndarray]:
        assert batch.train
        starts = np.zeros(batch.present.shape, np.int64)
        for v, features in enumerate(batch.train.view_dims):
            if length := span_length(features, self.params.span):
                rows = batch.present[:, v]
                starts[rows, v] = batch.train.rng.integers(features - length - 1, size=rows.sum())
        return {"span_starts": starts}

    def forward(self, batch: Batch) -> Output:
        views, presence = batch.layout_views, Presence.of(batch)
        if batch.train is not None:
            starts, span = batch.drawn["span_starts"], self.params.span
            views = [
                mask_span(x, presence.rows(v).take(starts[:, v]), span_length(x.shape[1], span))
                for v, x in enumerate(views)
            ]
        return self.network(views, presence)

    def losses(self, output: Output, batch: Batch) -> Terms:
        params, contrast = batch.params, None
        if params.private_channel:
            contrast = contrast_loss(output.shared, output.private, batch.view_mask)
        graph = graph_loss(output.fused, batch.labels, batch.label_mask.to(batch.labels.dtype))
        return super().losses(output, batch) | computed(
            contrast_loss=(params.contrast_weight, contrast),
            graph_loss=(params.graph_weight, graph),
            reconstruction_loss=(params.reconstruction_weight, output.error),
        )
