"""A torch module behind the Method contract."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lmvcat.contract.method import EpochCallback, check_fit_inputs, check_overflow
from lmvcat.contract.wording import Wording
from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.errors import InputError
from lmvcat.settings import validate
from lmvcat.training.hooks import Hooks, check_replay
from lmvcat.training.params import LoopParams
from lmvcat.training.scaled import fit_scalers

if TYPE_CHECKING:
    from lmvcat.training.batch import Rows

_OPENING_ON: ContextVar[str | None] = ContextVar("opening_on", default=None)


@contextmanager
def opening_on(device: str) -> Iterator[None]:
    """Open saved models on this device and touch no other, whatever class's `load` opens them."""
    token = _OPENING_ON.set(validate(LoopParams, {"device": device}).device)
    try:
        yield
    finally:
        _OPENING_ON.reset(token)


class TorchMethod(Hooks):
    """Write `build`, and any other of the `Hooks`.

    The loop does the scaling, seeds, devices, precision, validation, the best epoch, pruning,
    divergence, checkpoints and saving.
    """

    Params: ClassVar[type[LoopParams]] = LoopParams
    holds_training_data = False
    uses_gpu = True
    uses_torch = True
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "weight_decay": {"low": 1e-4, "high": 1.0, "log": True},
        "view_dropout": {"low": 0.0, "high": 0.5},
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "no_view_mask": {"mask_views": False},
        "no_label_mask": {"mask_labels": False},
        "no_masks": {"mask_views": False, "mask_labels": False},
    }
    wording = Wording(
        ablations={
            "no_view_mask": "w/o view mask",
            "no_label_mask": "w/o label mask",
            "no_masks": "w/o both masks",
        },
        parts={"mask_labels": "Label mask", "mask_views": "View mask"},
    )

    def __init__(self, **params: Any) -> None:
        if not issubclass(self.Params, LoopParams):
            raise InputError(
                f"{type(self).__name__}.Params must be a subclass of lmvcat.TorchMethod.Params."
            )
        super().__init__(**params)
        check_replay(type(self), self.params)
        self.scalers: list[Scaler] = []
        self.epoch_kept = 0

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        from lmvcat.training.batch import Rows, TrainingRows
        from lmvcat.training.devices import choose_device, describe, seeded
        from lmvcat.training.loop import train_network
        from lmvcat.training.prediction import Validation

        check_fit_inputs(train, validation, seed)
        is_cpu_only = (
            self.params.device == "auto" and self.supervision and self.supervision.cpu_only
        )
        device = choose_device("cpu" if is_cpu_only else self.params.device)
        self.device_name = describe(device)
        self.network, self.signature = None, None
        self.scalers = fit_scalers(train, self.params.scaling)
        rng, held_out = np.random.default_rng(seed), None
        if validation is not None:
            rows = Rows(validation, self.scalers, self.params, device)
            held_out = Validation(rows, *validation.known_labels())
        try:
            with seeded(int(rng.integers(2**63)), device):
                rows = TrainingRows(train, self.scalers, self.params, device, rng)
                self.epoch_kept = train_network(self, rows, held_out, on_epoch)
        except BaseException:
            self.network = None
            raise
        self.remember(train)
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        from lmvcat.training.prediction import predict_logits, to_scores

        rows = self._rows(data)
        assert self.signature
        logits = predict_logits(self, rows, len(self.signature.label_names), self.epoch_kept)
        check_overflow(logits)
        return to_scores(logits)

    def outputs(self, data: Dataset) -> Iterator[Any]:
        """Yield what `forward` returns for `data`, a batch at a time, without gradients."""
        from lmvcat.training.prediction import outputs

        return (output for _, output in outputs(self, self._rows(data), self.epoch_kept))

    def diagnostics(self) -> dict[str, Any]:
        return {} if self.network is None else {"epoch_kept": self.epoch_kept}

    def state(self) -> dict[str, np.ndarray]:
        from lmvcat.training.weights import as_arrays

        if self.network is None:
            return {}
        arrays = {f"network.{name}": array for name, array in as_arrays(self.network).items()}
        for view, scaler in enumerate(self.scalers):
            arrays |= {f"scaler.{view}.{k}": np.asarray(a) for k, a in scaler._asdict().items()}
        return arrays | {"epoch_kept": np.array(self.epoch_kept)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        import torch

        from lmvcat.training.devices import choose_device, device_for_saved, seeded
        from lmvcat.training.weights import load_weights

        mismatch = InputError(
            "The saved weights do not fit the model's description. Copy or train the model again."
        )
        if self.signature is None:
            raise mismatch
        view_dims, n_labels = self.signature.view_dims, len(self.signature.label_names)
        with seeded(0, torch.device("cpu")):
            network = self.build(view_dims, n_labels)
        try:
            names = [name for name in state if name.startswith("network.")]
            load_weights(
                network, {n.removeprefix("network."): torch.tensor(state[n]) for n in names}
            )
            self.scalers = [
                Scaler(*(state[f"scaler.{view}.{field}"] for field in Scaler._fields))
                for view in range(len(view_dims))
            ]
            self.epoch_kept = int(state["epoch_kept"])
        except (KeyError, RuntimeError, AttributeError):  # torch's word for a wrong shape or name
            raise mismatch from None
        asked = _OPENING_ON.get()
        device = choose_device(asked) if asked else device_for_saved(self.params.device)
        self.network = network.to(device)

    def _rows(self, data: Dataset) -> "Rows":
        from lmvcat.training.batch import Rows

        self.check(data)
        return Rows(data, self.scalers, self.params, next(self.network.parameters()).device)
