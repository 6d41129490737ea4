"""The digest that stands for a user's code in keys.

Code keeps an earlier digest while its source means the same and every file that it was seen to
read is unchanged. Otherwise it gets another, and so other trials; an undo finds the first again.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from orchestrator.records.digests import digest
from orchestrator.records.formats import MethodEntry, Plan
from orchestrator.records.inputs import MetricCode, latest_same_as, read_notes, studies_with_notes
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.ledger import Ledger
from orchestrator.study.code.modules import UserCode, module_name
from orchestrator.study.code.parts import without_functions
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.reads import shown
from orchestrator.study.code.sources import Sources, differing_files, meaning


def identify_method(
    name: str, code: Code, metrics: Sequence[str], store: Store, last: Plan | None
) -> str | None:
    """Give a method's code its digest and its ledger. Returns a warning, if there is one.

    An edit of one of the `metrics`, each a module:function, cannot change the method's results.
    """
    if not (code.kept() and code.digest):
        return None
    code.digest, code.same_as = code.copy_digest, None  # it may have been identified before
    entries = [entry for entry in (last.methods if last else ()) if entry.source_digest]
    warning, last_run = None, [entry.copy_digest for entry in entries]
    equals = _digests_of_equals(code, metrics, store, last_run)
    if isinstance(code, UserCode) and (entry := _with_a_partial_copy(code, entries, store)):
        equals = iter([str(entry.source_digest)])
        if lacking := sorted(code.elsewhere - store.code_files(entry.source_digest).keys()):
            warning = (
                f"The recorded trials of {entry.label} have no copy of {', '.join(lacking)}. "
                "Later edits count. If it has been edited since they ran, raise the method's "
                "`revision`."
            )
    code.digest = code.copy_digest = _first_unchanged(equals, str(code.digest), code, store)
    for entry in (e for e in entries if e.name == name and e.copy_digest != code.digest):
        if kept := store.read_code(entry.copy_digest):
            code.changed = differing_files(kept, code.kept(), code.model_classes) or code.changed
    if same_as := latest_same_as(store, code.digest, name):
        code.take_over(same_as)
    return warning


def identify_metric(metric: MetricCode, code: Code, store: Store, last: Plan | None) -> str:
    """Return the digest of a user's metric, and give its code a ledger.

    An edit elsewhere in its file is harmless where the imported function is still the same.
    """
    known = [pair for study in studies_with_notes(store) for pair in read_notes(study, MetricCode)]
    last_run = [
        (m.own_digest, MetricCode(function=m.function, copy_digest=m.digest, fingerprint=None))
        for m in (last.further_metrics.values() if last else ())
        if m.function and m.digest and m.own_digest
    ]
    source = meaning(code.kept(), code.model_classes)

    def is_equal(other: MetricCode) -> bool:
        if other.function != metric.function:
            return False
        if metric.fingerprint and other.fingerprint == metric.fingerprint:
            return True
        kept = store.read_code(other.copy_digest)
        return bool(kept) and not differing_files(kept, code.kept(), code.model_classes)

    equals = (earlier for earlier, other in last_run + known if is_equal(other))
    fresh = digest([metric.function.partition(":")[2], sorted(source.values())])
    return _first_unchanged(equals, fresh if source else digest(metric.function), code, store)


def _first_unchanged(equals: Iterable[str], fresh: str, code: Code, store: Store) -> str:
    """Take the first digest whose files are unchanged, or derive one from what they hold now."""
    candidates = chain(equals, [fresh])
    while True:
        code.ledger = Ledger(store, found := next(candidates), code.home)
        if not (changed := code.ledger.changed()):
            return found
        code.changed = code.changed or list(map(shown, changed))
        if found == fresh:
            candidates = chain(candidates, [fresh := digest([fresh, sorted(changed.items())])])


def _with_a_partial_copy(
    code: UserCode, entries: list[MethodEntry], store: Store
) -> MethodEntry | None:
    """Find a method that ran this code, although its digest covers only some of the files."""
    for entry in (entry for entry in entries if not entry.has_whole_copy):
        kept = store.read_code(entry.source_digest)
        if not kept and entry.source_digest in code.folder_digests:
            return entry
        if kept and set() < code.files.keys() - kept.keys() <= code.elsewhere:
            present = {name: code.files.get(name, b"") for name in kept}
            if not differing_files(kept, present, code.model_classes):
                return entry
    return None


def _digests_of_equals(
    code: Code, metrics: Sequence[str], store: Store, last_run: list[str | None]
) -> Iterator[str]:
    """Yield the digests of kept copies that mean the same as this code.

    This study's come first. Among those, its last run's come first, and then the very same text.
    """

    def order(copy: Path) -> tuple[object, ...]:
        is_foreign = copy.parents[1] != store.folder
        return is_foreign, copy.name not in last_run, copy.name != code.digest, copy

    functions = {
        file: [m.partition(":")[2] for m in metrics if m.startswith(f"{module_name(file)}:")]
        for file in code.files
    }
    functions = {file: names for file, names in functions.items() if names}

    def is_equal(kept: Sources) -> bool:
        sides = [kept, code.kept()]
        theirs, ours = without_functions(sides, functions) if functions else sides
        return not differing_files(theirs, ours, code.model_classes)

    for copy in sorted(store.out.glob(f"*/{CODE_FOLDER}/[!.]*/"), key=order):
        holder = Store(store.out, copy.parents[1].name)
        may_be_equal = not holder.code_files(copy.name).keys().isdisjoint(code.kept())
        if copy.name == code.digest or (may_be_equal and is_equal(holder.read_code(copy.name))):
            yield copy.name
