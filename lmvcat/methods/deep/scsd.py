"""SCSD: views share a codebook, and each view's scores learn from the fusion of them all.

"Incomplete Multi-View Multi-Label Classification via Shared Codebook and Fused-Teacher
Self-Distillation", ICLR 2026 (arXiv 2604.04170). The authors weigh views by their quality on the
test batch; here the quality is stored in training. Shapes: n rows, m views, c labels, codes of d.
"""

from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.contract.wording import Wording
from lmvcat.methods.deep.parts.layers import block, for_each
from lmvcat.methods.deep.parts.losses import (
    co_occurrence,
    cross_reconstruction,
    floored_log_loss,
    log_loss,
    masked_mean,
    reconstruction,
)
from lmvcat.methods.deep.parts.presence import Presence, Selection
from lmvcat.methods.deep.parts.successor import (
    INDUCTIVE,
    PAPER_ADAM,
    Output,
    Successor,
    SuccessorParams,
    computed,
    log_range,
)
from lmvcat.training.batch import Batch, TrainingRows
from lmvcat.training.devices import to_device
from lmvcat.training.hooks import Terms
from lmvcat.training.params import Rate
from lmvcat.training.terms import widened

PAPER = {
    **PAPER_ADAM,
    "optimizer": "adamw",
    "weight_decay": 1e-3,
    "width": 512,
    "hidden": (2048, 1024, 512),
    "decoder_hidden": (512, 1024, 2048),
    "codebook_size": 2048,
    "dropout": 0.0,
    "imitation": 0.1,
    "reconstruction_weight": 0.1,
    "epochs": 500,
    "patience": 21,
}

_KMEANS_ROUNDS = 10
# Dot products at a time. All at once would take hundreds of MB, but a GPU wants few kernels.
_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26


class Params(SuccessorParams):
    presets: ClassVar = {"paper": PAPER}

    width: PositiveInt = 256
    """The length of a code."""
    hidden: tuple[PositiveInt, ...] = (256,)
    """The widths of an encoder's hidden layers."""
    decoder_hidden: tuple[PositiveInt, ...] = (96,)
    """The widths of a decoder's."""
    dropout: Rate = 0.0
    """After every hidden layer."""
    codebook_size: PositiveInt | None = 256
    """The codebook's entries; null leaves codes as they are."""
    piece: PositiveInt = 4
    """The length of an entry, and of the pieces into which a code is cut."""
    decay: Rate = 0.99
    """The share of an entry that survives a step."""
    fusion: Literal["quality", "mean"] = "quality"
    """Whether views are weighed by how well their scores keep the labels' co-occurrence."""
    temperature: PositiveFloat = 5.0
    """What that quality is divided by."""
    distillation_weight: NonNegativeFloat = 1.0
    """The weight of the loss on each view's own scores."""
    imitation: float = Field(0.01, ge=0, le=1)
    """Within that loss, the share of the fused scores as the target; the rest is the labels'."""
    reconstruction_weight: NonNegativeFloat = 0.1
    """The weight of the decoders' error."""
    cross_views: bool = True
    """Decode a view from every present view's code, and not only from its own."""
    clip_norm: PositiveFloat | None = 0.01
    learning_rate: float = 5e-3

    @model_validator(mode="after")
    def _whole_pieces(self) -> Self:
        if self.codebook_size and self.width % self.piece:
            raise ValueError(f"width ({self.width}) must be a multiple of piece ({self.piece}).")
        return self


def label_structure(scores: Tensor) -> Tensor:
    """Return the labels' symmetric co-occurrence, c x c, with each row scaled to a sum of 1."""
    shares = co_occurrence(scores, margin=1e-9)
    ties = (shares + shares.mT) / 2
    return ties / (ties.sum(dim=-1, keepdim=True) + 1e-9)


