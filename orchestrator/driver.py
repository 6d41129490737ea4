"""Running a study from start to end."""

import contextlib
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lmvcat.data.built_in import is_at_hand, is_named
from lmvcat.errors import InputError, LmvcatError
from orchestrator import tracking
from orchestrator.engine import machine
from orchestrator.engine.blending import blend_ready
from orchestrator.engine.interrupts import Interrupts
from orchestrator.engine.outside import score_outside
from orchestrator.engine.ray.connection import clear_leftovers, connect, find_cluster, is_connected
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys, unread_keys
from orchestrator.planning.planner import Planner
from orchestrator.planning.remarks import remarks, remarks_on_resuming
from orchestrator.planning.reruns import reruns
from orchestrator.planning.reuse import Reuse
from orchestrator.records.activity import Activity, publish
from orchestrator.records.checkpoints import CheckpointFolder
from orchestrator.records.formats import Curves, Plan, Record
from orchestrator.records.labels import write_test_labels
from orchestrator.records.results import Results, Trial, count_trials
from orchestrator.records.store import Store, collector_paused
from orchestrator.report import findings, write_report
from orchestrator.report.checks import check_settings
from orchestrator.search.optuna_file import update_optuna_file
from orchestrator.study.kept_code import adopt_earlier_digests, keep_copies
from orchestrator.study.loading import Study
from orchestrator.study.patches import patched_by_the_caller
from orchestrator.study.source_studies import read_source_studies
from orchestrator.terminal import views
from orchestrator.terminal.display import Display

if TYPE_CHECKING:  # it loads Optuna, which a finished study can do without
    from orchestrator.engine.coordinator import Coordinator

_TRACKER_PATIENCE = 30  # seconds without progress, at the end of a run
_TRACKER_PATIENCE_WHEN_STOPPING = 8
_UPDATING_MLFLOW = "bringing MLflow up to date"


def dry_run(study: Study, out: Path) -> None:
    """Print the plan. Nothing is written, downloaded or started."""
    display, store = Display(), Store(out, study.name)
    keys = keys_of(study, store)
    has_run = any(store.out.glob("*/outline.json"))  # any study's trials may serve this one
    for source in keys.sources.values():
        path, is_needed = source.spec.path, has_run or source.fold_file or study.file.params_from
        is_checked = source.masks or source.split == "given"
        if not is_named(path) or ((is_needed or is_checked) and is_at_hand(path)):
            source.read()
        elif is_needed:
            display.warn(
                f"{source.name} is not on this machine yet, so its fold file and its recorded "
                "trials are not counted."
            )
    plan = plan_of(study, keys, store, display.warn)
    display.say(views.plan_table(plan))
    for remark in remarks(study, plan):
        display.warn(remark)
    display.say(_headline(foreseen(plan, keys, store, display)))
    _note_missing_gpu(study, display)


def run_study(
    study: Study,
    out: Path,
    *,
    address: str | None = None,
    search_only: bool = False,
    in_process: bool = False,
) -> Results:
    display, store = Display(), Store(out, study.name)
    keys = keys_of(study, store)
    if in_process:
        _check_in_process(study, address, display)
    cluster = None if in_process else find_cluster(address)
    if address and is_connected():
        display.warn("The address is not used: this program is already connected to Ray.")
    uri = tracking.resolve_uri(study.file.tracking.uri, store.out)
    with Interrupts() as interrupts, contextlib.ExitStack() as stack:

        def lock() -> None:
            stack.enter_context(store.lock())
            stack.callback(publish, store, None)
            publish(store, Activity(note="starting"))

        # A second driver is refused before it reads the data, but bad data leaves no folder.
        if is_known := store.folder.exists():
            lock()
        if cluster is None:
            _note_missing_gpu(study, display)
        for source in keys.sources.values():
            with display.phase(f"reading {source.name}"):
                source.read()
        with display.phase("planning"):
            plan = plan_of(study, keys, store, display.warn)
            if not is_known:
                lock()
            clear_leftovers(store.folder)
            planner = plan_study(plan, keys, store, search_only=search_only)
            keep_copies(study, store)
            _tidy(store, display)
            planner = _with_shared(planner, keys, store, display, copy=True)
            _bring_store_up_to_date(planner, keys, store)
            score_outside([] if search_only else study.outside, planner, keys, store)
        for remark in remarks(study, plan):
            display.warn(remark)
        display.say(_headline(planner.snapshot(store)))
        if planner.finished:
            results = planner.snapshot(store)
            _write_views(results, display)
            try:
                with display.phase(_UPDATING_MLFLOW):
                    tracking.sync(results, uri, display.warn)
            except LmvcatError as error:
                display.warn(str(error))
        else:
            engine = _in_process if in_process else partial(_on_ray, cluster)
            results = _train(study, planner, keys, store, display, uri, engine, interrupts)
    show_outcome(results, display, search_only=search_only)
    return results


