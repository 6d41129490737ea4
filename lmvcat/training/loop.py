"""The training loop, and the choice of the best epoch."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmvcat.contract.method import EpochCallback, name_of
from lmvcat.contract.supervision import Supervision
from lmvcat.errors import DivergedError, FalseDeclarationError
from lmvcat.training.batch import TrainingRows
from lmvcat.training.checkpoints import Checkpoints
from lmvcat.training.declaration import why_not_fixed
from lmvcat.training.devices import tf32
from lmvcat.training.hooks import Hooks, declares_fixed_step, is_built_in
from lmvcat.training.mistakes import Inspector
from lmvcat.training.params import loop_setting
from lmvcat.training.prediction import Validation, device_logits
from lmvcat.training.replay import Replay, give_up_replay
from lmvcat.training.step import Rates, packed_steps
from lmvcat.training.weights import cosine_rate, load_weights, set_buffer

logger = logging.getLogger("lmvcat")

_REHEARSED_EPOCHS = 2  # the first pays for memory and kernels, so the second is timed
_ADVICE = (
    "{}: its step has one shape, so a GPU could replay it, which is much faster. Add "
    "`fixed_step = True` to the class, unless the step changes later in training."
)


@dataclass
class Progress:
    """How far a stage has got."""

    history: list[dict[str, float]] = field(default_factory=list)  # what each epoch reported
    best_epoch: int = 0
    best_merit: float = -math.inf
    best_weights: dict[str, Any] = field(default_factory=dict)


def train_network(
    method: Hooks,
    train: TrainingRows,
    validation: Validation | None,
    on_epoch: EpochCallback | None,
) -> int:
    """Leave `method.network` as it was after the best epoch, and return that epoch's number."""
    plan_steps(method, train)
    method.setup(train)
    checkpoints = Checkpoints(method, train)
    epochs = method.pretraining_epochs()
    if epochs and not checkpoints.is_past_pretraining:
        method.pretraining = True
        try:
            Trainer(method, train, None, epochs).run(checkpoints, None)
        finally:
            method.pretraining = False
    return Trainer(method, train, validation, method.params.epochs).run(checkpoints, on_epoch)


def plan_steps(method: Hooks, train: TrainingRows) -> None:
    """Note in `ran_with` how the steps should run. A stage corrects it where they cannot."""
    replays = loop_setting(method.params, "replay")
    if replays == "auto":
        replays = train.device.type == "cuda" and declares_fixed_step(type(method))
    if loop_setting(method.params, "compile") is True and not replays:
        logger.warning(
            "%s: compile has no effect here, since its step is not replayed.", name_of(type(method))
        )
    replays = replays and (not method.supervision or method.supervision.may_replay)
    method.ran_with = {"precision": train.precision, "replay": replays, "compile": False}


