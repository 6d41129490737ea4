"""Real MLflow servers on loopback, and a gate that makes one stop, fail or hang."""

import base64
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from tests.orchestrator.tracking.support import copy_empty_database, wait_for

USER, PASSWORD = "ann", "hunter-2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(*command, **options):
    """A process that ends with the block, and its descendants with it."""
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                root = psutil.Process(process.pid)
                for member in (*root.children(recursive=True), root):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


@contextmanager
def mlflow_server(folder):
    """Yields the port of a server that keeps the artifacts itself, as a shared one does."""
    copy_empty_database(folder)
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with started(
        *command, "--backend-store-uri=sqlite:///mlflow.db", cwd=folder, env=os.environ | settings
    ) as server:

        def listens():
            assert server.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listens)
        yield port


class Gate:
    """Stands before a server, and asks for a password. Its state is one of STATES, or "open"."""

    STATES = ("stopped", "failing", "hanging")

    def __init__(self, server_port):
        self.server_port, self.port = server_port, free_port()
        self.uri = f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}"
        self.state, self.listener = "stopped", None
        self.held = []  # the paths of the requests that are hanging
        self.hang_at = ""  # only paths that end so hang
        self.unknown = None  # requests whose method and path match this are not found
        self.released = threading.Event()
        self.set("open")

    def set(self, state):
        self.state = state
        (self.released.clear if state == "hanging" else self.released.set)()
        if state == "stopped" and self.listener:
            self.listener.shutdown()
            self.listener.server_close()
            self.listener = None
        elif state != "stopped" and not self.listener:
            self.listener = ThreadingHTTPServer(("127.0.0.1", self.port), _Forward)
            self.listener.gate = self
            threading.Thread(target=self.listener.serve_forever, daemon=True).start()


class _Forward(BaseHTTPRequestHandler):
    def answer(self):
        gate = self.server.gate
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        hangs = gate.state == "hanging" and self.path.endswith(gate.hang_at)
        if hangs:  # and is then handled late, as by a server that was frozen
            gate.held.append(self.path)
            gate.released.wait()
        if gate.state == "failing":
            status, content = 503, b"down for maintenance"
        elif gate.state == "forbidding":
            status, content = 403, b"Permission denied"
        elif gate.unknown and re.search(gate.unknown, f"{self.command} {self.path}"):
            status, content = 404, b"not found"
        elif self.headers.get("Authorization") != f"Basic {login}":
            status, content = 401, b"who is there?"
        else:
            with closing(HTTPConnection("127.0.0.1", gate.server_port)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                response = server.getresponse()
                status, content = response.status, response.read()
        if hangs:
            gate.held.remove(self.path)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass
