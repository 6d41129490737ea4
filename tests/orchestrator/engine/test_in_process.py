"""--in-process, as a user runs it."""

import os
import pty
import subprocess

import pytest

from tests.support import BIN, ROOT

pytestmark = pytest.mark.slow


def test_it_gives_rays_records(straight, new_lab):
    lab = new_lab(**straight.study)
    lab.run("--in-process")
    assert not (lab.store.folder / "ray.log").exists()
    assert {start["process"] for start in lab.starts()} == {lab.drivers[0].pid}
    here, on_ray = (
        each.table("results").drop(columns=["started", "seconds"]) for each in (lab, straight)
    )
    assert "pruned" in set(here["status"])
    assert here.equals(on_ray)
    lab.assert_mlflow_mirrors_the_store()


def test_a_breakpoint_in_forward_gives_a_prompt(new_lab):
    lab = new_lab(method="mean_net:MeanNet", folds=1)
    source = (ROOT / "examples" / "mean_net.py").read_text()
    stopping = source.replace("        present =", "        breakpoint()\n        present =")
    (lab.folder / "mean_net.py").write_text(stopping)
    ours, theirs = pty.openpty()
    driver = subprocess.Popen(
        [BIN / "lmvcat-sweep", "study.yaml", "--in-process"],
        cwd=lab.folder,
        env=lab.environment() | {"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    lab.drivers.append(driver)
    os.close(theirs)

    def until(text):
        shown = ""
        while text not in shown:
            shown += os.read(ours, 4096).decode(errors="replace")
        return shown

    assert "mean_net.py" in until("(Pdb)")
    os.write(ours, b"p tuple(codes.shape)\n")
    until("(128, 3, 128)")
    os.write(ours, b"q\n")
    until("Stopped.")
    assert driver.wait() == 130
    assert lab.record_files() == {}
    os.close(ours)
