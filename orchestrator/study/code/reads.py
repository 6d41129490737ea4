"""The files that a user's code has read, each with a digest of what it held."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from platformdirs import user_cache_path

from lmvcat.contract.source import DECLARATIONS, source_digest
from lmvcat.errors import is_library_file

Reads = dict[str, str]  # a file's name -> the digest of its content, or one of these three
ABSENT, WRITTEN, CHANGING = "absent", "written by a trial", "changed between two reads"

BESIDE_CODE = "$CODE/"  # so that a project can move, or travel to a cluster, and keep its trials
_LEVELS_ABOVE_CODE = 2
_SETTLED_SECONDS = 2  # an edit sooner after the last one may leave the same time stamp

_SYSTEM = tuple(f"/{name}/" for name in ("proc", "sys", "dev", "etc", "lib", "bin", "sbin"))
_SYSTEM += tuple(f"/usr/{name}/" for name in ("bin", "lib", "lib64", "share", "local/bin"))
_TOOLS = (".git", ".hg", ".svn", ".DS_Store", ".ipynb_checkpoints", "mlartifacts", "mlflow.db")
_ENDS_OF_CACHES = ("_cache", ".cache", "__pycache__", ".pyc", ".swp", "~", ".db-wal", ".db-shm")
_LOGS = ("*.log", "nohup.out", "slurm-*.out")
_DOCUMENTS = ("readme*", "licen[cs]e*", "copying*", "changelog*", "*.md")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# An environment, a study's folder and a folder of studies are known by one of these in them.
_MARKS = (*_ENVIRONMENT_MARKS, "CACHEDIR.TAG", "outline.json", "*/outline.json")
_MARKS_WHILE_STARTING = ("driver.lock", "*/driver.lock")


def name_of_read(path: str, home: Path | None) -> str:
    """Name a file as the code opened it, but relative to the code's folder if it lies near."""
    if home is None or not os.path.isabs(path):
        return Path(path).as_posix()
    near = [home, *home.parents[:-1][:_LEVELS_ABOVE_CODE]]
    if any(Path(os.path.normpath(path)).is_relative_to(folder) for folder in near):
        return BESIDE_CODE + Path(os.path.relpath(path, home)).as_posix()
    return Path(path).as_posix()


def path_of_read(name: str, home: Path | None) -> Path:
    if home is None or not name.startswith(BESIDE_CODE):
        return Path(name)
    return Path(os.path.normpath(home / name.removeprefix(BESIDE_CODE)))


def shown(name: str) -> str:
    return name.removeprefix(BESIDE_CODE)


def changed_files(reads: Mapping[str, str], home: Path | None) -> Reads:
    """Return those that now hold something else, each with its present digest."""
    inputs = (name for name, digest in reads.items() if digest != WRITTEN)
    present = {name: content_digest(path_of_read(name, home)) for name in inputs}
    return {name: digest for name, digest in present.items() if digest != reads[name]}


def content_digest(path: Path) -> str:
    """Digest a file's content, or a folder's list of names."""
    try:
        if path.is_dir():
            names = "/".join(entry.name for entry in entries_of(path) if not is_document(entry))
            return hashlib.sha256(os.fsencode(names)).hexdigest()[:20]
        if not path.is_file():
            return ABSENT
        facts = path.stat()
        is_settled = time.time() - facts.st_ctime > _SETTLED_SECONDS
        digest = _file_digest if is_settled else _file_digest.__wrapped__
        return digest(path.absolute(), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    except OSError:
        return ABSENT


@lru_cache(maxsize=2**17)
def _file_digest(path: Path, *stamp: int) -> str:
    if path.suffix == ".py":  # its comments and formatting decide nothing
        return source_digest(path.read_bytes(), DECLARATIONS)[:20]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def entries_of(folder: Path) -> Iterator[Path]:
    """List a folder, less version control, caches, logs, environments and studies."""
    for path in sorted(folder.iterdir()):
        if path.name in _TOOLS or path.name.endswith(_ENDS_OF_CACHES):
            continue
        if path.is_dir():
            if not any(any(path.glob(mark)) for mark in (*_MARKS, *_MARKS_WHILE_STARTING)):
                yield path
        elif path.is_file() and not (is_log(path) or _takes_our_output(path)):
            yield path


def files_under(folder: Path) -> Iterator[Path]:
    for path in entries_of(folder):
        yield from files_under(path) if path.is_dir() else [path]


def is_log(path: Path) -> bool:
    return any(map(Path(path.name.lower()).match, _LOGS))


def is_document(path: Path) -> bool:
    return any(map(Path(path.name.lower()).match, _DOCUMENTS)) and path.suffix != ".py"


def _takes_our_output(path: Path) -> bool:
    facts = path.stat()
    return any(os.path.samestat(facts, os.fstat(descriptor)) for descriptor in (1, 2))


@lru_cache(maxsize=2**14)
def holds_inputs(folder: str, home: Path | None) -> bool:
    """Say whether a folder is the user's, and not a library's, a cache's or the system's."""
    path = Path(folder)
    is_near = home is not None and path.is_relative_to(home)
    parts = path.relative_to(home).parts if home and is_near else path.parts
    if any(part in (*_TOOLS, "__pycache__", ".cache") for part in parts):
        return False
    if is_near and not {"site-packages", "dist-packages"} & set(parts):
        return True
    is_users_settings = path.is_relative_to(Path.home()) and any(p[0] == "." for p in parts)
    is_cache = path.is_relative_to(user_cache_path()) or "/torchinductor_" in folder
    is_installed = is_library_file(path) or path.is_relative_to(_programs()) or _is_bin(path)
    return not (is_users_settings or is_cache or is_installed or f"{folder}/".startswith(_SYSTEM))


def _is_bin(folder: Path) -> bool:
    return folder.name == "bin" and any((folder.parent / m).exists() for m in _ENVIRONMENT_MARKS)


@cache
def _programs() -> Path:
    return Path(sys.base_prefix, "bin")