def keys_of(study: Study, store: Store) -> Keys:
    adopt_earlier_digests(study, store)
    keys = unread_keys(study)
    expand(study, keys)  # with no data read, so that a study past the limits is refused at once
    return keys


def plan_of(
    study: Study, keys: Keys, store: Store, warn: Callable[[str], None] = lambda message: None
) -> Plan:
    source_studies = read_source_studies(study.file.params_from, store.out, keys.sources)
    plan = expand(study, keys, source_studies, warn)
    for note in check_settings(Results(store, plan, {}, {})):
        warn(note)
    try:
        stored = store.read_plan()
    except LmvcatError:  # a first run, or a file that this run writes anew
        return plan
    for note in (*reruns(stored, plan, keys), *remarks_on_resuming(stored, plan)):
        warn(note)
    return plan


@collector_paused()
def plan_study(plan: Plan, keys: Keys, store: Store, *, search_only: bool) -> Planner:
    store.refuse_newer_format()
    candidates = {search.id: store.read_candidates(search.id) for search in plan.searches}
    return Planner(plan, keys, candidates, store.read_records(), search_only=search_only)


def foreseen(plan: Plan, keys: Keys, store: Store, display: Display) -> Results:
    """What a run would start from. Nothing is written."""
    planner = plan_study(plan, keys, store, search_only=False)
    return _with_shared(planner, keys, store, display, copy=False).snapshot(store)


def _with_shared(
    planner: Planner, keys: Keys, store: Store, display: Display, *, copy: bool
) -> Planner:
    reuse = Reuse(keys, store)
    planner = planner if planner.finished else reuse.added_to(planner, copy=copy)
    for note in reuse.notes():
        display.say(note)
    for note in planner.ensembles.news():
        display.warn(note)
    return planner


def _tidy(store: Store, display: Display) -> None:
    for path in store.tidy():
        cost = "Its trial runs again" if path.parent.name == "trials" else "It is written again"
        display.warn(f"{path} was damaged, and is now in {store.folder / 'damaged'}. {cost}.")


def _bring_store_up_to_date(planner: Planner, keys: Keys, store: Store) -> None:
    for source in keys.sources.values():
        if source.maker and len(rows := source.shared_test_rows()):
            write_test_labels(store, source.entry(), source.maker.data, rows)
    CheckpointFolder(store).tidy(planner.records, is_finished=planner.finished)
    planner.plan.provenance = machine.provenance()
    if planner.finished:  # nothing will train, so keep the account of the run that did
        with contextlib.suppress(LmvcatError):
            planner.plan.provenance = store.read_plan().provenance
    for candidates in planner.candidates.values():
        for candidate in candidates.values():
            store.write_candidate(candidate)
    store.write_plan(planner.plan)
    blend_ready(planner, keys, store)


def _train(
    study: Study,
    planner: Planner,
    keys: Keys,
    store: Store,
    display: Display,
    uri: str,
    engine: Callable[["Coordinator", Study, Display, Interrupts], None],
    interrupts: Interrupts,
) -> Results:
    with display.phase("loading Optuna and MLflow"):
        from orchestrator.engine.coordinator import Coordinator

        mirror = tracking.Mirror(uri, store, display.warn)
    coordinator = Coordinator(planner, keys, store, _Views(display, mirror, study))
    try:
        engine(coordinator, study, display, interrupts)
        coordinator.checkpoints.tidy((), is_finished=True)
        mirror.update(results := coordinator.results())
        publish(store, Activity(note="writing the report"))
        report = _write_views(results, display)
        with display.phase(_UPDATING_MLFLOW, lambda: f"{mirror.runs_written:,} runs written"):
            mirror.close(report.parent, patience=_TRACKER_PATIENCE)
    except (KeyboardInterrupt, Exception):
        mirror.update(results := coordinator.results())
        with display.phase("stopping"):
            mirror.close(None, patience=_TRACKER_PATIENCE_WHEN_STOPPING, hurry=True)
            with contextlib.suppress(OSError, LmvcatError):
                write_report(results, figures=False)
        raise
    return results


