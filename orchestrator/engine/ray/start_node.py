"""Starting a node that may be slow: python -m orchestrator.engine.ray.start_node ray start ...

Ray drops a node whose agents need over 15 s to report their ports, as they can on a busy machine
or from a network disk. With every port settled beforehand, there is nothing to wait for.
"""

import sys
from typing import Any
from unittest import mock

from ray._private.services import start_ray_process
from ray.scripts import scripts

_LISTEN_PORT = 6380
_PORT_OPTIONS = [
    f"--dashboard-agent-listen-port={_LISTEN_PORT}",
    "--dashboard-agent-grpc-port=6381",
    "--metrics-export-port=6382",
    "--runtime-env-agent-port=6383",
]


def _start_process(command: list[str], kind: str, **options: Any) -> Any:
    if kind == "raylet":  # the one port that Ray does not pass on
        command.append(f"--dashboard_agent_listen_port={_LISTEN_PORT}")
    return start_ray_process(command, kind, **options)


def main() -> None:
    sys.argv = [*sys.argv[1:], *_PORT_OPTIONS]
    with mock.patch("ray._private.services.start_ray_process", _start_process):
        scripts.main()


if __name__ == "__main__":
    main()
