"""The copies of users' code in study folders, each under the digest that its trials' keys hold."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lmvcat.errors import LmvcatError
from orchestrator.records.formats import MethodEntry
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.modules import UserCode
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import Sources, without_comments


def adopt_earlier_digests(methods: Iterable[Code], store: Store) -> Iterator[str]:
    """Give code that has run before, but for its comments, the digest that it had then.

    Yields a warning where that cannot be known for sure.
    """
    codes = [code for code in methods if isinstance(code, UserCode) and code.files]
    entries: list[MethodEntry] = []
    with suppress(LmvcatError):
        entries = store.read_plan().methods if codes else []
    last_run = [entry.source_digest for entry in entries]
    for code in codes:
        own = store.folder / CODE_FOLDER
        if code.released_digest in last_run and not (own / code.released_digest).exists():
            code.digest = code.released_digest  # it ran before copies were kept
            continue
        wanted = _stripped(code.files)
        # An entry with no roots is of a release that followed no module into another folder.
        for entry in (e for e in entries if e.source_digest and not e.roots and code.elsewhere):
            kept = _stripped(_read_copy(own / str(entry.source_digest)))
            if kept and kept.items() <= wanted.items() and not code.elsewhere & kept.keys():
                code.digest = str(entry.source_digest)
                yield (
                    f"The recorded trials of {entry.label} have no copy of "
                    f"{', '.join(sorted(wanted.keys() - kept.keys()))}. Later edits count. If it "
                    "has been edited since they ran, raise the method's `revision`."
                )
        if code.digest in last_run:
            continue
        copies = sorted(
            store.out.glob(f"*/{CODE_FOLDER}/[!.]*/"),
            key=lambda copy: (copy.parent != own, copy.name not in last_run, copy),
        )
        same = (copy.name for copy in copies if _stripped(_read_copy(copy)) == wanted)
        code.digest = next(same, code.digest)


def keep_copies(codes: Iterable[Code], store: Store) -> None:
    for code in codes:
        copy = f"{CODE_FOLDER}/{code.digest}"
        if _stripped(_read_copy(store.folder / copy)) != _stripped(code.kept()):
            for name, source in code.kept().items():
                store.write_file(f"{copy}/{name}", source)


def _read_copy(folder: Path) -> Sources:
    with suppress(OSError):  # another study's folder may be deleted at any moment
        return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.py")}
    return {}


def _stripped(files: Sources) -> Sources:
    return {name: without_comments(source) for name, source in files.items()}
