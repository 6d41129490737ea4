"""The Tune trainable: a long-lived worker that runs one trial after another."""

import contextlib
import gc
import hashlib
import os
import socket
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import ray
from ray import tune

import lmvcat
from lmvcat.allocator import collect_rarely, keep_freed_memory
from lmvcat.errors import InputError
from orchestrator.engine.ambient import limited_threads, thread_count
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.ray.last_words import LastWords
from orchestrator.engine.trial import Stopped, Training
from orchestrator.study.code.protocol import Code
from orchestrator.study.sources import FoldMaker

REPORT_SECONDS = 0.5  # quick epochs travel together, since every report costs the driver's loop
SILENCE_SECONDS = 5.0
SPOILED = "An earlier trial's CUDA error spoiled a worker"


@dataclass(frozen=True)
class SharedInputs:
    """What every worker needs. It goes into the object store once."""

    makers: Mapping[str, FoldMaker]
    codes: Mapping[str, Code]  # by the method's label
    last_words: str  # a folder, which each node makes for itself
    code_digest: str | None  # the driver's; None where workers run from the driver's own files


def code_digest() -> str:
    """A hash of both packages' source on this machine."""
    hasher = hashlib.sha256()
    for package in (Path(lmvcat.__file__).parent, Path(__file__).parents[2]):
        for path in sorted(package.rglob("*.py")):
            hasher.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return hasher.hexdigest()


class Worker(tune.Trainable):
    """Each step returns the trial's next `outcome`, or a `refusal` to run any."""

    def setup(self, config: dict[str, Any], inputs: SharedInputs) -> None:  # type: ignore[override]
        self._refusal: str | None = None
        if inputs.code_digest not in (None, code_digest()):
            self._refusal = (
                f"The worker {socket.gethostname()} has other lmvcat code than the driver, so its "
                "results would not be comparable. Install the same version there: with a cluster "
                "file, run `ray up` again."
            )
        keep_freed_memory()
        collect_rarely()
        # `ray up` exports one thread to everything.
        self._threads = thread_count(config["cpus"])
        self._for_life = contextlib.ExitStack()
        self._for_life.enter_context(limited_threads(self._threads))
        sys.breakpointhook = _no_debugger
        if not config["gpus"]:  # Ray may leave every card visible to a worker that reserved none
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._codes, self._folder = inputs.codes, inputs.last_words
        self._last_words: LastWords | None = None
        self._gpu_is_checked = not config["gpus"]
        self._folds = FoldCache(inputs.makers)
        self._run: _Run | None = None
        self._runs: SimpleQueue[_Run] = SimpleQueue()
        threading.Thread(target=_serve, args=[self._runs], daemon=True).start()
        self._device_is_broken = False
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self._run:
            self._run.stop()
        self.cleanup()
        self._job: Job = new_config["job"]
        self._checkpoint = new_config["checkpoint"]
        self._run = None
        return True

    def cleanup(self) -> None:
        if self._last_words:
            self._last_words.withdraw()

    def step(self) -> dict[str, Any]:
        if self._job.needs_torch and not self._gpu_is_checked:
            self._gpu_is_checked, self._refusal = True, self._refusal or _gpu_refusal()
        if self._refusal:
            return {"refusal": self._refusal}
        if self._device_is_broken:
            raise RuntimeError(SPOILED)
        if self._run is None:
            code = self._codes[self._job.method]
            checkpoint = self._checkpoint and ray.get(self._checkpoint).tobytes()
            self._run = _Run(self._job, self._folds, code, checkpoint)
            self._last_words = LastWords(self._folder, self._job.record.key)
            self._runs.put(self._run)
        outcome = self._next_outcome(self._run)
        outcome.record.threads = self._threads
        outcome.record.gpu_ids = [str(gpu) for gpu in ray.get_gpu_ids()]
        self._device_is_broken = outcome.spoiled_by_recording or "CUDA error" in (
            outcome.record.error or ""
        )
        # As arrays, the driver reads them in place from the object store.
        outcome.files = {name: np.frombuffer(c, np.uint8) for name, c in outcome.files.items()}
        if outcome.checkpoint:
            outcome.checkpoint = np.frombuffer(outcome.checkpoint, np.uint8)
        return {"outcome": outcome}

    def _next_outcome(self, run: "_Run") -> Outcome:
        assert self._last_words
        if (
            self._job.timeout
        ):  # no exception can end a trial that swallows them, so the process goes
            self._last_words.die_after(run.training.seconds_left)
        outcome = run.next_outcome()
        if outcome.finished:
            self._last_words.withdraw()
        elif run.training.seconds_left < 0:
            self._last_words.die_after(0)
            time.sleep(SILENCE_SECONDS)
        return outcome


def _gpu_refusal() -> str | None:
    from lmvcat.training.gpus import trouble

    if problem := trouble():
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
        self._reported = time.monotonic()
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
        if checkpoint or time.monotonic() - self._reported >= REPORT_SECONDS:
            outcome = self.training.so_far()
            outcome.checkpoint = checkpoint
            self._made += 1
            self._outcomes.put(outcome)
            if checkpoint or self._prunable:
                with self._changed:
                    self._changed.wait_for(lambda: self._stopping or self._accepted == self._made)
            self._reported = time.monotonic()
        if self._stopping:
            raise Stopped
