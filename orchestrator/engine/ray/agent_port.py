"""The one port of a node's agents that Ray takes as a setting and does not pass on."""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from ray._private.services import start_ray_process


def passing_on(listen_port: int) -> AbstractContextManager[Any]:
    """Inside, a raylet that starts is told the port, and so does not wait to hear of it."""

    def start_process(command: list[str], kind: str, **options: Any) -> Any:
        if kind == "raylet":
            command.append(f"--dashboard_agent_listen_port={listen_port}")
        return start_ray_process(command, kind, **options)

    return mock.patch("ray._private.services.start_ray_process", start_process)
