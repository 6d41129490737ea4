"""Scores from a trained network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from lmvcat.training.batch import Rows
from lmvcat.training.hooks import Hooks
from lmvcat.training.mistakes import check_shape
from lmvcat.training.terms import logits_of

_LARGEST_PLAIN_LOGIT = 12


@torch.no_grad()
def outputs(method: Hooks, rows: Rows, epoch: int) -> Iterator[tuple[int, Any]]:
    """Each batch's size and output. Never in bf16, whose few digits would tie many labels."""
    method.network.eval()
    size = method.prediction_batch_size()
    for numbers in np.split(np.arange(len(rows)), range(size, len(rows), size)):
        yield len(numbers), method.forward(rows.take(numbers, epoch))


def predict_logits(method: Hooks, rows: Rows, n_labels: int, epoch: int) -> np.ndarray:
    parts = []
    for size, output in outputs(method, rows, epoch):
        parts.append(logits_of(output))
        check_shape(parts[-1], size, n_labels)
    return torch.cat(parts).detach().cpu().numpy()


def to_scores(logits: np.ndarray) -> np.ndarray:
    """The sigmoid in float64. Huge logits are drawn in first, or they would all tie at 1."""
    wide = logits.astype(np.float64)
    plain = wide.clip(-_LARGEST_PLAIN_LOGIT, _LARGEST_PLAIN_LOGIT)
    return 1 / (1 + np.exp(-plain - np.arcsinh(wide - plain)))
