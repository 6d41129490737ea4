"""Refusing conditions, folds and searches that do not go together. No data is read."""

from lmvcat.data.folds import DEFAULT_COUNT, no_train_ratio
from lmvcat.data.splits import BY_TRAIN_RATIO
from lmvcat.settings import Location, SettingError
from orchestrator.study.data_keys import DatasetSpec, FoldSpec
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.tuning import Tuning
from orchestrator.study.values import listed


def check_conditions(file: StudyFile, spec: DatasetSpec, location: Location) -> None:
    """Refuse conditions that do not suit the folds of the data set at `location` in the file."""
    folds, written = file.folds_of(spec), spec.conditions or file.conditions
    start = (*location, "conditions") if spec.conditions else ("conditions",)
    for index, grid in enumerate(file.grids_of(spec)):
        place = (*start, index) if isinstance(written, list) else start
        if folds.split not in BY_TRAIN_RATIO and "train_ratio" in grid.model_fields_set:
            raise SettingError((*place, "train_ratio"), no_train_ratio(folds.split))
        for c in grid.expand(folds.split):
            if folds.file and (c.label_noise or c.test_view_missing is not None):
                name = "label_noise" if c.label_noise else "test_view_missing"
                raise SettingError(
                    (*place, name),
                    f"the fold file of {spec.name} fixes its masks and labels. Use seeded folds, "
                    f"or write a file that has it: `lmvcat folds DATA {name}=...`.",
                )
            used = c.value("train_ratio") + (c.validation_ratio or 0)
            if not folds.file and round(used, 9) >= 1:
                raise SettingError(
                    (*place, "validation_ratio"),
                    f"{c.validation_ratio:g} of all rows, beside train_ratio {c.train_ratio:g}, "
                    "leaves no test rows. Lower one of them.",
                )


def check_searches(file: StudyFile, datasets: list[DatasetSpec], specs: list[MethodSpec]) -> None:
    for dataset in datasets:
        folds = file.folds_of(dataset)
        per_fold = file.search.per_fold if file.search else None
        if file.params_from and folds.is_searched_per_fold(per_fold):
            ways_out = _ways_out(per_fold, folds, "search in place of params_from")
            raise SettingError(
                ("search", "per_fold") if per_fold else ("params_from",),
                f"the winners of '{file.params_from}' were chosen on rows that other folds of "
                f"{dataset.name} test. {ways_out}",
            )
        for spec in specs:
            names = map(str.lower, listed(spec.only.dataset or str(dataset.name)))
            if spec.tuning and spec.tuning.folds > 1 and str(dataset.name).lower() in names:
                place = ("search", "folds") if spec is specs[0] else ("baselines",)
                _check_several_folds(spec.label, spec.tuning, str(dataset.name), folds, place)


def _check_several_folds(
    label: str, tuning: Tuning, dataset: str, folds: FoldSpec, place: Location
) -> None:
    if tuning.per_fold or (tuning.per_fold is None and folds.tests_validation_rows):
        raise SettingError(
            place,
            f"a search of {label} on {tuning.folds} folds would be scored on rows that the folds "
            f"of {dataset} test. {_ways_out(tuning.per_fold, folds, 'set its `folds` to 1')}",
        )
    if folds.split == "kfold" and tuning.folds > (count := folds.count or DEFAULT_COUNT):
        raise SettingError(
            place,
            f"a search of {label} needs {tuning.folds} folds, but kfold cuts {dataset} into "
            f"{count}. Lower it, or raise folds.count.",
        )


def _ways_out(per_fold: bool | None, folds: FoldSpec, other: str) -> str:
    if per_fold:
        return f"Drop per_fold, or {other}."
    holdout = "Use seeded folds" if folds.file else "Set folds.split=holdout"
    return (
        f"{holdout}, or {other}. With search.per_fold=false it runs as it is, and the report says "
        "that tuned scores may be too high."
    )
