"""A small network that averages the views that a row has."""

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, view_dims, n_labels, hidden: int = 4):
        super().__init__()
        self.encoders = nn.ModuleList(nn.Linear(dim, hidden) for dim in view_dims)
        self.head = nn.Linear(hidden, n_labels)

    def forward(self, views, view_mask):
        codes = torch.stack([f(x) for f, x in zip(self.encoders, views)], dim=1).tanh()
        present = view_mask[:, :, None]
        return self.head((codes * present).sum(dim=1) / present.sum(dim=1))
