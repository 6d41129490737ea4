"""The one start of a run, a dry run and `try`: from a study to the trials that it lacks."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lmvcat.data.built_in import is_available, is_named
from lmvcat.errors import LmvcatError
from orchestrator.engine import machine
from orchestrator.engine.derived import derive_ready
from orchestrator.engine.numbering import Numbering
from orchestrator.engine.reuse import Reuse
from orchestrator.planning.carried_over import require_checked
from orchestrator.planning.displaced import displaced_records, protocol_change
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.params_from import read_source_studies
from orchestrator.planning.planner import Planner
from orchestrator.planning.remarks import (
    remarks,
    remarks_on_names,
    remarks_on_resuming,
    remarks_on_steps,
)
from orchestrator.planning.selection import Selection
from orchestrator.records.checkpoints import CheckpointFolder
from orchestrator.records.formats import Plan, Record
from orchestrator.records.further import MetricFunction
from orchestrator.records.inputs import MetricCode, write_note
from orchestrator.records.labels import write_labels
from orchestrator.records.migrate import PLAN_FILE
from orchestrator.records.results import Results
from orchestrator.records.store import Store, collector_paused
from orchestrator.records.versions import (
    Version,
    count_versions_elsewhere,
    first_result,
    read_versions,
)
from orchestrator.report.checks import check_settings
from orchestrator.study.code.identity import identify_method
from orchestrator.study.code.kept import keep_copies
from orchestrator.study.loading import Study
from orchestrator.study.own_metrics import reporting
from orchestrator.study.versions import with_versions
from orchestrator.terminal.display import Display


@dataclass(frozen=True)
class Prepared:
    keys: Keys
    store: Store
    planner: Planner
    numbering: Numbering
    own_metrics: Mapping[str, MetricFunction]

    def results(self) -> Results:
        results = self.planner.snapshot(self.store)
        results.own_metrics = self.own_metrics
        return results


def prepare(
    study: Study,
    out: Path,
    display: Display,
    *,
    write: bool,
    search_only: bool = False,
    only: Sequence[str] = (),
    download: bool = True,
    note: str | None = None,
    lock: Callable[[], None] = lambda: None,
    once_identified: Callable[[], None] | None = None,
) -> Prepared:
    """Plan a study against its records. `write` stores the plan and all that needs no training.

    `once_identified` may change the digests of the user's code before any key is made.
    `lock` is called before anything is written. Without `download`, a named data set is read only
    where it is on this machine and the plan needs it.
    """
    store = Store(out, study.name)
    metric_notes = identify(study, store, display)
    if once_identified:
        once_identified()
    codes, versions = study.codes, read_versions(store)
    study = with_versions(study, store, versions)
    keys = Keys(study)
    expand(study, keys)  # with no data read, so that a study past the limits is refused at once
    # A second driver is refused before it reads the data, but bad data leaves no folder.
    if is_known := store.folder.exists():
        lock()
    _read(study, keys, store, display, download)
    with display.phase("planning"):
        plan = _plan(study, keys, store, display)
        Selection(plan, only)  # a bad one is refused before a folder is made
        if not is_known:
            lock()
        with collector_paused():
            store.refuse_newer_format()
            candidates = {search.id: store.read_candidates(search.id) for search in plan.searches}
            records = store.read_records()
            planner = Planner(plan, keys, candidates, records, search_only=search_only, only=only)
        if not once_identified:
            require_checked(planner.snapshot(store), keys)
        for notice in _changes_since_last_run(planner.snapshot(store), records, keys):
            display.warn(notice)
        if write:
            store.write_present_format()
            keep_copies(codes, store)
            for own_digest, metric_note in metric_notes:
                write_note(store, own_digest, metric_note)
            for ledger in filter(None, (code.ledger for code in study.codes)):
                ledger.keep()
            _tidy(store, display)
        reuse = Reuse(keys, store)
        planner = planner if planner.finished else reuse.added_to(planner, copy=write)
        for line in reuse.notes():
            display.say(line)
        recorded = planner.snapshot(store)
        names = [*remarks_on_names(recorded, keys), *remarks_on_steps(recorded, keys)]
        of_folds = [
            f"{name}: {text}" for name, s in keys.sources.items() for text in s.fold_warnings()
        ]
        for warning in (*planner.news(), *remarks(study, plan), *of_folds, *names):
            display.warn(warning)
        plan.versions_elsewhere = count_versions_elsewhere(store, plan, versions)
        numbering = Numbering(store, plan, keys, versions, note)
        if numbering.is_new and versions:
            display.say(_new_version(study, numbering.version, versions, is_stored=write))
        metric_functions = {
            name: reporting(metric, display.warn) for name, metric in study.metrics.items()
        }
        prepared = Prepared(keys, store, planner, numbering, metric_functions)
        if write:
            _bring_store_up_to_date(prepared)
    return prepared


def _new_version(
    study: Study, version: Version, earlier: dict[int, Version], *, is_stored: bool
) -> str:
    start = "This is" if is_stored else "A run would make this"
    text = f"{start} a new version of {study.main.label}: {version.name}."
    last = earlier.get(version.runs.previous or 0) or earlier[max(earlier)]
    was, now = last.definition.method, version.definition.method
    if was.name == now.name and was.source_digest != now.source_digest:
        text += (
            f" If the edit changes no result, add --same-as {last.name}: that checks it, and keeps "
            f"the records of {last.name}."
        )
    return text


def identify(study: Study, store: Store, display: Display) -> list[tuple[str, MetricCode]]:
    """Give the user's methods and metrics their digests, and return the notes on the metrics."""
    last = store.read_file(Plan, PLAN_FILE)
    functions = [metric.function for metric in study.metrics.values()]
    functions += [
        str(metric.function) for metric in (last.further_metrics.values() if last else ())
    ]
    for spec in study.specs:
        if warning := identify_method(spec.name, spec.code, functions, store, last):
            display.warn(warning)
    notes = [(metric, metric.identify(store, last)) for metric in study.metrics.values()]
    return [(metric.own_digest, note) for metric, note in notes]


