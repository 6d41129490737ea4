"""Starting a node that may be slow: python -m orchestrator.engine.ray.start_node ray start ...

Ray drops a node whose agents need over 15 s to report their ports, as they can on a busy machine
or from a network disk. With every port settled beforehand, there is nothing to wait for.
"""

import sys

from ray.scripts import scripts

from orchestrator.engine.ray.agent_port import passing_on

_LISTEN_PORT = 6380
_PORT_OPTIONS = [
    f"--dashboard-agent-listen-port={_LISTEN_PORT}",
    "--dashboard-agent-grpc-port=6381",
    "--metrics-export-port=6382",
    "--runtime-env-agent-port=6383",
]


def main() -> None:
    sys.argv = [*sys.argv[1:], *_PORT_OPTIONS]
    with passing_on(_LISTEN_PORT):
        scripts.main()


if __name__ == "__main__":
    main()
