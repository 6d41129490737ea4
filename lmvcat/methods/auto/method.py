"""`auto` behind the Method contract."""

import copy
import json
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PositiveInt

from lmvcat.contract.ensemble import Composite
from lmvcat.contract.method import EpochCallback, Neutral, check_fit_inputs
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset
from lmvcat.methods.auto.members import check_size, choose_members
from lmvcat.methods.auto.stacking import Stack
from lmvcat.methods.auto.training import Bagged, Training, as_array, from_arrays, to_arrays, under
from lmvcat.methods.estimator.libraries import versions_of
from lmvcat.settings import Settings
from lmvcat.training.params import Device, Precision, Switch


class AutoParams(Settings):
    networks: bool | None = None
    """Whether LMVCAT and SIP are among the members; null leaves it to the number of rows."""
    sized_for: Annotated[PositiveInt | None, Neutral(None)] = None
    """The number of rows that decides the members; null is that of the training rows."""
    device: Device = "auto"
    """Where the networks train: `auto` (a CUDA GPU if there is one), `cpu`, `cuda` or `cuda:N`."""
    precision: Annotated[Precision, Neutral("float32")] = "auto"
    """The arithmetic of the networks' training steps."""
    replay: Switch = "auto"
    """Whether the networks' steps are recorded as CUDA graphs."""
    compile: Switch = "auto"
    """Whether torch.compile runs on those steps."""


class Auto(Composite):
    """Varied methods in bags, weighed and calibrated on their out-of-fold scores."""

    registered_name = "auto"
    title = "Auto"
    Params = AutoParams
    uses_gpu = True
    uses_torch = True
    reports_epochs = False

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._found: dict[str, Any] = {}

    @classmethod
    def check_size(cls, rows: int, features: int, labels: int) -> None:
        check_size(rows, features, labels)

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        return versions_of({"sklearn"})

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        check_fit_inputs(train, None, seed)
        check_size(len(train), sum(train.view_dims), train.n_labels)
        supervision, device = self.supervision or Supervision(), self.params.device
        device = "cpu" if device == "auto" and supervision.cpu_only else device
        self.signature, self.arrays = None, {}
        loop = self.params.model_dump(exclude={"networks", "sized_for"}) | {"device": device}
        line_up = choose_members(
            train, self.params.sized_for or len(train), self.params.networks, loop
        )
        training = Training(_unnamed(train), line_up, seed, supervision)
        stack = training.run()
        labels = [member.label for member in training.trained]
        self._found = {
            "bags": len(training.bags),
            "member_weights": dict(zip(labels, stack.weights.tolist(), strict=True)),
            "diverged": training.diverged,
        }
        models = [model for member in training.trained for model in member.models]
        self.device_name = min({model.device_name for model in models} - {"cpu"}, default="cpu")
        self.ran_with = {name: value for model in models for name, value in model.ran_with.items()}
        used = np.flatnonzero(stack.weights)
        stack = stack._replace(calibrations=stack.calibrations[used], weights=stack.weights[used])
        self._take(stack, [training.trained[number] for number in used.tolist()])
        self.arrays = to_arrays(self._bagged) | {"diagnostics": as_array(self._found)}
        self.arrays |= {f"stack.{name}": array for name, array in stack._asdict().items()}
        self.remember(train)
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        rows = _unnamed(data)
        return self._stack.probabilities(member.scores(rows) for member in self._bagged)

    def diagnostics(self) -> dict[str, Any]:
        return self._found

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.arrays = state
        self._take(Stack(**under("stack.", state)), from_arrays(state, self.signature))
        self._found = json.loads(state["diagnostics"].tobytes())

    def _take(self, stack: Stack, bagged: list[Bagged]) -> None:
        self._stack, self._bagged = stack, bagged
        self.members = [model for member in bagged for model in member.models]


def _unnamed(data: Dataset) -> Dataset:
    """Drop the columns' names, which `auto` checks once for all its members."""
    rows = copy.copy(data)
    rows.read_as = data.read_as.model_copy(update={"features": {}, "zero_rows": None})
    return rows