def _read(study: Study, keys: Keys, store: Store, display: Display, download: bool) -> None:
    has_run = any(store.out.glob("*/outline.json"))  # any study's trials may serve this one
    for source in keys.sources.values():
        path, is_needed = source.spec.path, has_run or source.fold_file or study.file.params_from
        is_checked = source.masks or source.stratify or source.split == "given"
        if download or not is_named(path) or ((is_needed or is_checked) and is_available(path)):
            with display.phase(f"reading {source.name}"):
                source.read()
        elif is_needed:
            display.warn(
                f"{source.name} is not on this machine yet, so its fold file and its recorded "
                "trials are not counted."
            )


def _plan(study: Study, keys: Keys, store: Store, display: Display) -> Plan:
    source_studies = read_source_studies(study.file.params_from, store.out, keys.sources)
    plan = expand(study, keys, source_studies, display.warn)
    for note in check_settings(Results(store, plan, {}, {})):
        display.warn(note)
    return plan


def _changes_since_last_run(now: Results, records: Mapping[str, Record], keys: Keys) -> list[str]:
    store = Store(now.store.out, now.store.name)  # another one, so that damage is noted only once
    if (stored := store.read_file(Plan, PLAN_FILE)) is None:
        return []
    candidates = {
        search.id: now.candidates.get(search.id) or store.read_candidates(search.id)
        for search in stored.searches
    }
    before = Results(store, stored, candidates, records)
    displaced = list(displaced_records(before, now, keys))
    reason = protocol_change(stored, now.plan) if displaced else ()
    return [*displaced, *reason, *remarks_on_resuming(stored, now.plan)]


def _tidy(store: Store, display: Display) -> None:
    for path in store.tidy():
        cost = "Its trial runs again" if path.parent.name == "trials" else "It is written again"
        display.warn(f"{path} was damaged, and is now in {store.folder / 'damaged'}. {cost}.")


def _bring_store_up_to_date(prepared: Prepared) -> None:
    planner, keys, store = prepared.planner, prepared.keys, prepared.store
    for source in keys.sources.values():
        write_labels(store, source.entry(), source.data)
    store.note_recorded(planner.records.keys() - store.ever_recorded())
    CheckpointFolder(store).tidy(planner.records, is_finished=planner.is_whole)
    planner.plan.provenance = machine.provenance()
    if planner.finished:  # nothing will train, so keep the account of the run that did
        with contextlib.suppress(LmvcatError):
            planner.plan.provenance = store.read_plan().provenance
    for candidates in planner.candidates.values():
        for candidate in candidates.values():
            store.write_candidate(candidate)
    prepared.numbering.write(has_result=first_result(prepared.results()) is not None)
    list(derive_ready(planner, keys, store))
    prepared.results().with_further_scores(prepared.own_metrics)
