"""SIP: the views' posteriors multiply into one code, which is drawn to its labels' prototypes.

Liu, Xu, Wen, Liu, Huang and Xu, "Partial Multi-View Multi-Label Classification via Semantic
Invariance Learning and Prototype Modeling", ICML 2024. The authors also sample in prediction; here
it uses the means. Shapes: n rows, m views, c labels, and codes of d.
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.gaussians import Gaussian, gaussian_network, view_mean
from lmvcat.methods.deep.parts.layers import block, for_each
from lmvcat.methods.deep.parts.losses import reconstruction
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.methods.deep.parts.successor import (
    PAPER_ADAM,
    Output,
    Successor,
    SuccessorParams,
    computed,
    log_range,
)
from lmvcat.training.batch import Batch
from lmvcat.training.hooks import Terms

PAPER = {
    **PAPER_ADAM,
    "width": 512,
    "hidden": 1024,
    "decoder_hidden": 512,
    "reconstruction_weight": 1.0,
    "prototype_weight": 1e-3,
    "consistency_weight": 1.0,
    "epochs": 200,
}


class Params(SuccessorParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 192
    """The length of a code, and of a prototype."""
    hidden: PositiveInt = 256
    """The width of the hidden layers on the way to a code or a prototype."""
    decoder_hidden: PositiveInt = 128
    """The width of a decoder's hidden layer."""
    reconstruction_weight: NonNegativeFloat = 0.01
    """The weight of the decoders' error."""
    prototype_weight: NonNegativeFloat = 1e-3
    """The weight of the loss that draws a code to the mean of its labels' prototypes."""
    consistency_weight: NonNegativeFloat = 0.01
    """The weight of the divergence between the fused posterior and each view's."""


class Network(nn.Module):
    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        d, hidden = params.width, params.hidden
        decoded = view_dims if params.reconstruction_weight else []
        self.encoder = for_each(view_dims, lambda features: block(features, hidden, d))
        self.posterior = gaussian_network(d, hidden, d)
        self.decoder = for_each(
            decoded, lambda features: block(d, params.decoder_hidden, features, bare_end=True)
        )
        self.label_table = nn.Parameter(torch.eye(n_labels))
        self.prototype = gaussian_network(n_labels, hidden, d)
        self.head = nn.Linear(2 * d, n_labels)

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        encoded = presence.encode(self.encoder, views)
        experts = Gaussian.of(presence.share(self.posterior, encoded))  # n x m x d
        joint = experts.product(presence.mask)  # n x d
        fused = joint.sample(self.training)
        mean, variance = Gaussian.of(self.prototype(self.label_table))  # c x d
        prototypes = Gaussian(mean, variance + 1e-8).sample(self.training)
        # The head reads a code joined to a label's prototype, which therefore only adds a bias.
        of_code, of_prototype = self.head.weight.chunk(2, dim=1)
        logits = functional.linear(
            fused, of_code, self.head.bias + (of_prototype * prototypes).sum(dim=1)
        )
        error = reconstruction(self.decoder, fused[:, None].expand_as(encoded), views, presence)
        return Output(
            logits=logits,
            experts=experts,
            joint=joint,
            fused=fused,
            prototypes=prototypes,
            error=error,
        )


class SIP(Successor):
    """Semantic invariance learning and prototype modelling (Liu et al., ICML 2024)."""

    registered_name = "sip"
    title = "SIP"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 1, "one_minus_rl": 1, "auc": 1}
    search_space: ClassVar = {
        **Successor.search_space,
        "prototype_weight": log_range(1e-3, 1.0),
        "consistency_weight": log_range(1e-3, 10.0),
        "reconstruction_weight": log_range(1e-3, 10.0),
    }
    ablations: ClassVar = {
        "no_reconstruction": {"reconstruction_weight": 0.0},
        "no_consistency": {"consistency_weight": 0.0},
        "no_prototype_loss": {"prototype_weight": 0.0},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_reconstruction": "w/o reconstruction",
            "no_consistency": "w/o consistency",
            "no_prototype_loss": "w/o prototype loss",
        },
        parts={"prototype_weight": "Prototype loss"},
        departure=(
            "deterministic",
            "it predicts from means, where its authors' code draws samples",
        ),
    )

    def losses(self, output: Output, batch: Batch) -> Terms:
        params, labels = batch.params, batch.labels
        # A row with no known positive is drawn to 0.
        centres = labels @ output.prototypes / (labels.sum(dim=1, keepdim=True) + 1e-9)  # n x d
        joint = Gaussian(output.joint.mean[:, None], output.joint.variance[:, None])
        consistency = view_mean(joint.divergence(output.experts), batch.view_mask)
        return super().losses(output, batch) | computed(
            reconstruction_loss=(params.reconstruction_weight, output.error),
            prototype_loss=(params.prototype_weight, functional.mse_loss(output.fused, centres)),
            consistency_loss=(params.consistency_weight, consistency),
        )
