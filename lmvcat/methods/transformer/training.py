"""The training loop, and the choice of the epoch to keep."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.errors import DivergedError
from lmvcat.methods.base import EpochCallback
from lmvcat.methods.transformer.batches import Batches, Features
from lmvcat.methods.transformer.devices import seeded, tf32
from lmvcat.methods.transformer.params import Params
from lmvcat.methods.transformer.prediction import predict_logits
from lmvcat.methods.transformer.step import make_optimizer, take_step
from lmvcat.metrics import RANKING_METRICS, evaluate
from lmvcat.model.network import Network

_BLEND = {"ap": 0.25, "one_minus_rl": 0.25, "auc": 0.5}


def train_network(
    train: Dataset,
    validation: Dataset | None,
    scalers: Sequence[Scaler],
    params: Params,
    device: torch.device,
    seed: int,
    on_epoch: EpochCallback | None,
) -> tuple[Network, int]:
    """The network as it was after the epoch kept, and that epoch's number."""
    rng = np.random.default_rng(seed)
    with seeded(int(rng.integers(2**63)), device):
        batches = Batches(Features(train, scalers, params.mask_views, device), train, params, rng)
        network = Network(train.view_dims, train.n_labels, params).to(device)
        if params.prior_bias:
            network.start_at(batches.log_odds())
        optimizer = make_optimizer(network, params)
        judge = None if validation is None else _Judge(validation, scalers, params, device)
        for epoch in range(1, params.epochs + 1):
            values = _train_epoch(network, optimizer, batches, params)
            _require_finite(np.array(list(values.values())), epoch)
            if judge is not None:
                values = judge.score(network, epoch) | values
            if on_epoch is not None:
                on_epoch(epoch, values)
            if judge is not None and epoch - judge.best_epoch >= (params.patience or math.inf):
                break
    if judge is not None and judge.best_epoch < epoch:
        network.load_state_dict(judge.best_weights)
        epoch = judge.best_epoch
    # A loss shows a bad step only one step later, so the last one needs its own check.
    _require_finite(
        torch.stack([w.detach().sum() for w in network.parameters()]).cpu().numpy(), epoch
    )
    return network, epoch


def _train_epoch(
    network: Network, optimizer: torch.optim.Optimizer, batches: Batches, params: Params
) -> dict[str, float]:
    """The mean of each loss over the epoch's steps, read from the device in one go."""
    network.train()
    with tf32(params.precision == "tf32"):
        steps = [take_step(network, optimizer, batch, params) for batch in batches]
    table = torch.stack([loss for step in steps for loss in step.values()]).view(len(steps), -1)
    return dict(zip(steps[0], table.mean(dim=0).tolist(), strict=True))


class _Judge:
    """Scores each epoch on the validation rows, and holds a copy of the best one's weights."""

    def __init__(
        self, data: Dataset, scalers: Sequence[Scaler], params: Params, device: torch.device
    ) -> None:
        self.features = Features(data, scalers, params.mask_views, device)
        self.labels, self.known = data.known_labels()
        self.rule = params.keep_epoch
        self.best_epoch, self.best_merit = 0, -math.inf
        self.best_weights: dict[str, torch.Tensor] = {}

    def score(self, network: Network, epoch: int) -> dict[str, float]:
        logits = predict_logits(network, self.features)
        _require_finite(logits, epoch)
        metrics = evaluate(logits, self.labels, self.known, metrics=RANKING_METRICS)
        merit = self._merit(metrics, epoch)
        if merit > self.best_merit:
            self.best_epoch, self.best_merit = epoch, merit
            self.best_weights = {name: w.clone() for name, w in network.state_dict().items()}
        return metrics

    def _merit(self, metrics: Mapping[str, float], epoch: int) -> float:
        # Ranking metrics say nothing about a single label.
        if self.rule == "last" or self.labels.shape[1] == 1:
            return epoch
        if self.rule == "ap":
            return metrics["ap"]
        return float(np.nansum([share * metrics[name] for name, share in _BLEND.items()]))


def _require_finite(values: np.ndarray, epoch: int) -> None:
    if not np.isfinite(values).all():
        raise DivergedError(
            f"Training reached NaN or infinity in epoch {epoch}. Lower learning_rate, alpha or "
            "gamma, or scale the features."
        )
