import gc
from functools import cache

import pytest

from lmvcat.allocator import collect_rarely
from lmvcat.data import memory

collect_rarely()  # as our commands do


def pytest_collection_finish():
    gc.freeze()  # what has been imported lasts, so no collection need search it


@pytest.fixture(autouse=True, scope="session")
def free_memory_measured_once():
    """Measuring it takes longer than reading a tiny file, and each reading asks several times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "free_bytes", cache(memory.free_bytes))
        yield