class Trainer:
    """One stage. `result` is the network to score: the one trained, or its moving average."""

    def __init__(
        self, method: Hooks, train: TrainingRows, validation: Validation | None, epochs: int
    ) -> None:
        self.method, self.train, self.validation, self.epochs = method, train, validation, epochs
        self.optimizer = method.make_optimizer()
        self._rates = [group["lr"] for group in self.optimizer.param_groups]
        is_averaged = method.params.weight_average and not method.pretraining
        self.result = copy.deepcopy(method.network) if is_averaged else method.network
        self.progress = Progress()
        self._supervision = method.supervision or Supervision()
        self._steps = len(train.cuts(method.smallest_batch))
        self._seconds_cut = 0.0  # from the last epoch, by a rehearsal
        is_users = not is_built_in(type(method))
        self._inspector = Inspector(method) if is_users and not method.pretraining else None
        self._replay: Replay | None = None

    def run(self, checkpoints: Checkpoints, on_epoch: EpochCallback | None) -> int:
        if saved := checkpoints.resume(self.optimizer, self.result):
            self.progress = Progress(**saved)
        self.choose_steps()
        history, report = self.progress.history, on_epoch or (lambda epoch, values: None)
        for epoch, values in enumerate(history, 1):
            report(epoch, dict(values))
        while not self._is_over():
            began = time.monotonic()
            history.append(self._train_and_validate(len(history) + 1))
            report(len(history), dict(history[-1]))
            if self._supervision.rehearsal_seconds and self._end_rehearsal(began):
                break
            if not self._is_over():
                checkpoints.save_if_due(self.optimizer, self.result, vars(self.progress))
        if self._inspector:
            self._inspector.report_weights_outside()
        best = self.progress.best_epoch
        if best < len(history):
            load_weights(self.result, self.progress.best_weights)
        self.method.network = self.result
        # A loss shows a bad step only one step later, so the last one needs its own check.
        sums = [weight.detach().sum().abs().cpu() for weight in self.result.parameters()]
        _require_finite(np.array([float(total) for total in sums]), best)
        return best

    def choose_steps(self) -> None:
        """Set up the replay of this stage, if the method asks for one and its step qualifies."""
        method, supervision = self.method, self._supervision
        replays, name = method.ran_with.get("replay"), name_of(type(method))
        if not is_built_in(type(method)) and (replays or supervision.tests_fixed_step):
            # A replayed step cannot be inspected, so these steps are.
            inspector = self._inspector if replays else None
            reason = why_not_fixed(method, self.train, self.optimizer, inspector)
            if not declares_fixed_step(type(method)):
                is_first_stage = method.pretraining or not method.pretraining_epochs()
                qualifies = not reason and (is_first_stage or supervision.advice)
                supervision.advice = _ADVICE.format(name) if qualifies else None
            elif reason and supervision.tests_fixed_step:
                raise FalseDeclarationError(f"{name} declares fixed_step, but its step {reason}.")
            elif reason:
                give_up_replay(method, reason)
        if method.ran_with.get("replay"):
            method.setup_fixed_step(self.train)
            self._replay = Replay(method, self.train, self.optimizer, self.epochs)

    def run_epoch(self, epoch: int, inspector: Inspector | None = None) -> dict[str, float]:
        """Return the mean of each loss over the epoch's steps, read from the device in one go."""
        method, began = self.method, time.monotonic()
        method.network.train()
        batches = enumerate(self.train.batches(epoch, method.smallest_batch))
        steps = ((batch, self._rates_at(epoch, step)) for step, batch in batches)
        if self._replay and method.ran_with["replay"]:
            taken = self._replay.epoch(steps, is_first=epoch == 1)
        else:
            taken = packed_steps(method, self.optimizer, steps, inspector)
        curves: dict[str, list[Tensor]] = defaultdict(list)
        limit = (self._supervision.rehearsal_seconds or math.inf) / _REHEARSED_EPOCHS
        # bf16 leaves some products in float32, and those may as well use TF32.
        with tf32(self.train.precision != "float32"), torch.enable_grad(), closing(taken):
            for losses in taken:
                for name, loss in losses.items():
                    curves[name].append(loss)
                if time.monotonic() - began > limit:
                    break
        means = [torch.stack(losses).mean().to(self.train.device) for losses in curves.values()]
        values = dict(zip(curves, torch.stack(means).tolist(), strict=True))
        self._seconds_cut = (time.monotonic() - began) * (self._steps / len(curves["loss"]) - 1)
        return values

    def _rates_at(self, epoch: int, step: int) -> Rates:
        if self.method.params.schedule == "constant":
            return None
        step += (epoch - 1) * self._steps
        return [cosine_rate(rate, step, self._steps, self.epochs) for rate in self._rates]

    def _train_and_validate(self, epoch: int) -> dict[str, float]:
        method, progress = self.method, self.progress
        inspector = self._inspector if epoch == 1 else None
        values = self.run_epoch(epoch, inspector)
        _require_finite(np.array(list(values.values())), epoch)
        with torch.no_grad():
            method.after_epoch(self.train)
        if inspector:
            inspector.report(self.train)
        if self.result is not method.network:
            self._update_average(method.params.weight_average, epoch)
        if self.validation:
            with self._scoring():
                logits = device_logits(method, self.validation.rows, self.train.n_labels, epoch)
            _require_finite(logits.abs().max().cpu().numpy(), epoch)
            values = self.validation.metrics(logits) | values
        merit = self._merit(values)
        if merit is None:
            progress.best_epoch = epoch
        elif merit > progress.best_merit:
            progress.best_epoch, progress.best_merit = epoch, merit
            progress.best_weights = {
                name: weight.clone() if isinstance(weight, Tensor) else copy.deepcopy(weight)
                for name, weight in self.result.state_dict().items()
            }
        return values

    def _merit(self, values: Mapping[str, float]) -> float | None:
        """Score an epoch, higher being better. Return None where the last epoch is kept."""
        method = self.method
        if method.pretraining:
            return -values["loss"]
        # Ranking metrics say nothing about a single label.
        if not self.validation or method.params.keep_epoch == "last" or self.train.n_labels == 1:
            return None
        if method.params.keep_epoch == "ap":
            return values["ap"]
        return float(np.nansum([weight * values[name] for name, weight in method.blend.items()]))

    def _is_over(self) -> bool:
        done = len(self.progress.history)
        patience = None if self.method.pretraining else self.method.params.patience
        return done >= self.epochs or done - self.progress.best_epoch >= (patience or math.inf)

    def _end_rehearsal(self, began: float) -> bool:
        done = len(self.progress.history)
        if done < min(_REHEARSED_EPOCHS, self.epochs):
            return False
        rest = (self.epochs - done) * (time.monotonic() - began) + self.epochs * self._seconds_cut
        self._supervision.seconds_skipped = (self._supervision.seconds_skipped or 0) + rest
        return True

    @contextmanager
    def _scoring(self) -> Iterator[None]:
        trained, self.method.network = self.method.network, self.result
        try:
            yield
        finally:
            self.method.network = trained

    @torch.no_grad()
    def _update_average(self, retained: float, epoch: int) -> None:
        network = self.method.network
        fraction = (1 - retained) / (1 - retained**epoch)  # leaves the random start out
        for mean, latest in zip(self.result.parameters(), network.parameters(), strict=True):
            mean.lerp_(latest, fraction)
        for name, buffer in network.named_buffers():
            set_buffer(self.result, name, buffer.clone())


def _require_finite(values: np.ndarray, epoch: int) -> None:
    if not np.isfinite(values).all():
        raise DivergedError(
            f"Training reached NaN or infinity in epoch {epoch}. Lower learning_rate or the "
            "weights of the losses, set clip_norm, or scale the features."
        )
