"""From a file and overrides to a checked Study. No data is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmvcat.data.built_in import is_named
from lmvcat.data.folds import Condition
from lmvcat.data.splits import BY_TRAIN_RATIO
from lmvcat.errors import InputError
from lmvcat.settings import Location, SettingError, by_field_name, validate
from orchestrator.study.code.loading import UserMasks
from orchestrator.study.code.modules import on_path
from orchestrator.study.code.protocol import Code
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.ensembles import Ensemble, read_ensembles
from orchestrator.study.live_objects import LiveObjects
from orchestrator.study.method_specs import MethodSpec, read_specs
from orchestrator.study.outside import OutsideSpec, read_outside
from orchestrator.study.own_metrics import OwnMetric, read_metrics
from orchestrator.study.protocol import check_conditions, check_searches
from orchestrator.study.schema import CommandKeys, StudyFile
from orchestrator.study.source_text import StudySource, StudyText
from orchestrator.study.space import resolve
from orchestrator.study.values import folder_name, listed, place


@dataclass(frozen=True)
class Study:
    """A study as it was when it was loaded. Later edits to its file do not reach it."""

    name: str
    file: StudyFile
    datasets: list[DatasetSpec]  # each with its name filled in
    specs: list[MethodSpec]  # the main method, then the baselines
    text: StudyText
    ensembles: list[Ensemble]
    outside: list[OutsideSpec]
    metrics: dict[str, OwnMetric]

    @property
    def main(self) -> MethodSpec:
        return self.specs[0]

    @property
    def named_metric(self) -> str | None:
        return self.file.search.named_metric if self.file.search else None

    @property
    def folders(self) -> list[Path]:
        """Where a user's own modules are looked for."""
        return _folders(self.text)

    @property
    def codes(self) -> list[Code]:
        """Return the code of the study's methods, metrics and masks."""
        holders: list[Any] = [
            *self.specs,
            *self.metrics.values(),
            *(spec.masks for spec in self.datasets if spec.masks),
        ]
        return [holder.code for holder in holders]

    def as_mapping(self) -> dict[str, Any]:
        """Return the keys of a study file that means the same from any folder."""
        written = self.file.model_dump(mode="json", exclude_unset=True)
        defaults = {"conditions", "folds", "seed", "method", "params", "keep_models"}
        content = self.file.model_dump(mode="json", include=defaults)
        content["conditions"] = Condition().ratios()
        if any(self.file.folds_of(spec).split not in BY_TRAIN_RATIO for spec in self.datasets):
            del content["conditions"]["train_ratio"]
        if self.file.command:
            del content["method"]
        content |= written | {"name": self.name}
        order = sorted(StudyFile.model_fields, key=lambda key: key in CommandKeys.model_fields)
        return {key: content[key] for key in order if key in content}

    def code_files(self) -> dict[str, bytes]:
        """Return the source of the user's own code, by its path under an importable folder."""
        return {name: source for code in self.codes for name, source in code.files.items()}


def load_study(study: StudySource, overrides: Mapping[str, Any]) -> Study:
    text = StudyText(study, overrides)
    try:
        # A key with nothing under it, as when its lines are commented out, has its default.
        written = {key: value for key, value in text.content.items() if value is not None}
        with on_path(_folders(text)):
            given = LiveObjects(written)
            file = validate(StudyFile, written)
            main, *_ = specs = read_specs(file, given.methods, text.path)
            metrics = read_metrics(file, given.metrics)
            datasets = _datasets(file, main, given)
        main.dataset_params = {str(spec.name): spec.params for spec in datasets}
        check_searches(file, datasets, specs)
        ensembles, outside = read_ensembles(file, specs), read_outside(file, datasets)
        return Study(_name(text), file, datasets, specs, text, ensembles, outside, metrics)
    except SettingError as error:
        raise text.located(error) from None


def _folders(text: StudyText) -> list[Path]:
    return [*text.folders, Path.cwd()]


def stored_name(study: str, overrides: Mapping[str, Any], out: Path) -> str:
    """Name the folder under `out` that a STUDY argument means. The file is not checked."""
    is_bare_name = Path(study).name == study and not Path(study).is_file()
    if is_bare_name and "name" not in overrides and (out / study).is_dir():
        return _folder(study)
    try:
        return _name(StudyText(study, overrides))
    except InputError:  # the file may be gone, or half edited
        name = overrides.get("name", Path(study).name.removesuffix(".yaml").removesuffix(".yml"))
    return _folder(str(name))


def _folder(name: str) -> str:
    try:
        return folder_name(name)
    except ValueError as error:
        raise InputError(str(error)) from None


def _name(text: StudyText) -> str:
    written = text.content.get("name")
    try:
        return folder_name(text.path.stem if written is None else str(written))
    except ValueError as error:
        raise SettingError(("name",), str(error)) from None


def _refuse_reader_options(spec: DatasetSpec) -> None:
    """Refuse the options that have no effect on a Dataset that was given from Python."""
    applicable = {"allow_leaks"} if spec.data.warnings is None else set()
    if options := spec.options().keys() - applicable:
        raise InputError(f"{min(options)} is for reading a file. Give it to load_dataset.")


def _datasets(file: StudyFile, main: MethodSpec, given: LiveObjects) -> list[DatasetSpec]:
    specs: dict[str, DatasetSpec] = {}
    for index, item in enumerate(listed(file.dataset)):
        spec = item if isinstance(item, DatasetSpec) else DatasetSpec(path=str(item))
        if spec.path in given.datasets:
            spec = spec.holding(given.datasets[spec.path])
        name = spec.name or (spec.path.strip("<>") if spec.data else _default_name(spec.path))
        location: Location = ("dataset", index) if isinstance(file.dataset, list) else ("dataset",)
        with place(*location):
            if spec.data:
                _refuse_reader_options(spec)
            if name.lower() in specs:
                raise InputError(f"two data sets are named '{name}'. Give one a `name`.")
            with place("params"):
                resolve(main.method, main.params | by_field_name(main.method.Params, spec.params))
        if masks := file.folds_of(spec).masks:
            with place(*(location if spec.folds else ()), "folds", "masks"):
                spec = spec.holding(spec.data, given.masks.get(masks) or UserMasks.load(masks))
        specs[name.lower()] = spec = spec.model_copy(update={"name": name})
        check_conditions(file, spec, location)
    return list(specs.values())


def _default_name(source: str) -> str:
    if is_named(source):
        return source.lower()
    path = Path(source)
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip"):
        path = path.with_suffix("")
    return path.stem or "data"
