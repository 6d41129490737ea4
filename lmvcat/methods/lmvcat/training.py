"""The training loop, and the choice of the epoch to keep."""

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from lmvcat.contract.method import EpochCallback
from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.errors import DivergedError
from lmvcat.methods.lmvcat.batches import Batches, Features
from lmvcat.methods.lmvcat.devices import seeded, tf32
from lmvcat.methods.lmvcat.network import Network
from lmvcat.methods.lmvcat.params import Params
from lmvcat.methods.lmvcat.prediction import predict_logits
from lmvcat.methods.lmvcat.step import learning_rate, make_optimizer, take_step
from lmvcat.metrics import RANKING_METRICS, evaluate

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
    """The network as it was after the best epoch, and that epoch's number."""
    rng = np.random.default_rng(seed)
    with seeded(int(rng.integers(2**63)), device):
        batches = Batches(Features(train, scalers, params.mask_views, device), train, params, rng)
        trainer = Trainer(Network(train.view_dims, train.n_labels, params), batches, params)
        network = trainer.result
        validator = None if validation is None else _Validator(validation, scalers, params, device)
        for epoch in range(1, params.epochs + 1):
            values = trainer.run_epoch()
            _require_finite(np.array(list(values.values())), epoch)
            if validator is not None:
                values = validator.score(network, epoch) | values
            if on_epoch is not None:
                on_epoch(epoch, values)
            if validator is not None and epoch - validator.best_epoch >= (
                params.patience or math.inf
            ):
                break
    if validator is not None and validator.best_epoch < epoch:
        network.load_state_dict(validator.best_weights)
        epoch = validator.best_epoch
    # A loss shows a bad step only one step later, so the last one needs its own check.
    _require_finite(
        torch.stack([w.detach().sum() for w in network.parameters()]).cpu().numpy(), epoch
    )
    return network, epoch


class Trainer:
    """Runs epochs. `result` is the network to score: the one trained, or its moving average."""

    def __init__(self, network: Network, batches: Batches, params: Params) -> None:
        self.network, self.batches, self.params = (
            network.to(batches.features.device),
            batches,
            params,
        )
        if params.prior_bias:
            network.start_at(batches.log_odds())
        self.optimizer = make_optimizer(network, params)
        self.result = copy.deepcopy(network) if params.weight_average else network
        self.epochs_done = 0

    def run_epoch(self) -> dict[str, float]:
        """The mean of each loss over the epoch's steps, read from the device in one go."""
        self.network.train()
        count, steps = len(self.batches), []
        with tf32(self.params.precision == "tf32"):
            for step, batch in enumerate(self.batches, self.epochs_done * count):
                self.optimizer.param_groups[0]["lr"] = learning_rate(self.params, step, count)
                steps.append(take_step(self.network, self.optimizer, batch, self.params))
        self.epochs_done += 1
        if self.params.weight_average:
            self._update_average(self.params.weight_average)
        table = torch.stack([loss for losses in steps for loss in losses.values()]).view(count, -1)
        return dict(zip(steps[0], table.mean(dim=0).tolist(), strict=True))

    @torch.no_grad()
    def _update_average(self, retained: float) -> None:
        share = (1 - retained) / (1 - retained**self.epochs_done)  # leaves the random start out
        for mean, latest in zip(self.result.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(latest, share)


class _Validator:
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
