"""The examples run, and the manual prints them as they are."""

import os
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.support import BIN, ROOT, learnable_data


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
    # After an edit of the model, a run names the records that it no longer uses.
    assert not re.search(r"Warning(?!: \S+ on \S+ no longer uses)", ended.stdout + ended.stderr)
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


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line.partition(" #")[0].strip() for line in lines]


@pytest.mark.slow
def test_the_readmes_commands_at_small_budgets(tmp_path):
    data = learnable_data(rows=90, view_dims=(4, 3), labels=3)
    names = [f"{view}_{n}" for view, size in (("audio", 4), ("text", 3)) for n in range(size)]
    table = pd.DataFrame(np.hstack(data.views), columns=names)
    table[:5].to_csv(tmp_path / "new.csv", index=False)
    table[["label_a", "label_b", "label_c"]] = data.labels.astype(int)
    table.to_csv(tmp_path / "my_data.csv", index=False)
    shutil.copytree(ROOT / "studies", tmp_path / "studies")
    network = (ROOT / "examples/mean_net.py").read_text()
    (tmp_path / "mine.py").write_text(network.replace("MeanNet", "Net"))
    (tmp_path / "mine.yaml").write_text(blocks("../README.md", "yaml")[0])
    small = "dataset=my_data.csv folds=1 search.trials=1 params.epochs=2"
    further = {
        "lmvcat-sweep mine.yaml": f"{small} --in-process",
        "lmvcat-sweep auto dataset=my_data.csv": "folds.count=2 --in-process",
        "lmvcat-sweep studies/corel5k-cpu.yaml": f"{small} --in-process",
        "make demo": "--just-print -C " + str(ROOT),  # test_installed_demo.py runs it
        "make test": "--just-print -C " + str(ROOT),
    }
    printed = commands("../README.md")
    assert set(further) < set(printed)
    assert [line for line in printed if "cluster.yaml" in line] == [  # tests/cluster runs these
        "ray up cluster.yaml",
        "lmvcat-sweep studies/corel5k.yaml --cluster cluster.yaml",
        "lmvcat-sweep ui corel5k --cluster cluster.yaml",
    ]
    for line in (line for line in printed if "cluster.yaml" not in line):
        shell(f"{line} {further.get(line, '')}", tmp_path)
    assert {method for method, _ in scores(tmp_path, "mine").index} == {
        "mine:Net",
        "lmvcat",
        "scsd",
    }
    assert "mine.py" in " ".join(zipfile.ZipFile(tmp_path / "s.zip").namelist())
    assert scores(tmp_path, "auto")["auto", "full"] > scores(tmp_path, "auto")["prior", "full"]
    assert len(pd.read_csv(tmp_path / "labels.csv")) == 5
    assert "to run" in shell("lmvcat-sweep own.yaml --dry-run", tmp_path)


@pytest.mark.slow
def test_the_cohort_pages_commands_as_printed(tmp_path):
    (tmp_path / "infants.yaml").write_text(blocks("cohorts.md", "yaml")[0])
    _, info, _, explained, _ = [shell(block, tmp_path) for block in blocks("cohorts.md", "sh")]
    assert "180, in 60 groups" in info
    assert re.findall(r"^(\w+) .*<0.001", explained, re.M) == ["metabolite_1"]
    diets = np.array(["breast milk", "formula"])[np.arange(12) // 3 % 2]
    predicted = pd.read_csv(tmp_path / "diets.csv").sort_values("id")
    assert (predicted["labels"] == diets).mean() > 0.7
