"""The keys of a study file that name its data, its conditions and its folds."""

import math
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    Tag,
    model_validator,
)

from lmvcat.data.folds import Condition
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.splits import BY_TRAIN_RATIO, Split
from lmvcat.settings import SettingError
from orchestrator.study.values import (
    MAX_TRIALS,
    FoldCount,
    Label,
    OneOrMany,
    Params,
    Ratio,
    Section,
    Text,
    any_case,
    by_mapping,
    listed,
)

MAX_REPEATS = 100


class ConditionGrid(Section):
    """Missing ratios and a training ratio. Lists of values make a grid."""

    view_missing: OneOrMany[Ratio] = 0.0
    """The fraction of each view's rows to hide, in every part of a fold."""
    label_missing: OneOrMany[Ratio] = 0.0
    """The fraction of each label's training positives and negatives to hide. Of classes, whole
    rows are hidden."""
    train_ratio: OneOrMany[Ratio] = 0.7
    """The fraction of rows to train on. Not with the splits `kfold` and `given`."""
    validation_ratio: OneOrMany[Ratio] | None = None
    """The fraction of all rows to validate on. Default: half of those that do not train, or 0.15
    with the splits `kfold` and `given`."""
    test_view_missing: OneOrMany[Ratio] | None = None
    """Replaces view_missing for the test rows alone."""
    label_noise: OneOrMany[Ratio] | None = None
    """The fraction of each label's known training positives that turn negative. As many negatives
    turn positive."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for name in ("train_ratio", "validation_ratio"):
            if 0 in listed(getattr(self, name)):
                raise SettingError((name,), "must be above 0.")
        if math.prod(map(len, self._axes())) > MAX_TRIALS:
            raise ValueError(f"this grid has over {MAX_TRIALS:,} conditions; list fewer values.")
        return self

    def _axes(self) -> list[list[Any]]:
        return [listed(getattr(self, name)) for name in vars(Condition())]

    def expand(self, split: Split = "random") -> list[Condition]:
        conditions = [Condition(*values) for values in product(*self._axes())]
        return [c if split in BY_TRAIN_RATIO else replace(c, train_ratio=None) for c in conditions]


class Only(Section):
    """Limits something to some data sets and conditions. A key that is left out matches all."""

    dataset: OneOrMany[Text] | None = None
    view_missing: OneOrMany[Ratio] | None = None
    label_missing: OneOrMany[Ratio] | None = None
    train_ratio: OneOrMany[Ratio] | None = None
    validation_ratio: OneOrMany[Ratio] | None = None
    test_view_missing: OneOrMany[Ratio] | None = None
    label_noise: OneOrMany[Ratio] | None = None

    def matches(self, dataset: str, condition: Condition) -> bool:
        if self.dataset and dataset.lower() not in [name.lower() for name in listed(self.dataset)]:
            return False
        wanted = {name: getattr(self, name) for name in vars(condition)}
        return all(v is None or condition.value(k) in listed(v) for k, v in wanted.items())


class FoldSpec(Section):
    """How the folds are drawn, or a file that holds them."""

    file: Text | None = None
    """Folds in the community's format. The file also sets the condition."""
    count: FoldCount | None = None
    """How many folds. Default: 5, or all of a file's."""
    split: Annotated[Split, any_case] = "random"
    """`holdout` gives all folds the same validation rows, and is the default where one search or
    `params_from` serves them all. `kfold` tests each row once, and `given` the data's test rows."""
    repeats: Annotated[int, Field(strict=True, ge=1, le=MAX_REPEATS)] = 1
    """Each fold trains with this many seeds, and its score is their mean. Searches use one."""
    masks: Text | None = None
    """module:function, where function(data, condition, rng) returns (view_mask, label_mask)."""
    stratify: bool = False
    """Gives each part its share of every class, or of each row's rarest label."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.file and (self.masks or self.stratify or self.split != "random"):
            key = "masks" if self.masks else "stratify" if self.stratify else "split"
            raise SettingError(
                (key,), "a fold file fixes the rows and masks. Drop this, or `file`."
            )
        if self.split == "kfold" and self.count == 1:
            raise SettingError(("count",), "kfold needs 2 folds or more.")
        return self

    @property
    def tests_validation_rows(self) -> bool:
        """Whether one fold's validation rows can be another's test rows."""
        return bool(self.file) or self.split in ("random", "kfold")

    def is_searched_per_fold(self, written: bool | None) -> bool:
        """Resolve `per_fold`. The search of a single fold is its own already."""
        return self.tests_validation_rows and self.count != 1 if written is None else written


Folds = Annotated[
    Annotated[FoldCount, Tag("<plain>")] | Annotated[FoldSpec, Tag("<keys>")], by_mapping
]


class DatasetSpec(ReaderOptions, Section):
    """A data set, with options for its reader and settings of its own."""

    path: Text
    """A file, a folder, or a built-in name."""
    name: Label | None = None
    """Its name in tables and in `only`. Default: the file's stem."""
    params: Params = Field(default_factory=dict)
    """Overrides the study's `params` for this data set."""
    conditions: OneOrMany[ConditionGrid] | None = None
    """Replaces the study's `conditions` for this data set."""
    folds: Folds | None = None
    """Replaces the study's `folds` for this data set."""

    _masks: Any = None  # the function that its folds name, loaded
    _data: Any = None  # a Dataset that was given from Python, in place of a file

    @property
    def data(self) -> Any:
        return self._data

    @property
    def masks(self) -> Any:
        return self._masks

    def holding(self, data: Any, masks: Any = None) -> Self:
        held = self.model_copy()
        held._data, held._masks = data, masks
        return held

    def options(self) -> dict[str, Any]:
        return self.model_dump(include=set(ReaderOptions.model_fields), exclude_none=True)
