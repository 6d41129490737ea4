"""The perceptrons that bring every view to one width."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.model.architecture import Architecture
from lmvcat.model.dropout import Dropout


class Embedding(nn.Module):
    def __init__(self, view_dims: Sequence[int], sizes: Architecture) -> None:
        super().__init__()
        hidden_dims = [sizes.embedding_width or dim for dim in view_dims]
        self.first = nn.ModuleList(map(nn.Linear, view_dims, hidden_dims))
        self.second = nn.ModuleList(nn.Linear(dim, sizes.width) for dim in hidden_dims)
        self.dropout = Dropout(sizes.embedding_dropout)

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        """Each view's present rows x features -> t x d."""
        tokens = [
            second(self.dropout(functional.gelu(first(view))))
            for view, first, second in zip(views, self.first, self.second, strict=True)
        ]
        return self.dropout(torch.cat(tokens))
