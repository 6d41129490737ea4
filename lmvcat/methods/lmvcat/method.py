"""LMVCAT behind the Method contract. Torch is imported only when a model is trained or opened."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lmvcat.contract.method import EpochCallback, Method
from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import Scaler
from lmvcat.errors import InputError
from lmvcat.methods.lmvcat.params import Params

if TYPE_CHECKING:
    from lmvcat.methods.lmvcat.network import Network

# Each also pins the weights that it leaves without effect, so that no search wastes trials on them.
_NO_CFORMER = {"cformer_layers": 0, "beta": 0.0}
_NO_GRAPH_LOSS = {"alpha": 0.0}
_NO_ADAPTIVE_FUSION = {"gamma": 0.0}


class LMVCAT(Method):
    """Label-guided masked view- and category-aware transformers (Liu et al., AAAI 2023)."""

    registered_name = "lmvcat"
    Params = Params
    title = "LMVCAT"
    uses_gpu = True
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "alpha": {"low": 1e-2, "high": 100.0, "log": True},
        "beta": {"low": 1e-3, "high": 1.0, "log": True},
        "gamma": {"choices": [1, 2, 3, 4]},
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "no_cformer": _NO_CFORMER,
        "no_graph_loss": _NO_GRAPH_LOSS,
        "no_adaptive_fusion": _NO_ADAPTIVE_FUSION,
        "no_view_mask": {"mask_views": False},
        "no_label_mask": {"mask_labels": False},
        "no_masks": {"mask_views": False, "mask_labels": False},
        "vformer_only": {**_NO_CFORMER, **_NO_GRAPH_LOSS, **_NO_ADAPTIVE_FUSION},
        "vformer_fusion": {**_NO_CFORMER, **_NO_GRAPH_LOSS},
    }

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.network: Network | None = None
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
        from lmvcat.methods.lmvcat.devices import choose_device, describe
        from lmvcat.methods.lmvcat.training import train_network

        _check_fit_inputs(train, validation, seed)
        device = choose_device(self.params.device)
        self.device_name = describe(device)
        self.network, self.signature = None, None
        self.scalers = [
            Scaler.fit(view[has_view], self.params.scaling)
            for view, has_view in zip(train.views, train.view_mask.T, strict=True)
        ]
        self.network, self.epoch_kept = train_network(
            train, validation, self.scalers, self.params, device, seed, on_epoch
        )
        self.remember(train)
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        from lmvcat.methods.lmvcat.batches import Features
        from lmvcat.methods.lmvcat.prediction import predict_logits, to_scores

        self.check(data)
        assert self.network is not None
        device = self.network.head.weight.device
        features = Features(data, self.scalers, self.params.mask_views, device)
        logits = predict_logits(self.network, features)
        if not (finite := np.isfinite(logits).all(axis=1)).all():
            raise InputError(
                f"Row {finite.argmin() + 1} overflows the model: its features lie far outside "
                "those of the training rows. Check their units."
            )
        return to_scores(logits)

    def diagnostics(self) -> dict[str, Any]:
        if self.network is None:
            return {}
        shares = self.network.fusion.exponents().softmax(dim=0)  # in a row that has every view
        return {"epoch_kept": self.epoch_kept, "view_weights": shares.tolist()}

    def state(self) -> dict[str, np.ndarray]:
        if self.network is None:
            return {}
        arrays = {
            f"network.{name}": w.cpu().numpy() for name, w in self.network.state_dict().items()
        }
        for view, scaler in enumerate(self.scalers):
            arrays |= {f"scaler.{view}.{k}": np.asarray(a) for k, a in scaler._asdict().items()}
        return arrays | {"epoch_kept": np.array(self.epoch_kept)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        import torch

        from lmvcat.methods.lmvcat.devices import choose_device, is_available, seeded
        from lmvcat.methods.lmvcat.network import Network

        mismatch = InputError(
            "The saved weights do not fit the model's description. Copy or train the model again."
        )
        if self.signature is None:
            raise mismatch
        view_dims, n_labels = self.signature.view_dims, len(self.signature.label_names)
        with seeded(0, torch.device("cpu")):
            network = Network(view_dims, n_labels, self.params)
        try:
            network.load_state_dict(
                {name: torch.tensor(state[f"network.{name}"]) for name in network.state_dict()}
            )
            self.scalers = [
                Scaler(*(state[f"scaler.{view}.{field}"] for field in Scaler._fields))
                for view in range(len(view_dims))
            ]
            self.epoch_kept = int(state["epoch_kept"])
        except (KeyError, RuntimeError):  # torch reports a wrong shape as a RuntimeError
            raise mismatch from None
        # A model trained on a GPU must open on a laptop.
        name = self.params.device if is_available(self.params.device) else "auto"
        self.network = network.to(choose_device(name))


def _check_fit_inputs(train: Dataset, validation: Dataset | None, seed: int) -> None:
    train.known_labels()
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    if validation is None:
        return
    validation.known_labels()
    if (validation.view_dims, validation.n_labels) != (train.view_dims, train.n_labels):
        raise InputError(
            f"The validation rows, {validation}, need the views and labels of the training rows, "
            f"{train}. Cut both from one data set."
        )
