"""Dropout with cheap masks on a CPU, where drawing torch's own costs more than the layers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


class Dropout(nn.Module):
    """On a CPU, cuts four masks from each 64-bit random word, so the rate is rounded to 2^-16."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self._cut = min(round(rate * _LEVELS), _LEVELS - 1)
        self._scale = _LEVELS / (_LEVELS - self._cut)
        self.may_use_numpy = True  # a fixed step draws nothing on the host
        self._bits = np.random.SFC64(int(torch.randint(2**62, (), device="cpu")))

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, values: Tensor) -> Tensor:
        if not self.active:
            return values
        if not self._uses_numpy(values):
            return functional.dropout(values, self.rate)
        return values * self._kept(values).mul_(self._scale)

    def add(self, residual: Tensor, values: Tensor) -> Tensor:
        """`residual + dropout(values)`, in one pass."""
        if self.active and self._uses_numpy(values):
            return torch.addcmul(residual, values, self._kept(values), value=self._scale)
        return residual + self(values)

    def after_relu_(self, values: Tensor) -> Tensor:
        """`dropout(relu(values))`, overwriting `values`."""
        if self.active and self._uses_numpy(values):
            return _ReluDropout.apply(values, self._kept(values), self._scale)
        return self(values.relu_())

    def _uses_numpy(self, values: Tensor) -> bool:
        return self.may_use_numpy and values.is_cpu

    def _kept(self, like: Tensor) -> Tensor:
        """Ones and zeros with the shape and type of `like`."""
        count = like.numel()
        draws = self._bits.random_raw(-(-count // 4)).view(np.uint16)[:count]
        kept = torch.from_numpy((draws >= self._cut).view(np.uint8))
        return kept.view(like.shape).to(like.dtype)


class _ReluDropout(torch.autograd.Function):
    """Stores no mask: the output, which the next layer keeps anyway, is 0 in the same places."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, kept: Tensor, scale: float) -> Tensor:
        torch.addcmul(values.new_zeros(()), values, kept, value=scale, out=values).relu_()
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        ctx.scale = scale
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        passed = torch.ops.aten.threshold_backward(gradient, ctx.saved_tensors[0], 0)
        return passed.mul_(ctx.scale), None, None
