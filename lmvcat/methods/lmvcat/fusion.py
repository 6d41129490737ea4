"""The adaptively weighted mean of a row's present views (equation 5)."""

import torch
from torch import Tensor, nn

from lmvcat.methods.lmvcat.packing import Packing

_SMALLEST_WEIGHT = 1e-6


class Fusion(nn.Module):
    def __init__(self, n_views: int, gamma: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(n_views))
        self.gamma = gamma

    def exponents(self) -> Tensor:
        # A fractional power is NaN below 0, and its slope is infinite at 0.
        return self.weights.abs().clamp_min(_SMALLEST_WEIGHT) ** self.gamma

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        """t x d -> n x d."""
        shares = torch.where(packing.present, self.exponents(), -torch.inf).softmax(dim=1)  # n x m
        parts = packing.pack(shares[:, :, None]) * tokens
        return parts.new_zeros(len(shares), parts.shape[1]).index_add_(0, packing.rows, parts)
