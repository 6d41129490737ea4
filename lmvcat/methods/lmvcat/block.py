"""The pre-norm encoder block of both transformers, in steps that they arrange as they need."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.lmvcat.architecture import Architecture
from lmvcat.methods.lmvcat.dropout import Dropout


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)  # the authors' epsilon


class Block(nn.Module):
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
        """... x d -> ... x 3d: queries, keys and values."""
        return self.qkv(self.attention_norm(tokens))

    def attend(self, qkv: Tensor, visible: Tensor | None = None) -> Tensor:
        """n x length x 3d -> n x length x d. `visible`, n x length, marks the keys to use."""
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
        """Both residual steps, given the attention's result. All are tokens x d."""
        tokens = self.dropout.add(tokens, self.out(mixed))
        hidden = self.dropout.after_relu_(self.expand(self.feedforward_norm(tokens)))
        return self.double_dropout.add(tokens, self.contract(hidden))
