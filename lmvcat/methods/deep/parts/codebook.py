"""SCSD's codebook: unit vectors that follow the nearest pieces of codes, with no gradient."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.training.devices import to_device

_KMEANS_ROUNDS = 10
_BLOCK = 2**20  # dot products at a time; all at once would take hundreds of MB


def nearest(pieces: Tensor, entries: Tensor) -> Tensor:
    """The number of the entry that has the largest dot product with each piece."""
    blocks = pieces.split(max(_BLOCK // len(entries), 1))
    with torch.autocast("cuda" if pieces.is_cuda else "cpu", enabled=False):  # bf16 would tie many
        return torch.cat([(block @ entries.T).max(dim=1).indices for block in blocks])


def moved(entries: Tensor, pieces: Tensor, chosen: Tensor, decay: float) -> Tensor:
    """Each entry, moved towards the mean direction of its pieces. One with no piece stays."""
    means = functional.normalize(torch.zeros_like(entries).index_add_(0, chosen, pieces), dim=1)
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

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The codes (rows x d) with an entry for each piece, and the mean squared change."""
        size, piece = self.entries.shape
        pieces = functional.normalize(codes.reshape(-1, piece), dim=1)
        fixed = pieces.detach()
        if self.training and not self.is_started:
            count = len(fixed)
            drawn = torch.randperm(count)[:size] if count >= size else torch.randint(count, (size,))
            self.entries = spherical_kmeans(fixed, fixed[to_device(drawn.numpy(), fixed.device)])
            self.is_started = True
        chosen = nearest(fixed, self.entries)
        found = self.entries.index_select(0, chosen)
        if self.training:
            self.entries = moved(self.entries, fixed, chosen, self.decay)
        # The gradient passes the look-up as if it were not there.
        return (pieces + (found - fixed)).view_as(codes), functional.mse_loss(pieces, found)
