"""Which worker runs which trial on which GPU. It knows nothing of Ray, and reads no clock.

A worker outlives its trials. It sees one GPU for its whole life, but reserves no part of it, so a
method's share of a GPU can change with no new process.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from orchestrator.engine.jobs import Job
from orchestrator.engine.sharing import CAUTIOUS_TRIALS, PROCESS_MB, Node, Sharing
from orchestrator.planning.planner import Planner
from orchestrator.planning.turns import Preference, fold_of
from orchestrator.records.formats import Configuration, Record, Search
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.schema import Resources

CPU_TRIAL_MEMORY = 2**30  # holds back a machine with many cores and little memory
_ROUNDING = 1e-6
_WORTH_A_START = 20  # seconds of a trial, about twice what a worker takes to start
_UNEVEN = 0.5  # trials of work between two GPUs
_ALIKE = 0.05  # trials: between GPUs whose work differs by less, a worker's affinity decides

Take = Callable[[list[str], bool, Preference | None], Job | None]


@dataclass(eq=False)
class Gpu:
    """A GPU that the study has reserved, or several where one trial takes several."""

    node: Node
    ids: tuple[str, ...]
    free_mb: float | None = None  # what other programs leave to the study
    most_free_mb: float = math.inf
    workers: list["Worker"] = field(default_factory=list)


@dataclass(eq=False)
class Worker:
    node: Node
    gpu: Gpu | None
    cpus: float
    code: Hashable  # it runs only the methods that have this code
    method: str | None  # of its trial, or while it starts, of the trial that it starts for
    is_on_gpu: bool  # that trial
    job: Job | None = None
    trials_a_gpu: int = 1  # the limit under which its trial began
    left: float = 1.0  # the part of that trial that is likely still to come
    has_used_gpu: bool = False
    fold: tuple[object, ...] | None = None  # of its latest trial
    step: tuple[str, str, str] | None = None  # likewise
    compiled: set[tuple[str, str, str]] = field(default_factory=set)


class Processes(Protocol):
    """What carries out the placement's decisions."""

    def start(self, worker: Worker) -> None: ...
    def run(self, worker: Worker, job: Job) -> None: ...
    def stop(self, worker: Worker) -> None: ...


