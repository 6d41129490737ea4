"""What whoever runs a method may ask of it beyond `fit`. A method is free to ignore it."""

from collections.abc import Callable
from dataclasses import dataclass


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

    rehearsal_seconds: float | None = None
    """Train for only about this long, and add what that left out to `seconds_skipped`."""
    seconds_skipped: float | None = None
