"""The Tune trainable: a long-lived worker that runs one trial after another."""

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from ray import tune

from lmvcat.allocator import collect_rarely, keep_freed_memory
from lmvcat.errors import InputError
from orchestrator.engine import machine
from orchestrator.engine.ambient import limited_threads, thread_count
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.ray.crashes import CrashLog
from orchestrator.engine.trial import Stopped, Training
from orchestrator.study.code.protocol import Code
from orchestrator.study.sources import FoldMaker

# Quick epochs travel together, since every report costs the driver's loop. The pause between two
# reports is the trial's age, within these limits.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 2.0
SILENCE_SECONDS = 5.0


@dataclass(frozen=True)
class SharedInputs:
    """What every worker needs. It goes into the object store once."""

    makers: Mapping[str, FoldMaker]
    codes: Mapping[str, Code]  # by the method's label
    crash_folder: str  # which each node makes for itself
    source: dict[str, str]  # the driver's fingerprints; empty where workers run from its own files


@dataclass
class Report:
    """What a worker answers to each of Tune's steps. With no outcome, it is ready for a trial."""

    outcome: Outcome | None = None
    refusal: str | None = None  # why it can run no trial
    free_gpu_mb: float | None = None  # known only between two trials
    is_spoiled: bool = False  # it can no longer use its GPU


class WorkerProcess(tune.Trainable):
    """The driver calls `begin` with a job, and then asks for steps until that trial is over."""

    def setup(self, config: dict[str, Any], inputs: SharedInputs) -> None:  # type: ignore[override]
        self._gpu_ids: list[str] = config["gpu_ids"]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(self._gpu_ids)
        if os.name == "posix":  # it has its raylet's mask, which a method's own processes would get
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        keep_freed_memory()
        collect_rarely()
        # `ray up` exports one thread to everything.
        self._threads = thread_count(config["cpus"])
        self._for_life = contextlib.ExitStack()
        self._for_life.enter_context(limited_threads(self._threads))
        sys.breakpointhook = _no_debugger
        self._inputs, self._folds = inputs, FoldCache(inputs.makers)
        self._gpu_is_checked = False
        self._job: Job | None = None
        self._run: _Run | None = None
        self._crash_log: CrashLog | None = None
        self._runs: SimpleQueue[_Run] = SimpleQueue()
        threading.Thread(target=_serve, args=[self._runs], daemon=True).start()

    def begin(self, job: Job, on_gpu: bool, checkpoint: np.ndarray | None) -> None:
        self._job, self._on_gpu, self._checkpoint = job, on_gpu, checkpoint

    def end(self) -> None:
        """Stop the trial, if it still runs, and let go of its memory."""
        if self._run:
            self._run.stop()
            machine.release_gpu_memory()
        self.cleanup()
        self._job = self._run = None

    def cleanup(self) -> None:
        if self._crash_log:
            self._crash_log.close()

    def step(self) -> dict[str, Any]:
        return {"report": self._report_on(self._job) if self._job else self._get_ready()}

    def _get_ready(self) -> Report:
        if self._inputs.source and self._inputs.source != machine.source_fingerprints():
            return Report(
                refusal=f"The worker {socket.gethostname()} has other lmvcat code than the driver, "
                "so its results would not be comparable. Install the same version there: with a "
                "cluster file, run `ray up` again."
            )
        if self.config["needs_torch"]:
            import_module("torch")
        if self.config["needs_torch"] and self.config["on_gpu"]:
            return Report(refusal=self._check_gpu(), free_gpu_mb=machine.free_gpu_memory_mb())
        return Report()

    def _check_gpu(self) -> str | None:
        was_checked, self._gpu_is_checked = self._gpu_is_checked, True
        return None if was_checked else _gpu_refusal()

    def _report_on(self, job: Job) -> Report:
        if self._run is None:
            refusal = self._check_gpu() if job.needs_torch and self._on_gpu else None
            if refusal:
                return Report(refusal=refusal)
            checkpoint = None if self._checkpoint is None else self._checkpoint.tobytes()
            self._checkpoint = None
            self._run = _Run(job, self._folds, self._inputs.codes[job.method], checkpoint)
            self._crash_log = CrashLog(self._inputs.crash_folder, job.record.key)
            self._runs.put(self._run)
        outcome = self._next_outcome(self._run, job)
        record, report = outcome.record, Report(outcome)
        record.threads = self._threads
        if self._on_gpu:
            record.gpu_ids = self._gpu_ids
        else:  # the peak is of what earlier trials left there
            record.peak_gpu_memory_mb = None
        report.is_spoiled = outcome.spoiled_by_recording or "CUDA error" in (record.error or "")
        if outcome.finished:
            self.end()
        if outcome.finished and self._on_gpu and not report.is_spoiled:
            report.free_gpu_mb = machine.free_gpu_memory_mb()
        # As arrays, the driver reads them in place from the object store.
        outcome.files = {name: np.frombuffer(c, np.uint8) for name, c in outcome.files.items()}
        if outcome.checkpoint:
            outcome.checkpoint = np.frombuffer(outcome.checkpoint, np.uint8)
        return report

    def _next_outcome(self, run: "_Run", job: Job) -> Outcome:
        assert self._crash_log
        if job.timeout:  # no exception can end a trial that swallows them, so the process goes
            self._crash_log.exit_after(run.training.seconds_left)
        outcome = run.next_outcome()
        if outcome.finished:
            self._crash_log.close()
        elif run.training.seconds_left < 0:
            self._crash_log.exit_after(0)
            time.sleep(SILENCE_SECONDS)
        return outcome


