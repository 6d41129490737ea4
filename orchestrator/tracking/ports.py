"""Choosing a port for MLflow's server, and asking whether it is up."""

import socket
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from lmvcat.errors import InputError

LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5000


def free_port(asked: int | None = None) -> int:
    for port in (_USUAL_PORT, 0) if asked is None else (asked,):
        with suppress(OSError, OverflowError), socket.create_server((LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {asked} is in use or not allowed. Name another with --port.")


def answers(port: int, timeout: float) -> bool:
    """Tell whether our server is up. It refuses this request, which has no token."""
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=timeout)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == HTTPStatus.UNAUTHORIZED
    except (OSError, HTTPException):
        return False
