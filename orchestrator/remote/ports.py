"""Choosing a port for MLflow, at either end of the tunnel."""

import socket
from contextlib import suppress

from lmvcat.errors import InputError

LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5000


def free_port(asked: int | None = None) -> int:
    for port in (_USUAL_PORT, 0) if asked is None else (asked,):
        with suppress(OSError), socket.create_server((LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {asked} is in use or not allowed. Name another with --port.")
