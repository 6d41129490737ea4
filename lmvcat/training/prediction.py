"""Scores from a network, and their metrics on the validation rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmvcat.metrics import epoch_metrics, evaluate, evaluate_hits
from lmvcat.training.batch import Rows
from lmvcat.training.devices import to_device
from lmvcat.training.hooks import Hooks
from lmvcat.training.mistakes import check_shape
from lmvcat.training.terms import logits_of

_LARGEST_PLAIN_LOGIT = 12


class Validation:
    """The rows that each epoch is scored on."""

    def __init__(self, rows: Rows, labels: np.ndarray, known: np.ndarray) -> None:
        self.rows, self.labels, self.known = rows, labels, known

    def metrics(self, logits: Tensor) -> dict[str, float]:
        """Return what `evaluate` would. A GPU sorts the labels, which is most of the work."""
        n_labels = self.labels.shape[1]
        if not logits.is_cuda or n_labels == 1:
            scores = logits.cpu().numpy()
            return evaluate(scores, self.labels, self.known, metrics=epoch_metrics(n_labels))
        order, true, unknown = self._false_labels_first
        # Unlike a negation, this gives both zeros one sign, so that they tie in any sort.
        keys = (0 - logits.gather(1, order)).masked_fill(unknown, torch.inf)
        hits = true.gather(1, keys.sort(dim=1, stable=True).indices)
        return evaluate_hits(hits.cpu().numpy(), self.known)

    @cached_property
    def _false_labels_first(self) -> list[Tensor]:
        """Each row's labels in the order that breaks ties, and which are true and unknown."""
        true = (self.labels == 1) & self.known
        order = true.argsort(axis=1, kind="stable")
        masks = (np.take_along_axis(mask, order, axis=1) for mask in (true, ~self.known))
        return [to_device(array, self.rows.device) for array in (order, *masks)]


@torch.no_grad()
def outputs(method: Hooks, rows: Rows, epoch: int) -> Iterator[tuple[int, Any]]:
    """Yield each batch's size and output. Never in bf16, whose few digits would tie many labels."""
    method.network.eval()
    size = method.prediction_batch_size()
    for numbers in np.split(np.arange(len(rows)), range(size, len(rows), size)):
        yield len(numbers), method.forward(rows.take(numbers, epoch))


def predict_logits(method: Hooks, rows: Rows, n_labels: int, epoch: int) -> np.ndarray:
    return device_logits(method, rows, n_labels, epoch).cpu().numpy()


def device_logits(method: Hooks, rows: Rows, n_labels: int, epoch: int) -> Tensor:
    parts = []
    for size, output in outputs(method, rows, epoch):
        parts.append(logits_of(output))
        check_shape(parts[-1], size, n_labels)
    return torch.cat(parts).detach()


def to_scores(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid in float64. Huge logits are drawn in first, or they would all tie at 1."""
    wide = logits.astype(np.float64)
    plain = wide.clip(-_LARGEST_PLAIN_LOGIT, _LARGEST_PLAIN_LOGIT)
    return 1 / (1 + np.exp(-plain - np.arcsinh(wide - plain)))
