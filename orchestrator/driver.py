"""Running a study from start to end."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from lmvcat.errors import InputError, LmvcatError
from orchestrator.engine import machine
from orchestrator.engine.interrupts import Interrupts
from orchestrator.engine.ray.connection import clear_leftovers, connect, find_cluster, is_connected
from orchestrator.engine.ray.named_gpus import check_named_gpus
from orchestrator.preparing import Prepared, prepare
from orchestrator.records.activity import Activity, publish
from orchestrator.records.formats import Curves, Record
from orchestrator.records.history import History
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results, Trial, count_trials
from orchestrator.records.store import Store
from orchestrator.report import findings, write_report
from orchestrator.same_as import carry_over
from orchestrator.search.optuna_file import update_optuna_file
from orchestrator.study.code.patches import patched_by_the_caller
from orchestrator.study.loading import Study
from orchestrator.terminal import views
from orchestrator.terminal.display import Display
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.tracker import sync
from orchestrator.tracking.uris import resolve_uri

if TYPE_CHECKING:  # it loads Optuna, which a finished study can do without
    from orchestrator.engine.coordinator import Coordinator

_TRACKER_PATIENCE = 30  # seconds without progress, at the end of a run
_TRACKER_PATIENCE_WHEN_STOPPING = 8
_UPDATING_MLFLOW = "bringing MLflow up to date"


def dry_run(study: Study, out: Path) -> None:
    """Print the plan. Nothing is written, downloaded or started."""
    display = Display()
    prepared = prepare(study, out, display, write=False, download=False)
    check_named_gpus(prepared.planner, study.file.resources, display.warn, refuse=False)
    results = prepared.results()
    display.say(views.plan_table(results.plan))
    display.say(_headline(results))
    _note_missing_gpu(study, display)


def run_study(
    study: Study,
    out: Path,
    *,
    address: str | None = None,
    search_only: bool = False,
    only: Sequence[str] = (),
    in_process: bool = False,
    note: str | None = None,
    same_as: str | None = None,
) -> Results:
    display, store = Display(), Store(out, study.name)
    if in_process:
        _check_in_process(study, address, display)
    cluster = None if in_process else find_cluster(address)
    if address and is_connected():
        display.warn("The address is not used: this program is already connected to Ray.")
    uri = resolve_uri(study.file.tracking.uri, store.out)
    engine = _in_process if in_process else partial(_on_ray, cluster)
    with Interrupts() as interrupts, contextlib.ExitStack() as stack:

        def check(scratch: Prepared) -> None:
            listener = _Unmirrored(study, scratch, display, uri, interrupts)
            engine(study, scratch, listener, interrupts)

        def lock() -> None:
            stack.enter_context(store.lock())
            stack.callback(publish, store, None)
            publish(store, Activity(note="starting"))
            clear_leftovers(store.folder)

        if cluster is None:
            _note_missing_gpu(study, display)
        if same_as:
            carry_over(study, same_as, store, check, display)
        prepared = prepare(
            study,
            out,
            display,
            write=True,
            search_only=search_only,
            only=only,
            note=note,
            lock=lock,
        )
        results = prepared.results()
        display.say(_headline(results))
        if only:
            display.say(f"This run takes only {', '.join(only)}, and what those trials need.")
        if prepared.planner.finished:
            _write_views(results, display)
            try:
                with display.phase(_UPDATING_MLFLOW):
                    sync(results, uri, display.warn)
            except LmvcatError as error:
                display.warn(str(error))
        else:
            if not in_process:
                check_named_gpus(prepared.planner, study.file.resources, display.warn)
            results = _train(study, prepared, display, uri, engine, interrupts)
    show_outcome(results, display, search_only=search_only)
    return results


def _train(
    study: Study,
    prepared: Prepared,
    display: Display,
    uri: str,
    engine: Callable[[Study, Prepared, "_Views", Interrupts], None],
    interrupts: Interrupts,
) -> Results:
    store, listener = prepared.store, _Views(study, prepared, display, uri, interrupts)
    try:
        engine(study, prepared, listener, interrupts)
        listener.coordinator.checkpoints.tidy((), is_finished=prepared.planner.is_whole)
        results = listener.coordinator.results()
        listener.mirror.update(results)
        publish(store, Activity(note="writing the report"))
        report = _write_views(results, display)
        with display.phase(
            _UPDATING_MLFLOW, lambda: f"{listener.mirror.runs_written:,} runs written"
        ):
            listener.mirror.close(report.parent, patience=_TRACKER_PATIENCE)
    except (KeyboardInterrupt, Exception):
        with display.phase("stopping"):
            results = prepared.results()
            listener.mirror.update(results)
            listener.mirror.close(None, patience=_TRACKER_PATIENCE_WHEN_STOPPING, hurry=True)
            with contextlib.suppress(OSError, LmvcatError):
                write_report(results, figures=False)
        raise
    return results


def _on_ray(
    cluster: str | None,
    study: Study,
    prepared: Prepared,
    listener: "_Views",
    interrupts: Interrupts,
) -> None:
    folder, makers = prepared.store.folder, prepared.keys.fold_makers().values()
    data_bytes = sum(view.nbytes for maker in makers for view in maker.data.views)
    display, recorded = listener.display, prepared.results()
    starting = Activity(note="starting Ray")
    with interrupts.deferred(), display.capturing(folder / "ray.log"), display.live():
        publish(prepared.store, starting)
        display.show_progress(recorded, starting)
        with contextlib.ExitStack() as stack:
            with display.phase("starting Ray"):
                connection = stack.enter_context(connect(cluster, folder, data_bytes))
                interrupts.check()
                from orchestrator.engine.ray.tuning import Run, run_trials

            planner, keys = prepared.planner, prepared.keys
            run = Run(
                study.file, planner, keys, recorded, listener.say, lambda: listener.coordinator
            )
            run_trials(run, connection, interrupts)


def _in_process(study: Study, _: Prepared, listener: "_Views", interrupts: Interrupts) -> None:
    """Train with no live display, which would draw over a debugger's prompt."""
    from orchestrator.engine.in_process import run_trials

    run_trials(listener.coordinator, study.file.resources, interrupts)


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
    """The engine's listener: the terminal and MLflow.

    Optuna and MLflow are loaded when they are first needed, so that workers can start meanwhile.
    """

    def __init__(
        self, study: Study, prepared: Prepared, display: Display, uri: str, interrupts: Interrupts
    ) -> None:
        self.display, self._note = display, study.file.note_without_gpu
        self._prepared, self._uri, self._interrupts = prepared, uri, interrupts

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self._uri, self._prepared.store, self.display.warn)

    @cached_property
    def coordinator(self) -> "Coordinator":
        with self.display.phase("loading Optuna and MLflow"):
            self.mirror.update(self._prepared.results())
            return self._new_coordinator()

    def _new_coordinator(self) -> "Coordinator":
        from orchestrator.engine.coordinator import Coordinator

        start = self._prepared
        return Coordinator(
            start.planner, start.keys, start.store, start.numbering, self, self._interrupts
        )

    def say(self, message: str) -> None:
        (self.display.say_once if message == self._note else self.display.say)(message)

    def warn(self, message: str) -> None:
        self.display.warn(message)

    def trial_started(self, trial: Trial) -> None:
        self.mirror.trial_started(trial)

    def trial_progressed(self, key: str, curves: Curves) -> None:
        self.mirror.trial_progressed(key, curves)

    def trial_ended(self, trial: Trial, record: Record) -> None:
        self.display.trial_ended(trial, record)

    def study_progressed(self, results: Results, activity: Activity) -> None:
        self.mirror.update(results)
        self.display.show_progress(results, activity)


class _Unmirrored(_Views):
    """The listener for the check of `--same-as`, whose trials are no results for MLflow."""

    @cached_property
    def coordinator(self) -> "Coordinator":
        return self._new_coordinator()

    def trial_started(self, trial: Trial) -> None:
        pass

    def trial_progressed(self, key: str, curves: Curves) -> None:
        pass

    def study_progressed(self, results: Results, activity: Activity) -> None:
        self.display.show_progress(results, activity)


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
    history = History(store, results.plan, results.own_metrics)
    for sentence in history.news(metric_title(results.plan.metric)):
        display.say(sentence)
    for failure in views.failures(results, most=3):
        display.say(failure)
    if any(record.status == "failed" for _, record in results.failures):
        display.say("The study is incomplete. The same command tries the failed trials again.")
    out = store.out.relative_to(Path.cwd()) if store.out.is_relative_to(Path.cwd()) else store.out
    command = ["lmvcat-sweep", "ui", store.name]
    if out != Path("runs"):
        command += ["--out", str(out)]
    display.say(f"\nReport: {out / store.name / 'report' / 'index.html'}")
    display.say(f"MLflow: {shlex.join(command)}")
