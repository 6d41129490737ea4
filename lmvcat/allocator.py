"""Stops glibc from handing a training step's memory back to the kernel after every step."""

import ctypes
import platform

# mallopt's option numbers, from malloc.h
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4
_THREAD_HEAP_BYTES = 64 * 2**20


def keep_freed_memory() -> bool:
    """Have this process reuse freed memory, which spares it a page fault for every 4 kB it takes.

    The process then stays at its peak size, so this is for workers and commands, and the library
    never calls it unasked. Returns whether it took effect; without glibc it does nothing.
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
