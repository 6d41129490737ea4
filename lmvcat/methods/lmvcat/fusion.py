"""The adaptively weighted mean of a row's present views (equation 5)."""

import torch
from torch import Tensor, nn

from lmvcat.methods.lmvcat.packing import Layout, Padding

_SMALLEST_WEIGHT = 1e-6


class Fusion(nn.Module):
    gamma_tensor: Tensor  # for a fixed step, which then compiles once for every gamma

    def __init__(self, n_views: int, gamma: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(n_views))
        self.register_buffer("gamma_tensor", torch.zeros(()), persistent=False)
        self.gamma = gamma

    @property
    def gamma(self) -> float:
        return self._gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._gamma = value
        self.gamma_tensor.fill_(value)

    def exponents(self, is_padded: bool = False) -> Tensor:
        # A fractional power is NaN below 0, and its slope is infinite at 0.
        weights = self.weights.abs().clamp_min(_SMALLEST_WEIGHT)
        return weights ** (self.gamma_tensor if is_padded else self._gamma)

    def forward(self, tokens: Tensor, packing: Layout) -> Tensor:
        """t x d -> n x d."""
        exponents = self.exponents(isinstance(packing, Padding))
        shares = torch.where(packing.present, exponents, -torch.inf).softmax(dim=1)  # n x m
        return packing.sum_by_row(packing.pack(shares[:, :, None]) * tokens)
