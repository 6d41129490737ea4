"""Running trials one at a time in the driver's own thread, where a debugger can reach them."""

from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace

from lmvcat.errors import LmvcatError
from orchestrator.engine.ambient import limited_threads, thread_count
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.deadline import can_limit, time_limit, timeout_message
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.interrupts import Interrupts
from orchestrator.engine.jobs import Job
from orchestrator.engine.machine import release_gpu_memory
from orchestrator.engine.trial import Stopped, Training
from orchestrator.study.schema import Resources


def run_trials(coordinator: Coordinator, resources: Resources, interrupts: Interrupts) -> None:
    """Run until the planner has nothing left."""
    folds = FoldCache(coordinator.keys.fold_makers())
    # As many threads as a worker would have, since their number changes the rounding.
    with closing(folds), limited_threads(threads := thread_count(resources.cpus)):
        while True:
            with interrupts.deferred():
                job = coordinator.take(coordinator.methods_with_work())
                coordinator.refresh()
            if job is None:
                return
            cpus = coordinator.keys.specs[job.method].resources.cpus
            count = thread_count(cpus) if cpus else threads
            with limited_threads(count) if cpus else nullcontext():
                _run(replace(job, is_alone=True), coordinator, folds, count, interrupts)
            release_gpu_memory()


def _run(
    job: Job, coordinator: Coordinator, folds: FoldCache, threads: int, interrupts: Interrupts
) -> None:
    troubles: list[LmvcatError] = []
    is_over = False

    def after_epoch(checkpoint: bytes | None) -> None:
        nonlocal is_over
        try:
            with interrupts.deferred():
                outcome = training.so_far(threads=threads)
                outcome.checkpoint = checkpoint
                is_over = is_over or coordinator.advance(outcome)
                coordinator.refresh()
        except LmvcatError as error:  # the store's, so the trial must not be blamed for it
            troubles.append(error)
            is_over = True
        if is_over:
            raise Stopped

    def is_late() -> bool:
        return training.seconds_left < 0 and not interrupts.is_deferring

    code = coordinator.keys.specs[job.method].code
    training = Training(job, folds, code, after_epoch, coordinator.checkpoints.read(job.record.key))
    with suppress(Stopped):
        after_epoch(None)  # shows it as running
        is_limited = job.timeout and can_limit()
        with time_limit(is_late) if is_limited else nullcontext():
            outcome = training.run()
        outcome.record.threads = threads
        if job.timeout and outcome.record.status == "complete" and training.seconds_left < 0:
            # It swallowed the interruption, so its scores are of a training that was cut short.
            changes = {"status": "failed", "error": timeout_message(job.timeout)}
            outcome = replace(training.so_far(**changes), finished=True)
        if not is_over:  # a method may have swallowed `Stopped`
            with interrupts.deferred():
                coordinator.advance(outcome)
    if troubles:
        raise troubles[0]


def unused_settings(resources: Resources) -> Iterator[str]:
    if (resources.max_concurrent or 1) > 1:
        yield "resources.max_concurrent has no effect in this process: trials run one at a time."
    if resources.gpus:
        yield "resources.gpus has no effect in this process, where a trial has the GPU to itself."
    if resources.timeout and not can_limit():
        yield "resources.timeout has no effect in this process: it needs a POSIX main thread."
    if "wait_seconds" in resources.model_fields_set:
        yield "resources.wait_seconds has no effect in this process, which waits for no node."
