"""One Tune run for every stage of a study. Each of Tune's trials is a worker that runs many jobs.

Tune starts the workers, watches them and brings their reports. The placement decides what they run.
"""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from lmvcat.errors import InputError, LmvcatError
from orchestrator.engine.deadline import timeout_message
from orchestrator.engine.interrupts import Interrupted, Interrupts
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.machine import source_fingerprints
from orchestrator.engine.placement import Placement, Worker
from orchestrator.engine.ray.capacity import Capacity, Growth
from orchestrator.engine.ray.connection import Connection
from orchestrator.engine.ray.crashes import read_crash
from orchestrator.engine.ray.worker import Report, SharedInputs, WorkerProcess
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.results import Results
from orchestrator.study.schema import StudyFile

if TYPE_CHECKING:  # it loads Optuna, which can wait until the workers are starting
    from orchestrator.engine.coordinator import Coordinator

_PASS_SECONDS = 0.1  # between two passes over the workers, while nothing has changed
_LAUNCH_SECONDS = 2  # for Ray to launch the first workers, before the driver gets ready itself
_CORES_SECONDS = 15  # for a node to have a worker's cores, before another node is tried
_MOST_FAILED_STARTS = 3  # in a row, for each worker that was starting
# An idle worker goes once no search can release more trials, or where idle nodes cost money.
_IDLE_SECONDS_AT_THE_END, _IDLE_SECONDS_ON_DEMAND = 60, 300


@dataclass(frozen=True)
class Run:
    """A study that is about to train. Its coordinator is made while the first workers start."""

    file: StudyFile
    planner: Planner
    keys: Keys
    recorded: Results
    say: Callable[[str], None]
    make_coordinator: Callable[[], "Coordinator"]


class _Finished(BaseException):
    """Leaves Tune, which would end by stopping each worker in turn and saving its state."""


