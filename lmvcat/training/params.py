"""The loop's own parameters. Imports no torch, so that a study file is checked at once."""

import inspect
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, Field, PositiveFloat, model_validator

from lmvcat.contract.method import KeyedAs, Neutral, NotInKey
from lmvcat.data.scaling import Scaling
from lmvcat.settings import Settings
from lmvcat.spellings import Patience


def _known_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise ValueError(f"expected auto, cpu, cuda or cuda:N; got '{name}'.")
    return name


Rate = Annotated[float, Field(ge=0, lt=1)]
Device = Annotated[str, NotInKey, AfterValidator(_known_device)]
Precision = Annotated[Literal["auto", "float32", "tf32", "bf16"], KeyedAs("auto", "float32")]


class _OfTheLoop:
    """Marks the loop's `replay` and `compile`. A user's parameter of either name is the user's."""


Switch = Annotated[Literal["auto"] | bool, NotInKey, _OfTheLoop]
SWITCHES = ("replay", "compile")


def is_loop_switch(params: type[BaseModel], name: str) -> bool:
    return name in params.model_fields and _OfTheLoop in params.model_fields[name].metadata


def loop_setting(params: BaseModel, name: str) -> Literal["auto"] | bool:
    """Return the loop's `replay` or `compile`, or `auto` where a parameter has taken the name."""
    return getattr(params, name) if is_loop_switch(type(params), name) else "auto"


class LoopParams(Settings):
    """A subclass adds parameters, and gives these other defaults by naming them again."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """For a subclass with a `preset` parameter: what each preset changes in the defaults."""

    scaling: Scaling = "zscore"
    """How features are scaled. `power` suits histograms, and z-scores the other views."""
    mask_views: bool = True
    """If false, an absent view is a row of zeros that the model treats as present."""
    mask_labels: bool = True
    """If false, an unknown training label counts as negative."""
    view_dropout: Rate = 0.0
    """The chance of hiding a present view in training. A row always keeps one."""

    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """The update rule."""
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate."""
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` raises the learning rate over the first epoch, then lowers it to 0 by the last."""
    momentum: Rate = 0.9
    """SGD's momentum, or Adam's first beta."""
    weight_decay: float = Field(0.01, ge=0)
    """Decoupled for AdamW; an L2 penalty for Adam and SGD."""
    clip_norm: Annotated[PositiveFloat | None, Neutral(None)] = None
    """The largest norm of a step's whole gradient; null does not clip."""
    weight_average: Rate = 0.0
    """Score and keep a moving average of the weights, of which this fraction survives an epoch."""
    batch_size: int = Field(128, ge=1)
    """Rows a step."""
    shuffle: bool = True
    """Reorder the training rows every epoch."""
    epochs: int = Field(30, ge=1)
    """The most passes over the training rows."""
    keep_epoch: Literal["ap", "blend", "last"] = "ap"
    """Which epoch to keep, by validation rows. `blend` is the method's mix of AP, 1-RL and AUC."""
    patience: Patience = None
    """Stop after this many epochs without a better one; null or 0 never stops early."""

    precision: Precision = "auto"
    """The arithmetic of training steps. `auto` is TF32 on a GPU that has it, and else float32."""
    replay: Switch = "auto"
    """Record the step as a CUDA graph. `auto` does so on a GPU, for a method with `fixed_step`."""
    compile: Switch = "auto"
    """Run torch.compile on a replayed step. `auto` does so where the fit is long enough."""
    device: Device = "auto"
    """`auto` (a CUDA GPU if there is one), `cpu`, `cuda` or `cuda:N`."""

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        """Keep the limits and the description where `epochs: int = 100` changes a default."""
        super().__pydantic_init_subclass__(**keywords)
        base = next(base for base in cls.__mro__[1:] if issubclass(base, LoopParams))
        named_again = inspect.get_annotations(cls).keys() & base.model_fields.keys()
        named_again -= {name for name in SWITCHES if is_loop_switch(base, name)}
        for name in named_again:
            field, inherited = cls.model_fields[name], base.model_fields[name]
            field.description = field.description or inherited.description
            if not field.metadata and name in LoopParams.model_fields:
                field.annotation, field.metadata = inherited.annotation, inherited.metadata
        if named_again:
            cls.model_rebuild(force=True, raise_errors=False)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or "preset" not in cls.model_fields:
            return given
        preset = given.get("preset", cls.model_fields["preset"].default)
        return {**cls.presets.get(str(preset), {}), **given}
