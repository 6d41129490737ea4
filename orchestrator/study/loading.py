"""From a file and overrides to a checked Study. No data is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmvcat.data.built_in import is_named
from lmvcat.errors import InputError
from lmvcat.settings import SettingError, by_field_name, validate
from orchestrator.study.live_objects import LiveObjects
from orchestrator.study.method_specs import MethodSpec, place, read_specs
from orchestrator.study.schema import DatasetSpec, StudyFile, folder_name, listed
from orchestrator.study.source_text import StudySource, StudyText
from orchestrator.study.space import resolve
from orchestrator.study.user_code import on_path


@dataclass(frozen=True)
class Study:
    """A study as it was when it was loaded. Later edits to its file do not reach it."""

    name: str
    file: StudyFile
    datasets: list[DatasetSpec]  # each with its name filled in
    specs: list[MethodSpec]  # the main method, then the baselines
    text: StudyText

    @property
    def metric(self) -> str:
        return self.file.search.metric if self.file.search else "ap"

    def as_mapping(self) -> dict[str, Any]:
        """A study file that means the same from any folder."""
        written = self.file.model_dump(mode="json", exclude_unset=True)
        defaults = {"conditions", "folds", "seed", "method", "params", "keep_models"}
        content = (
            self.file.model_dump(mode="json", include=defaults) | written | {"name": self.name}
        )
        return {key: content[key] for key in StudyFile.model_fields if key in content}

    def code_files(self) -> dict[str, bytes]:
        """The source of the user's own methods, by its path under an importable folder."""
        bundles = [method_spec.code.files for method_spec in self.specs if method_spec.code]
        return {name: source for files in bundles for name, source in files.items()}


def load_study(study: StudySource, overrides: Mapping[str, Any]) -> Study:
    text = StudyText(study, overrides)
    try:
        # A key with nothing under it, as when its lines are commented out, has its default.
        written = {key: value for key, value in text.content.items() if value is not None}
        with on_path([text.path.parent.absolute(), Path.cwd()]):  # for a user's own method
            given = LiveObjects(written)
            file = validate(StudyFile, written)
            specs = read_specs(file, given.methods)
        return Study(_name(text), file, _datasets(file, specs[0], given), specs, text)
    except SettingError as error:
        raise text.located(error) from None


def stored_name(study: str, overrides: Mapping[str, Any], out: Path) -> str:
    """The folder under `out` that a STUDY argument means. The rest of the file is not checked."""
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


def _datasets(file: StudyFile, main: MethodSpec, given: LiveObjects) -> list[DatasetSpec]:
    specs: dict[str, DatasetSpec] = {}
    for index, item in enumerate(listed(file.dataset)):
        spec = item if isinstance(item, DatasetSpec) else DatasetSpec(path=str(item))
        if spec.path in given.datasets:
            spec = spec.holding(given.datasets[spec.path])
        name = spec.name or (spec.path.strip("<>") if spec.data else _default_name(spec.path))
        with place("dataset", *([index] if isinstance(file.dataset, list) else [])):
            if spec.data and spec.options():
                raise InputError(f"{min(spec.options())} is for reading a file, not for a Dataset.")
            if name.lower() in specs:
                raise InputError(f"two data sets are named '{name}'. Give one a `name`.")
            with place("params"):
                resolve(main.method, main.params | by_field_name(main.method.Params, spec.params))
        specs[name.lower()] = spec.model_copy(update={"name": name})
    return list(specs.values())


def _default_name(source: str) -> str:
    if is_named(source):
        return source.lower()
    path = Path(source)
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip"):
        path = path.with_suffix("")
    return path.stem or "data"
