"""Finding and reading a study file, and pointing at the line of a fault."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import webencodings

from lmvcat.errors import InputError
from lmvcat.settings import Location, SettingError, suggest
from lmvcat.yaml_text import Document, YamlError
from orchestrator.study.overrides import anchor_paths, apply_override, lay_over, plain

MAX_BYTES = 256 * 1024

StudySource = str | PathLike[str] | Mapping[str, Any]  # a file, a shipped study's name, or its keys


def shipped_studies() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel has them inside the package, and a checkout beside it.
    folder = package / "studies" if (package / "studies").is_dir() else package.parent / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_study(study: str | PathLike[str]) -> Path:
    path = Path(study).expanduser()
    for candidate in (path, Path(f"{path}.yaml"), Path("studies", f"{path}.yaml")):
        if candidate.is_file():
            return candidate
    shipped = shipped_studies()
    name = path.name.lower().removesuffix(".yaml")
    if name in shipped and path.parent in (Path(), Path("studies")):
        return shipped[name]
    raise InputError(
        f"There is no study file '{study}', and no shipped study of that name. "
        f"{suggest(name, shipped)} `lmvcat-sweep init DATA` writes a new one."
    )


class StudyText:
    """A study file's content under its overrides, with absolute paths, not yet validated."""

    def __init__(
        self, study: StudySource, overrides: Mapping[str, Any], extended_by: Sequence[Path] = ()
    ) -> None:
        self._overridden = list(overrides)
        self._document: Document | None = None
        if isinstance(study, Mapping):
            self.path, self.content = Path("study"), plain(study)
        else:
            self.path = find_study(study)
            try:
                self._document = Document(_read_text(self.path))
            except YamlError as error:
                raise InputError(f"{self.path}:{error.line}: {error.problem}") from None
            self.content = {} if self._document.value is None else self._document.value
        if not isinstance(self.content, dict):
            raise InputError(f"{self.path}:1: expected a study's keys, such as `dataset: corel5k`.")
        anchor_paths(self.content, self.path.parent)
        if "extends" in overrides:
            raise InputError("`extends` cannot be overridden. Write it in the study file.")
        self._base = self._read_base([*extended_by, self.path.resolve()])
        if self._base:
            self._base.content.pop("name", None)  # or both studies would share a folder
            lay_over(self._base.content, self.content)
            self.content = self._base.content
        for key, value in overrides.items():
            apply_override(self.content, key, value)
        anchor_paths(self.content, Path.cwd())

    @property
    def folders(self) -> list[Path]:
        """The folder of this file, and of each that it extends."""
        return [self.path.parent.absolute(), *(self._base.folders if self._base else ())]

    def _read_base(self, chain: list[Path]) -> "StudyText | None":
        if (name := self.content.pop("extends", None)) is None:
            return None
        try:
            if not isinstance(name, str):
                raise InputError("give the path of one study file.")
            beside = self.path.parent / Path(name).expanduser()
            path = find_study(beside if beside.is_file() else name)
            if path.resolve() in chain:
                raise InputError(f"{path} would extend itself. Name another file.")
        except InputError as error:
            self._base = None
            raise self.located(SettingError(("extends",), str(error))) from None
        return StudyText(path, {}, chain)

    def located(self, error: SettingError) -> InputError:
        """Return the same fault, led by the file and line, or by the override that caused it."""
        names = [part for part in error.location if isinstance(part, str)]
        for key in reversed(self._overridden):
            parts = [part for part in key.split(".") if not part.isdecimal()]
            if names and parts[: len(names)] == names[: len(parts)]:
                return InputError(f"In the override {key}=...: {error}")
        if self._base and self._base._depth(error.location) > _count_keys(
            self._place(error.location)
        ):
            return self._base.located(error)
        if self._document is None:
            return InputError(f"In the study: {error}")
        place = self._place(error.location)
        return InputError(f"{self.path}:{self._document.lines.get(place, 1)}: {error}")

    def _depth(self, location: Location) -> int:
        """Count how many of these nested keys this file has, or one that it extends."""
        inherited = self._base._depth(location) if self._base else 0
        return max(_count_keys(self._place(location)), inherited)

    def _place(self, location: Location) -> Location:
        """Find the deepest of these keys in this file, which may have a mapping for a list."""
        lines = self._document.lines if self._document else {}
        spellings = location, tuple(part for part in location if isinstance(part, str))
        starts = (keys[:n] for keys in spellings for n in range(len(keys), 0, -1))
        return max((keys for keys in starts if keys in lines), key=_count_keys, default=())


def _count_keys(location: Location) -> int:
    return sum(isinstance(part, str) for part in location)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES // 1024} KiB, the limit for a study file. "
            f"If it holds data, `lmvcat-sweep init {path}` writes a study for it."
        )
    try:
        return webencodings.decode(content, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: this is not UTF-8 text. Save the study as UTF-8; if the file holds "
            f"data, `lmvcat-sweep init {path}` writes a study for it."
        ) from None
