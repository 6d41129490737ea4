"""The MLPs that bring every view to one width."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.lmvcat.architecture import Architecture
from lmvcat.methods.lmvcat.dropout import Dropout


class _TransposedLinear(nn.Module):
    """Weights stored in x out: for a few wide rows, a CPU is up to twice as fast this way."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_in, n_out)))
        self.bias = nn.Parameter(torch.empty(n_out).uniform_(-(n_in**-0.5), n_in**-0.5))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.addmm(self.bias, rows, self.weight)


class Embedding(nn.Module):
    def __init__(self, view_dims: Sequence[int], sizes: Architecture) -> None:
        super().__init__()
        hidden_dims = [sizes.embedding_width or dim for dim in view_dims]
        self.first = nn.ModuleList(map(_TransposedLinear, view_dims, hidden_dims))
        self.second = nn.ModuleList(nn.Linear(dim, sizes.width) for dim in hidden_dims)
        self.input_dropout = Dropout(sizes.input_dropout)
        self.dropout = Dropout(sizes.embedding_dropout)

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        """Map each view's rows x features to t x d."""
        tokens = [
            second(self.dropout(functional.gelu(first(self.input_dropout(view)))))
            for view, first, second in zip(views, self.first, self.second, strict=True)
        ]
        return self.dropout(torch.cat(tokens))
