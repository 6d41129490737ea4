"""The class-token outputs that the auxiliary loss reads: pairs of a row and a label."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor

from lmvcat.training.batch import TrainingRows
from lmvcat.training.devices import to_device

Samples = int | Literal["all"]

# Pieces of this size stay in the CPU's cache, and in the allocator's pool.
_CPU_PAIRS_AT_ONCE = 2048
_TENSOR_CORE_MULTIPLE = 8


@dataclass(frozen=True)
class Pairs:
    """Every known positive, and `samples` known negatives a row, ordered by row."""

    rows: Tensor  # p
    labels: Tensor  # p
    weights: Tensor  # p: 1 / the chance of being drawn
    sampled: bool

    alignment: ClassVar[int] = 1  # a product over the labels is padded to a multiple of this

    @classmethod
    def draw(
        cls,
        positive: np.ndarray,
        known: np.ndarray,
        samples: Samples,
        rng: np.random.Generator,
        device: torch.device,
    ) -> Self:
        """Draw them on the host, from n x c masks."""
        drawn, weights = known, np.ones(len(known), np.float32)
        if samples != "all" and samples < known.shape[1]:
            negative = known & ~positive
            lots = rng.random(known.shape) + ~negative  # other entries sort last
            cut = np.partition(lots, samples - 1, axis=1)[:, [samples - 1]]
            drawn = (known & positive) | (negative & (lots <= cut))
            weights = np.maximum(negative.sum(axis=1) / samples, 1).astype(np.float32)
        rows, labels = np.nonzero(drawn)
        weights = np.where(positive[rows, labels], np.float32(1), weights[rows])
        return cls(
            to_device(rows, device),
            to_device(labels, device),
            to_device(weights, device),
            sampled=samples != "all",
        )

    def pieces(self) -> list["Pairs"]:
        if not self.rows.is_cpu:
            return [self]
        parts = (part.split(_CPU_PAIRS_AT_ONCE) for part in (self.rows, self.labels, self.weights))
        return [Pairs(r, labels, w, self.sampled) for r, labels, w in zip(*parts, strict=True)]

    def of_label(self, table: Tensor, dim: int = 0) -> Tensor:
        """Take each pair's label along `dim`: c -> p."""
        return table.index_select(dim, self.labels)

    def of_row(self, table: Tensor) -> Tensor:
        """Take each pair's row: n -> p."""
        return table.index_select(0, self.rows)

    def products(self, by_label: Tensor, by_row: Tensor) -> Tensor:
        """Multiply each pair's two vectors: c x h x d/h and n x h x d/h -> p x h."""
        return (self.of_label(by_label) * self.of_row(by_row)).sum(dim=2)


@dataclass(frozen=True)
class PaddedPairs(Pairs):
    """A fixed number of distinct pairs, of which the spare ones weigh nothing."""

    one_hot_rows: Tensor
    one_hot_labels: Tensor

    alignment: ClassVar[int] = _TENSOR_CORE_MULTIPLE

    @classmethod
    def fill(cls, positive: Tensor, known: Tensor, samples: Samples, count: int) -> Self:
        """Draw as `draw` does, but on the device, and fill up to `count` pairs."""
        (n_rows, n_labels), weights = known.shape, known.float()
        if samples != "all" and samples < n_labels:
            negative = known & ~positive
            lots = torch.rand(known.shape, device=known.device) + 2 * ~negative
            lowest = lots.topk(samples, largest=False).indices
            chosen = torch.zeros_like(known).scatter_(1, lowest, True)
            each = (negative.sum(dim=1, keepdim=True) / samples).clamp_min(1)
            weights = torch.where(positive, weights, (chosen & negative) * each)
        weights = weights.flatten()
        cells = (weights == 0).to(torch.uint8).argsort(stable=True)[:count]
        rows, labels = cells // n_labels, cells % n_labels
        one_hots = _one_hot(rows, n_rows), _one_hot(labels, n_labels)
        return cls(rows, labels, weights[cells], samples != "all", *one_hots)

    def pieces(self) -> list[Pairs]:
        return [self]

    def of_label(self, table: Tensor, dim: int = 0) -> Tensor:
        taken = _Gather.apply(table.transpose(0, dim), self.labels, self.one_hot_labels)
        return taken.transpose(0, dim)

    def of_row(self, table: Tensor) -> Tensor:
        return _Gather.apply(table, self.rows, self.one_hot_rows)

    def products(self, by_label: Tensor, by_row: Tensor) -> Tensor:
        every = by_label.transpose(0, 1) @ by_row.permute(1, 2, 0)  # h x c x n
        cells = self.rows * len(by_label) + self.labels
        return select_distinct(every.permute(2, 1, 0).flatten(0, 1), cells)


def most_pairs(train: TrainingRows, samples: Samples, size: int) -> int:
    """Return a number of pairs that no batch of `size` rows exceeds."""
    counts = train.known.sum(axis=1)
    if samples != "all":
        positives = train.positive.sum(axis=1)
        counts = positives + np.minimum(counts - positives, samples)
    most = max(int(np.sort(counts)[-size:].sum()), 1)
    # Rounded up by at most 3%, so that most folds share one compiled step.
    return most + -most % max(2 ** most.bit_length() // 64, _TENSOR_CORE_MULTIPLE)


def select_distinct(table: Tensor, index: Tensor) -> Tensor:
    """Select rows of which none is taken twice, so that the gradient needs no atomic adds."""
    return _Gather.apply(table, index, None)


def _one_hot(index: Tensor, length: int) -> Tensor:
    padded = length + -length % _TENSOR_CORE_MULTIPLE
    return index[:, None] == torch.arange(padded, device=index.device)


class _Gather(torch.autograd.Function):
    """`index_select`, with a product as its gradient: atomic adds are slower, and do not repeat."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, one_hot: Tensor | None) -> Tensor:
        ctx.save_for_backward(index, one_hot)
        ctx.length = len(table)
        return table.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (index, one_hot), shape = ctx.saved_tensors, (ctx.length, *gradient.shape[1:])
        if one_hot is None:
            return gradient.new_zeros(shape).index_copy_(0, index, gradient), None, None
        summed = one_hot.to(gradient.dtype).T @ gradient.reshape(len(gradient), -1)
        return summed[: ctx.length].view(shape), None, None
