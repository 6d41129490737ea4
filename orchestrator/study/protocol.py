"""Refusing conditions, folds and searches that do not go together. No data is read."""

from lmvcat.data.folds import DEFAULT_COUNT, no_train_ratio
from lmvcat.settings import Location, SettingError
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.values import listed


def check_conditions(file: StudyFile, spec: DatasetSpec, location: Location) -> None:
    """`location` is the data set's place in the study file."""
    folds, written = file.folds_of(spec), spec.conditions or file.conditions
    start = (*location, "conditions") if spec.conditions else ("conditions",)
    for index, grid in enumerate(file.grids_of(spec)):
        place = (*start, index) if isinstance(written, list) else start
        if folds.split != "random" and "train_ratio" in grid.model_fields_set:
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
    per_fold = bool(file.search and file.search.per_fold)
    if per_fold and file.params_from:
        raise SettingError(
            ("search", "per_fold"),
            f"the winners of '{file.params_from}' have seen the test rows of other folds. Drop "
            "params_from; a search that another study has run costs nothing again.",
        )
    for spec in specs:
        folds = spec.tuning.folds if spec.tuning else 1
        place = ("search", "folds") if spec is specs[0] else ("baselines",)
        if per_fold and folds > 1:
            raise SettingError(
                place,
                f"a search of {spec.label} on {folds} folds would see the test rows that per_fold "
                "keeps from it. Set its `folds` to 1, or drop per_fold.",
            )
        for dataset in datasets:
            own, names = file.folds_of(dataset), listed(spec.only.dataset or str(dataset.name))
            runs_there = str(dataset.name).lower() in map(str.lower, names)
            if runs_there and own.split == "kfold" and folds > (own.count or DEFAULT_COUNT):
                raise SettingError(
                    place,
                    f"a search of {spec.label} needs {folds} folds, but kfold cuts {dataset.name} "
                    f"into {own.count or DEFAULT_COUNT}. Lower it, or raise folds.count.",
                )
