"""What the cluster has, what a trial asks for, and so how many trials can run at once."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import ray

from lmvcat.errors import InputError
from lmvcat.yaml_text import Document, YamlError
from orchestrator.study.schema import Resources

DEFAULT_GPU_FRACTION = 0.5
DEFAULT_TRIAL_MEMORY = 2**30  # holds back a machine with many cores and little memory
_SURVEY_SECONDS = 3


@dataclass(frozen=True)
class ResourceRequest:
    """One trial's request."""

    cpus: float
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU"


@dataclass(frozen=True)
class Node:
    host: str
    cpus: float
    gpus: float
    memory: float

    def __str__(self) -> str:
        return f"{self.host} ({self.cpus:g} CPU, {self.gpus:g} GPU)"

    def slots(self, request: ResourceRequest) -> int:
        by_cpu = math.floor(self.cpus / request.cpus + 1e-6)
        if not request.gpus:
            return by_cpu
        if request.gpus < 1:  # a fraction cannot span two cards
            return min(by_cpu, int(self.gpus) * _trials_on_a_card(request.gpus))
        return min(by_cpu, int(self.gpus // request.gpus))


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
    def __init__(
        self,
        resources: Resources,
        uses_gpu: Mapping[str, bool],
        growth: Growth,
        say: Callable[[str], None],
    ) -> None:
        self._resources, self._uses_gpu, self._growth, self._say = resources, uses_gpu, growth, say
        self._least_gpus: dict[str, float] = {}  # what a method turned out to need
        self.nodes = _living_nodes()
        self._surveyed = time.monotonic()
        self._stuck_since: float | None = None
        gpus = sum(node.gpus for node in self.nodes)
        say(f"Found {len(self.nodes)} node(s) with {gpus:g} GPU(s): {_listed(self.nodes)}.")
        if self.can_grow and not growth.on_demand:
            say(
                f"{growth.max_nodes - len(self.nodes)} more node(s) of the cluster file will get "
                "work once they join. `ray monitor` shows their set-up."
            )
        if "wait_seconds" in resources.model_fields_set and not growth.max_nodes:
            say("resources.wait_seconds has no effect, since this Ray starts no more nodes.")
        for node in self.nodes:
            self._note_idle_gpus(node)

    @property
    def can_grow(self) -> bool:
        return len(self.nodes) < self._growth.max_nodes

    def survey(self) -> None:
        if time.monotonic() - self._surveyed < _SURVEY_SECONDS:
            return
        earlier, self.nodes, self._surveyed = self.nodes, _living_nodes(), time.monotonic()
        for node in Counter(self.nodes) - Counter(earlier):
            self._say(f"A node joined: {node}.")
            self._note_idle_gpus(node)
        for node in Counter(earlier) - Counter(self.nodes):
            self._say(f"A node left: {node}.")

    def request(self, method: str) -> ResourceRequest:
        gpus = self._resources.gpus if self._uses_gpu[method] else 0
        if gpus is None:
            has_gpus = any(node.gpus for node in self.nodes)
            gpus = self._gpu_fraction() if has_gpus or (self.can_grow and self._growth.gpus) else 0
        gpus = max(gpus, self._least_gpus.get(method, 0))
        # Never so many cores a trial that a node's cores run out before its GPUs do.
        shares = [n.cpus * gpus / n.gpus for n in self.nodes if gpus and n.gpus and n.cpus]
        return ResourceRequest(
            self._resources.cpus or math.floor(min([1, *shares]) * 1e3) / 1e3, gpus
        )

    def enlarge(self, method: str, too_small: float) -> float | None:
        """After running out of GPU memory: the method's new fraction, or None at a whole card."""
        if not 0 < too_small < 1:
            return None
        larger = _fraction_for(max(1, _trials_on_a_card(too_small) // 2))
        self._least_gpus[method] = max(larger, self._least_gpus.get(method, 0))
        return self._least_gpus[method]

    def spread(
        self,
        request: ResourceRequest,
        ready: int,
        taken: float,
        in_flight: Counter[ResourceRequest],
    ) -> ResourceRequest:
        """Ray fills one card before the next, so where some would idle, a trial asks for more.

        `ready` trials could start now, this one included, and `taken` cards are not idle.
        """
        idle = sum(node.gpus for node in self.nodes) - taken
        if not 0 < request.gpus < 1 or idle < request.gpus or self._asks_for_nodes:
            return request
        cores = sum(node.cpus for node in self.nodes if node.gpus)
        cores -= sum(other.cpus * count for other, count in in_flight.items() if other.gpus)
        slots = (self._resources.max_concurrent or math.inf) - in_flight.total()
        starting = min(ready, slots, math.floor(cores / request.cpus + 1e-6))
        fraction = _fraction_for(max(1, math.floor(starting / idle + 1e-6)))
        return (
            replace(request, gpus=fraction) if request.gpus < fraction <= idle + 1e-3 else request
        )

    @property
    def _asks_for_nodes(self) -> bool:
        return self.can_grow and self._growth.on_demand

    def has_room(self, request: ResourceRequest, in_flight: Counter[ResourceRequest]) -> bool:
        if in_flight.total() >= (self._resources.max_concurrent or math.inf):
            return False
        slots = self._slots(request)
        if self._asks_for_nodes:
            return in_flight[request] < 2 * slots + 1  # the waiting ones are the autoscaler's cue
        gpus_taken = sum(other.gpus * count for other, count in in_flight.items())
        if request.gpus and gpus_taken + request.gpus > sum(n.gpus for n in self.nodes) + 1e-6:
            return False
        cores_taken = sum(other.cpus * count for other, count in in_flight.items())
        cores = sum(node.cpus for node in self.nodes)
        return in_flight[request] < slots and cores_taken + request.cpus <= cores + 1e-6

    def check(self, methods: list[str]) -> str:
        """Refuse a request that no node can meet. While nodes may come, say what is awaited."""
        unmet = [request for request in map(self.request, methods) if not self._slots(request)]
        if not unmet:
            self._stuck_since = None
            return ""
        self._stuck_since = self._stuck_since or time.monotonic()
        left = self._resources.wait_seconds - (time.monotonic() - self._stuck_since)
        if self.can_grow and left > 0:
            return f"waiting for a node with {unmet[0]}, for {math.ceil(left / 60)} min at most"
        fix = "Lower resources.cpus or resources.gpus (resources.gpus=0 trains on CPUs)"
        if self.can_grow:
            fix += ", raise resources.wait_seconds, or read `ray monitor` for why no node came"
        raise InputError(
            f"A trial asks for {unmet[0]}, and no node has that. There is: {_listed(self.nodes)}. "
            f"{fix}."
        )

    def _gpu_fraction(self) -> float:
        """Ray fills one card before it starts on the next, so share only where trials abound."""
        at_once: float = self._resources.max_concurrent or math.inf
        if cpus := self._resources.cpus:
            at_once = min(
                at_once, sum(n.slots(ResourceRequest(cpus, 0)) for n in self.nodes if n.gpus)
            )
        return 1 if 0 < at_once <= sum(node.gpus for node in self.nodes) else DEFAULT_GPU_FRACTION

    def _note_idle_gpus(self, node: Node) -> None:
        for request in {request for request in map(self.request, self._uses_gpu) if request.gpus}:
            slots, by_gpu = node.slots(request), replace(node, cpus=1e6).slots(request)
            if by_gpu and (busy := math.ceil(node.gpus * slots / by_gpu)) < node.gpus:
                self._say(
                    f"With {request} a trial, the cores of {node} keep only {busy} of its GPUs "
                    "busy. Lower resources.cpus, or raise resources.gpus."
                )

    def _slots(self, request: ResourceRequest) -> int:
        if self._resources.cpus or request.gpus:
            return sum(node.slots(request) for node in self.nodes)
        return sum(
            min(node.slots(request), max(1, int(node.memory // DEFAULT_TRIAL_MEMORY)))
            for node in self.nodes
        )


def _autoscaler_file(address: str) -> Path | None:
    """The file that this cluster's autoscaler follows. One at home may be another cluster's."""
    port = address.rpartition(":")[2]  # the host has several spellings
    for process in psutil.process_iter(["cmdline"]):
        options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        file = options.get("--autoscaling-config")
        if file and options.get("--gcs-address", "").endswith(f":{port}"):
            return Path(file).expanduser()
    return None


def _trials_on_a_card(fraction: float) -> int:
    return math.floor(1 / fraction + 1e-6)


def _fraction_for(trials: int) -> float:
    return math.floor(1e4 / trials) / 1e4  # Ray counts in ten-thousandths


def _living_nodes() -> list[Node]:
    nodes = [
        Node(
            node["NodeManagerHostname"],
            *(node["Resources"].get(k, 0) for k in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    return sorted(nodes, key=lambda node: node.host)


def _listed(nodes: list[Node]) -> str:
    return ", ".join(map(str, nodes))
