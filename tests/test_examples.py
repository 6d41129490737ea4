"""The examples run, and the manual prints them as they are."""

import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from tests.support import BIN, ROOT


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


@pytest.mark.parametrize(
    ("page", "kind", "file"),
    [
        ("tutorial.md", "python", "mean_net.py"),
        ("tutorial.md", "yaml", "mean_net.yaml"),
        ("models.md", "python", "agreeing.py"),
    ],
)
def test_the_manual_prints_each_example_below_its_first_line(page, kind, file):
    rest = (ROOT / "examples" / file).read_text().split("\n", 1)[1].lstrip()
    assert rest in blocks(page, kind)


def shell(command, folder):
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    environment |= {"PATH": f"{BIN}:{os.environ['PATH']}", "RAY_ADDRESS": "local"}
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    ended = subprocess.run(
        f"set -e\n{command}",
        shell=True,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "Warning" not in ended.stdout + ended.stderr
    return ended.stdout


def scores(folder, name):
    summary = pd.read_csv(folder / "runs" / name / "report" / "summary.csv")
    return summary.set_index(["method", "variant"])["ap.mean"]


@pytest.mark.slow
def test_the_tutorials_commands_as_printed(tmp_path):
    *_, listing, changed = [shell(command, tmp_path) for command in blocks("tutorial.md", "sh")]
    assert ".tex" in listing
    assert changed.count("v2 against v1") == 2
    ap = scores(tmp_path, "mean_net")
    assert ap["mean_net:MeanNet@v1", "full"] != ap["mean_net:MeanNet", "full"]
    assert ap["mean_net:MeanNet", "full"] > ap["mean_net:MeanNet", "no_masks"] > ap["prior", "full"]


@pytest.mark.slow
def test_lmvcat_with_one_more_loss(tmp_path):
    shell("lmvcat-sweep examples/agreeing.yaml folds=1 search.trials=1 --in-process", tmp_path)
    with_it, without = scores(tmp_path, "agreeing")
    assert 0.75 < with_it != without
