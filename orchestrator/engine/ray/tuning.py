"""One Tune run for every stage of a study."""

import contextlib
import tempfile
from collections import Counter, deque
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from lmvcat.errors import InputError, LmvcatError
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.deadline import timeout_message
from orchestrator.engine.interrupts import Interrupted, Interrupts
from orchestrator.engine.jobs import Job
from orchestrator.engine.ray.capacity import Capacity, Growth, ResourceRequest
from orchestrator.engine.ray.connection import Connection
from orchestrator.engine.ray.last_words import hear
from orchestrator.engine.ray.worker import SPOILED, SharedInputs, Worker, code_digest
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.schema import StudyFile


class _Finished(BaseException):
    """Leaves Tune, which would end by saving and reloading the state of every trial."""


def run_trials(
    coordinator: Coordinator, file: StudyFile, connection: Connection, interrupts: Interrupts
) -> None:
    """Run until the planner has nothing left."""
    specs = coordinator.keys.specs
    capacity = Capacity(
        file.resources,
        _gpu_users(coordinator),
        Growth() if connection.private else Growth.read(),
        coordinator.listener.say,
    )
    capacity.check(coordinator.methods_with_work())
    has_gpus = capacity.can_grow or any(node.gpus for node in capacity.nodes)
    if file.note_without_gpu and not has_gpus:
        coordinator.listener.say(file.note_without_gpu)
    with tempfile.TemporaryDirectory(prefix="lmvcat-tune-", ignore_cleanup_errors=True) as folder:
        inputs = SharedInputs(
            makers=coordinator.keys.fold_makers(),
            codes={label: spec.code for label, spec in specs.items()},
            last_words=folder,
            code_digest=None if connection.private else code_digest(),
        )
        loop = _Loop(coordinator, capacity, interrupts, folder, leave_at_once=connection.owned)
        trainable = tune.with_resources(
            tune.with_parameters(Worker, inputs=inputs), partial(_placement, _markers(specs))
        )
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_PlanSearcher(loop),
                scheduler=_PlanScheduler(loop),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=Path(folder).name,
                storage_path=folder,
                verbose=0,
                stop=_Stopper(loop),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with contextlib.suppress(_Finished):
            tuner.fit()
    if loop.error:
        raise loop.error


def _gpu_users(coordinator: Coordinator) -> dict[str, bool]:
    """A method that is told to train on the CPU holds no GPU."""
    plan, specs = coordinator.planner.plan, coordinator.keys.specs
    off_cpu = {c.method for c in plan.configs if (c.base | c.overrides).get("device") != "cpu"}
    off_cpu |= {search.method for search in plan.searches if "device" in search.space}
    return {label: spec.method.uses_gpu and label in off_cpu for label, spec in specs.items()}


def _markers(specs: Mapping[str, MethodSpec]) -> dict[str, int]:
    """Tune reuses a worker for any equal request, and a user's code may have changed anything in
    its process. So each user's method asks for its own number of bytes, and gets its own workers.
    """
    own = {
        label: spec.code.digest and (spec.name, spec.code.digest) for label, spec in specs.items()
    }
    distinct = list(dict.fromkeys([None, *own.values()]))
    return {label: distinct.index(code) for label, code in own.items()}


def _placement(markers: dict[str, int], config: dict[str, Any]) -> tune.PlacementGroupFactory:
    marker = markers[config["job"].method]
    return tune.PlacementGroupFactory(
        [{"CPU": config["cpus"], "GPU": config["gpus"], "memory": marker}]
    )


class _Loop:
    """The state that Tune's three hooks share."""

    def __init__(
        self,
        coordinator: Coordinator,
        capacity: Capacity,
        interrupts: Interrupts,
        last_words: str,
        leave_at_once: bool,
    ) -> None:
        self.coordinator, self.capacity, self.interrupts = coordinator, capacity, interrupts
        self.in_flight: dict[str, tuple[Job, ResourceRequest]] = {}  # by Tune's trial id
        self.cards: dict[str, set[tuple[str, str]]] = {}  # likewise, once a worker has reported
        self.last_words = last_words
        self.error: BaseException | None = None  # Tune would bury it in a traceback of its own
        self._leave_at_once = leave_at_once

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its hooks to make a run restorable. Ours resume from the store instead.
        return object, ()

    def cards_taken(self) -> float:
        """A card that any trial is known to be on counts whole."""
        placed = set().union(*self.cards.values())
        unplaced = (r.gpus for id_, (_, r) in self.in_flight.items() if id_ not in self.cards)
        return len(placed) + sum(unplaced)

    def land(self, trial_id: str) -> tuple[Job, ResourceRequest] | None:
        self.cards.pop(trial_id, None)
        return self.in_flight.pop(trial_id, None)

    def must_stop(self) -> bool:
        try:
            self.interrupts.check()
            if self._leave_at_once and self.coordinator.finished:
                raise _Finished
            self.capacity.survey()
            running = [job.method for job, _ in self.in_flight.values()]
            methods = [*self.coordinator.methods_with_work(), *set(running)]
            self.coordinator.refresh(self.capacity.check(methods))
        except Interrupted as interrupted:
            if self._leave_at_once:  # Tune's orderly stop can wait 15 s for a busy worker
                raise
            self.error = interrupted
        except LmvcatError as error:
            self.error = self.error or error
        return self.error is not None


