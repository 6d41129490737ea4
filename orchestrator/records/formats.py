"""What a study folder holds.

A new field needs a default that is true of the files that lack it. Any other change needs a new
format, and a step in migrate.py.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
)

from lmvcat.contract.wording import Wording
from lmvcat.data.dataset import Task
from lmvcat.data.folds import Condition
from lmvcat.data.splits import Split
from lmvcat.metrics import METRICS
from orchestrator.records.digests import digest
from orchestrator.records.migrate import FORMAT
from orchestrator.records.origins import Blended, FoldPlan, Origin, Outside, Trained
from orchestrator.records.origins import Params as Params
from orchestrator.records.stored_study import StoredStudy

FULL = "full"  # the variant with nothing overridden
OUTSIDE = "outside"  # in place of a method's name
ENSEMBLE = "ensemble"  # in place of a method's name
REPEATS = 2  # how often `confirm` trains a candidate again

Stage = Literal["search", "sensitivity", "final"]
Status = Literal["complete", "pruned", "diverged", "failed"]
Curves = dict[str, list[tuple[int, float]]]  # name -> (epoch, value), as the method reported them
StoredCondition = Annotated[
    Condition, PlainSerializer(lambda c: c.ratios() | {"train_ratio": c.train_ratio})
]


def _added(default: Any) -> Any:
    """Declare a field that is written only where it is used, which keeps files short."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Stored(BaseModel):
    """The content of one JSON file."""

    format: int = FORMAT


LABEL_GROUPS = ("rare", "middle", "frequent")


class Breakdown(BaseModel):
    """A final trial's test scores on parts of the labels and rows, where they are defined."""

    by_label_frequency: dict[str, float]  # macro AUC, for each third of the labels
    by_views: dict[int, float]  # AP, by the number of views that a row has
    rows_by_views: dict[int, int]


class Cost(BaseModel):
    """What a final trial's model costs beyond its time. A figure is None if it was not measured."""

    is_network: bool = False
    trainable_parameters: int | None = None  # of a network
    flops_per_row: float | None = None  # of its forward pass
    peak_memory_mb: float | None = None  # of a process that had run no other trial


class Record(Stored):
    """One finished trial. It holds no label from the study file, so renaming costs nothing."""

    key: str
    stage: Stage
    status: Status
    method: str  # a registered name, or module:Class
    params: Params
    condition: StoredCondition
    fold: int
    seed: int
    search: str | None = None
    candidate: int | None = None
    point: Params = {}  # the candidate's, so that a lost candidate file can be written again
    shared_initial_points: int | None = _added(None)  # of its search, if not the usual number
    chooses_nearest: bool = _added(False)  # its search gives a condition the front's nearest point
    copied_from: str | None = None  # the trial that scored the same point, or trained its model
    shared_from: str | None = _added(None)  # the study under the same --out that trained it
    names_digest: str | None = _added(None)  # of the data's names, which are in no key
    fold_digest: str = _added("")  # of its rows and masks; empty where that is not known
    inputs: str | None = _added(None)  # the id of the note on the files that its method read
    reads: dict[str, str] = Field(default={}, exclude=True)  # that note, on its way from the worker
    metric_reads: dict[str, str] = Field(default={}, exclude=True)  # likewise, of a search's metric

    validation: dict[str, float] = {}  # a pruned trial has only its best watched value
    test: dict[str, float] = {}  # complete final trials only; an undefined metric is left out
    predictions_digest: str | None = _added(None)  # of its stored scores
    breakdown: Breakdown | None = _added(None)
    diagnostics: dict[str, Any] = {}
    warnings: list[str] = _added([])
    model_is_whole: bool = _added(False)  # a user's model that was opened again lacked nothing
    error: str | None = None  # one line; the traceback is in log.txt

    epochs: int = 0
    started: datetime
    seconds: float = 0.0
    training_seconds: float | None = _added(None)  # these three in final trials only
    prediction_seconds: float | None = _added(None)  # for all its test rows
    parameters: int | None = _added(None)
    cost: Cost | None = _added(None)
    unmeasured: list[str] = _added([])  # what it lacks of the usual measures, for the report
    attempts: int = 1
    host: str = ""
    process: int = 0
    device: str = ""  # where it really trained
    ran_with: dict[str, str | bool] = _added({})  # the precision, replay and compile that it used
    gpu_ids: list[str] = []  # what Ray reserved for it
    threads: int = 0
    peak_memory_mb: float | None = None
    peak_gpu_memory_mb: float | None = None
    versions: dict[str, str] = {}

    files: dict[str, int] = {}  # the other files in its folder -> bytes

    @property
    def is_invalid(self) -> bool:
        """The method refuses this point of a search, so it was pruned before it started."""
        return self.status == "pruned" and self.error is not None

    @property
    def has_model(self) -> bool:
        return any(name.startswith("model/") for name in self.files)


