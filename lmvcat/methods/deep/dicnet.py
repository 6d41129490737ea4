"""DICNet, in its supervised form: an autoencoder for each view, whose codes are contrasted.

Liu, Wen, Luo, Huang, Wu and Xu, "DICNet: Deep Instance-Level Contrastive Network for Double
Incomplete Multi-View Multi-Label Classification", AAAI 2023. Shapes: n rows, m views, c labels,
and codes of d.
"""

from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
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

PAPER = {
    **PAPER_WIDE,
    "width": None,
    "contrast_weight": 1e-3,
    "reconstruction_weight": 0.1,
    "epochs": 300,
}


class Params(WideParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt | None = 256
    """The length of a code; null makes it the number of labels."""
    temperature: float = Field(0.5, ge=0.02)
    """What the contrastive loss divides cosines by."""
    contrast_weight: NonNegativeFloat = 1e-4
    """The weight of the contrastive loss."""
    reconstruction_weight: NonNegativeFloat = 0.01
    """The weight of the decoders' error."""


class Network(nn.Module):
    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        d = params.width or n_labels
        decoded = view_dims if params.reconstruction_weight else []
        self.encoder = for_each(view_dims, lambda features: params.encoder(features, d))
        self.decoder = for_each(decoded, lambda features: params.decoder(features, d, d))
        self.head = nn.Linear(d, n_labels)

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        codes = presence.encode(self.encoder, views)  # n x m x d
        fused = presence.mean(codes)  # n x d
        error = reconstruction(self.decoder, codes, views, presence)
        return Output(logits=self.head(fused.relu()), codes=codes, fused=fused, error=error)


def contrast_loss(codes: Tensor, mask: Tensor, temperature: float | Tensor) -> Tensor:
    """Return the loss by which a code finds its row's code in another view, for each pair."""
    n, m, _ = codes.shape
    units = functional.normalize(codes, dim=2).transpose(0, 1).flatten(0, 1)  # mn x d
    # A code's likeness to itself is set to 0 and stays in the softmax, as the authors have it.
    likeness = (units @ units.T / temperature * distinct_pairs(m * n, mask.device)).view(m, n, m, n)
    both = mask.T[:, None] & mask.T[None]  # m x m x n
    odds, counted = likeness.exp(), both.to(codes.dtype)
    own_view = torch.einsum("uiul,uvl->uvi", odds, counted)
    other_view = torch.einsum("uivl,uvl->uvi", odds, counted)
    errors = (own_view + other_view).clamp_min(1).log() - torch.einsum("uivi->uvi", likeness)
    return (masked_mean(errors, both, dim=2) * distinct_pairs(m, mask.device)).sum() / 2


class DICNet(Successor):
    """Deep instance-level contrastive network (Liu et al., AAAI 2023)."""

    registered_name = "dicnet"
    title = "DICNet"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 2, "one_minus_rl": 1, "auc": 1}
    search_space: ClassVar = {
        **Successor.search_space,
        "temperature": log_range(0.1, 1.0),
        "contrast_weight": log_range(1e-5, 0.1),
        "reconstruction_weight": log_range(1e-3, 1.0),
    }
    ablations: ClassVar = {
        "no_contrast": {"contrast_weight": 0.0},
        "no_reconstruction": {"reconstruction_weight": 0.0},
        "backbone": {"contrast_weight": 0.0, "reconstruction_weight": 0.0},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_contrast": "w/o contrastive loss",
            "no_reconstruction": "w/o reconstruction",
            "backbone": "Backbone only",
        },
        parts={"contrast_weight": "Contrastive loss"},
        departure=(
            "supervised",
            "it learns from training rows alone, where its paper also uses the features of "
            "test rows",
        ),
    )

    def losses(self, output: Output, batch: Batch) -> Terms:
        params = batch.params
        contrast = contrast_loss(output.codes, batch.view_mask, params.temperature)
        return super().losses(output, batch) | computed(
            contrast_loss=(params.contrast_weight, contrast),
            reconstruction_loss=(params.reconstruction_weight, output.error),
        )
