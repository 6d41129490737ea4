"""The cluster's nodes, the GPUs that the study reserves there, and the requests for more nodes."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from lmvcat.errors import InputError
from lmvcat.yaml_text import Document, YamlError
from orchestrator.engine.placement import Gpu, Placement
from orchestrator.engine.sharing import Node
from orchestrator.study.schema import Resources

_SURVEY_SECONDS = 3
_RESERVING_SECONDS = 10  # at the start, so that the first workers are spread over all GPUs


@dataclass(frozen=True)
class Growth:
    """What the launcher's file on a head says may still join."""

    max_nodes: int = 0
    on_demand: bool = False  # nodes start only for trials that wait
    gpus: bool = False  # they may have GPUs

    @classmethod
    def read(cls) -> "Growth":
        file = _autoscaler_file(ray.get_runtime_context().gcs_address)
        return cls.of_file(file) if file else cls()

    @classmethod
    def of_file(cls, file: Path) -> "Growth":
        try:
            config = Document(file.read_text("utf-8", "replace"), last_key_wins=True).value
            provider = config["provider"]
            if provider["type"] == "local":
                return cls(1 + len(provider.get("worker_ips", [])), gpus=True)
            kinds = config["available_node_types"].values()
            gpus = any(kind.get("resources", {}).get("GPU") for kind in kinds)
            return cls(1 + config["max_workers"], on_demand=True, gpus=gpus)
        except (OSError, YamlError, KeyError, TypeError):
            return cls()