class Candidate(Stored):
    """A point that a search proposed."""

    search: str
    number: int
    point: Params  # one value for each dimension of the space, missing ratios included
    params: Params  # the method's, resolved
    condition: StoredCondition
    keys: list[str]  # one trial for each of the search's folds


def repeat_key(key: str, repeat: int) -> str:
    """Return the key of the same trial with another seed. Repeat 0 is the trial itself."""
    return digest([key, "repeat", repeat]) if repeat else key


class Dimension(BaseModel):
    """One axis of a search space: `choices`, or a range."""

    choices: list[Any] | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = None
    integer: bool = False


class Search(BaseModel):
    id: str
    dataset: str
    method: str  # the label of a MethodEntry
    variant: str
    condition: StoredCondition  # a ratio that is in `ratios` is set by each candidate instead
    params: Params  # as written, under each candidate's point
    space: dict[str, Dimension]
    ratios: list[str]  # the missing ratios in the space; with any, the result is a Pareto front
    budget: int
    folds: int
    metric: str
    sampler: str
    pruner: str
    fold: int | None = _added(None)  # set where it serves this fold alone, and is scored on it
    seed: str | None = _added(None)  # in place of the id, which hashes test rows too
    draws: str | None = _added(None)  # in place of both, so that versions meet the same luck
    start: Params | None = _added(None)  # candidate 0, where that is the method's own setting
    metric_digest: str | None = _added(None)  # of a user's own
    share: bool = _added(False)
    confirm: int = _added(0)  # lowered to the number of finalists, once they are known
    parallel: int | None = _added(None)
    narrower: list[str] = _added([])  # its ids on fewer folds or with a pruner, the widest first

    @property
    def trial_count(self) -> int:
        return (self.budget + REPEATS * self.confirm) * self.folds

    @property
    def pool(self) -> tuple[object, ...]:
        """Return a value that is equal for the searches that learn from each other."""
        split = (self.condition.train_ratio, self.condition.validation_ratio, self.fold)
        return (self.dataset, self.method, self.variant, *split) if self.share else (self.id,)

    @property
    def fold_numbers(self) -> range:
        """The folds that a candidate is scored on."""
        return range(self.fold or 0, (self.fold or 0) + self.folds)


class Configuration(BaseModel):
    """A variant at one condition, over several folds: a row of summary.csv, or a grid's point."""

    model_config = ConfigDict(frozen=True)

    stage: Literal["sensitivity", "final"]
    dataset: str
    method: str  # the label of a MethodEntry
    variant: str  # FULL, an ablation's label, or a sensitivity grid's name
    condition: StoredCondition
    n_train: int
    n_test: int
    origin: Origin
    fold_plans: list[FoldPlan]
    seeds: int = _added(1)  # that each fold trains with
    is_repeat: bool = _added(False)  # a member that trains again, only for its predictions

    @property
    def folds(self) -> int:
        return len(self.fold_plans)

    @property
    def trial_count(self) -> int:
        return self.folds * self.seeds

    @property
    def name(self) -> str:
        return self.method if self.variant == FULL else f"{self.method} {self.variant}"

    @property
    def keys_by_seed(self) -> list[list[str]]:
        return [[repeat_key(key, repeat) for key in self.keys] for repeat in range(self.seeds)]

    @property
    def keys(self) -> list[str]:
        """One for each fold's first seed, up to the first fold that has none yet."""
        return [str(fold.key) for fold in takewhile(lambda fold: fold.key, self.fold_plans)]

    @property
    def base(self) -> Params:
        return self.origin.base if isinstance(self.origin, Trained) else {}

    @property
    def overrides(self) -> Params:
        return self.origin.overrides if isinstance(self.origin, Trained) else {}

    @property
    def members(self) -> list[tuple[str, str]]:
        return self.origin.members if isinstance(self.origin, Blended) else []

    @property
    def predictions(self) -> str | None:
        return self.origin.pattern if isinstance(self.origin, Outside) else None

    # These four are fold 0's.

    @property
    def search(self) -> str | None:
        return self.fold_plans[0].search

    @property
    def winner(self) -> int | None:
        return self.fold_plans[0].winner

    @property
    def point(self) -> Params:
        return self.fold_plans[0].point

    @property
    def params(self) -> Params:
        return self.fold_plans[0].params

    @property
    def searches(self) -> list[str]:
        """The ids of those whose winners it takes."""
        return list(
            dict.fromkeys(fold_plan.search for fold_plan in self.fold_plans if fold_plan.search)
        )

    @property
    def winners(self) -> dict[int | None, FoldPlan]:
        """What each search that has ended chose, by its own fold, or None if it serves all."""
        return {
            fold if fold_plan.has_own_search else None: fold_plan
            for fold, fold_plan in enumerate(self.fold_plans)
            if fold_plan.winner is not None
        }

    def with_keys(self, keys: Mapping[int, str]) -> Self:
        fold_plans = list(self.fold_plans)
        for fold, key in keys.items():
            fold_plans[fold] = replace(fold_plans[fold], key=key)
        return self.model_copy(update={"fold_plans": fold_plans})


