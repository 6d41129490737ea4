"""Refusing data that would not fit in memory, before the system ends the process."""

from pathlib import Path

import psutil

from lmvcat.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    free = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        try:
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
        except (OSError, ValueError):  # no such limit, or "max"
            continue
    return free


def require_memory(n_bytes: float, what: str) -> None:
    free = free_bytes()
    if n_bytes > free:
        raise InputError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free. Use fewer rows or features, or a larger machine."
        )
