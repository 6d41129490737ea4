"""The keys of a study file. Their descriptions also go into the JSON Schema for editors."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from lmvcat.data.folds import DEFAULT_COUNT
from lmvcat.settings import SettingError
from lmvcat.spellings import from_percent
from orchestrator.study.data_keys import ConditionGrid, DatasetSpec, Folds, FoldSpec, Only
from orchestrator.study.report_keys import ReportSpec
from orchestrator.study.values import (
    MAX_TRIALS,
    Count,
    FoldCount,
    FolderName,
    Label,
    Labelled,
    Metric,
    MetricName,
    NameOr,
    OneOrMany,
    Params,
    Section,
    Text,
    any_case,
    listed,
)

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
    Annotated[Literal["wide"], any_case, Tag("<plain>")] | Annotated[Ranges, Tag("<keys>")],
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
    sampler: Annotated[Literal["tpe", "gp", "random", "grid"], any_case] = "tpe"
    """`gp` is a Gaussian process that starts from the method's own setting."""
    pruner: Annotated[
        Literal["median", "hyperband", "none"],
        any_case,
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
    per_fold: bool | None = None
    """Give each fold a search of its own, which sees none of its test rows. Default: true with the
    splits `random` and `kfold` and with a fold file."""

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

    metric: Metric = "ap"
    """What the search maximises, and what the report tests. With one label: macro_auc."""
    retune_ablations: bool = False
    """Give each ablation a search of its own."""

    @property
    def named_metric(self) -> str | None:
        return self.metric if "metric" in self.model_fields_set else None


class AblationSpec(Section):
    params: Params = Field(default_factory=dict)
    """Overrides on top of the winner's parameters. A built-in label brings its own."""
    only: Only = Only()


class CommandKeys(Section):
    command: Text | None = None
    """A line to run in place of a method, with {data}, {folds}, {out}, {seed} and parameters."""
    folder: Text | None = None
    """Where the command runs, in a copy. Default: an empty folder."""
    exclude: OneOrMany[Text] | None = None
    """Files and folders within `folder` to leave out, as names or patterns such as '*.mat'."""
    gpu: Annotated[bool, Field(strict=True)] = False
    """Whether the command, or a class with scikit-learn's interface, gets a GPU."""
    logits: Annotated[bool, Field(strict=True)] = False
    """Whether the command's scores are not from 0 to 1."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        written = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if self.command and (others := written & {"method", "predictions"}):
            raise SettingError((min(others),), "a command stands in place of this. Drop one.")
        if not self.command and (others := written & {"folder", "logits"}):
            raise SettingError((min(others),), "this belongs to a `command`. Add one, or drop it.")
        if self.exclude and not self.folder:
            raise SettingError(("exclude",), "this belongs to a `folder`. Add one, or drop it.")
        return self


class BaselineResources(Section):
    """One baseline's resources. What it leaves out comes from the study's."""

    cpus: Annotated[float, Field(gt=0, strict=True)] | None = None
    """Cores for one of its trials."""
    gpus: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    """The part of a GPU for one of its trials."""
    max_concurrent: Count | None = None
    """The most of its trials to run at once."""
    timeout: Annotated[float, Field(gt=0, le=1e8, strict=True)] | None = None
    """The seconds after which one of its trials is ended, and fails."""


class BaselineSpec(CommandKeys):
    method: Text | None = None
    """A registered name, or package.module:Class. Default: the label."""
    params: Params = Field(default_factory=dict)
    search: BaselineSearch | None = None
    """Default: its own space, with the study's budget. `null` switches its search off."""
    predictions: Text | None = None
    """Scores from other code, in place of a method: a .csv, .npy or .mat path with {fold}."""
    cite: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_:./+-]*$")] | None = None
    """The key of its paper in your own bibliography."""
    resources: BaselineResources = BaselineResources()
    only: Only = Only()


class EnsembleSpec(Section):
    of: list[Text] | None = None
    """The labels of its members. Default: the method and all baselines."""


