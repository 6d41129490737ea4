"""SCSD's codebook: unit vectors that follow the nearest pieces of codes, with no gradient."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.deep.parts.presence import Selection
from lmvcat.training.devices import to_device

_KMEANS_ROUNDS = 10
# Dot products at a time. All at once would take hundreds of MB, but a GPU wants few kernels.
_CPU_BLOCK, _GPU_BLOCK = 2**20, 2**26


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
    """Each entry, moved towards the mean direction of its pieces. One with no piece stays."""
    means = functional.normalize(_sums(entries, pieces, chosen), dim=1)
    targets = torch.where(means.any(dim=1, keepdim=True), means, entries)
    return functional.normalize(decay * entries + (1 - decay) * targets, dim=1)


def spherical_kmeans(pieces: Tensor, entries: Tensor) -> Tensor:
    for _ in range(_KMEANS_ROUNDS):
        entries = moved(entries, pieces, nearest(pieces, entries), decay=0)
    return entries


class Codebook(nn.Module):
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