class Network(nn.Module):
    graph: Tensor  # c x c, of the training labels
    quality: Tensor  # m, for prediction

    def __init__(self, view_dims: list[int], n_labels: int, params: Params) -> None:
        super().__init__()
        self.params, d, rate = params, params.width, params.dropout
        decoded = view_dims if params.reconstruction_weight else []
        self.encoder = for_each(
            view_dims, lambda size: block(size, *params.hidden, d, bare_end=True, dropout=rate)
        )
        self.decoder = for_each(
            decoded,
            lambda size: block(d, *params.decoder_hidden, size, bare_end=True, dropout=rate),
        )
        self.head = for_each(view_dims, lambda _: nn.Linear(d, n_labels))
        size = params.codebook_size
        self.codebook = Codebook(size, params.piece, params.decay) if size else None
        self.register_buffer("graph", torch.zeros(n_labels, n_labels), persistent=False)
        self.register_buffer("quality", torch.zeros(len(view_dims)))

    def forward(self, views: list[Tensor], presence: Presence) -> Output:
        params, codes = self.params, presence.encode(self.encoder, views)  # n x m x d
        cells, flat = presence.cells(), codes.flatten(0, 1)
        taken, commitment = cells.take(flat), None
        if self.codebook:
            taken, commitment = self.codebook(taken, cells)
        tokens = cells.spread(taken, flat).view_as(codes)
        by_view = widened(
            torch.stack(
                [head(token) for head, token in zip(self.head, tokens.unbind(1), strict=True)],
                dim=1,
            )
        )
        scores, quality = by_view.sigmoid(), self.quality  # n x m x c
        if self.training and params.fusion == "quality":
            structure = label_structure((scores * presence.mask[..., None]).transpose(0, 1))
            quality = -torch.linalg.matrix_norm(structure - self.graph)
        weights = presence.softmax(quality / params.temperature)  # n x m
        yes, no = ((weights[..., None] * p).sum(dim=1) for p in (scores, (-by_view).sigmoid()))
        if params.cross_views:
            error = cross_reconstruction(self.decoder, tokens, views, presence, absent_alike=True)
        else:
            error = reconstruction(self.decoder, tokens, views, presence, per_view=True)
        logits = (yes + 1e-30).log() - (no + 1e-30).log()
        return Output(
            logits=logits,
            codes=codes,
            view_scores=scores,
            quality=quality,
            view_weights=weights,
            commitment=commitment,
            error=error,
        )


class SCSD(Successor):
    """Shared codebook and fused-teacher self-distillation (ICLR 2026)."""

    registered_name = "scsd"
    title = "SCSD"
    Params = Params
    Network = Network
    fixed_step = True
    blend: ClassVar = {"ap": 1, "one_minus_rl": 1, "auc": 1}
    search_space: ClassVar = {
        **Successor.search_space,
        "reconstruction_weight": log_range(0.01, 20.0),
        "imitation": log_range(3e-3, 0.5),
        "temperature": log_range(0.1, 10.0),
        "dropout": {"low": 0.0, "high": 0.5},
    }
    ablations: ClassVar = {
        "no_distillation": {"distillation_weight": 0.0, "imitation": 0.0},
        "no_imitation": {"imitation": 0.0},
        "no_reconstruction": {"reconstruction_weight": 0.0},
        "no_codebook": {"codebook_size": None},
        "own_view_reconstruction": {"cross_views": False},
        "mean_fusion": {"fusion": "mean", "temperature": 1.0},
        **Successor.ablations,
    }
    wording = Wording(
        ablations={
            "no_distillation": "w/o distillation",
            "no_imitation": "w/o imitation",
            "no_reconstruction": "w/o reconstruction",
            "no_codebook": "w/o codebook",
            "own_view_reconstruction": "w/o cross-view reconstruction",
            "mean_fusion": "Mean fusion",
        },
        parts={
            "codebook_size": "Codebook",
            "cross_views": "Cross-view reconstruction",
            "fusion": {"Weighted fusion": ["mean"]},
        },
        departure=INDUCTIVE,
    )

    def setup(self, train: TrainingRows) -> None:
        super().setup(train)
        self.network.graph = label_structure(train.labels)
        # This epoch's qualities, and the number of batches that had each view: 2 x m.
        self._totals = train.labels.new_zeros(2, len(train.view_dims))

    def after_epoch(self, train: TrainingRows) -> None:
        total, batches = self._totals
        means = torch.where(batches > 0, total / batches, torch.inf)
        self.network.quality.copy_(torch.where(batches > 0, means, means.min()))
        self._totals.zero_()

    def losses(self, output: Output, batch: Batch) -> Terms:
        params, mask, scores = batch.params, batch.view_mask, output.view_scores
        seen = mask.any(dim=0).to(scores.dtype)
        self._totals += torch.stack([output.quality.detach() * seen, seen])
        teacher = output.logits.detach().sigmoid()[:, None]
        imitated = masked_mean(floored_log_loss(scores, teacher).sum(dim=2), mask, dim=0)  # m
        known = mask[..., None] & batch.label_mask[:, None]
        supervised = masked_mean(log_loss(scores, batch.labels[:, None]), known, dim=(0, 2))  # m
        distillation = torch.lerp(supervised, imitated, params.imitation).sum()
        return super().losses(output, batch) | computed(
            distillation_loss=(params.distillation_weight, distillation),
            reconstruction_loss=(params.reconstruction_weight, output.error),
            commitment_loss=(1, output.commitment),
        )


