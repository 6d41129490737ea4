import platform
import subprocess
import sys

import pytest

from lmvcat.allocator import keep_freed_memory

# Prints the page faults of taking 120 MB for the second time.
SCRIPT = """
import ctypes, resource, sys, threading
from lmvcat.allocator import keep_freed_memory

ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages, which would hide the faults

def work():
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        blocks = [b"x" * 40_000_000 for _ in range(3)]
        del blocks
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

if "keep" in sys.argv:
    assert keep_freed_memory()
threading.Thread(target=work).start() if "thread" in sys.argv else work()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("where", ["main", "thread"])
def test_freed_memory_is_reused(where):
    default, kept = (
        int(subprocess.check_output([sys.executable, "-c", SCRIPT, where, mode]))
        for mode in ("default", "keep")
    )
    assert kept < default / 20


def test_without_glibc_it_does_nothing(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    assert keep_freed_memory() is False
