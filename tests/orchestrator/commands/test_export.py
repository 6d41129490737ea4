"""An exported study, unpacked elsewhere."""

import shutil
import socket
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.cli import main
from orchestrator.commands.scrubbing import Scrubber
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.test_others_results import write_predictions

MASKS = """
import numpy as np
def hide(data, condition, rng):
    views = rng.random(data.view_mask.shape) > condition.view_missing
    views[:, 0] = True
    return views, np.ones(data.labels.shape, bool)
"""


def command(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))


@pytest.mark.parametrize("folds", ["given", "file"])
def test_an_export_rebuilds_its_report_and_repeats_its_scores(tmp_path, monkeypatch, folds):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    lab = Lab(tmp_path / "private place", search={"trials": 3}, conditions={"view_missing": 0.3})
    data = lmvcat.load_dataset(path := lab.folder / "data.npz")
    save_dataset(lmvcat.Dataset(data.views, data.labels, test_rows=np.arange(200) < 40), path)
    if folds == "given":
        (lab.folder / "gaps.py").write_text(MASKS)
        lab.edit(folds={"count": 3, "split": "given", "masks": "gaps:hide"})
    else:
        from lmvcat.commands.folds import write_folds

        write_folds(str(path), lab.folder / "folds.mat", ["view_missing=0.3", "folds=3", "seed=4"])
        lab.edit(folds={"file": "folds.mat"})
    run(lab, {"name": "other", "method": "prior", "search": None})
    write_predictions(lab)
    (lab.folder / "q.csv").write_text("dataset,method,metric,mean,source\ndata,X,ap,0.5,Doe\n")
    lab.edit(
        tracking={"uri": "https://me:hunter2@127.0.0.1:9/x"},
        report={"quoted": "q.csv", "include": "other"},
        ablations=[{"broken": {"params": {"quirk": "nan"}}}],
    )
    results, _ = run(lab)
    command("report", lab.file, "--out", lab.out)
    command("export", lab.file, "--out", lab.out, "--to", tmp_path / "supplement.zip")
    tables = {p.name: p.read_text() for p in lab.store.folder.glob("report/tables/*.md")}
    assert ("bootstrap" in tables["differences.md"]) == (folds == "given")

    with ZipFile(tmp_path / "supplement.zip") as archive:
        archive.extractall(there := tmp_path / "elsewhere")
        for name in archive.namelist():
            assert not any(part in name for part in ("model", "labels", "data.npz", "log.txt"))
            hosts = f'"{socket.gethostname()}"', f"host: {socket.gethostname()}"
            for secret in (str(tmp_path), "private place", "hunter2", *hosts):
                assert secret.encode() not in archive.read(name), name
    assert len(list(there.glob("folds/*.mat"))) == 1
    shutil.move(path, tmp_path / "data.npz")
    shutil.rmtree(lab.folder)
    shutil.rmtree(there / "runs/study/report")
    monkeypatch.chdir(there)
    command("report", "study.yaml")
    assert {p.name: p.read_text() for p in there.glob("runs/study/report/tables/*.md")} == tables

    (there / "data").mkdir()
    shutil.move(tmp_path / "data.npz", there / "data")
    lab.file, lab.out = there / "study.yaml", there / "repeat"
    repeated, jobs = run(lab)
    assert len(jobs) == {"given": 9, "file": 15}[folds]  # a fold file has a search for each fold
    pd.testing.assert_frame_equal(repeated.summary, results.summary, check_exact=True)


def test_paths_hosts_and_passwords_are_cut_from_stored_text(tmp_path):
    results, _ = run(Lab(tmp_path, folds=1))
    next(iter(results.records.values())).host = "gpu-7.lab"
    clean = Scrubber([results]).clean
    error = "No file '/home/a b/x.pt' on gpu-7.lab (/home/a/m.py, line 3) at ftp://u:pw@x/y"
    assert clean({"error": error}) == {
        "error": "No file 'x.pt' on HOST (m.py, line 3) at ftp://u@x/y"
    }
    params = {"weights": "/home/a b/w.pt", "windows": "C:\\Users\\a\\w.pt", "name": "V w/o A / B"}
    assert clean(params) == {"weights": "w.pt", "windows": "w.pt", "name": "V w/o A / B"}
