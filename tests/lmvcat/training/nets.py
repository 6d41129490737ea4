"""Users' models, for the loop's tests."""

import copy
import random
from collections import deque

import numpy as np
import torch
from torch import nn

import lmvcat
from lmvcat.methods.registry import as_method
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(), 0.3, 0.3)
QUICK = {"epochs": 3, "batch_size": 32, "learning_rate": 0.02, "device": "cpu"}


class Net(nn.Module):
    def __init__(self, view_dims, n_labels, hidden: int = 8):
        super().__init__()
        self.encoders = nn.ModuleList(nn.Linear(dim, hidden) for dim in view_dims)
        self.head = nn.Sequential(
            nn.BatchNorm1d(hidden), nn.Dropout(0.1), nn.Linear(hidden, n_labels)
        )

    def codes(self, views):
        return torch.stack([f(x) for f, x in zip(self.encoders, views, strict=True)], dim=1)

    def forward(self, views, view_mask):
        return self.head((self.codes(views) * view_mask[:, :, None]).sum(dim=1))


class Restless(lmvcat.TorchMethod):
    """Keeps state in every place where a model might."""

    def build(self, view_dims, n_labels):
        network = Net(view_dims, n_labels)
        network.register_buffer("bank", torch.zeros(0), persistent=False)
        network.steps, network.draws = 0, np.random.default_rng(1)
        return network

    def setup(self, train):
        super().setup(train)
        self.network.bank = torch.zeros(len(train), device=train.device)
        self.recent = deque(maxlen=3)

    def pretraining_epochs(self):
        return 2

    def parameter_groups(self):
        slow = {"params": self.network.encoders.parameters(), "lr": self.params.learning_rate / 10}
        return [slow, {"params": self.network.head.parameters()}]

    def losses(self, output, batch):
        network = self.network
        network.steps += 1
        network.bank[batch.rows] += output.detach().mean(dim=1)
        self.recent.append(output.detach().mean())
        noise = network.draws.random() + np.random.rand() + random.random() + 1 / network.steps
        target = network.bank[batch.rows, None] + sum(self.recent) + noise
        terms = {} if self.pretraining else super().losses(output, batch)
        return terms | {"pull": (0.01, (output - target).square().mean())}


class Transposed(Net):
    """Has a weight that is not contiguous."""

    def __init__(self, view_dims, n_labels):
        super().__init__(view_dims, n_labels)
        self.head[2].weight = nn.Parameter(torch.randn(8, n_labels).T)


class Taught(lmvcat.TorchMethod):
    """Has a teacher inside its network: a moving average of the student, step by step."""

    def build(self, view_dims, n_labels):
        student = Net(view_dims, n_labels)
        teacher = copy.deepcopy(student).requires_grad_(False)
        return nn.ModuleDict({"student": student, "teacher": teacher})

    def forward(self, batch):
        return self.network.student(batch.views, batch.view_mask)

    def losses(self, output, batch):
        target = self.network.teacher(batch.views, batch.view_mask)
        return super().losses(output, batch) | {"agreement": (output - target).square().mean()}

    def after_step(self, batch):
        pairs = self.network.teacher.parameters(), self.network.student.parameters()
        for mean, latest in zip(*pairs, strict=True):
            mean.lerp_(latest, 0.1)


def fit(model, on_epoch=None, supervision=None, **params):
    method = as_method(model)(**QUICK | params)
    method.supervision = supervision
    return method.fit(FOLD.train, FOLD.validation, seed=2, on_epoch=on_epoch)
