"""A plain torch module as a method: encode each view, and average the views that a row has."""

import torch
from torch import nn


class MeanNet(nn.Module):
    fixed_step = True  # every step has the same shapes, so a GPU can replay it

    def __init__(self, view_dims, n_labels, hidden: int = 128, dropout: float = 0.2):
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Dropout(dropout))
            for dim in view_dims
        )
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU(), nn.Linear(hidden, n_labels))

    def forward(self, views, view_mask):
        codes = torch.stack([f(x) for f, x in zip(self.encoders, views, strict=True)], dim=1)
        present = view_mask[:, :, None]  # rows x views x 1
        return self.head((codes * present).sum(dim=1) / present.sum(dim=1))  # logits
