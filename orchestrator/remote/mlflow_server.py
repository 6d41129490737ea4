"""The MLflow server on the head's loopback. clusters/mlflow.sh runs this module."""

import os
import socket
import sys
import time

from lmvcat.errors import LmvcatError
from orchestrator.remote.background import POLL_SECONDS, Background
from orchestrator.remote.layout import RUNS, SERVER
from orchestrator.tracking.ports import LOOPBACK, answers, free_port

_START_SECONDS = 600
_TOKEN = "LMVCAT_UI_TOKEN"


def start() -> tuple[int, str]:
    """Start the server unless it runs, and return its port and its token once it answers."""
    from orchestrator.tracking.ui import new_token

    server = Background(SERVER)
    with server.deciding():
        server.folder.chmod(0o700)  # its notes and its log hold the token
        if "token" not in server.notes:  # such a server answers anyone
            server.stop()
        if not server.running:
            port = free_port()  # on a shared machine, the usual one may be a colleague's
            command = [sys.executable, "-m", __spec__.name, "serve", str(port)]
            token = new_token()
            server.start(command, {_TOKEN: token}, port=port, token=token)
        port, token = server.notes["port"], server.notes["token"]
    deadline = time.monotonic() + _START_SECONDS
    while not answers(port, timeout=5):
        if not server.running or time.monotonic() > deadline:
            raise LmvcatError(f"MLflow did not start on {socket.gethostname()}. See {server.log}.")
        time.sleep(POLL_SECONDS)
    return port, token


def _serve(port: int) -> None:
    from orchestrator.records.store import Store
    from orchestrator.tracking.ui import serve_ui
    from orchestrator.tracking.uris import default_uri

    serve_ui(Store(RUNS, "Default"), default_uri(RUNS), port, print, os.environ.pop(_TOKEN))


def main(arguments: list[str]) -> None:
    match arguments:
        case ["serve", port]:
            _serve(int(port))
        case ["start" | "restart" | "stop" as verb]:
            if verb != "start":
                Background(SERVER).stop()
            if verb == "stop":
                print("MLflow is stopped.")
            else:
                address = f"{LOOPBACK}:{start()[0]}"
                print(f"MLflow is at {address}. `lmvcat-sweep ui --cluster` prints a link to it.")
        case _:
            raise LmvcatError("Give one of start, restart and stop.")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except LmvcatError as error:
        sys.exit(str(error))
