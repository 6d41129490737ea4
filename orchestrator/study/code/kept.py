"""The copies of users' code in study folders, each under the digest that its trials' keys hold."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lmvcat.errors import InputError
from orchestrator.records.formats import MethodEntry, Plan
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.command import FOLDER, LINE_FILE, CommandCode
from orchestrator.study.code.loading import load_user_method
from orchestrator.study.code.modules import UserCode, module_name, on_path
from orchestrator.study.code.notebook import LISTING_FILE
from orchestrator.study.code.parts import without_functions
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import Sources, meaning


def adopt_earlier_digests(
    methods: Iterable[Code], metrics: Iterable[str], store: Store
) -> Iterator[str]:
    """Give code that has run before, but for inert edits, the digest that it had then.

    An edit of one of the study's `metrics`, each a module:function, is inert for a method too.
    Yields a warning where that cannot be known for sure.
    """
    codes = [code for code in methods if code.kept()]
    plan = store.read_file(Plan, "outline.json") if codes else None
    entries = [entry for entry in (plan.methods if plan else ()) if entry.source_digest]
    last_run = [entry.source_digest for entry in entries]
    metrics = [
        *metrics,
        *(str(own.function) for own in (plan.further_metrics.values() if plan else ())),
    ]
    for code in codes:
        if isinstance(code, UserCode) and (entry := _with_a_partial_copy(code, entries, store)):
            code.digest = str(entry.source_digest)
            if lacking := sorted(code.elsewhere):
                yield (
                    f"The recorded trials of {entry.label} have no copy of {', '.join(lacking)}. "
                    "Later edits count. If it has been edited since they ran, raise the method's "
                    "`revision`."
                )
        elif code.digest not in last_run:
            code.digest = next(_digests_of_equals(code, metrics, store, last_run), code.digest)


def _with_a_partial_copy(
    code: UserCode, entries: list[MethodEntry], store: Store
) -> MethodEntry | None:
    """Find a method that ran this code, although its digest covers only some of the files."""
    for entry in (entry for entry in entries if not entry.has_whole_copy):
        kept = store.read_code(entry.source_digest)
        if not kept and entry.source_digest in code.folder_digests:
            return entry
        is_part = kept and code.elsewhere and kept.keys() <= code.files.keys() - code.elsewhere
        if is_part and meaning(kept) == meaning({name: code.files[name] for name in kept}):
            return entry
    return None


def _digests_of_equals(
    code: Code, metrics: list[str], store: Store, last_run: list[str | None]
) -> Iterator[str]:
    """This study's first, and among those its last run's, and then that of the very same text."""
    copies = sorted(
        store.out.glob(f"*/{CODE_FOLDER}/[!.]*/"),
        key=lambda copy: (
            copy.parents[1] != store.folder,
            copy.name not in last_run,
            copy.name != code.digest,
            copy,
        ),
    )
    functions = {
        file: [
            name.partition(":")[2] for name in metrics if name.startswith(f"{module_name(file)}:")
        ]
        for file in code.files
    }
    functions = {file: names for file, names in functions.items() if names}

    def is_equal(kept: Sources) -> bool:
        sides = [kept, code.kept()]
        theirs, own = without_functions(sides, functions) if functions else sides
        return meaning(theirs) == meaning(own)

    for copy in copies:
        holder = Store(store.out, copy.parents[1].name)
        has_its_files = holder.code_files(copy.name).keys() == code.kept().keys()
        if copy.name == code.digest or (has_its_files and is_equal(holder.read_code(copy.name))):
            yield copy.name


def keep_copies(codes: Iterable[Code], store: Store) -> None:
    """A copy follows inert edits, so that it has the ablations that the study may now name."""
    for code in codes:
        for name, source in code.kept().items():
            store.write_file(f"{CODE_FOLDER}/{code.digest}/{name}", source)


def code_as_run(store: Store, entry: MethodEntry, folders: Sequence[Path]) -> Code:
    """Whatever has been edited since. `folders` are where the user's own files now lie."""
    if entry.source_digest is None:
        return Code()
    roots, files = _roots(entry, folders), store.code_files(entry.source_digest)
    if LISTING_FILE in files:
        raise InputError(
            f"{entry.name} was a class in a notebook, so only its text is kept, in "
            f"{files[LISTING_FILE]}. Put it in a .py file, name it as module:Class, and run the "
            "study with that."
        )
    code: Code
    if LINE_FILE in files:
        code = CommandCode.of_copy(store.read_code(entry.source_digest), entry.uses_gpu)
    elif files:
        code = UserCode(files, roots)
        code.files = store.read_code(entry.source_digest)
        # The source is the copy's, but a data file beside a module lies beside the original.
        code.paths = {name: _present(name, roots) or path for name, path in files.items()}
    else:
        with on_path(roots):
            code = present = load_user_method(entry.name)[1]
        if entry.source_digest not in (present.digest, *present.folder_digests):
            raise InputError(
                f"{entry.name} has been edited since the study ran, and the study has no copy of "
                "it. Put the earlier code back, or run the study again."
            )
    code.digest = entry.source_digest
    return code


def edited_files(store: Store, entry: MethodEntry, folders: Sequence[Path]) -> list[str]:
    """Those that now say something else than when the study ran. Nothing is imported for it."""
    kept, roots = store.read_code(entry.source_digest), _roots(entry, folders)
    found = {name: _present(name, roots) for name in kept if name.endswith(".py")}
    if LINE_FILE in kept:  # its files lie in its own folder alone
        roots = list(map(Path, entry.roots))
        found = {n: _present(n.removeprefix(FOLDER), roots) for n in kept if n != LINE_FILE}
    before = meaning(kept)
    now = meaning(kept | {name: path.read_bytes() for name, path in found.items() if path})
    return [name.removeprefix(FOLDER) for name in before if before[name] != now[name]]


def _roots(entry: MethodEntry, folders: Sequence[Path]) -> list[Path]:
    return list(dict.fromkeys([*folders, *map(Path, entry.roots)]))


def _present(name: str, roots: list[Path]) -> Path | None:
    return next((root / name for root in roots if (root / name).is_file()), None)
