"""A study as the head needs it: its file, its data and the user's code."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from lmvcat.data import built_in
from lmvcat.data.npz import save_dataset
from lmvcat.data.reading import about
from lmvcat.data.seed_folds import seed_files
from lmvcat.errors import InputError
from lmvcat.yaml_text import to_yaml
from orchestrator.preparing import identify
from orchestrator.records.store import Store
from orchestrator.remote.layout import CATALOGUE, KEPT, SENT_DATA, SENT_STUDIES, STUDY_FILE
from orchestrator.remote.versions import kept_files
from orchestrator.study.code.command import CommandCode
from orchestrator.study.code.modules import UserCode
from orchestrator.study.loading import Study
from orchestrator.study.overrides import baselines_with, command_keys
from orchestrator.study.passwords import redact
from orchestrator.study.side_tables import read_rows
from orchestrator.study.sources import Source
from orchestrator.terminal.display import Silent


class Bundle:
    """Everything is named by its content, so sending never changes what a running study reads."""

    def __init__(self, study: Study, store: Store | None = None) -> None:
        """Pack a study. With `store` its versions go too, so that both sides number them alike."""
        if (study.file.tracking.uri or "").startswith("sqlite:"):
            raise InputError(
                "tracking.uri names a file on this machine, which the head cannot write to. Add "
                "tracking.uri=null to track on the head, or name an MLflow server."
            )
        self._data: dict[Path, Callable[[Path], object]] = {}  # its place -> how to write it
        self._built_in: list[Path] = []
        self._code = study.code_files()
        self._versions = kept_files(store) if store else {}

        # Read here as the driver will read them, so that a fault names the user's own files.
        sources = [Source(spec, study.file) for spec in study.datasets]
        for source in sources:
            source.read()
            # Refuses data that must not be split, and shows which files a mask function reads.
            source.layout(source.conditions[0], 0)
        if store:
            identify(study, store, Silent())
        for code in (code for code in study.codes if isinstance(code, UserCode)):
            self._code = code.files_beside() | self._code
        content = study.as_mapping()
        content["dataset"] = list(map(self._pack_dataset, sources))
        if isinstance(content["folds"], dict) and content["folds"].get("file"):
            del content["folds"]  # each data set that uses this fold file now names it
        for outside in study.outside:
            pattern, files = outside.gathered(sources)
            for source, condition in outside.places(sources):
                for fold in range(source.folds):
                    outside.scores(source, condition, fold)
            folder = self._pack_folder(files)
            baselines_with(content, "predictions")[outside.label]["predictions"] = _from_study_file(
                folder / pattern
            )
        for number, spec in enumerate(study.specs):
            if isinstance(spec.code, CommandCode):
                self._code |= spec.code.moved(
                    command_keys(content, spec.label), f"commands/{number}"
                )
        if quoted := study.file.report.quoted:
            with about(f"report.quoted, {quoted}"):
                read_rows(Path(quoted))
            content["report"]["quoted"] = _from_study_file(
                self._pack_file(Path(quoted), "quoted.csv")
            )
        self.variables: dict[str, str] = {}  # for the driver's environment; no file may hold them
        if (uri := study.file.tracking.uri) and redact(uri) != uri:
            content["tracking"] = content["tracking"] | {"uri": redact(uri)}
            self.variables["MLFLOW_TRACKING_URI"] = uri
        self._study_text = to_yaml(content)

        parts = self._study_text, sorted(self._code.items()), list(map(str, self._built_in))
        self.id = _short_hash(repr(parts).encode())

    @property
    def data_files(self) -> list[str]:
        return [path.as_posix() for path in self._data]

    def write(self, root: Path, data_files: Collection[str]) -> None:
        """Lay it out under `root` as on the head, with only the named data files."""
        for path, write in self._data.items():
            if path.as_posix() in data_files:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                write(root / path)
        folder = root / SENT_STUDIES / self.id
        (folder / CATALOGUE).mkdir(parents=True)
        for path in set(self._built_in):
            (folder / CATALOGUE / path.name).symlink_to(Path("..", _from_study_file(path)))
        kept = {f"{KEPT}/{name}": content for name, content in self._versions.items()}
        for name, source in (self._code | kept).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
        (folder / STUDY_FILE).write_text(self._study_text, encoding="utf-8")

    def _pack_dataset(self, source: Source) -> dict[str, Any]:
        assert source.maker
        spec, data = source.spec, source.maker.data
        entry = spec.model_dump(mode="json", exclude_unset=True)
        if (name := spec.path.lower()) in built_in.ENTRIES and built_in.is_named(spec.path):
            # It goes as it is, under its name, so that the report can quote published figures.
            file = built_in.locate(name)
            if file.is_dir():
                files = {f"{name}/{one}": file / one for one in built_in.files_of(name)}
                self._built_in.append(self._pack_folder(files) / name)
            else:
                self._built_in.append(self._pack_file(file, file.name.lower()))
            if isinstance(spec.label_names, str):
                entry["label_names"] = data.label_names
        elif source.entry().catalogue is None:
            names = json.dumps([source.digest, data.view_names, data.label_names, data.row_ids])
            names += data.read_as.to_json() if data.read_as else ""
            names += (source.test_rows_digest or "") + "".join(data.warnings or ())
            place = SENT_DATA / _short_hash(names.encode()) / "data.npz"
            self._data[place] = partial(save_dataset, data)
            applied = spec.options().keys() - {"allow_leaks"}
            entry = {key: value for key, value in entry.items() if key not in applied}
            entry["path"] = _from_study_file(place)
        if source.fold_file:
            file = Path(source.fold_file)
            place = self._pack_file(file, file.name) if file.is_file() else self._pack_seeds(file)
            entry["folds"] = {"file": _from_study_file(place), "count": source.count}
        return entry

    def _pack_seeds(self, path: Path) -> Path:
        return self._pack_folder({file.name: file for file in seed_files(path)})

    def _pack_folder(self, files: dict[str, Path]) -> Path:
        contents = repr([(name, built_in.blob_id(file)) for name, file in files.items()])
        folder = SENT_DATA / _short_hash(contents.encode())
        self._data |= {folder / name: partial(shutil.copyfile, f) for name, f in files.items()}
        return folder

    def _pack_file(self, file: Path, name: str) -> Path:
        with file.open("rb") as content:
            place = SENT_DATA / hashlib.file_digest(content, "sha256").hexdigest()[:20] / name
        self._data[place] = partial(shutil.copyfile, file)
        return place


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _from_study_file(place: Path) -> str:
    return Path(os.path.relpath(place, SENT_STUDIES / "id")).as_posix()
