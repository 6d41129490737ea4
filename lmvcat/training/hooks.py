"""The hooks that a torch method may override. The training loop does everything else."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel

from lmvcat.contract.method import Method, name_of
from lmvcat.settings import SettingError
from lmvcat.training.params import loop_setting

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from lmvcat.training.batch import Batch, TrainingRows

Terms = dict[str, "Tensor | tuple[float | Tensor, Tensor]"]


class Hooks(Method):
    """Only `build` has no default.

    State that lasts between steps is checkpointed if it is a buffer, or an attribute of the method
    or of a module that holds tensors, arrays, numbers or generators. It is kept with the best epoch
    and saved with the model only if it is in the network's `state_dict`.
    """

    blend: ClassVar[Mapping[str, float]] = {"ap": 0.25, "one_minus_rl": 0.25, "auc": 0.5}
    """The weights of the validation metrics under `keep_epoch: blend`."""
    smallest_batch: ClassVar[int] = 2
    """A smaller last batch joins the one before, since batch normalisation needs two rows."""
    fixed_step: ClassVar[bool] = False
    """Declares that the step has one shape, and reads nothing from Python that changes, so that a
    GPU can replay it. It holds only for the class that sets it, and not for a subclass."""

    network: Any = None
    """The module that `build` returned, on the device."""
    pretraining = False
    """True during the epochs that `pretraining_epochs` asks for."""

    @abstractmethod
    def build(self, view_dims: list[int], n_labels: int) -> "nn.Module":
        """Return a new network, for training and for opening a saved model."""

    def setup(self, train: "TrainingRows") -> None:
        """Build the network for training. Extend it to fill buffers from the training rows."""
        from lmvcat.training.weights import new_network

        build = partial(self.build, train.view_dims, train.n_labels)
        self.network = new_network(build, train.device, is_built_in(type(self)))

    def setup_fixed_step(self, train: "TrainingRows") -> None:
        """Prepare the network for padded batches. Called before each stage that is replayed."""

    def draw(self, batch: "Batch") -> Mapping[str, Any]:
        """Return the numbers and arrays that a step needs afresh, under `fixed_step`.

        It runs on the host before each step, which finds them as tensors in `batch.drawn`.
        """
        return {}

    def forward(self, batch: "Batch") -> Any:
        """Return logits, rows x labels, or an object that has them as `.logits`."""
        return self.network(batch.views, batch.view_mask)

    def losses(self, output: Any, batch: "Batch") -> Terms:
        """Return named terms, each a tensor or (weight, tensor), whose sum is minimised."""
        from lmvcat.training.terms import cross_entropy, logits_of

        return {"main_loss": cross_entropy(logits_of(output), batch.labels, batch.label_mask)}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the groups that torch's optimisers take. The schedule scales a group's `lr`."""
        return [{"params": list(self.network.parameters())}]

    def make_optimizer(self) -> "torch.optim.Optimizer":
        """Make the optimiser, at the start of pretraining and again at the start of training."""
        from lmvcat.training.weights import make_optimizer

        return make_optimizer(self.parameter_groups(), self.params)

    def pretraining_epochs(self) -> int:
        """Return the epochs of a first stage with no validation, whose lowest loss is kept."""
        return 0

    def after_step(self, batch: "Batch") -> None:
        """Update state after each step of the optimiser, without gradients, in pretraining too."""

    def after_epoch(self, train: "TrainingRows") -> None:
        """Update state after an epoch's last step, without gradients, before it is validated."""

    def idle_parameters(self) -> tuple[str, ...]:
        """Return the prefixes of the parameters that are meant to get no gradient."""
        return ()

    def prediction_batch_size(self) -> int:
        return max(self.params.batch_size, 256)


def declares_fixed_step(cls: type) -> bool:
    return vars(cls).get("fixed_step") is True


def check_replay(cls: type[Method], params: BaseModel) -> None:
    """Refuse `replay: true` for a torch method that has not declared `fixed_step`."""
    insists = issubclass(cls, Hooks) and loop_setting(params, "replay") is True
    if insists and not declares_fixed_step(cls):
        raise SettingError(
            ("replay",),
            f"{name_of(cls)} does not declare `fixed_step = True`, so its step cannot be replayed. "
            "Set replay to auto. `lmvcat-sweep try` says whether the step qualifies.",
        )


def is_built_in(cls: type) -> bool:
    return "registered_name" in vars(cls)
