"""Settings of a whole process that spare it work on memory. The library applies none unasked."""

import atexit
import ctypes
import gc
import platform

# mallopt's option numbers, from malloc.h
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4
_THREAD_HEAP_BYTES = 64 * 2**20
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def keep_freed_memory() -> bool:
    """Have this process reuse freed memory, which spares it a page fault for every 4 kB it takes.

    The process then stays at its peak size, so this is for workers and commands. Returns whether it
    took effect; without glibc it does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    settings = {
        _MMAP_MAX: 0,
        _TRIM_THRESHOLD: 2**31 - 1,
        # Other threads than the main one allocate from heaps of their own. glibc unmaps an empty
        # one whatever the trim threshold, unless the padding is as large as a heap.
        _TOP_PAD: _THREAD_HEAP_BYTES,
    }
    results = [mallopt(option, value) for option, value in settings.items()]
    return all(results)


def collect_rarely() -> None:
    """Make the garbage collector run less often, and not at all when the process ends.

    Importing torch and MLflow makes a million lasting objects, and searching those takes seconds.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