def _on_ray(
    cluster: str | None,
    coordinator: "Coordinator",
    study: Study,
    display: Display,
    interrupts: Interrupts,
) -> None:
    folder, makers = coordinator.store.folder, coordinator.keys.fold_makers().values()
    data_bytes = sum(view.nbytes for maker in makers for view in maker.data.views)
    with interrupts.deferred(), display.capturing(folder / "ray.log"), display.live():
        coordinator.refresh("starting Ray")
        with contextlib.ExitStack() as stack:
            with display.phase("starting Ray"):
                connection = stack.enter_context(connect(cluster, folder, data_bytes))
                interrupts.check()
                from orchestrator.engine.ray.tuning import run_trials

            run_trials(coordinator, study.file, connection, interrupts)


def _in_process(
    coordinator: "Coordinator", study: Study, _: Display, interrupts: Interrupts
) -> None:
    """With no live display, which would draw over a debugger's prompt."""
    from orchestrator.engine.in_process import run_trials

    run_trials(coordinator, study.file.resources, interrupts)


def _check_in_process(study: Study, address: str | None, display: Display) -> None:
    from orchestrator.engine.in_process import unused_settings

    if address:
        raise InputError("A study in this process uses no Ray. Drop the address, or --in-process.")
    if patched := patched_by_the_caller():
        raise InputError(
            f"This program has replaced {patched}, which would change results under the stock "
            "method's keys. Restart it, and make that change in a subclass."
        )
    for setting in unused_settings(study.file.resources):
        display.warn(setting)


class _Views:
    """The engine's listener: the terminal and MLflow."""

    def __init__(self, display: Display, mirror: tracking.Mirror, study: Study) -> None:
        self._display, self._mirror, self._note = display, mirror, study.file.note_without_gpu

    def say(self, message: str) -> None:
        (self._display.say_once if message == self._note else self._display.say)(message)

    def warn(self, message: str) -> None:
        self._display.warn(message)

    def trial_started(self, trial: Trial) -> None:
        self._mirror.trial_started(trial)

    def trial_progressed(self, key: str, curves: Curves) -> None:
        self._mirror.trial_progressed(key, curves)

    def trial_ended(self, trial: Trial, record: Record) -> None:
        self._display.trial_ended(trial, record)

    def study_progressed(self, results: Results, activity: Activity) -> None:
        self._mirror.update(results)
        self._display.show_progress(results, activity)


def _write_views(results: Results, display: Display) -> Path:
    with display.phase("writing optuna.db"):
        update_optuna_file(results)
    with display.phase("writing the report"):
        return write_report(results)


def _headline(results: Results) -> str:
    total, done = count_trials(results.plan), len(results.recorded)
    return f"Study '{results.plan.name}': {total} trials, {done} recorded, {total - done} to run."


def _note_missing_gpu(study: Study, display: Display) -> None:
    if study.file.note_without_gpu and not machine.has_nvidia_driver():
        display.say_once(study.file.note_without_gpu)


def show_outcome(results: Results, display: Display, *, search_only: bool = False) -> None:
    store = results.store
    display.say(views.progress(results, None))
    if not search_only:
        display.say(views.summary(results))
        for finding in findings(results):
            display.say(finding)
    for failure in views.failures(results, most=3):
        display.say(failure)
    if any(record.status == "failed" for _, record in results.failures):
        display.say("The study is incomplete. The same command tries the failed trials again.")
    out = store.out.relative_to(Path.cwd()) if store.out.is_relative_to(Path.cwd()) else store.out
    command = [
        "lmvcat-sweep",
        "ui",
        store.name,
        *([] if out == Path("runs") else ["--out", str(out)]),
    ]
    display.say(f"\nReport: {out / store.name / 'report' / 'index.html'}")
    display.say(f"MLflow: {shlex.join(command)}")
