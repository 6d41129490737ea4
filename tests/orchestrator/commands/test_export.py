"""An exported study, unpacked elsewhere."""

import io
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.cli import main
from orchestrator.commands.export.scrubbing import Scrubber
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.test_others_results import write_predictions
from tests.support import learnable_data

MASKS = """
import numpy as np
def hide(data, condition, rng):
    views = rng.random(data.view_mask.shape) > condition.view_missing
    views[:, 0] = True
    return views, np.ones(data.labels.shape, bool)
"""
SCRIPT = """\
import pathlib, sys
FALLBACK, TRACKER = {folder!r} + "/x", "https://me:hunter2@127.0.0.1:9/" + "/".join("ab")
rows = [[(row * 7 + label) % 10 / 10 for label in range(3)] for row in range(90)]
pathlib.Path(sys.argv[1], "scores.csv").write_text("\\n".join(str(row)[1:-1] for row in rows))
"""


def members(content):
    """Each file of an archive, and of the archives within it but for the wheel."""
    with ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            yield name, (inner := archive.read(name))
            if name.endswith((".zip", ".npz")):
                yield from members(inner)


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
    (given := tmp_path / "given").mkdir()
    for name in filter(Path.is_file, lab.folder.rglob("*")):
        if name.suffix in (".mat", ".csv", ".npz") and lab.out not in name.parents:
            shutil.copy(name, given)
    assert ("`data/folds.mat`" in (there / "README.md").read_text()) == (folds == "file")
    shutil.rmtree(lab.folder)
    shutil.rmtree(there / "runs/study/report")
    monkeypatch.chdir(there)
    command("report", "study.yaml")
    assert {p.name: p.read_text() for p in there.glob("runs/study/report/tables/*.md")} == tables

    shutil.move(given, there / "data")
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
    said = "2 rows are in no view, and are left out: P-1, P-2. The first row (7.5, 'x') isn't data."
    assert clean({"catalogue": None, "warning": said})["warning"] == (
        "2 rows are in no view, and are left out: [...]. The first row [...] isn't data."
    )
    params = {"weights": "/home/a b/w.pt", "windows": "C:\\Users\\a\\w.pt", "name": "V w/o A / B"}
    assert clean(params) == {"weights": "w.pt", "windows": "w.pt", "name": "V w/o A / B"}


def test_an_export_has_no_data_no_label_and_no_path(new_lab, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    lab, rng = new_lab(), np.random.default_rng(5)
    classes, features = rng.permutation(np.arange(90) % 3), rng.normal(size=(90, 4))
    rows = [f"patient-{n:03}" for n in range(90)]
    data = lmvcat.Dataset([features], np.eye(3)[classes], row_ids=rows, test_rows=range(37))
    save_dataset(data, lab.folder / "data.npz")
    (lab.folder / "raw").mkdir()
    for name in ("raw/table.csv", "labels.txt", "rows.json", "raw/no_suffix", "README.md"):
        (lab.folder / name).write_text("\n".join(map("{},{}".format, rows, classes)))
    (lab.folder / "main.py").write_text(SCRIPT.format(folder=str(lab.folder)))
    line = f"{sys.executable} -S main.py {{out}} {lab.folder}/labels.txt"
    lab.edit(
        method="extra_trees",
        params={"n_estimators": 3},
        keep_models="all",
        conditions={"label_missing": 0.3},
        folds={"count": 3, "split": "given"},
        baselines=["prior", {"theirs": {"command": line, "folder": "."}}],
    )
    results, _ = run(lab)
    assert results.complete
    assert list(lab.store.folder.glob("trials/*/model/weights.safetensors"))
    command("export", lab.file, "--out", lab.out, "--to", archive := lab.folder.parent / "s.zip")

    files = list(members(archive.read_bytes()))
    secrets = [str(lab.folder), "patient-0", "hunter2", os.path.dirname(sys.executable)]
    counts = {90, *(n for config in results.finals for n in (config.n_train, config.n_test))}
    for name, content in files:
        assert not name.endswith((".safetensors", ".mat", "data.npz")), name
        for secret in (*map(str.encode, secrets), data.views[0][0].tobytes()):
            assert secret not in content, name
        if name.endswith(".npy"):  # no array has an entry for each row
            assert not counts & set(np.load(io.BytesIO(content)).shape), name
    # In their order, the bootstrap's scores could be solved for each row's label.
    resampled = [(name, content) for name, content in files if "/resampled/" in name]
    assert any(np.ptp(np.load(io.BytesIO(content))) for _, content in resampled)
    for name, content in resampled:
        kept = next(lab.store.folder.glob(f"resampled/{Path(name).name.partition('.')[0]}.*"))
        ours, exported = np.load(kept), np.load(io.BytesIO(content))
        assert np.array_equal(np.sort(ours), np.sort(exported))
        assert not np.array_equal(ours, exported) or np.ptp(ours) == 0
    texts = {name: content.decode(errors="replace") for name, content in files}
    assert '"/".join("ab")' in texts["commands/theirs/main.py"]
    for needed in ("`raw/table.csv`", "`data/data.npz`", f"program `{Path(sys.executable).name}`"):
        assert needed in texts["README.md"]


def test_folds_of_single_rows_export_only_their_mean(new_lab):
    lab = new_lab(method="prior", folds={"count": 10, "split": "kfold"})
    save_dataset(learnable_data(rows=20), lab.folder / "data.npz")
    run(lab)
    command("export", lab.file, "--out", lab.out, "--to", archive := lab.folder / "s.zip")
    files = dict(members(archive.read_bytes()))
    assert not [name for name in files if name.endswith(("record.json", "results.csv", ".html"))]
    assert pd.read_csv(io.BytesIO(files["summary.csv"]))["n"].tolist() == [10]


@pytest.mark.slow
def test_an_export_installs_in_a_new_environment_and_repeats_a_trial(new_lab, tmp_path_factory):
    lab, there = new_lab(folds=1), tmp_path_factory.mktemp("reader")
    with (lab.folder / "toy_method.py").open("a") as module:
        module.write("import hypothesis\n")
    results, _ = run(lab)
    command("export", lab.file, "--out", lab.out, "--to", there / "s.zip")
    shutil.unpack_archive(there / "s.zip", there)
    assert "\nhypothesis==" in (there / "requirements.txt").read_text()

    # The libraries are borrowed in place of an index, so pip checks each pin against them.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", there / "venv"], check=True)
    (libraries := there / "libraries").mkdir()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "lmvcat" not in library.name:
            (libraries / library.name).symlink_to(library)
    (next(there.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(str(libraries))
    python = there / "venv/bin/python"
    bare = {"cwd": there, "env": {"PATH": os.defpath, "HOME": str(there)}, "check": True}
    subprocess.run([python, "-m", "pip", "install", "--no-index", "-r", "requirements.txt"], **bare)
    home = subprocess.check_output(
        [python, "-c", "import lmvcat; print(lmvcat.__file__)"], cwd=there, env={}, text=True
    )
    assert home.startswith(str(there / "venv"))

    (there / "data").mkdir()
    shutil.copy(lab.folder / "data.npz", there / "data")
    sweep = [python.with_name("lmvcat-sweep"), "study.yaml", "--out", "repeat", "--in-process"]
    subprocess.run(sweep, **bare)
    repeated = pd.read_csv(there / "repeat/study/report/summary.csv")
    assert repeated["ap.mean"].tolist() == pytest.approx(results.summary["ap.mean"].tolist())