def run_trials(run: Run, connection: Connection, interrupts: Interrupts) -> None:
    """Run until the planner has nothing left."""
    with tempfile.TemporaryDirectory(prefix="lmvcat-tune-", ignore_cleanup_errors=True) as folder:
        pool = _Pool(run, connection, interrupts, folder)
        inputs = SharedInputs(
            makers=run.keys.fold_makers(),
            codes={label: spec.code for label, spec in run.keys.specs.items()},
            crash_folder=folder,
            source={} if connection.private else source_fingerprints(),
        )
        tuner = tune.Tuner(
            tune.with_resources(tune.with_parameters(WorkerProcess, inputs=inputs), _cores),
            tune_config=tune.TuneConfig(
                search_alg=_WorkerSearcher(pool),
                scheduler=_ReportScheduler(pool),
                num_samples=-1,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=Path(folder).name,
                storage_path=folder,
                verbose=0,
                stop=_Stopper(pool),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            with contextlib.suppress(_Finished):
                tuner.fit()
        finally:
            if not connection.owned:
                pool.capacity.close()
    if pool.error:
        raise pool.error


def _cores(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    on_node = [{"ray.io/node-id": config["node"]}]
    return tune.PlacementGroupFactory([{"CPU": config["cpus"]}], bundle_label_selector=on_node)


@dataclass
class _Process:
    """What the pool knows of a worker, beside what the placement does."""

    trial: Any = None  # Tune's
    begun: Any = None  # the answer to its latest `begin`
    trials_run: int = 0
    since: float = field(default_factory=time.monotonic)  # when it was asked for, or became idle


class _Pool:
    """The study's workers. Tune's three hooks call it, and it carries out the placement."""

    def __init__(
        self, run: Run, connection: Connection, interrupts: Interrupts, crash_folder: str
    ) -> None:
        self._run, self._interrupts, self._crash_folder = run, interrupts, crash_folder
        self._leave_at_once = connection.owned
        self._coordinator: Coordinator | None = None
        self._processes: dict[Worker, _Process] = {}
        self._workers: dict[str, Worker] = {}  # by Tune's trial id
        self._unlaunched: deque[Worker] = deque()
        self._controller: Any = None
        self._failed_starts = 0
        self._next_pass = 0.0
        self.error: BaseException | None = None  # Tune would bury it in a traceback of its own

        resources, methods = run.file.resources, run.planner.methods_with_work()
        self._placement = placement = Placement(
            run.planner, run.keys.specs, resources, self, run.say
        )
        for trial, record in run.recorded.recorded:
            placement.sharing.observe(trial.group.method, record)
        growth = Growth() if connection.private else Growth.read()
        self.capacity = Capacity(placement, resources, growth, run.say)
        self.capacity.check(methods)
        if run.file.note_without_gpu and not (placement.has_gpus or self.capacity.can_grow):
            run.say(run.file.note_without_gpu)
        self.capacity.reserve_gpus(methods, wait=True)
        placement.dispatch(methods, lambda *_: None)  # no worker is ready for a trial yet
        self._launch_until: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its hooks to make a run restorable. Ours resume from the store instead.
        return object, ()

    @property
    def coordinator(self) -> "Coordinator":
        self._coordinator = self._coordinator or self._run.make_coordinator()
        return self._coordinator

    def start(self, worker: Worker) -> None:
        self._processes[worker] = _Process()
        self._unlaunched.append(worker)

    def run(self, worker: Worker, job: Job) -> None:
        process, saved = self._processes[worker], self.coordinator.checkpoints.read(job.record.key)
        checkpoint = np.frombuffer(saved, np.uint8) if saved else None
        actor = process.trial.temporary_state.ray_actor
        process.begun = actor.begin.remote(job, worker.is_on_gpu, checkpoint)
        self._controller._schedule_trial_train(process.trial)

    def stop(self, worker: Worker) -> None:
        if trial := self._processes.pop(worker).trial:
            del self._workers[trial.trial_id]
            self._controller.stop_trial(trial)
        else:
            self._unlaunched.remove(worker)

    def next_launch(self, trial_id: str) -> dict[str, Any] | str | None:
        """Return the configuration of a worker that Tune should start, if there is one."""
        # With no worker alive, Tune calls only this, once a second.
        if self.error or (not self._processes and self.must_stop()):
            return Searcher.FINISHED
        if not self._unlaunched:
            return None
        self._workers[trial_id] = worker = self._unlaunched.popleft()
        return {
            "node": worker.node.id,
            "cpus": worker.cpus,
            "gpu_ids": list(worker.gpu.ids if worker.gpu else ()),
            "on_gpu": worker.is_on_gpu,
            "needs_torch": self._run.keys.specs[str(worker.method)].method.uses_torch,
        }

    def launched(self, controller: Any, trial: Any) -> None:
        self._controller = controller
        self._processes[self._workers[trial.trial_id]].trial = trial

    def must_stop(self) -> bool:
        """Make a pass over the workers, and say whether the run is over."""
        with self._keeping_errors():
            self._interrupts.check()
            if self.error or self._is_launching() or time.monotonic() < self._next_pass:
                return self.error is not None
            coordinator, placement = self.coordinator, self._placement
            methods = coordinator.methods_with_work()
            self.capacity.reserve_gpus(methods)
            placement.dispatch(methods, coordinator.take)
            if coordinator.finished:
                if self._leave_at_once:
                    raise _Finished
                return True
            self._stop_idle_workers()
            self._move_waiting_workers()
            self.capacity.survey(methods)
            running = {job.method for worker in placement.workers if (job := worker.job)}
            coordinator.refresh(self.capacity.check([*methods, *running]))
            self._next_pass = time.monotonic() + _PASS_SECONDS
        return self.error is not None

    def take_report(self, trial_id: str, report: Report) -> str:
        """Return Tune's next action. An idle worker is not asked for steps."""
        worker, placement = self._workers[trial_id], self._placement
        with self._keeping_errors():
            if report.refusal:
                raise InputError(report.refusal)
            if report.outcome is None:
                self._failed_starts = 0
                placement.worker_is_ready(worker)
            elif self._advance(worker, report.outcome):
                process = self._processes[worker]
                process.trials_run += 1
                if not report.outcome.finished:  # it was pruned
                    process.trial.temporary_state.ray_actor.end.remote()
                placement.trial_ended(worker)
            else:
                return TrialScheduler.CONTINUE
            self._next_pass, self._processes[worker].since = 0.0, time.monotonic()
            if report.free_gpu_mb is not None:
                placement.note_free_memory(worker, report.free_gpu_mb)
            if report.is_spoiled:
                self._forget(trial_id)
                return TrialScheduler.STOP
        return TrialScheduler.NOOP

    def take_death(self, trial: Any) -> None:
        # A scheduler's SIGTERM reaches the workers too, and that is no fault of their trials.
        if trial.trial_id not in self._workers or self._interrupts.received is not None:
            return
        worker, error_file = self._workers[trial.trial_id], Path(trial.local_path, "error.txt")
        rays_log = error_file.read_text() if error_file.exists() else ""
        process = self._forget(trial.trial_id)
        with self._keeping_errors():
            if worker.job is None:
                self._note_failed_start(worker, rays_log)
            elif process.trials_run and not _has_succeeded(process.begun):
                self.coordinator.run_again(worker.job, "An idle worker had died")
            else:
                self._lose(worker.job, rays_log)

    def _advance(self, worker: Worker, outcome: Outcome) -> bool:
        """Hand a trial's report to the coordinator. Return whether the trial is over."""
        job, coordinator, sharing = worker.job, self.coordinator, self._placement.sharing
        assert job
        is_over = True
        if outcome.spoiled_by_recording and job.may_replay:
            coordinator.run_without_replay(job)
        elif outcome.lacked_gpu_memory and worker.is_on_gpu and worker.trials_a_gpu > 1:
            share = 1 / sharing.halve(job.method, worker.trials_a_gpu)
            why = f"Out of GPU memory, so {job.method} now gets {share:.2g} GPU"
            coordinator.run_again(job, why)
        else:
            self._placement.trial_reported(worker, outcome.record, outcome.finished)
            is_over = coordinator.advance(outcome)
        outcome.files, outcome.curves, outcome.checkpoint = {}, {}, None  # Tune keeps the report
        return is_over

    def _lose(self, job: Job, rays_log: str) -> None:
        crash = read_crash(self._crash_folder, job.record.key)
        log = crash.text + rays_log
        if crash.timed_out:
            self.coordinator.fail(job, timeout_message(job.timeout or 0) + crash.place, log)
        else:
            self.coordinator.lose(job, crash.cause, log)

    def _note_failed_start(self, worker: Worker, rays_log: str) -> None:
        self._failed_starts += 1
        if self._failed_starts >= _MOST_FAILED_STARTS * (1 + len(self._processes)):
            raise LmvcatError(
                f"Workers on {worker.node.host} die as they start. Check its memory and its "
                f"installation with `lmvcat doctor`. Ray says: {rays_log.strip()[-300:]}"
            )

    def _forget(self, trial_id: str) -> _Process:
        """Drop a worker that Tune is already stopping."""
        worker, self._next_pass = self._workers.pop(trial_id), 0.0
        self._placement.remove(worker)
        return self._processes.pop(worker)

    def _is_launching(self) -> bool:
        """Say whether the driver should leave its slow imports until Ray has launched more."""
        if self._coordinator or not self._workers:
            return False
        self._launch_until = self._launch_until or time.monotonic() + _LAUNCH_SECONDS
        is_pending = self._controller._actor_manager.num_pending_actors
        return bool(is_pending) and time.monotonic() < self._launch_until

    def _stop_idle_workers(self) -> None:
        if not self._run.planner.is_searching:
            patience = _IDLE_SECONDS_AT_THE_END
        elif self.capacity.gives_nodes_back:
            patience = _IDLE_SECONDS_ON_DEMAND
        else:
            return
        waiting = self.coordinator.methods_with_work()
        for worker, process in list(self._processes.items()):
            has_idled = worker.method is None and time.monotonic() - process.since > patience
            if has_idled and not any(self._placement.can_run(worker, m) for m in waiting):
                self._placement.stop(worker)

    def _move_waiting_workers(self) -> None:
        """Give up a start on a node whose cores other jobs hold, so that another node is tried."""
        controller, placement = self._controller, self._placement
        for worker, process in list(self._processes.items()) if len(placement.nodes) > 1 else ():
            is_late = not worker.job and time.monotonic() - process.since > _CORES_SECONDS
            actor = controller._trial_to_actor.get(process.trial) if is_late else None
            if actor and not controller._actor_manager.is_actor_started(actor):
                placement.refusals[worker.node] += 1
                placement.stop(worker)

    @contextlib.contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Interrupted as interrupted:
            if self._leave_at_once:  # Tune's orderly stop can wait 15 s for a busy worker
                raise
            self.error = interrupted
        except LmvcatError as error:
            self.error = self.error or error


def _has_succeeded(answer: Any) -> bool:
    try:
        ray.get(answer, timeout=5)
    except ray.exceptions.RayError:
        return False
    return True


class _WorkerSearcher(Searcher):
    def __init__(self, pool: _Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        return self._pool.next_launch(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing, since the scheduler has told the pool."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing, since the store has all that a run needs to resume."""


class _ReportScheduler(FIFOScheduler):
    def __init__(self, pool: _Pool) -> None:
        super().__init__()
        self._pool = pool

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        # Tune's wrapper hides the call that wakes an idle worker, so Ray's version is pinned.
        self._pool.launched(tune_controller._tune_controller, trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none, since Tune launches every pending worker anyway."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self._pool.take_report(trial.trial_id, result["report"])

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self._pool.take_death(trial)


class _Stopper(tune.Stopper):
    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._pool.must_stop()
