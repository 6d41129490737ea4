"""--cluster: working on the head of a `ray up` cluster from another machine, over ssh."""

from orchestrator.remote.commands import ask_cluster, run_on_cluster

__all__ = ["ask_cluster", "run_on_cluster"]
