"""Made-up training rows, with half of their views and labels missing."""

import numpy as np
import torch

import lmvcat
from lmvcat.data.scaling import Scaler
from lmvcat.training.batch import TrainingRows


def random_rows(rows: int, view_dims: tuple[int, ...], labels: int) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    views = [rng.standard_normal((rows + 2, dim), np.float32) for dim in view_dims]
    data = lmvcat.Dataset(views, rng.random((rows + 2, labels)) < min(0.3, 3.4 / labels))
    return lmvcat.make_fold(data, 0.5, 0.5, rows / (rows + 2)).train


def set_up(method: lmvcat.TorchMethod, data: lmvcat.Dataset, device: torch.device) -> TrainingRows:
    scalers = [Scaler.fit(view, "none") for view in data.views]
    rows = TrainingRows(data, scalers, method.params, device, np.random.default_rng(0))
    method.setup(rows)
    return rows
