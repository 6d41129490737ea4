"""The real planner and placement, with made-up workers on a simulated clock."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from orchestrator.engine.jobs import Job
from orchestrator.engine.placement import Gpu, Placement, Worker
from orchestrator.engine.sharing import PROCESS_MB, Node
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.planning.turns import Preference
from orchestrator.records.formats import Record, Search
from orchestrator.study.schema import Resources

_HOST_MB = 3000.0


@dataclass(frozen=True)
class Costs:
    """What a GPU trial costs. Times are seconds."""

    rates: Mapping[int, float]  # a GPU's epochs a second, by the number of trials on it
    epochs: tuple[int, int]  # the range of a trial's
    peak_mb: float  # of its tensors
    worker_start: float = 10.0
    new_fold: float = 0.5
    new_network: float = 1.1
    first_compile: float = 0.0  # of a step on a node
    later_compile: float = 0.0  # of that step, in each further process
    cpu_trial: float = 1.0  # a whole trial of a method that uses no GPU

    def rate(self, trials: int) -> float:
        return float(np.interp(trials, list(self.rates), list(self.rates.values())))


@dataclass
class _Task:
    """A worker's start, or its trial: first a time off the GPU, and then the epochs."""

    seconds: float
    epochs: float = 0.0
    compiles: tuple[object, ...] | None = None


@dataclass
class Tally:
    seconds: float = 0.0
    epochs: float = 0.0
    workers_started: int = 0
    workers_replaced: int = 0
    most_on_a_gpu: int = 0
    most_mb: float = 0.0  # that the study held of one GPU
    compilations: int = 0
    folds_scaled: int = 0
    started: list[tuple[str, Worker]] = field(default_factory=list)  # each trial's method
    said: list[str] = field(default_factory=list)


class SimulatedCluster:
    def __init__(
        self,
        planner: Planner,
        keys: Keys,
        resources: Resources,
        nodes: list[Node],
        free_mb: float,
        costs: Costs,
        prefers: bool = True,
    ) -> None:
        self.tally, self._planner, self._costs = Tally(), planner, costs
        self._free_mb, self._prefers = free_mb, prefers
        self._tasks: dict[Worker, _Task] = {}
        self._folds: dict[Worker, object] = {}
        self._compiled: set[tuple[object, ...]] = set()
        self.placement = Placement(planner, keys.specs, resources, self, self.tally.said.append)
        self.placement.nodes, self.placement.has_gpus = nodes, any(node.gpus for node in nodes)
        size = self.placement.sharing.gpus_a_trial
        self.placement.gpus = [
            Gpu(node, (str(index),)) for node in nodes for index in range(int(node.gpus // size))
        ]

    def run_study(self) -> Tally:
        while not self._planner.finished:
            self.placement.dispatch(self._planner.methods_with_work(), self._take)
            self._advance()
        return self.tally

    def start(self, worker: Worker) -> None:
        self.tally.workers_started += 1
        self._tasks[worker] = _Task(self._costs.worker_start)

    def stop(self, worker: Worker) -> None:
        self.tally.workers_replaced += 1
        self._tasks.pop(worker, None)

    def run(self, worker: Worker, job: Job) -> None:
        costs, tally = self._costs, self.tally
        tally.started.append((job.method, worker))
        if not worker.is_on_gpu:
            self._folds[worker], self._tasks[worker] = worker.fold, _Task(costs.cpu_trial)
            return
        epochs = random.Random(
            f"{self._planner.plan.seed} {self._planner.running[job.record.key]}"
        ).randint(*costs.epochs)
        task = self._tasks[worker] = _Task(costs.new_network, epochs)
        if self._folds.get(worker) != worker.fold:
            self._folds[worker], tally.folds_scaled = worker.fold, tally.folds_scaled + 1
            task.seconds += costs.new_fold
        if costs.first_compile and worker.step not in worker.compiled:
            task.compiles, tally.compilations = (worker.node, worker.step), tally.compilations + 1
            is_cached = task.compiles in self._compiled
            task.seconds += costs.later_compile if is_cached else costs.first_compile
        tally.epochs += epochs
        job.record.ran_with = {"compile": bool(costs.first_compile)}
        job.record.epochs, job.record.seconds = epochs, epochs / costs.rate(1)
        job.record.peak_gpu_memory_mb, job.record.peak_memory_mb = costs.peak_mb, _HOST_MB

    def _take(self, methods: list[str], surplus: bool, prefer: Preference | None) -> Job | None:
        trial = self._planner.next_trial(
            methods, _random_point, surplus, prefer if self._prefers else None
        )
        if trial is None:
            return None
        record = Record(
            key=trial.key,
            stage=trial.stage,
            status="complete",
            method=trial.group.method,
            params=trial.params,
            condition=trial.condition,
            fold=trial.fold,
            seed=0,
            validation={"ap": random.Random(trial.key).random()},
            started=datetime.now(UTC),
        )
        return Job(record, trial.group.dataset, trial.group.method, "", "ap", False, False)

    def _advance(self) -> None:
        """Move the clock to the next event."""
        speeds: dict[Worker, float] = {}
        for gpu in self.placement.gpus:
            running = [worker for worker in gpu.workers if worker.job and worker.is_on_gpu]
            training = [worker for worker in running if self._tasks[worker].seconds <= 0]
            for worker in training:
                speeds[worker] = self._costs.rate(len(training)) / len(training)
            self.tally.most_on_a_gpu = max(self.tally.most_on_a_gpu, len(running))
            self.tally.most_mb = max(self.tally.most_mb, self._held_mb(gpu))
        left = {
            worker: task.epochs / speeds[worker] if worker in speeds else task.seconds
            for worker, task in self._tasks.items()
        }
        step = min(left.values())
        self.tally.seconds += step
        for worker, task in list(self._tasks.items()):
            is_due = left[worker] <= step + 1e-9
            if worker in speeds:
                task.epochs = 0 if is_due else task.epochs - step * speeds[worker]
            else:
                task.seconds = 0 if is_due else task.seconds - step
            if is_due:
                self._report(worker, task)
            elif worker.job and worker in speeds:
                done = int(worker.job.record.epochs - task.epochs)
                worker.left = self.placement.sharing.part_left(worker.job.method, done)

    def _report(self, worker: Worker, task: _Task) -> None:
        placement, job = self.placement, worker.job
        if task.compiles:
            self._compiled.add(task.compiles)
        if job and worker.is_on_gpu:
            so_far = job.record.model_copy(update={"epochs": 1}) if task.epochs else job.record
            placement.trial_reported(worker, so_far, finished=not task.epochs)
        if task.epochs:
            return
        del self._tasks[worker]
        if job:
            self._planner.finish(job.record)
            placement.trial_ended(worker)
        else:
            placement.worker_is_ready(worker)
        if worker.gpu and worker.is_on_gpu:
            worker.has_used_gpu = True
            placement.note_free_memory(worker, self._free_mb - self._held_mb(worker.gpu))

    def _held_mb(self, gpu: Gpu) -> float:
        processes = sum(worker.has_used_gpu for worker in gpu.workers)
        trials = sum(1 for worker in gpu.workers if worker.job and worker.is_on_gpu)
        return processes * PROCESS_MB + trials * self._costs.peak_mb


def _random_point(search: Search, number: int) -> dict[str, object]:
    rng = random.Random(f"{search.condition} {number}")
    return {
        name: rng.choice(axis.choices) if axis.choices else rng.uniform(axis.low, axis.high)
        for name, axis in search.space.items()
    }