class HiddenClasses(BaseModel):
    """What one `label_missing` leaves of the classes, as mean shares of the training rows."""

    label_missing: float
    unlabelled: float
    deducible: float | None  # None where only whole rows are hidden


class DatasetEntry(BaseModel):
    name: str
    source: str  # a path, or a built-in name
    catalogue: str | None  # set only where it was asked for by name
    digest: str
    rows: int
    view_dims: list[int]
    view_names: list[str]
    n_labels: int
    fold_file: str | None = None
    fold_file_digest: str | None = _added(None)  # of the folds that were read from it
    split: Split = _added("random")
    kfold_count: int | None = _added(None)
    test_rows_digest: str | None = _added(None)  # of the data's own test rows, under `given`
    masks: str | None = _added(None)  # the user's function, as module:function
    masks_digest: str | None = _added(None)  # of its source
    views_absent: float = _added(0.0)  # the data's own gaps, as fractions
    labels_unknown: float = _added(0.0)
    names_digest: str | None = _added(None)  # of its labels', views' and columns' names
    task: Task | None = _added(None)  # None until the data is read
    n_groups: int | None = _added(None)
    stratify: bool = _added(False)
    hidden_classes: list[HiddenClasses] = _added([])
    warning: str | None = _added(None)  # what is known to be wrong with a named data set
    metric: str | None = _added(None)  # what its searches and ensembles choose by; see `metric_of`


class MethodEntry(BaseModel):
    label: str  # its name in the study, and in the `method` column
    name: str  # a registered name, or module:Class
    title: str  # its name in tables
    revision: int
    source_digest: str | None  # of a user's own method
    roots: list[str] = _added([])  # the folders from which its modules were imported
    later_code: str | None = _added(None)  # the digest of the code that ran, after --same-as
    has_whole_copy: bool = _added(True)  # if not, modules from other folders are in no digest
    version: int | None = _added(None)  # of the main method, or of an earlier version's rows
    has_models: bool = _added(True)
    needs_test_features: bool = _added(False)
    wording: Wording | None = _added(None)  # of a user's class, which a report does not import
    uses_gpu: bool = _added(False)  # of a command, whose code does not say
    cite: str | None = _added(None)  # a key of the user's own bibliography

    @property
    def copy_digest(self) -> str | None:
        """Name the folder under code/ that has the code as it ran."""
        return self.later_code or self.source_digest

    @classmethod
    def untrained(cls, label: str, kind: str, revision: int) -> Self:
        """Make the entry of a row that trains nothing: an ensemble, or outside predictions."""
        return cls(label=label, name=kind, title=label, revision=revision, source_digest=None)


class FurtherMetric(BaseModel):
    """One that a study shows or chooses by, beyond the nine."""

    function: str | None = None  # a user's, as module:function
    digest: str | None = None  # of all its code
    own_digest: str | None = None  # stands for it in keys
    scores_id: str | None = None  # stands for it beside a trial's further scores


class Plan(Stored):
    """The study as it was last run, expanded. Reading it needs neither data nor methods."""

    name: str
    study: StoredStudy
    metric: str  # what the report tests
    seed: int
    datasets: list[DatasetEntry]
    methods: list[MethodEntry]  # the main method, the baselines, then the ensembles
    searches: list[Search]
    configs: list[Configuration]
    provenance: dict[str, str] = {}  # the driver's versions, commit and processor
    further_metrics: dict[str, FurtherMetric] = _added({})
    versions_elsewhere: int = _added(0)  # of the main method, in other studies of the same data

    @property
    def main(self) -> MethodEntry:
        """The method that the study is about. The others are its baselines and ensembles."""
        return self.methods[0]

    def dataset(self, name: str) -> DatasetEntry:
        return next(entry for entry in self.datasets if entry.name == name)

    def method(self, label: str) -> MethodEntry:
        return next(entry for entry in self.methods if entry.label == label)

    def set_version(self, number: int) -> None:
        self.methods[0] = self.main.model_copy(update={"version": number})

    @property
    def metric_names(self) -> list[str]:
        return [*METRICS, *self.further_metrics]

    @property
    def finals(self) -> list[Configuration]:
        """The rows of summary.csv."""
        return [c for c in self.configs if c.stage == "final" and not c.is_repeat]

    def metric_of(self, dataset: str) -> str:
        """Return the metric that searches and ensembles choose by on this data set."""
        return next((d.metric for d in self.datasets if d.name == dataset), None) or self.metric
