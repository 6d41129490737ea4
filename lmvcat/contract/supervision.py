"""A study's requests to a method, such as checkpoints and progress. A method may ignore them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """Of the other process in which a method did its work."""

    seconds: float
    peak_memory_mb: float


@dataclass
class Supervision:
    save_checkpoint: Callable[[bytes], None] | None = None
    checkpoint_seconds: float = 600.0
    checkpoint: bytes | None = None
    """The last one saved by an interrupted run. The method takes it out when it resumes."""
    fits: int = 0
    """How many fits have begun, so that a checkpoint goes back to the one that saved it."""
    clock: Callable[[], float] = lambda: 0.0
    """The seconds of this run, which a checkpoint hands on as the next run's `earlier_seconds`."""
    earlier_seconds: float = 0.0
    cpu_only: bool = False
    """What `device: auto` should choose."""
    may_replay: bool = True
    """False once recording this method's step has spoiled a process."""

    rehearsal_seconds: float | None = None
    """Train for only about this long, and add what that left out to `seconds_skipped`."""
    seconds_skipped: float | None = None
    tests_fixed_step: bool = False
    """Fail where a user's `fixed_step` is false, and give `advice` where it could be added."""
    advice: str | None = None

    gpu_count: int = 1
    """How many GPUs it may use."""
    on_progress: Callable[[], None] = lambda: None
    """For a method with no epochs to call now and then. It may raise, as `on_epoch` does."""
    announce: Callable[[str], None] = lambda step: None
    """For such a method to say what it starts on. It may raise too."""
    usage: Usage | None = None
    output: bytes = b""
    """What that other process printed, which its trial keeps."""