def nearest(pieces: Tensor, entries: Tensor) -> Tensor:
    """Return the number of the entry that has the largest dot product with each piece."""
    with torch.autocast(pieces.device.type, enabled=False):  # bf16 would tie many
        return torch.cat(
            [(part @ entries.T).max(dim=1).indices for part in _blocks(pieces, entries)]
        )


def _blocks(by_piece: Tensor, entries: Tensor) -> tuple[Tensor, ...]:
    return by_piece.split(max((_CPU_BLOCK if entries.is_cpu else _GPU_BLOCK) // len(entries), 1))


def _sums(entries: Tensor, pieces: Tensor, chosen: Tensor) -> Tensor:
    """Add up each entry's pieces. A GPU uses a product, since its atomic adds do not repeat."""
    sums = torch.zeros_like(entries)
    if entries.is_cpu:
        return sums.index_add_(0, chosen, pieces)
    numbers = torch.arange(len(entries), device=entries.device)[:, None]
    with torch.autocast(pieces.device.type, enabled=False):
        for part, at in zip(_blocks(pieces, entries), _blocks(chosen, entries), strict=True):
            sums = sums + (numbers == at).to(part.dtype) @ part
    return sums


def moved(entries: Tensor, pieces: Tensor, chosen: Tensor, decay: float) -> Tensor:
    """Move each entry towards the mean direction of its pieces. One with no piece stays."""
    means = functional.normalize(_sums(entries, pieces, chosen), dim=1)
    targets = torch.where(means.any(dim=1, keepdim=True), means, entries)
    return functional.normalize(decay * entries + (1 - decay) * targets, dim=1)


def spherical_kmeans(pieces: Tensor, entries: Tensor) -> Tensor:
    for _ in range(_KMEANS_ROUNDS):
        entries = moved(entries, pieces, nearest(pieces, entries), decay=0)
    return entries


class Codebook(nn.Module):
    """Unit vectors that follow the nearest pieces of codes, with no gradient."""

    entries: Tensor  # size x piece

    def __init__(self, size: int, piece: int, decay: float) -> None:
        super().__init__()
        self.decay, self.is_started = decay, False
        self.register_buffer("entries", torch.zeros(size, piece))

    def forward(self, codes: Tensor, present: Selection) -> tuple[Tensor, Tensor]:
        """Return the codes (rows x d) with an entry for each piece, and the mean squared change."""
        piece = self.entries.shape[1]
        pieces = functional.normalize(present.keep(codes).reshape(-1, piece), dim=1)
        fixed = pieces.detach()  # those of absent views are zeros, which move no entry
        if self.training and not self.is_started:
            real = fixed if present.counted is None else fixed.view_as(codes)[present.counted]
            self._start(real.view(-1, piece))
        chosen = nearest(fixed, self.entries)
        found = self.entries.index_select(0, chosen)
        if self.training:
            self.entries.copy_(moved(self.entries, fixed, chosen, self.decay))
        change = present.mean(functional.mse_loss(pieces, found, reduction="none").view_as(codes))
        # The gradient passes the look-up as if it were not there.
        return (pieces + (found - fixed)).view_as(codes), change

    def _start(self, pieces: Tensor) -> None:
        size, count = len(self.entries), len(pieces)
        drawn = torch.randperm(count)[:size] if count >= size else torch.randint(count, (size,))
        starts = pieces[to_device(drawn.numpy(), pieces.device)]
        self.entries.copy_(spherical_kmeans(pieces, starts))
        self.is_started = True
