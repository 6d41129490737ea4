"""Scores from a trained network."""

import numpy as np
import torch

from lmvcat.methods.lmvcat.batches import Features
from lmvcat.methods.lmvcat.network import Network

_ROWS_AT_ONCE = 1024
_DEEP_ROWS_AT_ONCE = 64  # further CFormer blocks hold every class token of every row
_LARGEST_PLAIN_LOGIT = 12


@torch.inference_mode()
def predict_logits(network: Network, features: Features) -> np.ndarray:
    """Rows x labels. Never in bf16, whose few digits would tie many labels."""
    network.eval()
    deep = network.cformer is not None and len(network.cformer.blocks) > 1
    size = _DEEP_ROWS_AT_ONCE if deep else _ROWS_AT_ONCE
    parts = [
        network(*features.take(rows, features.present[rows])).logits
        for rows in np.split(np.arange(len(features)), range(size, len(features), size))
    ]
    return torch.cat(parts).cpu().numpy()


def to_scores(logits: np.ndarray) -> np.ndarray:
    """The sigmoid in float64. Huge logits are drawn in first, or they would all tie at 1."""
    wide = logits.astype(np.float64)
    plain = wide.clip(-_LARGEST_PLAIN_LOGIT, _LARGEST_PLAIN_LOGIT)
    return 1 / (1 + np.exp(-plain - np.arcsinh(wide - plain)))
