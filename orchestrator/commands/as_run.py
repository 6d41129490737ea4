"""A stored study's data and methods as it ran them, whatever has been edited since."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.settings import validate
from orchestrator.records.formats import DatasetEntry, MethodEntry, Plan
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.loading import UserMasks, load_user_method
from orchestrator.study.code.modules import UserCode, on_path
from orchestrator.study.code.notebook import LISTING_FILE
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.source_text import StudyText
from orchestrator.study.sources import Source
from orchestrator.study.values import listed


def source_as_run(
    plan: Plan, entry: DatasetEntry, study: str, overrides: Mapping[str, Any]
) -> Source:
    """From where the study found it, or else from where its file now says: the content decides."""
    contents = [plan.study]
    with suppress(InputError):  # the file may be gone
        contents.append(
            plan.study | {"dataset": StudyText(study, overrides).content.get("dataset")}
        )
    if "dataset" in overrides:
        contents.append(plan.study | {"dataset": overrides["dataset"]})
    problem = ""
    for content in contents:
        with suppress(InputError):
            file = validate(StudyFile, {key: content[key] for key in _DATA_KEYS if key in content})
            items = listed(file.dataset)
            for item in [items[plan.datasets.index(entry)]] if content is plan.study else items:
                spec = item if isinstance(item, DatasetSpec) else DatasetSpec(path=str(item))
                try:
                    (source := Source(spec, file)).read()
                except InputError as error:
                    problem = problem or str(error)
                    continue
                if source.digest == entry.digest:
                    return source
                problem = problem or f"{spec.path} now reads as other data."
    raise InputError(
        f"The data that '{entry.name}' ran on is not at hand. {problem} Say where it is with "
        "dataset=PATH, or run the study again on the data as it is now."
    )


_DATA_KEYS = ("dataset", "conditions", "folds", "seed")


def require_same_folds(plan: Plan, entry: DatasetEntry, source: Source) -> None:
    """An older folder has no digest of each fold, but those of its fold file and its test rows."""
    now = source.entry()
    is_same = entry.fold_file_digest in (None, now.fold_file_digest) and (
        entry.test_rows_digest in (None, now.test_rows_digest)
    )
    places = {c.condition: c for c in plan.configs if (c.dataset, c.stage) == (entry.name, "final")}
    if not is_same or any(
        own.fold_digest not in ("", source.fold(condition, fold).digest)
        for condition, config in places.items()
        for fold, own in enumerate(config.fold_plans)
    ):
        cause = entry.fold_file or entry.masks or f"the test rows of {source.spec.path}"
        raise InputError(
            f"The folds of '{entry.name}' are no longer those that the study ran on: {cause} "
            "gives others now. Put the earlier file back, or run the study again."
        )


@contextmanager
def method_as_run(store: Store, entry: MethodEntry, study: str) -> Iterator[type[Method]]:
    if entry.name in REGISTERED:
        yield find_method(entry.name)
        return
    code = _code(store, entry, _roots(study, entry))
    with code.running():
        yield code.find(entry.name)


def masks_as_run(store: Store, entry: DatasetEntry) -> UserMasks | None:
    if entry.masks is None:
        return None
    with on_path([store.folder / CODE_FOLDER / str(entry.masks_digest)]):
        return UserMasks.load(entry.masks)


def code_files_as_run(store: Store, plan: Plan, study: str) -> dict[str, bytes]:
    """The source of the user's methods and masks, by its path under an importable folder."""
    found: dict[str, bytes] = {}
    for entry in (entry for entry in plan.methods if entry.source_digest):
        if not (_copy(store, entry) / LISTING_FILE).exists():
            found |= _code(store, entry, _roots(study, entry)).files
    for digest in (entry.masks_digest for entry in plan.datasets if entry.masks_digest):
        files = _files(store.folder / CODE_FOLDER / digest)
        found |= {name: path.read_bytes() for name, path in files.items()}
    return found


def copy_of_edited_code(store: Store, entry: MethodEntry, study: str) -> Path | None:
    """The folder with the code that ran, if the user's files now say something else."""
    copy = _copy(store, entry)
    for name, path in _files(copy).items():
        now = _present(name, _roots(study, entry))
        if now is None or now.read_bytes() != path.read_bytes():
            return copy
    return None


def _code(store: Store, entry: MethodEntry, roots: list[Path]) -> UserCode:
    copy = _copy(store, entry)
    if files := _files(copy):
        code = UserCode(files, roots)
        # The source is the copy's, but a data file beside a module lies beside the original.
        code.paths = {name: _present(name, roots) or path for name, path in files.items()}
        return code
    if (copy / LISTING_FILE).exists():
        raise InputError(
            f"{entry.name} was a class in a notebook, so only its text is kept, in {copy}. Put it "
            "in a .py file, name it as module:Class, and run the study with that."
        )
    with on_path(roots):
        code = load_user_method(entry.name)[1]
    if entry.source_digest not in (code.digest, code.released_digest):
        raise InputError(
            f"{entry.name} has been edited since the study ran, and the study has no copy of it. "
            "Put the earlier code back, or run the study again."
        )
    return code


def _copy(store: Store, entry: MethodEntry) -> Path:
    return store.folder / CODE_FOLDER / str(entry.source_digest)


def _files(copy: Path) -> dict[str, Path]:
    return {path.relative_to(copy).as_posix(): path for path in sorted(copy.rglob("*.py"))}


def _roots(study: str, entry: MethodEntry) -> list[Path]:
    return list(dict.fromkeys([Path(study).absolute().parent, Path.cwd(), *map(Path, entry.roots)]))


def _present(name: str, roots: list[Path]) -> Path | None:
    return next((root / name for root in roots if (root / name).is_file()), None)
