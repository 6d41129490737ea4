"""AIMNet: an absent view's code is imputed from like rows, and counts as much as they are alike.

Liu, Jia, Wen, Liu, Luo, Huang and Xu, "Attention-Induced Embedding Imputation for Incomplete
Multi-View Partial Multi-Label Classification", AAAI 2024. The authors impute a test row from its
test batch; here it is imputed from stored training rows. Shapes: n rows, r rows to impute from,
m views, c labels, and codes of d.
"""

from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.layers import block, for_each, gated_logits
from lmvcat.methods.deep.parts.losses import co_occurrence, distinct_pairs
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.methods.deep.parts.successor import (
    INDUCTIVE,
    PAPER_SGD,
    Output,
    Successor,
    SuccessorParams,
    log_range,
)
from lmvcat.training.batch import TrainingRows
from lmvcat.training.params import Rate
from lmvcat.training.terms import widened

PAPER = {
    **PAPER_SGD,
    "learning_rate": 1.0,
    "width": 512,
    "heads": 8,
    "reference_rows": 127,
    "epochs": 100,
}


class Params(SuccessorParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 256
    """The length of a code, and of a label's vector."""
    heads: PositiveInt = 2
    """The attention heads over the label graph."""
    dropout: Rate = 0.2
    """Within that attention."""
    label_graph: bool = True
    """If false, the labels' vectors are a plain learned table."""
    temperature: float = Field(0.2, ge=0.02)
    """What cosines are divided by, when rows are weighed for an imputation."""
    imputed_weight: Literal["confidence", "one", "zero"] = "confidence"
    """How much an imputed view counts, beside a present view's 1."""
    reference_rows: PositiveInt | Literal["all"] = 127
    """The training rows that are stored, to impute from in prediction."""


class GraphAttention(nn.Module):
    def __init__(self, inputs: int, d: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(d, inputs), 1.414))
        self.score = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * d, 1), 1.414).view(2, d))
        self.dropout = nn.Dropout(dropout)

    def forward(self, vectors: Tensor, graph: Tensor) -> Tensor:
        """Map c x inputs to c x d."""
        as_source, other = widened(self.score @ self.weight @ vectors.T)
        scores = functional.leaky_relu(as_source[:, None] + other, 0.2)  # c x c
        # A finite floor, so that a label with no neighbour attends to all alike.
        attention = self.dropout(torch.where(graph > 0, scores, -1e15).softmax(dim=1))
        if vectors.shape[1] < len(self.weight):  # the cheaper order
            return attention @ vectors @ self.weight.T
        return attention @ (vectors @ self.weight.T)


class Network(nn.Module):
    graph: Tensor  # c x c
    reference_codes: Tensor  # r x m x d
    reference_mask: Tensor  # r x m

    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        self.params, d, m = params, params.width, len(view_dims)
        self.encoder = for_each(view_dims, lambda features: block(features, d, bare_end=True))
        self.gate, self.head = nn.Linear(d, d), nn.Linear(d, n_labels)
        self.label_table = nn.Parameter(
            torch.randn(n_labels, n_labels if params.label_graph else d)
        )
        if params.label_graph:
            self.attention = for_each(
                [n_labels] * params.heads, lambda c: GraphAttention(c, d, params.dropout)
            )
            self.attention_out = GraphAttention(params.heads * d, d, params.dropout)
            self.dropout = nn.Dropout(params.dropout)
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, a=0.1)
                nn.init.uniform_(layer.bias, 0, 0.1)
        nn.init.xavier_uniform_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.register_buffer("graph", torch.zeros(n_labels, n_labels))
        self.register_buffer("reference_codes", torch.zeros(1, m, d))
        self.register_buffer("reference_mask", torch.zeros(1, m, dtype=torch.bool))

    def label_vectors(self) -> Tensor:
        """Return each label's vector, c x d."""
        if not self.params.label_graph:
            return self.label_table
        table = self.dropout(self.label_table)
        joined = functional.elu(torch.cat([head(table, self.graph) for head in self.attention], 1))
        return functional.elu(self.attention_out(self.dropout(joined), self.graph))

    def encode(self, views: list[Tensor], presence: Presence) -> Tensor:
        """Return the codes, n x m x d, with zeros where a view is absent."""
        return (
            functional.leaky_relu(presence.encode(self.encoder, views), 0.1)
            * presence.mask[..., None]
        )

    def impute(self, codes: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Impute a code (n x m x d) and a confidence (n x m) for every view, from other rows."""
        others, has = (
            (codes, mask) if self.training else (self.reference_codes, self.reference_mask)
        )
        both = mask.T[:, :, None] & has.T[:, None]  # m x n x r
        if self.training:
            both = both & distinct_pairs(len(mask), mask.device)
        units = [functional.normalize(some, dim=2) for some in (codes, others)]
        cosines = widened(torch.einsum("ivd,lvd->vil", *units))
        likeness = torch.where(both, cosines, -2).amax(dim=0)  # n x r
        weights = (likeness / self.params.temperature).exp() * both.any(dim=0)
        weights = weights / (weights.sum(dim=1, keepdim=True) + 1e-9)
        confidence = (likeness[:, None] * has.T).amax(dim=2).clamp(0, 1)
        return torch.einsum("il,lvd->ivd", weights, others), confidence

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        codes, mask = self.encode(views, presence), presence.mask
        imputed, confidence = self.impute(codes, mask)
        codes = torch.where(mask[..., None], codes, imputed)
        if self.params.imputed_weight != "confidence":
            confidence = torch.full_like(confidence, self.params.imputed_weight == "one")
        confidence = torch.where(mask, 1, confidence)
        # The head is linear, so fusing the codes equals fusing each view's logits.
        fused = (codes * confidence[..., None]).sum(dim=1) / confidence.sum(dim=1, keepdim=True)
        vectors = self.label_vectors()
        logits = gated_logits(fused, vectors, self.gate, self.head)
        return Output(logits=logits, codes=codes, confidence=confidence, label_vectors=vectors)


class AIMNet(Successor):
    """Attention-induced embedding imputation (Liu et al., AAAI 2024)."""

    registered_name = "aimnet"
    holds_training_data = True  # the codes of its reference rows
    title = "AIMNet"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 1, "one_minus_rl": 1, "auc": 2}
    search_space: ClassVar = {**Successor.search_space, "temperature": log_range(0.05, 1.0)}
    ablations: ClassVar = {
        "no_imputation": {"imputed_weight": "zero"},
        "no_confidence": {"imputed_weight": "one"},
        "no_label_graph": {"label_graph": False},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_imputation": "w/o imputation",
            "no_confidence": "w/o confidence",
            "no_label_graph": "w/o label graph",
        },
        parts={"imputed_weight": {"Imputation": ["zero"], "Confidence": ["zero", "one"]}},
        departure=INDUCTIVE,
    )

    def setup(self, train: TrainingRows) -> None:
        super().setup(train)
        self.network.graph = co_occurrence(train.labels)
        count = self.params.reference_rows
        self._references = np.sort(
            train.rng.permutation(len(train))[: None if count == "all" else count]
        )

    def after_epoch(self, train: TrainingRows) -> None:
        batch = train.take(self._references)
        presence = Presence.of(batch)
        self.network.reference_codes = self.network.encode(batch.present_views, presence)
        self.network.reference_mask = presence.mask
