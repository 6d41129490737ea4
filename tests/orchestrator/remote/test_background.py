import os
import signal

from orchestrator.remote.background import Background
from tests.cluster.rig import wait_until


def test_output_and_exit_code_reach_a_later_caller(tmp_path):
    script = 'echo "$WORD"; until [ -e "$0" ]; do sleep 0.05; done; echo last >&2; exit 7'
    Background(tmp_path).start(["sh", "-c", script, str(tmp_path / "go")], {"WORD": "first"}, n=3)

    later = Background(tmp_path)
    output = later.output()
    assert next(output) == b"first\n"
    assert (later.running, later.exit_code, later.notes["n"]) == (True, None, 3)
    (tmp_path / "go").touch()
    assert b"".join(output) == b"last\n"
    assert (later.running, later.exit_code) == (False, 7)


def test_stop_lets_the_command_end_in_its_own_way(tmp_path):
    job = Background(tmp_path)
    job.start(["sh", "-c", "trap 'exit 5' TERM; echo ready; while :; do sleep 0.05; done"], {})
    next(job.output())
    job.stop()
    assert (job.running, job.exit_code) == (False, 5)


def test_stop_kills_a_command_that_will_not_end(tmp_path):
    job = Background(tmp_path)
    job.start(["sh", "-c", "trap '' TERM; echo ready; sleep 600"], {})
    next(job.output())
    job.stop(patience=0.5)
    wait_until(lambda: not job.running, "the kill", seconds=60)


def test_a_killed_command_does_not_pass_for_the_one_before(tmp_path):
    job = Background(tmp_path)
    job.start(["true"], {})
    assert (b"".join(job.output()), job.exit_code) == (b"", 0)
    job.start(["sleep", "600"], {})
    os.killpg(job.notes["group"], signal.SIGKILL)
    assert (b"".join(job.output()), job.exit_code) == (b"", None)
