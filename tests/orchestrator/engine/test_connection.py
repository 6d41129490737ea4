"""A study in a Ray that is already there, and leaving a private Ray."""

import subprocess
import sys

import pytest

# The thread stands for the MLflow mirror, whose garbage collections free what Tune left behind.
PROGRAM = """
import pathlib, threading, time
from orchestrator.engine.ray.connection import connect

def make_garbage(worker, references):
    while worker.connected:
        time.sleep(0.0005)
    while hasattr(worker, "core_worker") and references:
        cycle = [references.pop()]
        cycle.append(cycle)
        [[] for _ in range(2000)]

with connect(None, pathlib.Path(), 0):
    import gc, orchestrator, ray
    orchestrator.run({"dataset": "digit_scenes", "method": "prior", "folds": 1}, address="local")
    references = [ray.put(number) for number in range(2000)]
    gc.freeze()
    worker = ray._private.worker.global_worker
    threading.Thread(target=make_garbage, args=[worker, references]).start()
"""


@pytest.mark.slow
def test_a_callers_ray_is_used_with_a_warning_and_garbage_does_not_end_its_shutdown(tmp_path):
    ended = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, ended.stderr
    assert b"The address is not used" in ended.stdout + ended.stderr
