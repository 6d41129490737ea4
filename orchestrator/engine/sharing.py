"""How many trials of each method share a GPU, judged by cores, free memory and earlier trials."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.records.formats import Record
from orchestrator.study.schema import Resources

CAUTIOUS_TRIALS = 2  # on one GPU, until a method's need and the GPU's free memory are known
MOST_TRIALS = 8  # more than these add little work, and each needs a worker
PROCESS_MB = 800  # what a process holds of a GPU beside its tensors
_ASSUMED_MB = 4096  # the need of a method that has not been seen
_MARGIN = 1.3  # on a trial's peak, for torch's cache and for larger variants
_LEAST_LEFT = 0.1  # of a trial that has run longer than most
_USABLE = 0.9  # of the free memory, since other programs may grow


@dataclass(frozen=True)
class Node:
    host: str
    cpus: float
    gpus: float
    memory: float  # bytes
    id: str = ""

    def __str__(self) -> str:
        return f"{self.host} ({self.cpus:g} CPU, {self.gpus:g} GPU)"


@dataclass
class _Seen:
    """The most memory that a method's trials have taken, and the sums of their lengths."""

    gpu_mb: float = 0.0
    host_mb: float = 0.0
    seconds: float = 0.0
    epochs: int = 0
    trials: int = 0
    limit: int | None = None  # on one GPU, after a trial ran out of memory


class Sharing:
    def __init__(self, resources: Resources, by_method: Mapping[str, Resources] = {}) -> None:
        self.is_chosen = resources.gpus is None  # by us, and not by the study
        self.gpus_a_trial = math.ceil(resources.gpus or 1)
        self._resources, self._by_method = resources, by_method
        self._seen: dict[str, _Seen] = defaultdict(_Seen)

    def resources_of(self, method: str | None) -> Resources:
        return self._by_method.get(method or "", self._resources)

    def _asked(self, method: str | None) -> int | None:
        gpus = self.resources_of(method).gpus
        return max(1, math.floor(1 / gpus + 1e-6)) if gpus else None

    def observe(self, method: str, record: Record, finished: bool = True) -> None:
        """Learn a method's time and memory from one of its trials."""
        seen, is_complete = self._seen[method], finished and record.status == "complete"
        if is_complete and record.seconds:
            seen.seconds += record.seconds
            seen.epochs += record.epochs
            seen.trials += 1
        # Before its first epoch has ended, a trial is still growing.
        if record.peak_gpu_memory_mb and (record.epochs or is_complete):
            seen.gpu_mb = max(seen.gpu_mb, record.peak_gpu_memory_mb)
            seen.host_mb = max(seen.host_mb, record.peak_memory_mb or 0)

    def seconds(self, method: str) -> float:
        """Return a trial's mean time. A method with none yet counts as the slowest."""
        means = {name: s.seconds / s.trials for name, s in self._seen.items() if s.trials}
        return means.get(method, max(means.values(), default=1.0))

    def part_left(self, method: str, epoch: int) -> float:
        """Estimate how much of a trial is still to come, from the method's mean epochs."""
        seen = self._seen[method]
        return max(_LEAST_LEFT, 1 - epoch * seen.trials / seen.epochs) if seen.epochs else 1.0

    def need_mb(self, method: str) -> float | None:
        peak = self._seen[method].gpu_mb
        return PROCESS_MB + _MARGIN * peak if peak else None

    def cores_a_trial(self, node: Node, method: str | None = None) -> float:
        """Return a GPU trial's cores: never so many that they run out before the GPUs do."""
        trials = node.gpus / self.gpus_a_trial * (self._asked(method) or CAUTIOUS_TRIALS)
        cpus = self.resources_of(method).cpus
        return cpus or math.floor(min(1, node.cpus / (trials or 1)) * 1e3) / 1e3

    def trials_a_gpu(self, method: str, node: Node, free_mb: float | None) -> int:
        """Count the method's trials that fit on a GPU with that much memory for the study."""
        seen, need = self._seen[method], self.need_mb(method)
        count: float = self._asked(method) or CAUTIOUS_TRIALS
        resources = self.resources_of(method)
        if resources.gpus is None and free_mb is not None:
            if need:
                by_cores = node.cpus / (resources.cpus or 1) / node.gpus
                by_host_memory = node.memory / 2**20 / max(seen.host_mb, 1) / node.gpus
                count = max(count, min(by_cores, by_host_memory, MOST_TRIALS))
            count = min(count, _USABLE * free_mb / (need or _ASSUMED_MB))
        return max(1, math.floor(min(count, seen.limit or count) + 1e-6))

    def has_memory(self, held_mb: float, free_mb: float | None) -> bool:
        return not self.is_chosen or free_mb is None or held_mb <= _USABLE * free_mb

    def halve(self, method: str, too_many: int) -> int:
        """Lower the method's trials on a GPU, after one of `too_many` ran out of memory."""
        seen = self._seen[method]
        seen.limit = max(1, min(too_many // 2, seen.limit or too_many))
        return seen.limit
