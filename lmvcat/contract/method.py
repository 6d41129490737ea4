"""The contract between a learning method and everything that runs one."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

from lmvcat.contract.saved import Description, Signature, read_columns, read_model, write_model
from lmvcat.contract.source import OwnCode, own_code
from lmvcat.contract.supervision import Supervision
from lmvcat.contract.whole_fold import WholeFold
from lmvcat.contract.wording import Wording
from lmvcat.data.dataset import Dataset
from lmvcat.data.read_as import ReadAs, check_columns
from lmvcat.errors import InputError
from lmvcat.settings import Settings, validate

logger = logging.getLogger("lmvcat")

EpochCallback = Callable[[int, Mapping[str, float]], None]

# Not an attribute, since a notebook class's attributes are in its trials' keys.
_CODE: WeakKeyDictionary[type, OwnCode] = WeakKeyDictionary()


@dataclass(frozen=True)
class Neutral:
    """Marks a parameter that stays out of trial keys while it has `value`.

    Give it to every parameter added after a release, with the value that means "as before":
    `Annotated[float, Neutral(0.0)]`.
    """

    value: Any


class NotInKey:
    """Marks a parameter that does not decide the result: `Annotated[str, NotInKey]`."""


@dataclass(frozen=True)
class KeyedAs:
    """Marks a parameter whose `value` stands in trial keys as `other`."""

    value: Any
    other: Any


class CountOrFraction:
    """Marks a parameter that takes either. A search draws whole numbers for it where its range is
    written in them and passes 1."""


@dataclass(frozen=True)
class _Undeclared:
    """The value of a class attribute for a subclass that does not set it."""

    value_for: Callable[[type["Method"]], Any]

    def __get__(self, instance: object, owner: type["Method"]) -> Any:
        return self.value_for(owner)


def _by_default(value_for: Callable[[type["Method"]], Any]) -> Any:
    return _Undeclared(value_for)


class Method(ABC):
    """A way to learn labels from incomplete views.

    A subclass writes `fit` and `predict_scores`. If it keeps all that it learns in `self.arrays`,
    `save` and `load` work as they are. Results must depend only on the data that is visible, the
    parameters and the seed: never on hidden labels, absent views or global random state.
    """

    Params: ClassVar[type[BaseModel]] = Settings
    """The parameters, each with a default."""
    revision: ClassVar[int] = 1
    """Raise it when the same parameters start to give other results, so that trials run again."""
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The default ranges, written as under `search.space` in a study."""
    uses_gpu: ClassVar[bool] = False
    uses_torch: ClassVar[bool] = _by_default(lambda cls: "torch" in _code_of(cls).packages)
    """Whether a GPU must be one that torch can use. By default, whether its code imports torch."""
    epochs_parameter: ClassVar[str | None] = _by_default(
        lambda cls: "epochs" if "epochs" in cls.Params.model_fields else None
    )
    """The parameter that bounds its epochs, for progress, pruning and `refit`, or None."""
    reports_epochs: ClassVar[bool] = True
    """Whether `fit` calls `on_epoch`. If not, its searches prune nothing."""
    can_be_saved: ClassVar[bool] = True
    """Whether it leaves a model that scores other rows, as `keep_models` and `refit` need."""
    holds_training_data: ClassVar[bool] = True
    """Whether a saved model may hold training rows or their labels, as a kernel method's does. If
    so, it goes to no remote MLflow unless the study asks."""
    needs_test_features: ClassVar[bool] = False
    """If so, a study calls `score_fold` in place of `fit` and `predict_scores`."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named overrides that a study can list under `ablations`."""
    depends_on: ClassVar[Sequence[str]] = ()
    """Files and folders, from its module's folder, that it reads through compiled code or another
    process. A study sees the files that Python opens by itself."""
    title: ClassVar[str] = ""
    """The name in tables, where it differs from the name in a study."""
    wording: ClassVar[Wording] = Wording()
    """The names of its ablations and parts in the report."""
    registered_name: ClassVar[str]
    """A built-in method's name in the registry. Subclasses do not inherit it."""

    signature: Signature | None = None
    """The shape of the training data, once `remember` has seen it."""
    read_as: ReadAs = ReadAs()
    """How the training data was read, once `remember` has seen it."""
    device_name: str = "cpu"
    """Where the last `fit` ran."""
    ran_with: Mapping[str, Any] = {}
    """The `precision`, `replay` and `compile` that the last `fit` really used, if it has them."""
    supervision: Supervision | None = None
    """Set by a study before `fit`, for checkpoints and for `lmvcat-sweep try`."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        _CODE[cls] = own_code(cls)  # now, since its files may be edited while it trains

    def __init__(self, **params: Any) -> None:
        self.params: Any = validate(self.Params, params)
        self.arrays: dict[str, np.ndarray] = {}

    @classmethod
    def default_space(cls, params: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        """Return `search_space`. Override it where a range depends on a study's parameters."""
        return cls.search_space

    @classmethod
    def chooses_by_default_metric(cls, params: Mapping[str, Any]) -> bool:
        """Whether `fit` picks among its rounds by `default_metric`, also with a single label."""
        return False

    @classmethod
    def check_size(cls, rows: int, features: int, labels: int) -> None:
        """Raise InputError for training data past its limits. A study asks before it starts."""
        return

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        """Return the versions of the libraries that do its learning, by pip's names."""
        return {}

    @abstractmethod
    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        """Learn from `train`, afresh. `validation` may choose an epoch, but is never learned from.

        An iterative method calls `on_epoch(epoch, values)` with epochs 1, 2, ... The values are
        validation metrics under their keys (`ap`, ...), and anything else worth a curve (`loss`).
        The call raises to stop a pruned trial, so let its exceptions through. Raise
        `DivergedError` on NaN or infinity.
        """

    @abstractmethod
    def predict_scores(self, data: Dataset) -> np.ndarray:
        """Return scores in [0, 1], rows x labels, with 0.5 as the threshold. Never read labels."""

    def score_fold(self, fold: WholeFold, seed: int) -> Callable[[np.ndarray], np.ndarray]:
        """Learn from a whole fold. Returns a function from row numbers to those rows' scores."""
        raise InputError(
            f"{name_of(type(self))} needs test features, so it must define score_fold."
        )

    def diagnostics(self) -> dict[str, Any]:
        """Return small JSON values for the record. Reports use `epoch_kept` and `view_weights`."""
        return {}

    def remember(self, train: Dataset) -> None:
        """Note the training data's shape, names and columns, for `check` and for saved models."""
        self.signature, self.read_as = Signature.of(train), train.read_as

    def check(self, data: Dataset) -> None:
        """Refuse to predict before `fit`, or for views unlike those of the training data."""
        if self.signature is None:
            raise InputError("This model is not trained yet; call fit first.")
        if data.view_dims != self.signature.view_dims:
            raise InputError(
                f"The model was trained on views of {self.signature.view_dims} features, but this "
                f"data has {data.view_dims}. Give the same views in the same order."
            )
        check_columns(self.read_as, self.signature.view_names, data.read_as, data.view_names)
        if self.read_as.zero_rows == "missing" and data.read_as.zero_rows is None:
            views = zip(data.views, data.view_mask.T, strict=True)
            if any((present & ~view.any(axis=1)).any() for view, present in views):
                logger.warning(
                    "The model was trained with zero_rows=missing, but here a view's all-zero rows "
                    "count as data. Read it with lmvcat.load_dataset(path, like=model)."
                )

    def state(self) -> dict[str, np.ndarray]:
        """Return all that was learned. Override it and `restore` if that is not `self.arrays`."""
        return self.arrays

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.arrays = state

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model into the folder `path`. Nothing is pickled."""
        state = self.state()
        if not state:
            raise InputError(
                f"{type(self).__name__} has nothing to save. Call fit first, and have it keep "
                "what it learns in self.arrays."
            )
        description = Description(
            method=name_of(type(self)),
            revision=self.revision,
            params=self.params.model_dump(mode="json"),
            signature=self.signature,
            code_digest=_code_of(type(self)).digest,
            versions=self.library_versions(),
            holds_training_data=self.holds_training_data,
        )
        write_model(Path(path), description, state, self.read_as)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a folder that `save` wrote."""
        description, state = read_model(Path(path))
        saved_by = description.method
        # A user's class may have moved since, so only registered names can be told apart.
        if ":" not in saved_by and saved_by not in map(name_of, cls.__mro__):
            raise InputError(f"{path} holds a '{saved_by}' model, not a '{name_of(cls)}' one.")
        # A subclass's revision says nothing about a model that its base class saved.
        author = next((c for c in cls.__mro__ if name_of(c) == saved_by), cls)
        revision = getattr(author, "revision", cls.revision)
        if description.revision != revision:
            logger.warning(
                "%s was saved by revision %d of '%s', and this is revision %d, so its scores may "
                "differ. Train it again, or open it with the code that saved it.",
                *(path, description.revision, saved_by, revision),
            )
        if description.code_digest not in (None, _code_of(author).digest):
            logger.warning(
                "%s was saved by other code than '%s' and the modules that it imports now hold, so "
                "its scores may be wrong. Train it again, or open it with the code that saved it. "
                "A study keeps that under code/ in its folder: run from that copy's folder.",
                *(path, name_of(author)),
            )
        model = cls(**description.params)
        model.signature, model.read_as = description.signature, read_columns(Path(path))
        model.restore(state)
        return model