class Placement:
    def __init__(
        self,
        planner: Planner,
        specs: Mapping[str, MethodSpec],
        resources: Resources,
        processes: Processes,
        say: Callable[[str], None],
    ) -> None:
        by_method = {label: resources.under(spec.resources) for label, spec in specs.items()}
        self.sharing = Sharing(resources, by_method)
        self.nodes: list[Node] = []
        self.gpus: list[Gpu] = []
        self.workers: list[Worker] = []
        self.refusals: Counter[Node] = Counter()  # starts for which other jobs left no cores
        self.has_gpus = False  # or will have them, so that no GPU method trains on a CPU
        self._planner, self._resources, self._processes = planner, by_method, processes
        self._say, self._said = say, set[tuple[str, str, int]]()
        self._most = resources.max_concurrent or math.inf
        self.gpu_methods = {m for m in _gpu_users(planner, specs) if by_method[m].gpus != 0}
        self._final_trials = sum(
            config.trial_count
            for config in planner.plan.configs
            if config.method in self.gpu_methods and config.searches
        )
        # A user's code may change anything in its process, so it shares no worker with other code.
        # A worker's threads are set for its life.
        self._codes = {
            label: (
                spec.code.digest and (spec.name, spec.code.digest, label in self.gpu_methods),
                by_method[label].cpus,
            )
            for label, spec in specs.items()
        }

    def uses_gpu(self, method: str) -> bool:
        return method in self.gpu_methods and (self.has_gpus or bool(self._resources[method].gpus))

    def can_run(self, worker: Worker, method: str) -> bool:
        return worker.code == self._codes[method] and bool(worker.gpu or not self.uses_gpu(method))

    @property
    def needs_gpus(self) -> bool:
        return any(map(self.uses_gpu, self.gpu_methods))

    def count_gpus_wanted(self, methods: Iterable[str], ahead: bool) -> int:
        """Count the GPUs that trials could keep busy now, or with `ahead`, after the searches."""
        ready = sum(self._planner.count_ready(m) for m in methods if self.uses_gpu(m))
        running = sum(1 for worker in self.workers if worker.job and worker.is_on_gpu)
        later = self._final_trials if ahead and self._planner.is_searching else 0
        return int(min(max(ready + running, later), self._most))

    def count_waiting(self, method: str, surplus: bool = True) -> int:
        """Count the method's ready trials for which no worker is starting."""
        active = [worker for worker in self.workers if worker.method]
        starting = sum(1 for worker in active if worker.method == method and not worker.job)
        ready = self._planner.count_ready(method, surplus)
        return int(min(ready - starting, self._most - len(active), self._room_for(method)))

    def _room_for(self, method: str) -> float:
        """Count the further trials that the method's `max_concurrent` allows."""
        active = sum(worker.method == method for worker in self.workers)
        return (self._resources[method].max_concurrent or math.inf) - active

    def dispatch(self, methods: Iterable[str], take: Take) -> None:
        """Give trials to idle workers, and start workers for the trials that still have room."""

        def chain_seconds(method: str) -> float:
            return self._planner.chain_length(method) * self.sharing.seconds(method)

        methods = sorted(methods, key=chain_seconds, reverse=True)
        # A CPU trial gets no worker whose cores a GPU is waiting for.
        self._dispatch([method for method in methods if self.uses_gpu(method)], take)
        self._dispatch([method for method in methods if not self.uses_gpu(method)], take)

    def _dispatch(self, methods: list[str], take: Take) -> None:
        turns = [(method, surplus) for surplus in (False, True) for method in methods]
        for method, surplus in turns:
            while self._give_trial(method, surplus, take):
                pass
        for method, surplus in turns:
            waiting = self.count_waiting(method, surplus)
            if waiting > 0 and self._idle_workers_for(method, surplus):
                continue  # its sampler is still proposing, and a worker awaits the answer
            while waiting > 0 and self._start_worker(method, surplus):
                waiting -= 1

    def worker_is_ready(self, worker: Worker) -> None:
        worker.method = None

    def trial_reported(self, worker: Worker, record: Record, finished: bool) -> None:
        method = str(worker.method)
        self.sharing.observe(method, record, finished)
        worker.left = self.sharing.part_left(method, record.epochs)
        if worker.step and record.epochs and record.ran_with.get("compile"):
            worker.compiled.add(worker.step)

    def trial_ended(self, worker: Worker) -> None:
        worker.method, worker.job, worker.left = None, None, 1.0

    def note_free_memory(self, worker: Worker, free_mb: float) -> None:
        """Take what an idle worker found free. What other programs have taken since is lost."""
        if gpu := worker.gpu:
            worker.has_used_gpu = True
            for_the_study = free_mb + sum(map(self._held_mb, gpu.workers))
            if gpu.free_mb is None:
                gpu.most_free_mb = for_the_study
            gpu.free_mb = min(for_the_study, gpu.most_free_mb)

    def remove(self, worker: Worker) -> None:
        """Forget a worker that has died."""
        self.workers.remove(worker)
        if worker.gpu:
            worker.gpu.workers.remove(worker)

    def stop(self, worker: Worker) -> None:
        self.remove(worker)
        self._processes.stop(worker)

    def _idle_workers_for(self, method: str, surplus: bool) -> list[Worker]:
        idle = [worker for worker in self.workers if worker.method is None]
        if len(self.workers) - len(idle) >= self._most or self._room_for(method) <= 0:
            return []
        idle = [worker for worker in idle if self.can_run(worker, method)]
        if self.uses_gpu(method):
            return self._best_on_gpus(idle, method, surplus)
        return self._on_cpus(idle, method)

    def _give_trial(self, method: str, surplus: bool, take: Take) -> bool:
        if not self._planner.count_ready(method, surplus):
            return False
        on_gpu, choices = self.uses_gpu(method), self._idle_workers_for(method, surplus)
        if not choices:
            return False
        # On a CPU a fold costs little beside its trial, so trials keep the study's order.
        job = take([method], surplus, _affinity(choices) if on_gpu else None)
        if job is None:
            return False
        trial = self._planner.running[job.record.key]
        worker = max(choices, key=lambda worker: _affinity([worker])(trial.group, trial.fold))
        if not on_gpu and worker.gpu:
            job = replace(job, cpu_only=True)
        worker.method, worker.is_on_gpu, worker.job = method, on_gpu, job
        worker.fold, worker.step = fold_of(trial.group, trial.fold), _step_of(trial.group)
        if on_gpu:
            self._take_share(worker, method)
        self._processes.run(worker, job)
        return True

    def _best_on_gpus(self, idle: list[Worker], method: str, surplus: bool) -> list[Worker]:
        """Return the idle workers of the GPUs that have room, and the least work left."""
        gpus = dict.fromkeys(worker.gpu for worker in idle if worker.gpu)
        work = self._with_room(gpus, method, surplus)
        least = min(work.values(), default=0)
        best = {gpu for gpu in work if work[gpu] <= least + _ALIKE}
        if best and self._most == math.inf and self.sharing.seconds(method) > _WORTH_A_START:
            # A trial cannot move later, so it waits for a worker on a GPU that has much less to do.
            anywhere = min(self._with_room(self.gpus, method, surplus).values())
            if least > anywhere + _UNEVEN:
                best = {gpu for gpu in best if not any(worker.job for worker in gpu.workers)}
        found = [worker for worker in idle if worker.gpu in best]
        # A worker that has used its GPU holds some of that memory already.
        warm = {worker.gpu for worker in found if worker.has_used_gpu}
        return [worker for worker in found if worker.has_used_gpu or worker.gpu not in warm]

    def _on_cpus(self, idle: list[Worker], method: str) -> list[Worker]:
        """Return the idle workers whose node has room, those that have used no GPU first."""
        nodes = {worker.node for worker in idle}
        with_room = {node for node in nodes if self._has_cpu_room(node, method)}
        found = [worker for worker in idle if worker.node in with_room]
        return [worker for worker in found if not worker.has_used_gpu] or found

    def _take_share(self, worker: Worker, method: str) -> None:
        gpu = worker.gpu
        assert gpu
        worker.has_used_gpu = True
        worker.trials_a_gpu = count = self._trials_a_gpu(gpu, method)
        for other in [other for other in gpu.workers if other.has_used_gpu and not other.method]:
            held = sum(map(self._held_mb, gpu.workers))
            if count == 1 or not self.sharing.has_memory(held, gpu.free_mb):
                self.stop(other)  # an idle process holds memory that this trial needs
        choice = method, gpu.node.host, count
        if self._resources[method].gpus is None and choice not in self._said:
            self._said.add(choice)
            self._say(self._choice(gpu, method, count))

    def _choice(self, gpu: Gpu, method: str, count: int) -> str:
        need, node = self.sharing.need_mb(method), gpu.node
        reasons = [f"{node.cpus / node.gpus:.3g} cores a GPU"]
        if gpu.free_mb is not None:
            reasons.append(f"{gpu.free_mb / 1024:.1f} GB free")
        reasons.append(f"{need / 1024:.1f} GB a trial" if need else "its need not yet known")
        return f"{method}: up to {count} trial(s) on a GPU of {node.host} ({', '.join(reasons)})."

    def _start_worker(self, method: str, surplus: bool) -> bool:
        code, on_gpu = self._codes[method], self.uses_gpu(method)
        places: list[tuple[Node, Gpu | None]]
        if on_gpu:
            work = self._with_room(self.gpus, method, surplus)
            places = [(gpu.node, gpu) for gpu in sorted(work, key=work.__getitem__)]
        else:
            counts = Counter(worker.node for worker in self.workers)
            nodes = sorted(self.nodes, key=lambda node: counts[node] / (node.cpus or 1))
            nodes = [node for node in nodes if self._has_cpu_room(node, method)]
            places = [(node, self._gpu_for_later(node, code)) for node in nodes]
        if self._most < math.inf:  # each of these few workers must be able to serve a GPU
            places.sort(key=lambda place: place[1] is None)
        places.sort(key=lambda place: self.refusals[place[0]])
        for may_replace in (False, True):
            for node, gpu in places:
                cpus = self.sharing.cores_a_trial(node, method) if gpu else self._cpus(method)
                worker = Worker(node, gpu, cpus, code, method, on_gpu)
                replaced = self._in_the_way(worker)
                if replaced is None or (replaced and not may_replace):
                    continue
                for other in replaced:
                    self.stop(other)
                self.workers.append(worker)
                if gpu:
                    gpu.workers.append(worker)
                self._processes.start(worker)
                return True
        return False

    def _gpu_for_later(self, node: Node, code: Hashable) -> Gpu | None:
        """Choose a GPU for a worker that starts for a CPU trial, so that it can serve both."""
        if not any(self._codes[method] == code for method in self.gpu_methods):
            return None
        gpus = (gpu for gpu in self.gpus if gpu.node == node)
        return min(gpus, key=lambda gpu: len(gpu.workers), default=None)

    def _in_the_way(self, new: Worker) -> list[Worker] | None:
        """Return the idle workers that must go for a new one, or None if it cannot fit."""
        idle = [w for w in self.workers if w.method is None and not _is_as_useful(w, new)]
        lacking = new.cpus - new.node.cpus
        lacking += sum(worker.cpus for worker in self.workers if worker.node == new.node)
        leaving = []
        for worker in (worker for worker in idle if worker.node == new.node):
            if lacking > _ROUNDING:
                leaving.append(worker)
                lacking -= worker.cpus
        if lacking > _ROUNDING:
            return None
        if leaving or len(self.workers) < self._most:
            return leaving
        return idle[:1] or None

    def _trials_a_gpu(self, gpu: Gpu, method: str) -> int:
        return self.sharing.trials_a_gpu(method, gpu.node, gpu.free_mb)

    def _with_room(self, gpus: Iterable[Gpu], method: str, surplus: bool) -> dict[Gpu, float]:
        """Return the work left, in trials, on each of these GPUs that has room for one more."""
        # Surplus candidates learn little, so they only keep a GPU from idling.
        most = CAUTIOUS_TRIALS if surplus and self._resources[method].gpus is None else math.inf
        work = {}
        for gpu in gpus:
            active = [worker for worker in gpu.workers if worker.method and worker.is_on_gpu]
            counts = Counter([method, *(str(worker.method) for worker in active)])
            load = sum(count / self._trials_a_gpu(gpu, name) for name, count in counts.items())
            if len(active) < most and load <= 1 + _ROUNDING:
                work[gpu] = sum(worker.left for worker in active)
        return work

    def _cpus(self, method: str | None) -> float:
        return self.sharing.resources_of(method).cpus or 1

    def _has_cpu_room(self, node: Node, method: str) -> bool:
        cpus, is_set = self._cpus(method), self._resources[method].cpus is not None
        active = [worker for worker in self.workers if worker.method and worker.node == node]
        taken = sum(w.cpus if w.is_on_gpu else self._cpus(w.method) for w in active)
        by_memory = math.inf if is_set else max(1, node.memory // CPU_TRIAL_MEMORY)
        on_cpus = sum(not worker.is_on_gpu for worker in active)
        return taken + cpus <= node.cpus + _ROUNDING and on_cpus < by_memory

    def _held_mb(self, worker: Worker) -> float:
        if worker.method and worker.job and worker.is_on_gpu:
            return self.sharing.need_mb(worker.method) or PROCESS_MB
        return PROCESS_MB if worker.has_used_gpu else 0


def _is_as_useful(worker: Worker, new: Worker) -> bool:
    """Say whether replacing a worker would only move it to a GPU that has about as many."""
    if worker.code != new.code or not (worker.gpu and new.gpu):
        return False
    return len(worker.gpu.workers) <= len(new.gpu.workers) + 1


def _affinity(workers: list[Worker]) -> Preference:
    """Score trials by what these workers have ready. Compiling costs far more than a fold does."""
    compiled = set().union(*(worker.compiled for worker in workers))
    folds = {worker.fold for worker in workers}
    return lambda group, fold: 2 * (_step_of(group) in compiled) + (fold_of(group, fold) in folds)


def _gpu_users(planner: Planner, specs: Mapping[str, MethodSpec]) -> set[str]:
    """Return the methods that can use a GPU, and are not told to train on the CPU."""
    plan = planner.plan
    off_cpu = {c.method for c in plan.configs if (c.base | c.overrides).get("device") != "cpu"}
    off_cpu |= {search.method for search in plan.searches if "device" in search.space}
    return {label for label, spec in specs.items() if spec.uses_gpu and label in off_cpu}


def _step_of(group: Search | Configuration) -> tuple[str, str, str]:
    return group.dataset, group.method, group.variant
