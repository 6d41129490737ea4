"""The commands that work on a study as it was last run: status, report, sync, ui and stop."""

import time
from collections.abc import Mapping
from typing import Any

from orchestrator.commands.as_run import edit_warnings
from orchestrator.commands.overrides import apply_report_edits, refuse_other_study
from orchestrator.records.activity import running_driver, stop_driver
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.report import write_report
from orchestrator.terminal import views
from orchestrator.terminal.display import Display
from orchestrator.tracking import tracker
from orchestrator.tracking.ui import serve_ui
from orchestrator.tracking.uris import is_server, resolve_uri


def status(store: Store, *, follow: bool, study: str = "") -> bool:
    """Print a study's progress, and return whether it is complete."""
    display = Display()
    with display.live():
        while follow and (activity := running_driver(store)):
            started = time.monotonic()
            if (store.folder / "outline.json").exists():
                display.show_progress(Results.load(store), activity)
            time.sleep(max(2.0, 10 * (time.monotonic() - started)))
    activity = running_driver(store)
    if activity and not (store.folder / "outline.json").exists():
        display.say(f"Study '{store.name}' is starting.")
        return False
    results = _load(store, display)
    if activity:
        state = f"running on {activity.host}, as process {activity.process}"
    else:
        state = "complete" if results.complete else "incomplete, and not running"
    display.say(f"Study '{store.name}' is {state}.")
    display.say(views.progress(results, activity))
    display.say(views.summary(results))
    for failure in views.failures(results):
        display.say(failure)
    for warning in edit_warnings(store, results.plan, study):
        display.warn(warning)
    return results.complete


def report(store: Store, study: str, overrides: Mapping[str, Any]) -> None:
    display = Display()
    with display.phase("writing the report"):
        refuse_other_study("report", (results := _load(store, display)).plan, overrides)
        apply_report_edits(results, study, overrides, display.warn)
        page = write_report(results)
    for warning in edit_warnings(store, results.plan, study):
        display.warn(warning)
    display.say(f"Report: {page}")


def sync(store: Store, uri: str | None) -> None:
    display = Display()
    store.read_plan()
    # The lock, since a running driver mirrors its own trials.
    with store.lock(), display.phase("bringing MLflow up to date"):
        results = _load(store, display)
        changed = tracker.sync(results, _uri(store, uri), display.warn)
    display.say(f"MLflow is up to date; {changed} run(s) created or changed.")


def ui(store: Store, uri: str | None, port: int | None) -> None:
    display, uri = Display(), _uri(store, uri)
    if port and is_server(uri):
        display.warn("--port has no effect, since the tracking server has its own pages.")
    serve_ui(store, uri, port, display.say)


def stop(store: Store) -> None:
    if stop_driver(store):
        Display().say(f"Stopped '{store.name}'. Run the study again to go on.")
    else:
        store.read_plan()
        Display().say(f"'{store.name}' is not running.")


def _load(store: Store, display: Display) -> Results:
    store.damaged.clear()
    results = Results.load(store)
    for path in store.damaged:
        display.warn(f"{path} is damaged and left out. Run the study again to make it anew.")
    return results


def _uri(store: Store, given: str | None) -> str:
    stored = store.read_plan().study.tracking.get("uri")
    return resolve_uri(given or stored, store.out)