class Capacity:
    """Keeps a placement's nodes and GPUs up to date."""

    def __init__(
        self, placement: Placement, resources: Resources, growth: Growth, say: Callable[[str], None]
    ) -> None:
        self._placement, self._resources, self._growth = placement, resources, growth
        self._say = say
        self._reserving: dict[Any, PlacementGroup] = {}  # by the answer that says where it lies
        self._reserved: dict[Gpu, PlacementGroup] = {}
        self._node_requests: list[Any] = []
        self._stuck_since: float | None = None
        self._take_nodes(_living_nodes())
        nodes = placement.nodes
        gpus = sum(node.gpus for node in nodes)
        say(f"Found {len(nodes)} node(s) with {gpus:g} GPU(s): {_names(nodes)}.")
        if self.can_grow and not growth.on_demand:
            say(
                f"{growth.max_nodes - len(nodes)} more node(s) of the cluster file will get "
                "work once they join. `ray monitor` shows their set-up."
            )
        if "wait_seconds" in resources.model_fields_set and not growth.max_nodes:
            say("resources.wait_seconds has no effect, since this Ray starts no more nodes.")
        for node in nodes:
            self._note_idle_gpus(node)

    @property
    def can_grow(self) -> bool:
        return len(self._placement.nodes) < self._growth.max_nodes

    @property
    def gives_nodes_back(self) -> bool:
        return self._growth.on_demand

    def survey(self, methods: Sequence[str]) -> None:
        """Note the nodes that have joined or left, and ask for more while trials wait."""
        if time.monotonic() - self._surveyed < _SURVEY_SECONDS:
            return
        placement, earlier = self._placement, self._placement.nodes
        self._take_nodes(_living_nodes())
        for node in (node for node in placement.nodes if node not in earlier):
            self._say(f"A node joined: {node}.")
            self._note_idle_gpus(node)
        for node in (node for node in earlier if node not in placement.nodes):
            self._say(f"A node left: {node}.")
            # Ray reports the workers that had a trial.
            for worker in [w for w in placement.workers if w.node == node and not w.job]:
                placement.stop(worker)
            for gpu in [gpu for gpu in placement.gpus if gpu.node == node]:
                self._release(gpu)
        self._ask_for_nodes(methods)

    def reserve_gpus(self, methods: Sequence[str], wait: bool = False) -> None:
        """Hold as many GPUs as the trials can use, and give back those that have no worker."""
        placement, size = self._placement, self._placement.sharing.gpus_a_trial
        users = [method for method in placement.gpu_methods if placement.uses_gpu(method)]
        nodes = (node for node in placement.nodes if any(self._fits(node, m) for m in users))
        present = sum(int(node.gpus // size) for node in nodes)
        wanted = min(placement.count_gpus_wanted(methods, ahead=not self.gives_nodes_back), present)
        while len(self._reserved) + len(self._reserving) < wanted:
            group = placement_group([{"GPU": size}])
            inside = PlacementGroupSchedulingStrategy(group)
            # A lambda travels whole, so the process that answers imports nothing of ours.
            locate = ray.remote(
                lambda: (ray.get_runtime_context().get_node_id(), ray.get_gpu_ids())
            )
            options = {"num_cpus": 0, "num_gpus": size, "scheduling_strategy": inside}
            self._reserving[locate.options(**options).remote()] = group
        self._take_reserved(_RESERVING_SECONDS if wait else 0)
        while self._reserving and len(self._reserved) + len(self._reserving) > wanted:
            remove_placement_group(self._reserving.popitem()[1])
        for gpu in [gpu for gpu in placement.gpus if not gpu.workers]:
            if len(self._reserved) > wanted:
                self._release(gpu)

    def close(self) -> None:
        """Give back all that is reserved, for a program that stays connected to Ray."""
        for group in (*self._reserved.values(), *self._reserving.values()):
            remove_placement_group(group)
        for request in self._node_requests:
            ray.cancel(request)

    def check(self, methods: Sequence[str]) -> str:
        """Refuse a request that no node can meet. While nodes may come, say what is awaited."""
        nodes = self._placement.nodes
        unmet = [method for method in methods if not any(self._fits(n, method) for n in nodes)]
        if not unmet:
            self._stuck_since = None
            are_all_taken = self._reserving and not self._reserved
            return "waiting for a GPU that other jobs hold" if are_all_taken else ""
        request = self._request(unmet[0])
        self._stuck_since = self._stuck_since or time.monotonic()
        left = self._resources.wait_seconds - (time.monotonic() - self._stuck_since)
        if self.can_grow and left > 0:
            return f"waiting for a node with {request}, for {math.ceil(left / 60)} min at most"
        fix = "Lower resources.cpus or resources.gpus (resources.gpus=0 trains on CPUs)"
        if self.can_grow:
            fix += ", raise resources.wait_seconds, or read `ray monitor` for why no node came"
        raise InputError(
            f"A trial asks for {request}, and no node has that. There is: {_names(nodes)}. {fix}."
        )

    def _take_nodes(self, nodes: list[Node]) -> None:
        self._placement.nodes, self._surveyed = nodes, time.monotonic()
        may_come = self.can_grow and self._growth.gpus
        self._placement.has_gpus = may_come or any(node.gpus for node in nodes)

    def _take_reserved(self, seconds: float) -> None:
        if not self._reserving:
            return
        answers, _ = ray.wait([*self._reserving], num_returns=len(self._reserving), timeout=seconds)
        for answer in answers:
            group, gpu = self._reserving.pop(answer), None
            with suppress(ray.exceptions.RayError):
                node_id, ids = ray.get(answer)
                for node in (node for node in self._placement.nodes if node.id == node_id):
                    gpu = Gpu(node, tuple(map(str, ids)))
            if gpu:
                self._reserved[gpu] = group
                self._placement.gpus.append(gpu)
            else:  # its node has left, or has joined since the last survey
                remove_placement_group(group)

    def _release(self, gpu: Gpu) -> None:
        self._placement.gpus.remove(gpu)
        remove_placement_group(self._reserved.pop(gpu))

    def _ask_for_nodes(self, methods: Sequence[str]) -> None:
        """Keep empty tasks waiting, which are the autoscaler's cue and end with the driver."""
        placement, wanted = self._placement, []
        for method in methods if self.can_grow and self._growth.on_demand else ():
            resources = placement.sharing.resources_of(method)
            gpus = (resources.gpus or 0.5) if placement.uses_gpu(method) else 0
            count = min(placement.count_waiting(method), len(placement.workers) + 1)
            wanted += [{"num_cpus": resources.cpus or 1, "num_gpus": gpus}] * count
        earlier, empty = self._node_requests, ray.remote(lambda: None)
        self._node_requests = [empty.options(**options).remote() for options in wanted]
        for request in earlier:
            ray.cancel(request)

    def _fits(self, node: Node, method: str) -> bool:
        sharing = self._placement.sharing
        if not self._placement.uses_gpu(method):
            return node.cpus >= (sharing.resources_of(method).cpus or 1)
        cores = sharing.cores_a_trial(node, method)
        return node.gpus >= sharing.gpus_a_trial and 0 < cores <= node.cpus

    def _request(self, method: str) -> str:
        resources = self._placement.sharing.resources_of(method)
        gpus = (resources.gpus or 1) if self._placement.uses_gpu(method) else 0
        return f"{resources.cpus or 1:g} CPU and {gpus:g} GPU"

    def _note_idle_gpus(self, node: Node) -> None:
        cpus, sharing = self._resources.cpus, self._placement.sharing
        if not (cpus and self._placement.needs_gpus):
            return
        busy = int(node.cpus / cpus + 1e-6) * sharing.gpus_a_trial
        if busy < node.gpus:
            self._say(
                f"With {cpus:g} CPU a trial, the cores of {node} keep only {busy} of its GPUs "
                "busy. Lower resources.cpus."
            )


def _autoscaler_file(address: str) -> Path | None:
    """Find the file that this cluster's autoscaler follows. The home folder may hold another's."""
    port = address.rpartition(":")[2]  # the host has several spellings
    for process in psutil.process_iter(["cmdline"]):
        options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        file = options.get("--autoscaling-config")
        if file and options.get("--gcs-address", "").endswith(f":{port}"):
            return Path(file).expanduser()
    return None


def _living_nodes() -> list[Node]:
    nodes = [
        Node(
            host=node["NodeManagerHostname"],
            cpus=node["Resources"].get("CPU", 0),
            gpus=node["Resources"].get("GPU", 0),
            memory=node["Resources"].get("memory", 0),
            id=node["NodeID"],
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    return sorted(nodes, key=lambda node: node.host)


def _names(nodes: list[Node]) -> str:
    return ", ".join(map(str, nodes))