def _gpu_refusal() -> str | None:
    from lmvcat.training.gpus import why_unusable

    if problem := why_unusable():
        return (
            f"A trial holds a GPU on {socket.gethostname()}, but torch cannot train on it: "
            f"{problem}\n`lmvcat doctor` there says more. Meanwhile, resources.gpus=0 uses CPUs."
        )
    return None


def _no_debugger(*_: object, **__: object) -> None:
    raise InputError("A worker has no prompt for breakpoint(). Run the study with --in-process.")


def _serve(runs: "SimpleQueue[_Run]") -> None:
    """Train in a second thread, since `fit` calls back but Tune wants to call in.

    It is the same thread for every trial: each new one would fill a malloc arena of its own.
    """
    runs.get().train()
    gc.collect()
    gc.freeze()  # the libraries are loaded by now, so later collections need not visit them
    while True:
        runs.get().train()
        gc.collect()


class _Run:
    """One trial, as the two threads see it."""

    def __init__(self, job: Job, folds: FoldCache, code: Code, checkpoint: bytes | None) -> None:
        self._prunable = job.prunable
        self.training = Training(job, folds, code, self._after_epoch, checkpoint)
        self._outcomes: SimpleQueue[Outcome] = SimpleQueue()
        self._changed = threading.Condition()
        self._made = self._sent = self._accepted = 0  # counts of outcomes
        self._stopping = False
        self._began = self._reported = self._epoch_began = time.monotonic()
        self._ended = threading.Event()

    def next_outcome(self) -> Outcome:
        with self._changed:  # being asked for more is the verdict on all that was sent
            self._accepted = self._sent
            self._changed.notify()
        patience = min(SILENCE_SECONDS, max(self.training.seconds_left, 0.05))
        try:
            outcomes = [self._outcomes.get(timeout=patience)]
        except Empty:
            if self._ended.is_set() and self._outcomes.empty():
                raise RuntimeError("The training thread ended with no result.") from None
            return self.training.so_far()
        while not self._outcomes.empty():
            outcomes.append(self._outcomes.get())
        self._sent += len(outcomes)
        return outcomes[-1]  # it holds all that the earlier ones did

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._ended.wait()

    def train(self) -> None:
        try:
            with contextlib.suppress(Stopped):
                self._outcomes.put(self.training.run())
        finally:
            self._ended.set()

    def _after_epoch(self, checkpoint: bytes | None) -> None:
        now = time.monotonic()
        is_slow = now - self._epoch_began >= _SHORTEST_PAUSE
        pause = min(max(self._reported - self._began, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if checkpoint or is_slow or now - self._reported >= pause:
            outcome = self.training.so_far()
            outcome.checkpoint = checkpoint
            self._made += 1
            self._outcomes.put(outcome)
            # A quick epoch costs less than waiting for the pruner's verdict would.
            if checkpoint or (self._prunable and is_slow):
                with self._changed:
                    self._changed.wait_for(lambda: self._stopping or self._accepted == self._made)
            self._reported = time.monotonic()
        self._epoch_began = time.monotonic()
        if self._stopping:
            raise Stopped
