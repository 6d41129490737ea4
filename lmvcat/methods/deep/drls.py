"""DRLS: shared codes are pretrained, then private codes and a graph network over labels are added.

Yan, Yin and Wen, "Incomplete Multi-View Multi-Label Learning via Disentangled Representation and
Label Semantic Embedding", CVPR 2025. Shapes: n rows, m views, c labels, and codes of d.
"""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.gaussians import Gaussian, gaussian_network, view_mean
from lmvcat.methods.deep.parts.layers import Layers, block, for_each, gated_logits
from lmvcat.methods.deep.parts.losses import (
    co_occurrence,
    cross_reconstruction,
    distinct_pairs,
    floored_log_loss,
    reconstruction,
)
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.methods.deep.parts.successor import (
    PAPER_ADAM,
    Output,
    Successor,
    SuccessorParams,
    computed,
    log_range,
)
from lmvcat.training.batch import Batch, TrainingRows
from lmvcat.training.hooks import Terms

PAPER = {
    **PAPER_ADAM,
    "width": 512,
    "hidden": 1024,
    "decoder_hidden": 512,
    "pretrain_epochs": 100,
    "shared_rate": 0.1,
    "graph_rate": 10.0,
    "pretrain_kl_weight": 0.1,
    "disentangle_weight": 0.01,
    "label_weight": 1e-3,
    "epochs": 50,
}


