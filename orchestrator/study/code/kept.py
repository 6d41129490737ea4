"""The copies of users' code in study folders, each under the digest that its trials' keys hold."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lmvcat.errors import InputError
from orchestrator.records.formats import MethodEntry
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.command import FOLDER, LINE_FILE, CommandCode
from orchestrator.study.code.ledger import Ledger
from orchestrator.study.code.loading import load_user_method
from orchestrator.study.code.modules import UserCode, on_path
from orchestrator.study.code.notebook import LISTING_FILE
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.reads import shown
from orchestrator.study.code.sources import differing_files


def keep_copies(codes: Iterable[Code], store: Store) -> None:
    """Store each code's copy. It follows harmless edits, such as a new entry in `ablations`."""
    for code in codes:
        for name, source in code.kept().items():
            store.write_file(f"{CODE_FOLDER}/{code.copy_digest}/{name}", source)


def code_as_run(store: Store, entry: MethodEntry, folders: Sequence[Path]) -> Code:
    """Whatever has been edited since. `folders` are where the user's own files now lie."""
    if entry.source_digest is None:
        return Code()
    roots, files = _roots(entry, folders), store.code_files(entry.copy_digest)
    if LISTING_FILE in files:
        raise InputError(
            f"{entry.name} was a class in a notebook, so only its text is kept, in "
            f"{files[LISTING_FILE]}. Put it in a .py file, name it as module:Class, and run the "
            "study with that."
        )
    code: Code
    if LINE_FILE in files:
        code = CommandCode.of_copy(store.read_code(entry.copy_digest), entry.uses_gpu)
    elif files:
        # The source is the copy's, but a data file beside a module lies beside the original.
        code = UserCode(
            {name: _present(name, roots) or path for name, path in files.items()}, roots
        )
        code.files = store.read_code(entry.copy_digest)
    else:
        with on_path(roots):
            code = present = load_user_method(entry.name)[1]
        if entry.copy_digest not in (present.digest, *present.folder_digests):
            raise InputError(
                f"{entry.name} has been edited since the study ran, and the study has no copy of "
                "it. Put the earlier code back, or run the study again."
            )
    code.digest, code.copy_digest = entry.source_digest, entry.copy_digest
    code.ledger = Ledger(store, str(entry.copy_digest), code.home)
    return code


def visible_code(store: Store, entry: MethodEntry, folders: Sequence[Path]) -> Code:
    """Return the code as it ran, but read from the user's files, which must compute the same."""
    code = code_as_run(store, entry, folders)
    if isinstance(code, UserCode) and store.code_files(entry.copy_digest):
        paths = visible_files(store, entry.copy_digest, code.roots, entry.label)
        code.files = {name: path.read_bytes() for name, path in paths.items()}
    return code


def visible_files(
    store: Store, digest: str | None, roots: Sequence[Path], owner: str
) -> dict[str, Path]:
    """Find the user's file for each file of a kept copy. Refuse one that is gone or differs.

    A study's folder may come from someone else, and nobody reads its copies before they run.
    """
    kept = store.read_code(digest)
    paths = {
        name: path for name in kept if name.endswith(".py") and (path := _present(name, roots))
    }
    visible = {name: path.read_bytes() for name, path in paths.items()}
    absent = sorted(kept.keys() - paths.keys())
    if differing := absent or differing_files(kept, visible):
        raise InputError(
            f"The study ran other code for {owner} than the files here hold "
            f"({', '.join(differing)}). Its copy is in {store.folder / CODE_FOLDER / str(digest)}. "
            "If you trust that copy, add --kept-code to run it. Or run the study again."
        )
    return paths


def require_same_files(code: Code, label: str) -> None:
    if code.ledger and (changed := code.ledger.changed()):
        raise InputError(
            f"{label} reads {shown(min(changed))}, which has changed since the study ran. Put the "
            "earlier file back, or run the study again."
        )


def edited_files(store: Store, entry: MethodEntry, folders: Sequence[Path]) -> list[str]:
    """Name the files that differ from those that the study ran. Nothing is imported."""
    kept, roots = store.read_code(entry.copy_digest), _roots(entry, folders)
    found = {name: _present(name, roots) for name in kept if name.endswith(".py")}
    if LINE_FILE in kept:  # its files lie in its own folder alone
        roots = list(map(Path, entry.roots))
        found = {n: _present(n.removeprefix(FOLDER), roots) for n in kept if n != LINE_FILE}
    now = kept | {name: path.read_bytes() for name, path in found.items() if path}
    home = None if LINE_FILE in kept else next(iter(roots), None)
    read = Ledger(store, str(entry.copy_digest), home).changed()
    return [name.removeprefix(FOLDER) for name in differing_files(kept, now)] + [*map(shown, read)]


def _roots(entry: MethodEntry, folders: Sequence[Path]) -> list[Path]:
    """Put the folder that now has the method's own module first, since its files lie beside it."""
    recorded = (root for root in map(Path, entry.roots) if not _is_in_a_study(root))
    roots = list(dict.fromkeys([*folders, *recorded]))
    package = entry.name.partition(":")[0].partition(".")[0]
    return sorted(
        roots, key=lambda r: not ((r / f"{package}.py").exists() or (r / package).is_dir())
    )


def _is_in_a_study(folder: Path) -> bool:
    return any((above / "outline.json").exists() for above in (folder, *folder.resolve().parents))


def _present(name: str, roots: Sequence[Path]) -> Path | None:
    return next((root / name for root in roots if (root / name).is_file()), None)
