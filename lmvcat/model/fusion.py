"""The adaptively weighted mean of a row's present views (equation 5)."""

import torch
from torch import Tensor, nn

_SMALLEST_WEIGHT = 1e-6


class Fusion(nn.Module):
    def __init__(self, n_views: int, gamma: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(n_views))
        self.gamma = gamma

    def exponents(self) -> Tensor:
        # A fractional power is NaN below 0, and its slope is infinite at 0.
        return self.weights.abs().clamp_min(_SMALLEST_WEIGHT) ** self.gamma

    def forward(self, encoded: Tensor, present: Tensor) -> Tensor:
        """n x m x d and n x m -> n x d."""
        shares = torch.where(present, self.exponents(), -torch.inf).softmax(dim=1)
        return (shares[:, :, None] * encoded).sum(dim=1)
