"""A study's folder: the only truth about what has run."""

import gc
import json
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from lmvcat.atomic import TEMPORARIES, atomic_write, remove
from lmvcat.errors import InputError, LmvcatError
from lmvcat.yaml_text import to_yaml
from orchestrator.records import migrate
from orchestrator.records.formats import Candidate, Curves, Plan, Record, Stored
from orchestrator.records.migrate import FORMAT, PLAN_FILE

RECORD_FILE = "record.json"
CURVES_FILE = "curves.json"
PREDICTIONS_FILE = "predictions.npz"
VALIDATION_FILE = "validation.npz"  # as PREDICTIONS_FILE
EMBEDDING_FILE = "embedding.npz"
LOG_FILE = "log.txt"
MODEL_FOLDER = "model"
CODE_FOLDER = "code"
INPUTS_FOLDER = "inputs"
VERSIONS_FOLDER = "versions"
LABELS_FOLDER = "labels"
RECORDED_FILE = "recorded.txt"  # the key of every trial that this study has ever had, a line each

StoredT = TypeVar("StoredT", bound=Stored)


class StoreError(LmvcatError):
    """The folder could not be written, as on a full disk."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector. Records hold no cycles, and searching many of them is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Store:
    """Reading is safe beside a running driver. Writing is for the holder of `lock`."""

    def __init__(self, out: Path, name: str) -> None:
        self.out = out.absolute()
        self.name = name
        self.folder = self.out / name
        self.damaged: list[Path] = []  # what the reads so far had to leave out

    @property
    def files(self) -> migrate.Folder:
        return migrate.Folder(self._bytes, self._names)

    def trial_folder(self, key: str) -> Path:
        return self.folder / "trials" / key

    @contextmanager
    def lock(self) -> Iterator[None]:
        lock = FileLock(self.folder / "driver.lock", timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"The study '{self.name}' is already running in {self.out}. Follow it with "
                "`lmvcat-sweep status`, or end it with `lmvcat-sweep stop`."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder} ({error.strerror}). Name another folder with --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read_plan(self) -> Plan:
        path = self.folder / PLAN_FILE
        if not path.exists():
            raise InputError(
                f"No study named '{self.name}' has run in {self.out}. Run it first, or give the "
                "--out that it ran with."
            )
        plan = self.read_file(Plan, PLAN_FILE)
        if plan is None:
            raise InputError(
                f"{path} is damaged. Run the study again to rebuild it; no trial is lost."
            )
        return plan

    def read_records(self) -> dict[str, Record]:
        records = {}
        for folder in sorted(self.folder.glob("trials/[!.]*/")):
            if record := self.read_record(folder.name):
                records[record.key] = record
            elif folder.exists():
                self.damaged.append(folder)
        return records

    def read_record(self, key: str) -> Record | None:
        record = self.read_file(Record, f"trials/{key}/{RECORD_FILE}")
        is_whole = record and record.key == key and _is_whole(record, self.trial_folder(key))
        return record if is_whole else None

    def read_candidates(self, search_id: str) -> dict[int, Candidate]:
        candidates = {}
        for path in self.folder.glob(f"searches/{search_id}/[0-9]*.json"):
            if candidate := self.read_file(Candidate, f"searches/{search_id}/{path.name}"):
                candidates[candidate.number] = candidate
            else:
                self.damaged.append(path)
        return dict(sorted(candidates.items()))

    def read_candidate(self, search_id: str, number: int) -> Candidate | None:
        return self.read_file(Candidate, f"searches/{search_id}/{number}.json")

    def read_file(self, kind: type[StoredT], name: str) -> StoredT | None:
        """Read a file in the present format. None where it is missing or damaged."""
        try:
            if (stored := self._bytes(name)) is None and name.startswith(VERSIONS_FOLDER):
                content = self._new_files[name]
            else:
                content = json.loads(stored or b"")
            if content["format"] <= FORMAT:
                return kind.model_validate(migrate.upgraded(name, content, self.files))
        except (ValueError, KeyError, TypeError):
            return None
        raise InputError(
            f"{self.folder / name} has format {content['format']}, and this release reads up to "
            f"{FORMAT}. Upgrade lmvcat, or use another --out."
        )

    def version_folders(self) -> set[str]:
        names = [*self._names(f"{VERSIONS_FOLDER}/v*/"), *self._new_files]
        return {name.split("/")[1] for name in names}

    def code_files(self, digest: str | None) -> dict[str, Path]:
        """Return the kept copy of a user's code, by each file's path within it."""
        folder = self.folder / CODE_FOLDER / str(digest)
        return {
            path.relative_to(folder).as_posix(): path
            for path in sorted(folder.rglob("*"))
            if path.is_file() and "__pycache__" not in path.parts and not path.match(TEMPORARIES)
        }

    def read_code(self, digest: str | None) -> dict[str, bytes]:
        with suppress(OSError):  # another study's folder may be deleted at any moment
            paths = self.code_files(digest).items()
            return {name: migrate.kept_source(name, path.read_bytes()) for name, path in paths}
        return {}

    def read_curves(self, key: str) -> Curves:
        try:
            content = json.loads((self.trial_folder(key) / CURVES_FILE).read_bytes())
        except (OSError, ValueError):
            return {}
        return {name: [tuple(point) for point in points] for name, points in content.items()}

    def refuse_newer_format(self) -> None:
        self.read_file(Plan, PLAN_FILE)

    def write_present_format(self) -> None:
        """Write back what reading migrates in memory. A kill leaves each file old or new."""
        if migrate.is_current(self.files):
            return
        names = migrate.files_to_write(self.files)
        for folder in {(self.folder / name).parent for name in names}:
            for temporary in folder.glob(".*.json.*.partial"):  # of a migration that was killed
                remove(temporary)
        for name in names:
            if content := self._new_files.get(name) or self.files.json(name):  # or it is damaged
                self.write_file(name, json.dumps(content, indent=1).encode())
        vars(self).pop("_new_files", None)

    def write_plan(self, plan: Plan) -> None:
        self.write_file(PLAN_FILE, plan.model_dump_json().encode())
        self.write_file("study.yaml", to_yaml(plan.study.root).encode())

    def write_candidate(self, candidate: Candidate) -> None:
        name = f"searches/{candidate.search}/{candidate.number}.json"
        self.write_file(name, candidate.model_dump_json(indent=1).encode())

    def write_record(self, record: Record, curves: Curves, files: Mapping[str, bytes]) -> Record:
        """Write a trial's folder under another name, then rename it: it is whole, or not there."""
        files = {**files, CURVES_FILE: json.dumps(curves).encode()} if curves else dict(files)
        record = record.model_copy(update={"files": {n: len(c) for n, c in files.items()}})
        files[RECORD_FILE] = record.model_dump_json(indent=1).encode()
        folder = self.trial_folder(record.key)
        with self._writing(), atomic_write(folder, durable=True) as temporary:
            for name, content in files.items():
                (temporary / name).parent.mkdir(parents=True, exist_ok=True)
                (temporary / name).write_bytes(content)
            if earlier := self.read_file(Record, f"trials/{record.key}/{RECORD_FILE}"):
                if earlier.status != "failed":
                    raise StoreError(f"Trial {record.key} is already recorded, and stays as it is.")
                replaced = folder.rename(folder.with_name(f".{record.key}.replaced"))
                remove(replaced)
        self.note_recorded([record.key] if record.status != "failed" else [])
        return record

    def ever_recorded(self) -> set[str]:
        """Return every key that was ever recorded, which tells a deleted trial from a new one."""
        with suppress(OSError):
            return set((self.folder / RECORDED_FILE).read_text("ascii", "replace").split())
        return set()

    def note_recorded(self, keys: Collection[str]) -> None:
        if keys:
            with self._writing(), (self.folder / RECORDED_FILE).open("a") as file:
                file.writelines(f"{key}\n" for key in keys)

    def write_file(self, name: str, content: bytes) -> None:
        path = self.folder / name
        if path.is_file() and path.read_bytes() == content:
            return
        with self._writing(), atomic_write(path, durable=True) as temporary:
            temporary.write_bytes(content)

    def tidy(self) -> list[Path]:
        """Remove a killed driver's temporary files. Move what is damaged aside, and return it."""
        for pattern in (
            "trials/.*",
            TEMPORARIES,
            f"searches/*/{TEMPORARIES}",
            f"*labels/{TEMPORARIES}",
            f"{VERSIONS_FOLDER}/*/{TEMPORARIES}",
            f"report/**/{TEMPORARIES}",
        ):
            for temporary in self.folder.glob(pattern):
                remove(temporary)
        moved, self.damaged = self.damaged, []
        for path in moved:
            aside = self.folder / "damaged" / f"{path.name}.{time.time_ns()}"
            with self._writing():
                aside.parent.mkdir(exist_ok=True)
                path.rename(aside)
        return moved

    @cached_property
    def _new_files(self) -> dict[str, Any]:
        return migrate.new_files(self.files)

    def _bytes(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.folder / name).read_bytes()
        return None

    def _names(self, pattern: str) -> list[str]:
        return sorted(p.relative_to(self.folder).as_posix() for p in self.folder.glob(pattern))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.folder} ({error.strerror}). Every recorded trial is safe: "
                "make room, then run the same command again."
            ) from error


def _is_whole(record: Record, folder: Path) -> bool:
    """Check the sizes of a trial's files. One that the user deleted to save space is no damage."""
    for name, size in record.files.items():
        try:
            if (folder / name).stat().st_size != size:
                return False
        except FileNotFoundError:
            record.files = {other: n for other, n in record.files.items() if other != name}
    return True
