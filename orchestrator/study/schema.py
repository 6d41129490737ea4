"""The keys of a study file. Their descriptions also go into the JSON Schema for editors."""

import math
import re
import unicodedata
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from lmvcat.data.folds import DEFAULT_COUNT, Condition
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.splits import Split
from lmvcat.settings import UNKNOWN_KEY, SettingError, Settings, suggest
from lmvcat.spellings import from_percent

MAX_TRIALS = 100_000
MAX_FOLDS = 1_000
RATIOS = ("view_missing", "label_missing")

T = TypeVar("T")


def listed(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def _share(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(
            f"expected a fraction from 0 to below 1, such as 0.5 or 50%; got {value:g}."
        )
    return value + 0.0  # -0.0 would hash differently


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _label(value: str) -> str:
    has_controls = any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in value)
    if not value.strip() or len(value) > 100 or has_controls:
        raise ValueError("a name needs 1 to 100 characters on one line, with no control codes.")
    return value


def folder_name(value: str) -> str:
    reserved = re.match(r"mlflow\.db|mlartifacts$", value, re.IGNORECASE)
    if reserved or re.search(r"[/\\]|^\.", _label(value)) or len(value.encode()) > 200:
        raise ValueError(
            f"'{value}' cannot name a folder under --out. Choose a short name with no slash and no "
            "leading dot, other than mlflow.db and mlartifacts."
        )
    return value


_lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Ratio = Annotated[
    float,
    Field(strict=True),
    BeforeValidator(from_percent),
    AfterValidator(_share),
    WithJsonSchema(
        {"type": ["number", "string"], "minimum": 0, "exclusiveMaximum": 1, "pattern": "%$"}
    ),
]
Count = Annotated[int, Field(strict=True, ge=1)]
FoldCount = Annotated[Count, Field(le=MAX_FOLDS)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Label = Annotated[Text, AfterValidator(_label)]
FolderName = Annotated[Text, AfterValidator(folder_name)]
Params = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Metric = Literal[
    "ap",
    "one_minus_rl",
    "auc",
    "one_minus_hl",
    "one_minus_oe",
    "one_minus_cov",
    "macro_auc",
    "macro_f1",
    "micro_f1",
]

# The form of a value picks its type, so that a fault is reported against that form alone.
_by_list = Discriminator(lambda value: "<many>" if isinstance(value, list) else "<one>")
_by_mapping = Discriminator(lambda v: "<keys>" if isinstance(v, dict | Settings) else "<plain>")
OneOrMany = Annotated[
    Annotated[T, Tag("<one>")] | Annotated[list[T], Field(min_length=1), Tag("<many>")], _by_list
]
NameOr = Annotated[Annotated[Text, Tag("<plain>")] | Annotated[T, Tag("<keys>")], _by_mapping]
Labelled = Annotated[
    Annotated[NameOr[dict[Label, T | None]], Tag("<one>")]
    | Annotated[list[NameOr[dict[Label, T | None]]], Tag("<many>")],
    _by_list,
]


class Section(Settings):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict | cls):
            raise ValueError(f"expected keys and values ({', '.join(cls.model_fields)}).")
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise SettingError((key,), f"{UNKNOWN_KEY} {suggest(key, cls.model_fields)}")
        return values


class ConditionGrid(Section):
    """Missing ratios and a training ratio. Lists of values make a grid."""

    view_missing: OneOrMany[Ratio] = 0.0
    """The fraction of each view's rows to hide, in every part of a fold."""
    label_missing: OneOrMany[Ratio] = 0.0
    """The fraction of each label's training positives and negatives to hide."""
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
        return [c if split == "random" else replace(c, train_ratio=None) for c in conditions]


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
    split: Annotated[Split, _lower] = "random"
    """With `kfold` each row is tested once. `given` tests on the data's own test rows."""
    masks: Text | None = None
    """module:function, where function(data, condition, rng) returns (view_mask, label_mask)."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.file and (self.masks or self.split != "random"):
            key = "masks" if self.masks else "split"
            raise SettingError(
                (key,), "a fold file fixes the rows and masks. Drop this, or `file`."
            )
        if self.split == "kfold" and self.count == 1:
            raise SettingError(("count",), "kfold needs 2 folds or more.")
        return self


Folds = Annotated[
    Annotated[FoldCount, Tag("<plain>")] | Annotated[FoldSpec, Tag("<keys>")], _by_mapping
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


Bound = Annotated[float, Field(strict=True), BeforeValidator(from_percent)]


class Range(Section):
    """One dimension of a search: `low` and `high`, or `choices`."""

    low: Bound | None = None
    high: Bound | None = None
    log: bool = False
    """Draw evenly in the logarithm."""
    step: Annotated[Bound, Field(gt=0)] | None = None
    choices: Annotated[list[Any], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.choices is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("give either choices or a range (low, high), not both.")
        elif self.low is None or self.high is None:
            raise ValueError("give both low and high, or choices.")
        elif self.low >= self.high:
            raise ValueError(
                f"the range from {self.low:g} to {self.high:g} is empty. Put low below high, "
                "or set one value under params."
            )
        elif self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("log needs a low above 0, and no step.")
        return self


def _as_choices(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError(f"write {{choices: {value}}}, or {{low: ..., high: ...}} for a range.")
    return value


Ranges = Annotated[dict[str, Annotated[Range, BeforeValidator(_as_choices)]], Field(min_length=1)]
Space = Annotated[
    Annotated[Literal["wide"], _lower, Tag("<plain>")] | Annotated[Ranges, Tag("<keys>")],
    Discriminator(lambda value: "<plain>" if isinstance(value, str) else "<keys>"),
]


class BaselineSearch(Section):
    """A baseline's search. What it leaves out comes from the study's search, except the ranges."""

    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    """The total number of candidates for each search. Default: 20, or all of a grid."""
    at: ConditionGrid | None = None
    """Search at this condition only, and use the winner at every condition."""
    folds: FoldCount = 1
    """A candidate is scored by its mean over this many folds. Above 1, nothing is pruned."""
    sampler: Annotated[Literal["tpe", "gp", "random", "grid"], _lower] = "tpe"
    """`gp` is a Gaussian process that starts from the method's own setting."""
    pruner: Annotated[
        Literal["median", "hyperband", "none"],
        _lower,
        BeforeValidator(lambda value: "none" if value is None else value),
    ] = "median"
    space: Space | None = None
    """Parameter -> range, or `wide`. Default: the method's own space, less what `params` sets."""
    share: bool = False
    """Conditions with the same rows learn from each other's results. It needs `sampler: gp`."""
    confirm: Annotated[int, Field(strict=True, ge=0, le=MAX_TRIALS)] = 0
    """This many of the best candidates train again with other seeds, and the best mean wins."""
    parallel: Count | None = None
    """The most guided candidates of one search at once. Default: 4 with `gp`, else no limit."""

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        if self.at and len(self.at.expand()) > 1:
            raise SettingError(("at",), "give one value for each ratio, not a list.")
        if self.at and self.at.test_view_missing is not None:
            raise SettingError(("at", "test_view_missing"), "a search sees no test rows. Drop it.")
        if self.confirm == 1:
            raise SettingError(("confirm",), "one candidate has no rival. Give 2 or more, or 0.")
        return self


class SearchSpec(BaselineSearch):
    """An Optuna search for each data set and condition, scored on validation rows."""

    metric: Annotated[Metric, _lower] = "ap"
    """What the search maximises, and what the report tests. With one label: macro_auc."""
    retune_ablations: bool = False
    """Give each ablation a search of its own."""
    per_fold: bool = False
    """Give each fold a search of its own, which sees none of its test rows. Baselines too."""


class AblationSpec(Section):
    params: Params = Field(default_factory=dict)
    """Overrides on top of the winner's parameters. A built-in label brings its own."""
    only: Only = Only()


class BaselineSpec(Section):
    method: Text | None = None
    """A registered name, or package.module:Class. Default: the label."""
    params: Params = Field(default_factory=dict)
    search: BaselineSearch | None = None
    """Default: its own space, with the study's budget. `null` switches its search off."""
    predictions: Text | None = None
    """Scores from other code, in place of a method: a .csv, .npy or .mat path with {fold}."""
    only: Only = Only()


class EnsembleSpec(Section):
    of: list[Text] | None = None
    """The labels of its members. Default: the method and all baselines."""


class Resources(Section):
    cpus: Annotated[float, Field(gt=0, strict=True)] | None = None
    """Cores for one trial."""
    gpus: Annotated[float, Field(ge=0, strict=True)] | None = None
    """GPUs for one trial: 0.25 puts four trials on a card."""
    max_concurrent: Count | None = None
    """The most trials to run at once. Default: as many as fit."""
    wait_seconds: Annotated[float, Field(ge=0, strict=True)] = 900
    """How long to wait for a node that fits, on a cluster that can still grow."""
    timeout: Annotated[float, Field(gt=0, le=1e8, strict=True)] | None = None
    """The seconds after which one trial is ended, and fails. Default: no limit."""
    checkpoint_seconds: Annotated[float, Field(ge=0, strict=True)] | None = 600
    """The training between two checkpoints of a trial: 0 is every epoch, and null takes none."""

    @model_validator(mode="after")
    def _one_card(self) -> Self:
        if self.gpus and self.gpus > 1 and not self.gpus.is_integer():
            raise SettingError(("gpus",), "give a fraction of one GPU, or a whole number.")
        return self


class Tracking(Section):
    uri: Text | None = None
    """An MLflow tracking URI. Default: MLFLOW_TRACKING_URI, else SQLite under --out."""
    experiment: Annotated[Text, Field(max_length=500)] | None = None
    """The MLflow experiment, which may hold slashes. Default: the study's name."""


class ReportSpec(Section):
    """How results are shown. None of it decides a result."""

    metrics: OneOrMany[Annotated[Metric, _lower]] | None = None
    """The metrics of the tables of test scores, and of the radar. Default: the usual six."""
    names: dict[Text, Label] = Field(default_factory=dict)
    """What to call a method, an ablation, a data set or a parameter."""
    columns: Annotated[int, Field(strict=True, ge=1, le=2)] | None = None
    """The paper's layout. Default: figures for two columns, and tables that fit either."""
    quoted: Text | None = None
    """A CSV file of published figures: dataset, method, metric, mean, std, source, and ratios."""
    include: OneOrMany[FolderName] | None = None
    """Other studies under the same --out, on the same folds, whose methods join the tables."""


class StudyFile(Section):
    """A study for lmvcat-sweep."""

    name: FolderName | None = None
    """The study's folder and MLflow experiment. Default: the file's stem."""
    dataset: OneOrMany[NameOr[DatasetSpec]]
    """A name, a path, a mapping with `path`, or a list of these."""
    conditions: OneOrMany[ConditionGrid] = ConditionGrid()
    folds: Folds = DEFAULT_COUNT
    """How many seeded splits to train on, or a mapping that says how to draw or read them."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**31)] = 0
    method: Text = "lmvcat"
    """A registered name, or package.module:Class."""
    params: Params = Field(default_factory=dict)
    """The method's parameters."""
    params_from: FolderName | None = None
    """Another study under the same --out, whose winners stand in for a search."""
    search: SearchSpec | None = None
    ablations: Labelled[AblationSpec] | None = None
    """Built-in names, or label: {params, only}."""
    baselines: Labelled[BaselineSpec] | None = None
    """Method names, or label: {method, params, search, only}."""
    ensembles: Labelled[EnsembleSpec] | None = None
    """label: {of}. A mean of the members' scores, weighted on each fold's validation rows."""
    sensitivity: dict[Label, dict[str, Any]] | None = None
    """Named grids around the winner: parameter -> values, and optionally `only`."""
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    report: ReportSpec = ReportSpec()
    keep_models: Annotated[Literal["first", "all", "none"], _lower] = "first"
    """Which final models to store. `first` keeps fold 0 of each full variant."""
    note_without_gpu: Text | None = None
    """Printed at the start where no GPU is found."""

    def folds_of(self, spec: DatasetSpec) -> FoldSpec:
        folds = spec.folds or self.folds
        return folds if isinstance(folds, FoldSpec) else FoldSpec(count=folds)

    def grids_of(self, spec: DatasetSpec) -> list[ConditionGrid]:
        return listed(spec.conditions or self.conditions)