class _PlanSearcher(Searcher):
    def __init__(self, loop: _Loop) -> None:
        super().__init__()
        self._loop = loop

    def suggest(self, trial_id: str) -> Any:
        loop, planner = self._loop, self._loop.coordinator.planner
        # With nothing in flight, Tune calls only this, once a second.
        if loop.error or (not loop.in_flight and loop.must_stop()):
            return Searcher.FINISHED
        busy = Counter(request for _, request in loop.in_flight.values())
        requests = {
            method: loop.capacity.request(method) for method in loop.coordinator.methods_with_work()
        }
        try:
            job = loop.coordinator.take(
                m for m in requests if loop.capacity.has_room(requests[m], busy)
            )
        except LmvcatError as error:
            loop.error = error
            return Searcher.FINISHED
        if job is None:
            return Searcher.FINISHED if loop.coordinator.finished else None
        request = requests[job.method]
        if request.gpus:
            ready = 1 + sum(planner.count_ready(m) for m, other in requests.items() if other.gpus)
            request = loop.capacity.spread(request, ready, loop.cards_taken(), busy)
        loop.in_flight[trial_id] = job, request
        saved = loop.coordinator.checkpoints.read(job.record.key)
        # By reference, since Tune copies and prints a trial's config.
        checkpoint = ray.put(np.frombuffer(saved, np.uint8)) if saved else None
        return {"job": job, "checkpoint": checkpoint, "cpus": request.cpus, "gpus": request.gpus}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already dealt with it."""

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""


class _PlanScheduler(FIFOScheduler):
    def __init__(self, loop: _Loop) -> None:
        super().__init__()
        self._loop = loop
        self._new: deque[Any] = deque()

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._new.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        # A freed worker goes to the trial chosen here. Tune's default is the oldest pending one,
        # whose own half-started worker it then discards: short trials end up on one process.
        while self._new:
            if (trial := self._new.popleft()).status == trial.PENDING:
                return trial
        return None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        loop, outcome = self._loop, result.get("outcome")
        try:
            if outcome is None:
                raise InputError(result["refusal"])
            record = outcome.record
            loop.cards[trial.trial_id] = {(record.host, gpu) for gpu in record.gpu_ids}
            job, request = loop.in_flight[trial.trial_id]
            if is_over := outcome.spoiled_by_recording and job.may_replay:
                loop.coordinator.run_without_replay(job)
            is_over = is_over or (outcome.lacked_gpu_memory and self._enlarge(job, request))
            is_over = is_over or loop.coordinator.advance(outcome)
            # Tune keeps every trial's last result.
            outcome.files, outcome.curves, outcome.checkpoint = {}, {}, None
        except LmvcatError as error:
            loop.error, is_over = loop.error or error, True
        if not is_over:
            return TrialScheduler.CONTINUE
        loop.land(trial.trial_id)
        return TrialScheduler.STOP

    def _enlarge(self, job: Job, request: ResourceRequest) -> bool:
        coordinator = self._loop.coordinator
        method = job.method
        if fraction := self._loop.capacity.enlarge(method, request.gpus):
            coordinator.run_again(job, f"Out of GPU memory, so {method} now gets {fraction:g} GPU")
        return bool(fraction)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        loop = self._loop
        flight = loop.land(trial.trial_id)
        # A scheduler's SIGTERM reaches the workers too, and that is no fault of the trial.
        if flight is None or loop.interrupts.received is not None:
            return
        job, rays_log = flight[0], Path(trial.local_path, "error.txt")
        death = hear(loop.last_words, job.record.key)
        log = death.text + (rays_log.read_text() if rays_log.exists() else "")
        try:
            if death.timed_out:
                loop.coordinator.fail(job, timeout_message(job.timeout or 0) + death.place, log)
            elif SPOILED in log:  # this trial never began, so it loses no attempt
                loop.coordinator.run_again(job, SPOILED)
            else:
                loop.coordinator.lose(job, death.cause, log)
        except LmvcatError as error:
            loop.error = loop.error or error


class _Stopper(tune.Stopper):
    def __init__(self, loop: _Loop) -> None:
        self._loop = loop

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._loop.must_stop()
