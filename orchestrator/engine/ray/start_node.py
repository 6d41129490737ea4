"""Starting a node that may be slow: python -m orchestrator.engine.ray.start_node ray start ...

Ray drops a node whose agents need over 15 s to report their ports, as they can on a busy machine
or from a network disk. With every port settled beforehand, there is nothing to wait for.
"""

import sys
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from ray._private.services import start_ray_process

_LISTEN_PORT = 6380
_PORT_OPTIONS = [
    f"--dashboard-agent-listen-port={_LISTEN_PORT}",
    "--dashboard-agent-grpc-port=6381",
    "--metrics-export-port=6382",
    "--runtime-env-agent-port=6383",
]


def passing_on(listen_port: int) -> AbstractContextManager[Any]:
    """Tell a raylet that starts inside the one port that Ray takes and does not pass on."""

    def start_process(command: list[str], kind: str, **options: Any) -> Any:
        if kind == "raylet":
            command.append(f"--dashboard_agent_listen_port={listen_port}")
        return start_ray_process(command, kind, **options)

    return mock.patch("ray._private.services.start_ray_process", start_process)


def main() -> None:
    from ray.scripts import scripts

    sys.argv = [*sys.argv[1:], *_PORT_OPTIONS]
    with passing_on(_LISTEN_PORT):
        scripts.main()


if __name__ == "__main__":
    main()
