"""What --cluster runs on the head, in the project's folder: head VERB ARGUMENTS_AS_JSON"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from lmvcat.errors import InputError, LmvcatError
from orchestrator.engine.machine import source_fingerprints
from orchestrator.engine.ray.connection import find_cluster
from orchestrator.records.activity import running_driver, stop_driver
from orchestrator.records.store import Store
from orchestrator.remote import mlflow_server
from orchestrator.remote.background import Background
from orchestrator.remote.layout import CATALOGUE, JOBS, KEPT, RUNS, SENT_STUDIES, STUDY_FILE
from orchestrator.remote.versions import take_versions
from orchestrator.study.source_text import StudyText
from orchestrator.study.values import listed

_OPENING_LINES, _RECENT_LINES = 8, 20  # of what a driver wrote before we came back
_ONLY_TRUE_HERE = (b"Report: ", b"MLflow: ")


def look(name: str, data_files: list[str] | None = None) -> dict[str, Any]:
    job, store = Background(JOBS / name), Store(RUNS, name)
    with_job = job.running
    return {
        "ray_is_up": find_cluster(None) is not None,
        "code": source_fingerprints(),
        "missing": [file for file in data_files or () if not Path(file).is_file()],
        "has_run": (store.folder / "outline.json").exists(),
        "running": with_job or running_driver(store) is not None,
        "request": job.notes.get("request") if with_job else None,
    }


def start(name: str, request: dict[str, Any]) -> dict[str, Any]:
    """Start a driver for a sent study, unless one runs. Returns the request that is running.

    Standard input holds, as JSON, the driver's variables that no file may hold.
    """
    variables = json.loads(sys.stdin.read() or "{}")
    job, folder = Background(JOBS / name), (SENT_STUDIES / request["bundle"]).absolute()
    command = ["lmvcat-sweep", "run", str(folder / STUDY_FILE), "--address", "auto"]
    command += request["options"]
    with job.deciding():
        if not job.running:
            named = StudyText(folder / STUDY_FILE, {}).content.get("versions") or []
            take_versions(Store(folder, KEPT), Store(RUNS, name), list(map(str, listed(named))))
            job.start(
                command, variables | {"LMVCAT_DATA": str(folder / CATALOGUE)}, request=request
            )
        return job.notes["request"]


def follow(name: str) -> NoReturn:
    """Show the driver's output until it ends, and exit as it did."""
    job, unfinished = Background(JOBS / name), b""
    for number, written in enumerate(job.output()):
        *lines, unfinished = (unfinished + written).split(b"\n")
        if number == 0 and job.running and len(lines) > _OPENING_LINES + _RECENT_LINES:
            lines = [*lines[:_OPENING_LINES], b"...", *lines[-_RECENT_LINES:]]
        for line in lines:
            if not line.startswith(_ONLY_TRUE_HERE):
                sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()
    sys.stdout.buffer.write(unfinished)
    if job.exit_code not in (0, 1, 2, 129, 130, 143):
        raise LmvcatError(
            "The driver on the head was killed. Finished trials are kept: run the same command "
            "again to go on."
        )
    sys.exit(job.exit_code)


def stop(name: str) -> bool:
    """Stop a study, however it was started, and return whether it was running."""
    job = Background(JOBS / name)
    if not job.running:
        return stop_driver(Store(RUNS, name))
    job.stop()
    return True


def experiment(name: str) -> str:
    from orchestrator.tracking import uris

    return uris.experiment_name(Store(RUNS, name).read_plan())


def tracker(name: str) -> tuple[str, str]:
    """Return the address of the study's MLflow as the head reaches it, and our server's token."""
    from orchestrator.tracking import uris

    uri = Store(RUNS, name).read_plan().study.tracking.get("uri")
    if not uri or uris.own_database(uri, RUNS):
        port, token = mlflow_server.start()
        return f"http://127.0.0.1:{port}", token
    if not uris.is_server(uri):
        raise InputError(
            f"'{name}' tracks into {uri}, which the head's MLflow server does not show. Run "
            "`lmvcat-sweep ui` on the head, and forward its port with `ssh -L`."
        )
    return uri, ""


VERBS: dict[str, Callable[..., Any]] = {
    verb.__name__: verb for verb in (look, start, follow, stop, tracker, experiment)
}

if __name__ == "__main__":
    try:
        print(json.dumps(VERBS[sys.argv[1]](**json.loads(sys.argv[2]))))
    except LmvcatError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