def check_fit_inputs(train: Dataset, validation: Dataset | None, seed: int) -> None:
    """Refuse rows with no known label, a negative seed, and validation rows of another shape."""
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


def check_overflow(values: np.ndarray, first_row: int = 0) -> None:
    """Refuse the first new row for which a model computed NaN or infinity."""
    is_finite = np.isfinite(values).all(axis=1)
    if not is_finite.all():
        raise InputError(
            f"Row {first_row + is_finite.argmin() + 1} overflows the model: its features lie far "
            "outside those of the training rows. Check their units."
        )


def _code_of(method: type) -> OwnCode:
    return _CODE.get(method, OwnCode())


def name_of(method: type) -> str:
    """Return the name under which the registry finds this class."""
    return vars(method).get("registered_name") or f"{method.__module__}:{method.__qualname__}"


def deciding_params(params: BaseModel) -> dict[str, Any]:
    """Return the parameters that go into a trial's key."""
    values = params.model_dump(mode="json")
    for name, field in type(params).model_fields.items():
        for mark in field.metadata:
            if isinstance(mark, KeyedAs) and values.get(name) == mark.value:
                values[name] = mark.other
        if NotInKey in field.metadata or Neutral(values.get(name)) in field.metadata:
            values.pop(name, None)
    return values
