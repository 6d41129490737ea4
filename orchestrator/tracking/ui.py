"""Running MLflow's server on loopback, and links into it."""

import json
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from lmvcat.errors import LmvcatError
from orchestrator.records.store import Store
from orchestrator.study import passwords
from orchestrator.tracking import uris
from orchestrator.tracking.database import prepare_database
from orchestrator.tracking.ports import LOOPBACK, answers, free_port
from orchestrator.tracking.quiet import quieten_mlflow
from orchestrator.tracking.saved_views import SUMMARY_VIEW, VIEW_TAG
from orchestrator.tracking.tracker import sync_if_killed

_TRAINING_PAGES = "workflowType=machine_learning"
# MLflow drops a view that came by link as soon as the page loads again, and no link prevents it.
_KEEPING_COLUMNS = "If Reload or Back loses a view's columns, pick the view again from the menu."


def new_token() -> str:
    return secrets.token_hex(24)


def experiment_link(base_url: str, study_name: str, token: str = "") -> str:
    """Link to the study's runs, or to the list of experiments if the server does not name it."""
    return _link(base_url, token, _route_to_runs(base_url, token, study_name))


def serve_ui(
    store: Store, uri: str, port: int | None, say: Callable[[str], None], token: str = ""
) -> None:
    """Serve until Ctrl-C or SIGTERM. A tracking server has its own UI, so it only gets a link."""
    uri, name = passwords.with_password(uri), store.name
    with suppress(LmvcatError):  # a study that has yet to start
        name = uris.experiment_name(store.read_plan())
    if uris.is_server(uri):
        sync_if_killed(store, uri, say)
        _say_link(uri, "", uri, name, say)
        return
    quieten_mlflow()
    port, token = free_port(port), token or new_token()
    artifacts = (store.out.resolve() / uris.ARTIFACTS_FOLDER).as_uri()
    settings = {"uri": passwords.escaped(uri), "artifacts": artifacts, "port": port, "token": token}
    with _stop_signals() as stopped, tempfile.TemporaryFile("w+", errors="replace") as output:
        say("Starting MLflow...")
        if path := uris.own_database(uri, store.out):
            prepare_database(path, say)
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "orchestrator.tracking.server"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
        processes = {psutil.Process(server.pid)}
        try:
            assert server.stdin
            with server.stdin:
                server.stdin.write(json.dumps(settings).encode())
            ready = False
            while server.poll() is None and not stopped.wait(0.2):
                sync_if_killed(store, uri, say)
                if not ready and answers(port, timeout=1):
                    ready = True
                    processes |= _descendants(processes)
                    _say_link(f"http://{LOOPBACK}:{port}", token, uri, name, say)
                    say(_KEEPING_COLUMNS)
                    say("Press Ctrl-C to stop.")
        finally:
            _end(processes | _descendants(processes))
        if not stopped.is_set():
            output.seek(0)
            ending = "".join(passwords.scrub(output.read(), uri).splitlines(keepends=True)[-5:])
            raise LmvcatError(f"The MLflow server for {passwords.redact(uri)} stopped:\n{ending}")


def _say_link(
    base_url: str, token: str, uri: str, study_name: str, say: Callable[[str], None]
) -> None:
    route = _route_to_runs(base_url, token, study_name)
    say(_link(base_url, token, route))
    if route is None:
        say(
            f"MLflow at {passwords.redact(uri)} does not show '{study_name}'. If it is running, "
            "`lmvcat-sweep sync` adds the study."
        )


def _route_to_runs(base_url: str, token: str, study_name: str) -> str | None:
    """Link to the experiment by its number, which only the server can tell."""
    quieten_mlflow()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    url = base_url.replace("://", f"://link:{token}@", 1) if token else passwords.escaped(base_url)
    try:
        found = MlflowClient(url).get_experiment_by_name(study_name)
    except MlflowException:
        return None
    if found is None or found.lifecycle_stage != "active":
        return None
    view = f"&viewStateShareKey={SUMMARY_VIEW}" if VIEW_TAG + SUMMARY_VIEW in found.tags else ""
    return f"/experiments/{found.experiment_id}/runs?{_TRAINING_PAGES}{view}"


def _link(base_url: str, token: str, route: str | None) -> str:
    route = route or f"/experiments?{_TRAINING_PAGES}"
    query = f"?token={token}" if token else ""
    return f"{passwords.redact(base_url).rstrip('/')}/{query}#{route}"


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    stopped = threading.Event()
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    earlier = {
        number: signal.signal(number, lambda *_: stopped.set())
        for number in numbers
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN  # under nohup
    }
    try:
        yield stopped
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found.update(process.children(recursive=True))
    return found


def _end(processes: set[psutil.Process]) -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                end(process)
        psutil.wait_procs(processes, timeout=5)
