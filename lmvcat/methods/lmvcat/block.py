"""The encoder block of both transformers, and its dropout."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.lmvcat.params import Architecture

_LEVELS = 2**16


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)  # the authors' epsilon


class Block(nn.Module):
    """A pre-norm encoder block, in steps that each transformer arranges as it needs."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.scale = (sizes.width // sizes.heads) ** -0.5
        self.attention_norm = layer_norm(sizes.width)
        self.qkv = nn.Linear(sizes.width, 3 * sizes.width)
        self.out = nn.Linear(sizes.width, sizes.width)
        self.feedforward_norm = layer_norm(sizes.width)
        self.expand = nn.Linear(sizes.width, sizes.feedforward_width)
        self.contract = nn.Linear(sizes.feedforward_width, sizes.width)
        self.dropout = Dropout(sizes.dropout)
        # The feed-forward output is dropped twice in a row, which equals once at this rate.
        self.double_dropout = Dropout(1 - (1 - sizes.dropout) ** 2)

    def project(self, tokens: Tensor) -> Tensor:
        """Return the queries, keys and values: ... x d -> ... x 3d."""
        return self.qkv(self.attention_norm(tokens))

    def attend(self, qkv: Tensor, visible: Tensor | None = None) -> Tensor:
        """Attend to the keys that `visible` (n x length) marks: n x length x 3d -> ... x d."""
        # each n x h x length x d/h
        queries, keys, values = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = None if visible is None else visible[:, None, None, :]
        if qkv.is_cpu and self.dropout.active:  # torch's fused CPU kernel has no dropout
            scores = queries @ keys.mT * self.scale
            if mask is not None:
                scores = scores + torch.where(mask, 0.0, -torch.inf)
            mixed = self.dropout(scores.softmax(dim=-1)) @ values
        else:
            rate = self.dropout.rate if self.training else 0.0
            mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, rate)
        return mixed.transpose(1, 2).flatten(2)

    def finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        """Take both residual steps, given the attention's result. All are tokens x d."""
        tokens = self.dropout.add(tokens, self.out(mixed))
        hidden = self.dropout.after_relu_(self.expand(self.feedforward_norm(tokens)))
        return self.double_dropout.add(tokens, self.contract(hidden))


class Dropout(nn.Module):
    """Dropout with cheap masks on a CPU, where drawing torch's own costs more than the layers.

    It cuts four masks from each 64-bit random word, so the rate is rounded to 2^-16.
    """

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
        """Return `residual + dropout(values)`, in one pass."""
        if self.active and self._uses_numpy(values):
            return torch.addcmul(residual, values, self._kept(values), value=self._scale)
        return residual + self(values)

    def after_relu_(self, values: Tensor) -> Tensor:
        """Return `dropout(relu(values))`, overwriting `values`."""
        if self.active and self._uses_numpy(values):
            return _ReluDropout.apply(values, self._kept(values), self._scale)
        return self(values.relu_())

    def _uses_numpy(self, values: Tensor) -> bool:
        return self.may_use_numpy and values.is_cpu

    def _kept(self, like: Tensor) -> Tensor:
        """Draw ones and zeros with the shape and type of `like`."""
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
