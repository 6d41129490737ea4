"""clusters/slurm.sh, with stand-ins for Slurm's and Ray's commands."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "clusters" / "slurm.sh"
COMMANDS = {
    "ray": "true",
    "python": "true",
    "scontrol": "echo 'NodeName=n1 NodeAddr=n1-ib NodeHostName=n1'",
    "getent": 'echo 127.0.1.1 STREAM; if [ "$2" = n1-ib ]; then echo 10.0.0.7 STREAM; fi',
    "srun": "exec sleep 2 >/dev/null 2>&1",
    "lmvcat-sweep": 'echo "$@"; exit 3',
}


def submit(folder, **changes):
    (folder / "clusters").mkdir()
    (folder / "clusters" / "environment.sh").touch()
    for name, body in (COMMANDS | changes).items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    variables = {"PATH": f"{folder}:{os.defpath}", "HOME": str(folder), "SLURMD_NODENAME": "n1"}
    variables["SLURM_JOB_NUM_NODES"] = "3"
    line = ["bash", SCRIPT, "study"]
    return subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)


def test_the_head_has_an_address_that_workers_reach(tmp_path):
    ended = submit(tmp_path)
    assert (ended.returncode, ended.stdout) == (3, "study --address 10.0.0.7:6379\n")


def test_a_head_with_only_a_loopback_address_ends_the_job(tmp_path):
    ended = submit(tmp_path, getent="echo 127.0.1.1 STREAM")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "n1-ib has no address" in ended.stderr


def test_the_job_ends_when_its_workers_cannot_start(tmp_path):
    ended = submit(tmp_path, **{"srun": "sleep 0.2; exit 1", "lmvcat-sweep": "exec sleep 60"})
    assert ended.returncode == 1
    assert "Ray has ended on the other nodes" in ended.stderr
