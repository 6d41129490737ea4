"""A script that would make an unfair baseline is caught, and an honest one is left alone."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import lmvcat
from lmvcat.contract import source
from lmvcat.data import script_files
from lmvcat.data.npz import save_dataset
from lmvcat.methods.command import process
from orchestrator.engine.placement import Placement
from orchestrator.engine.sharing import Node
from orchestrator.report.citing import bibliography
from orchestrator.report.protocol import Protocol
from orchestrator.report.sentences import findings
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Resources
from orchestrator.terminal import views
from tests.orchestrator.in_process import Deaf, command, planned_keys, prepare, run
from tests.support import learnable_data

# It reads ready scores, and so needs only the standard library. `order` is folds_sample_index.
SCRIPT = """\
import json, pathlib, random, sys
out, lam, tiny, seed = sys.argv[1], *map(float, sys.argv[2:])
given = json.loads(pathlib.Path("given.json").read_text())
rows, (order, test) = given["scores"], given["folds"][int(seed)]
pass
rows = [[value * (1 + lam + 1e-6 * tiny) / 4 for value in row] for row in rows]
pathlib.Path(out, "scores.csv").write_text("\\n".join(",".join(map(str, row)) for row in rows))
"""
SPACE = {"lam": {"low": 0, "high": 1}, "tiny": {"low": 0, "high": 1}}
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def with_script(new_lab):
    def make(twist="pass", **keys):
        line = f"{PYTHON} -S main.py {{out}} {{lam}} {{tiny}} {{seed}}"
        search = {"trials": 3, "space": SPACE}
        keys = {"command": line, "folder": "src", "search": search} | keys
        lab = new_lab(method="kernel_ridge", baselines=[{"rival": keys}], folds=3, conditions={})
        save_dataset(data := learnable_data(rows=200), lab.folder / "data.npz")
        scores = (data.labels + 2 * np.random.default_rng(0).random(data.labels.shape)) / 3
        layouts = [lmvcat.make_fold(data, index=n).layout for n in range(3)]
        folds = [
            [np.r_[*parts[:2], np.sort(parts[2])].tolist(), parts[2].tolist()]
            for parts in (layout.parts for layout in layouts)
        ]
        (lab.folder / "src").mkdir()
        given = json.dumps({"scores": scores.tolist(), "folds": folds})
        (lab.folder / "src" / "given.json").write_text(given)
        (lab.folder / "src" / "main.py").write_text(SCRIPT.replace("pass", twist))
        return lab

    return make


def tried(capsys, lab, expect):
    return " ".join(command(capsys, "try", lab.file, "--out", lab.out, expect=expect).split())


@pytest.mark.parametrize(
    ("twist", "status"),
    [
        ("rows = [row if n in test else [0] * 5 for n, row in enumerate(rows)]", "failed"),
        ("rows = [rows[0]] * len(rows)", "diverged"),
    ],
)
def test_constant_validation_scores_give_a_trial_no_score(with_script, twist, status):
    results, _ = run(with_script(twist, search={"trials": 1, "space": SPACE}))
    ((_, record),) = results.failures
    assert record.status == status
    assert "gives every validation row the same scores" in record.error


def test_a_search_of_ignored_parameters_fails_and_names_them(with_script, capsys):
    lab = with_script("lam = tiny = 1")
    results, _ = run(lab)
    assert not results.complete
    assert not results.searches_complete
    assert results.finals[1].keys == []
    assert "lam, tiny had no effect" in views.failures(results)[0]
    assert any("since lam and tiny had no effect" in text for text in findings(results))
    assert run(lab)[1] == []
    assert "same scores for two values of lam" in tried(capsys, lab, 1)


def test_try_names_the_one_parameter_that_is_ignored(with_script, capsys):
    assert re.search(r"two values of tiny \([^)]*\)\.", tried(capsys, with_script("tiny = 1"), 0))


def test_try_says_that_the_seed_is_ignored(with_script, capsys):
    assert "ignores the seed" in tried(capsys, with_script("lam = random.random()"), 0)


def test_misordered_rows_fail_try_and_are_no_significant_win(with_script, capsys):
    lab = with_script("rows = [rows[row] for row in order]")
    assert "fit the rows of folds_sample_index" in tried(capsys, lab, 1)
    said = " ".join(findings(run(lab)[0]))
    assert "rival is no better than chance" in said
    assert "significantly" not in said


def test_try_warns_of_rows_in_any_other_order(with_script, capsys):
    assert "no better than chance" in tried(capsys, with_script("rows.reverse()"), 0)


def test_an_honest_script_raises_no_alarm(with_script, capsys):
    lab = with_script()
    assert not re.search("chance|misordered|ignore", tried(capsys, lab, 0))
    results, _ = run(lab)
    assert results.complete
    assert not re.search("chance|no effect", " ".join(findings(results)))


def test_a_failed_try_shows_its_log(with_script, capsys):
    said = tried(capsys, with_script("1 / 0"), 1)
    log = Path(re.search(r"Log: (\S+)", said)[1])
    assert 'main.py", line 5' in log.read_text()
    log.unlink()


def test_excluded_files_are_in_no_copy_and_no_key(with_script):
    lab = with_script(
        exclude=["data", "*.mat", "/top.txt"], search=None, params={"lam": 1, "tiny": 1}
    )
    keys = planned_keys(lab)
    for name in ("data/x.csv", "deep/y.mat", "top.txt"):
        (lab.folder / "src" / name).parent.mkdir(exist_ok=True)
        with (lab.folder / "src" / name).open("wb") as file:
            file.truncate(60 * 2**20)
    assert planned_keys(lab) == keys
    (lab.folder / "src" / "deep" / "top.txt").touch()
    files = load_study(lab.file, {}).specs[1].code.folder
    assert sorted(files) == ["deep/top.txt", "given.json", "main.py"]


def test_a_baseline_is_cited_and_has_its_own_threads_and_timeout(with_script):
    twist = "import os; assert os.environ['OMP_NUM_THREADS'] == '2'"
    lab = with_script(twist, cite="li_2021", resources={"cpus": 2, "timeout": 99})
    results, jobs = run(lab, {"folds": 1})
    assert results.complete
    assert {(job.method, job.timeout) for job in jobs} == {("kernel_ridge", None), ("rival", 99)}
    protocol = Protocol(results)
    assert r"rival~\cite{li_2021}" in protocol.latex()
    assert "cited methods are reimplementations" not in protocol.latex()
    assert "li_2021" not in bibliography(protocol.cited)
    assert "Your own bibliography must have li_2021." in protocol.remarks()


@pytest.mark.parametrize(
    ("resources", "cores"), [({"cpus": 3}, [3, 3]), ({"max_concurrent": 1}, [1])]
)
def test_a_baselines_workers_follow_its_resources(with_script, resources, cores):
    start = prepare(with_script(resources=resources))
    placement = Placement(start.planner, start.keys.specs, Resources(), Deaf(), print)
    placement.nodes = [Node("host", 8, 0, 2**36)]
    placement.dispatch(["rival"], start.take)
    assert [worker.cpus for worker in placement.workers] == cores
    assert placement.can_run(placement.workers[0], "rival")


def test_gpu_true_gives_an_estimator_a_gpu_and_is_refused_elsewhere(new_lab):
    lab = new_lab(baselines=[{"bayes": {"method": "sklearn.naive_bayes:GaussianNB", "gpu": True}}])
    start = prepare(lab)
    placement = Placement(start.planner, start.keys.specs, Resources(gpus=1), Deaf(), print)
    assert placement.uses_gpu("bayes")
    with pytest.raises(lmvcat.InputError, match="belongs to a `command` or an estimator"):
        load_study(lab.file, {"baselines": [{"prior": {"gpu": True}}]})


def test_old_folds_files_go_unless_a_trial_holds_them(tmp_path, monkeypatch):
    def write(folder):
        with (folder / "data.mat").open("wb") as file:
            file.truncate(92 * 2**20)  # sparse

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shared = process.SharedFolder("run")
    with shared.entry("held", write):
        for fold in range(12):
            with shared.entry(f"fold{fold}", write):
                names = {path.parent.name for path in tmp_path.glob("*/*/data.mat")}
    shared.close()
    assert names == {"held", "fold10", "fold11"}


def test_a_large_folds_files_are_written_once_for_its_search_and_once_for_its_finals(
    with_script, monkeypatch
):
    written, write = [], script_files.write_script_files

    def counting(folder, data, layout, condition, *, tested):
        written.append((layout.digest(), tested))
        write(folder, data, layout, condition, tested=tested)

    monkeypatch.setattr(script_files, "write_script_files", counting)
    monkeypatch.setattr(process, "_SPARE_BYTES", 0)
    run(with_script(), {"folds": {"count": 3, "split": "random"}})
    assert len(written) == len(set(written)) == 2 * 3


def test_many_files_are_parsed_once_for_all_versions(monkeypatch):
    files = [f"parsed_once = {number}".encode() for number in range(1100)]
    first = source.source_digests(files)
    monkeypatch.setattr(source, "_parse", None)
    assert source.source_digests(files) == first