class Resources(Section):
    cpus: Annotated[float, Field(gt=0, strict=True)] | None = None
    """Cores for one trial."""
    gpus: Annotated[float, Field(ge=0, strict=True)] | None = None
    """GPUs for one trial: 0.25 puts four trials on one GPU."""
    max_concurrent: Count | None = None
    """The most trials to run at once. Default: as many as fit."""
    wait_seconds: Annotated[float, Field(ge=0, strict=True)] = 900
    """How long to wait for a node that fits, on a cluster that can still grow."""
    timeout: Annotated[float, Field(gt=0, le=1e8, strict=True)] | None = None
    """The seconds after which one trial is ended, and fails. Default: no limit."""
    checkpoint_seconds: Annotated[float, Field(ge=0, strict=True)] | None = 600
    """The training between two checkpoints of a trial: 0 is every epoch, and null takes none."""

    def under(self, baseline: BaselineResources) -> Self:
        """Return these resources with a baseline's own laid over them."""
        return self.model_copy(update=baseline.model_dump(exclude_none=True))

    @model_validator(mode="after")
    def _whole_gpus(self) -> Self:
        if self.gpus and self.gpus > 1 and not self.gpus.is_integer():
            raise SettingError(("gpus",), "give a fraction of one GPU, or a whole number.")
        return self


class Tracking(Section):
    uri: Text | None = None
    """An MLflow tracking URI. Default: MLFLOW_TRACKING_URI, else SQLite under --out."""
    experiment: Annotated[Text, Field(max_length=500)] | None = None
    """The MLflow experiment, which may hold slashes. Default: the study's name."""
    private_data: bool = False
    """Whether a remote MLflow also gets each row's scores, and models that hold training rows."""


class StudyFile(CommandKeys):
    """A study for lmvcat-sweep."""

    extends: Text | None = None
    """Another study file, over whose keys this file's lie. Its `name` is not taken."""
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
    versions: OneOrMany[Text] | None = None
    """Earlier versions of the main method, such as v1, to show as rows."""
    metrics: dict[MetricName, Text] = Field(default_factory=dict)
    """name: module:function, of (scores, labels, label_mask). Higher is better."""
    ablations: Labelled[AblationSpec] | None = None
    """Built-in names, or label: {params, only}."""
    baselines: Labelled[BaselineSpec] | None = None
    """Method names, or label: {method or command, params, search, only}."""
    ensembles: Labelled[EnsembleSpec] | None = None
    """label: {of}. A mean of the members' scores, weighted on each fold's validation rows."""
    sensitivity: dict[Label, dict[str, Any]] | None = None
    """Named grids around the winner: parameter -> values, and optionally `only` and `folds`."""
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
    report: ReportSpec = ReportSpec()
    keep_models: Annotated[Literal["first", "all", "none"], any_case] = "first"
    """Which final models to store. `first` keeps fold 0 of each full variant."""
    note_without_gpu: Text | None = None
    """Printed at the start where no GPU is found."""

    def folds_of(self, spec: DatasetSpec) -> FoldSpec:
        """Return a data set's folds, with the default split filled in."""
        folds = spec.folds or self.folds
        folds = folds if isinstance(folds, FoldSpec) else FoldSpec(count=folds)
        if folds.file or "split" in folds.model_fields_set or not self._defaults_to_holdout():
            return folds
        return folds.model_copy(update={"split": "holdout"})

    def _defaults_to_holdout(self) -> bool:
        items: list[Any] = listed(self.baselines or [])
        baselines = [spec for item in items if isinstance(item, dict) for spec in item.values()]
        if any(spec and spec.predictions for spec in baselines):  # made on the random folds
            return False
        common = self.search.per_fold if self.search else None
        searches = [self.search, *(spec.search for spec in baselines if spec)]
        return bool(self.params_from) or any(
            not (common if search.per_fold is None else search.per_fold)
            for search in searches
            if search
        )

    def grids_of(self, spec: DatasetSpec) -> list[ConditionGrid]:
        return listed(spec.conditions or self.conditions)