class Params(SuccessorParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 192
    """The length of a code, and of a label's vector."""
    hidden: PositiveInt = 192
    """The width of the hidden layers on the way to a code or a label's vector."""
    decoder_hidden: PositiveInt = 96
    """The width of a decoder's hidden layer."""
    private_channel: bool = True
    """If false, a view has only its shared code, and the second stage has no decoders."""
    label_graph: bool = True
    """If false, the head is linear, with no vectors for labels."""
    pretrain_epochs: NonNegativeInt = 2
    """The epochs of the first stage, which learns the shared codes without labels."""
    shared_rate: PositiveFloat = 1.0
    """In the second stage, the shared networks' learning rate over `learning_rate`."""
    graph_rate: PositiveFloat = 1.0
    """The graph network's learning rate over `learning_rate`."""
    pretrain_kl_weight: NonNegativeFloat = 0.1
    """In the first stage, the weight of the codes' divergence from the standard normal."""
    disentangle_weight: NonNegativeFloat = 1e-4
    """In the second, the weight of the decoders' error and of both codes' divergences."""
    label_weight: NonNegativeFloat = 1e-4
    """The weight of the losses on the labels' vectors."""
    epochs: int = 16


class GraphLayer(nn.Module):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.layers, self.own_weight = layers, nn.Parameter(torch.zeros(1))

    def forward(self, vectors: Tensor, graph: Tensor) -> Tensor:
        return self.layers((1 + self.own_weight) * vectors + graph @ vectors)


class LabelNetwork(nn.Module):
    """A graph isomorphism network, from the c x c graph to each label's distribution, c x d."""

    def __init__(self, c: int, hidden: int, d: int) -> None:
        super().__init__()
        self.hidden = for_each(
            (c, d),
            lambda size: GraphLayer(block(size, hidden, d, activation=functional.leaky_relu)),
        )
        self.mean = GraphLayer(block(d, d, bare_end=True))
        self.variance = GraphLayer(block(d, d, activation=functional.softplus))

    def forward(self, graph: Tensor) -> Gaussian:
        vectors = torch.eye(len(graph), dtype=graph.dtype, device=graph.device)
        for layer in self.hidden:
            output = layer(vectors, graph)
            vectors = output + vectors if output.shape == vectors.shape else output
        return Gaussian(self.mean(vectors, graph), self.variance(vectors, graph))


class Network(nn.Module):
    graph: Tensor  # c x c

    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        d, hidden, back = params.width, params.hidden, params.decoder_hidden
        crossed = view_dims if params.pretrain_epochs else []
        private = view_dims if params.private_channel else []
        decoded = private if params.disentangle_weight else []
        self.shared = for_each(view_dims, lambda size: block(size, hidden, d))
        self.posterior = gaussian_network(d, hidden, d)
        self.cross_decoder = for_each(crossed, lambda size: block(d, back, size, bare_end=True))
        self.private = for_each(private, lambda size: gaussian_network(size, hidden, d, hidden, d))
        self.decoder = for_each(decoded, lambda size: block(2 * d, back, size, bare_end=True))
        self.gin = LabelNetwork(n_labels, hidden, d) if params.label_graph else None
        self.gate = nn.Linear(d, d) if params.label_graph else None
        self.head = nn.Linear(d, n_labels)
        self.register_buffer("graph", torch.zeros(n_labels, n_labels))

    def forward(self, views: list[Tensor], presence: Presence, pretraining: bool) -> Output:
        shared = Gaussian.of(presence.share(self.posterior, presence.encode(self.shared, views)))
        codes = shared.sample(self.training)  # n x m x d
        out = Output(shared=shared, error=None)
        if pretraining:  # absent rows have noise of their own, so they are not alike
            out.error = cross_reconstruction(
                self.cross_decoder, codes, views, presence, absent_alike=False
            )
            return out
        out.joint = shared.product(presence.mask)
        fused = out.joint.sample(self.training)  # n x d
        if self.private:
            out.private = Gaussian.of(presence.encode(self.private, views))  # n x m x d
            private = out.private.sample(self.training)
            fused = fused * presence.mean(private).sigmoid()
            out.error = reconstruction(
                self.decoder, torch.cat([private, codes], dim=2), views, presence, per_view=True
            )
        if self.gin and self.gate:
            out.labels = self.gin(self.graph)
            out.label_vectors = out.labels.sample(self.training, draws=1)  # c x d
            out.logits = gated_logits(fused, out.label_vectors, self.gate, self.head)
        else:
            out.logits = self.head(fused)
        return out


class DRLS(Successor):
    """Disentangled representation and label semantic embedding (Yan et al., CVPR 2025)."""

    registered_name = "drls"
    title = "DRLS"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 1, "one_minus_rl": 1, "auc": 1}
    search_space: ClassVar = {
        **Successor.search_space,
        "pretrain_kl_weight": log_range(0.01, 1.0),
        "disentangle_weight": log_range(1e-5, 1.0),
        "label_weight": log_range(1e-5, 0.1),
    }
    ablations: ClassVar = {
        "no_pretraining": {"pretrain_epochs": 0, "shared_rate": 1.0, "pretrain_kl_weight": 0.0},
        "no_disentangling": {"disentangle_weight": 0.0},
        "no_label_loss": {"label_weight": 0.0},
        "no_private": {"private_channel": False},
        "no_label_vectors": {"label_graph": False, "label_weight": 0.0},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_pretraining": "w/o pretraining",
            "no_disentangling": "w/o disentangling",
            "no_label_loss": "w/o label loss",
            "no_private": "w/o private channel",
            "no_label_vectors": "w/o label vectors",
        },
        parts={
            "disentangle_weight": "Disentangling",
            "label_weight": "Label loss",
            "pretrain_epochs": "Pretraining",
        },
    )

    def setup(self, train: TrainingRows) -> None:
        super().setup(train)
        self.network.graph = graph = co_occurrence(train.labels)
        ties = (graph + graph.T) / 2
        is_strong = ties > ties.mean() + ties.std(correction=int(train.n_labels > 1))
        self.links = (is_strong | ~distinct_pairs(train.n_labels, train.device)).to(graph.dtype)

    def pretraining_epochs(self) -> int:
        return self.params.pretrain_epochs

    def idle_parameters(self) -> tuple[str, ...]:
        return ("cross_decoder.",)

    def parameter_groups(self) -> list[dict[str, Any]]:
        params = self.params
        if self.pretraining:
            return super().parameter_groups()
        rates = {
            "shared": params.shared_rate,
            "posterior": params.shared_rate,
            "gin": params.graph_rate,
        }
        return [
            {"params": list(part.parameters()), "lr": params.learning_rate * rates.get(name, 1)}
            for name, part in self.network.named_children()
            if name != "cross_decoder"
        ]

    def forward(self, batch: Batch) -> Output:
        return self.network(batch.layout_views, Presence.of(batch), self.pretraining)

    def losses(self, output: Output, batch: Batch) -> Terms:
        params, mask = batch.params, batch.view_mask
        shared_kl = view_mean(output.shared.divergence(), mask)
        if self.pretraining:
            return {
                "reconstruction_loss": output.error,
                "shared_kl_loss": (params.pretrain_kl_weight, shared_kl),
            }
        weight = params.disentangle_weight
        terms = super().losses(output, batch) | computed(
            reconstruction_loss=(weight, output.error), shared_kl_loss=(weight, shared_kl)
        )
        if params.private_channel:
            terms["private_kl_loss"] = weight, view_mean(output.private.divergence(), mask)
        if params.label_graph:
            # From probabilities, as the authors have it: those that round to 1 give no gradient.
            linked = (output.label_vectors @ output.label_vectors.T).sigmoid()
            terms["link_loss"] = params.label_weight, floored_log_loss(linked, self.links).mean()
            terms["label_kl_loss"] = (
                params.label_weight,
                output.labels.divergence().sum() / self.links.numel(),
            )
        return terms
