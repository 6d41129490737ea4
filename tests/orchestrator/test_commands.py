"""Anyone's script as a method."""

import json
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.io import loadmat

import lmvcat
from lmvcat.cli import main as lmvcat_main
from lmvcat.data.npz import save_dataset
from lmvcat.data.score_matrix import read_score_matrix
from lmvcat.methods.command.line import filled, split_line
from orchestrator.remote.bundle import Bundle
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import command, foreseen, planned_keys, prepare, run, train
from tests.support import ROOT, learnable_data, reference_file

PYTHON = shlex.quote(sys.executable)
# It notes what it gets, and scores each row by its number. Only the standard library, to be quick.
SCRIPT = """\
import json, os, pathlib, shutil, subprocess, sys, time
data, folds, out, *rest = sys.argv[1:]
log = pathlib.Path(os.environ["SCRIPT_LOG"], str(time.time_ns()))
log.mkdir(parents=True)
for path in (data, folds):
    shutil.copy(path, log)
facts = {"rest": rest, "data": data, "inode": os.stat(data).st_ino, "files": sorted(os.listdir())}
(log / "facts.json").write_text(json.dumps(facts | {"environment": dict(os.environ)}))
pathlib.Path("written.txt").write_text("by the script")
print("training", file=sys.stderr)
rows = [[(row * 7 + label) % 10 / 10 for label in range(5)] for row in range(200)]
pass  # TWIST
pathlib.Path(out, "scores.csv").write_text("\\n".join(",".join(map(str, row)) for row in rows))
"""
HANG = (
    "children = [subprocess.Popen(['sleep', '600'], start_new_session=own) for own in (0, 1)]; "
    "pids = [os.getpid(), *(child.pid for child in children)]; "
    "(log / 'new').write_text(json.dumps(pids)); (log / 'new').rename(log / 'pids'); "
    "time.sleep(600)"
)


@pytest.fixture
def own(new_lab, monkeypatch):
    def make(twist="pass", line="", **study):
        keys = {
            "command": f"{PYTHON} -S main.py {{data}} {{folds}} {{out}} {line}",
            "folder": "src",
        }
        lab = new_lab(**{"method": None, "folds": 1} | keys | study)
        (lab.folder / "src").mkdir()
        (lab.folder / "src" / "main.py").write_text(SCRIPT.replace("pass", twist))
        monkeypatch.setenv("SCRIPT_LOG", str(lab.folder / "log"))
        return lab

    return make


def starts(lab):
    folders = sorted(lab.folder.glob("log/*"))
    return [json.loads((own / "facts.json").read_text()) | {"log": own} for own in folders]


def error_of(lab, overrides=None):
    ((_, record),) = run(lab, overrides)[0].failures
    return record.error


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def are_gone(lab):
    pids = json.loads(next(lab.folder.glob("log/*/pids")).read_text())

    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return soon(lambda: not any(map(is_alive, pids)) and not Path(starts(lab)[0]["data"]).exists())


HIDING = {"view_missing": 0.3, "label_missing": 0.4}


@pytest.mark.parametrize(
    ("condition", "folds"),
    [
        (HIDING, {}),
        (HIDING | {"label_noise": 0.3, "validation_ratio": 0.1, "test_view_missing": 0.5}, {}),
        (HIDING, {"split": "kfold", "count": 2, "stratify": True}),
        (HIDING, {"split": "given"}),
    ],
)
def test_a_script_is_given_nothing_that_is_hidden(own, condition, folds):
    search = {"trials": 1, "per_fold": False, "space": {"x": {"low": 0, "high": 1}}}
    lab = own(line="{x}", conditions=condition, folds={"count": 1} | folds, search=search)
    data = learnable_data(rows=200)
    data = lmvcat.Dataset(data.views, data.labels, test_rows=range(150, 200))
    save_dataset(data, lab.folder / "data.npz")
    assert run(lab)[0].complete
    for start, is_final in zip(starts(lab), (False, True), strict=False):
        ratios = {k: v for k, v in condition.items() if is_final or k != "test_view_missing"}
        fold = lmvcat.make_fold(data, **ratios, **folds)
        given, cells = (loadmat(start["log"] / name) for name in ("data.mat", "folds.mat"))
        assert {name for name in given if name[0] != "_"} == {"X", "label"}
        assert not any("flip" in name or "noise" in name for name in cells)
        for name, rows in zip(("train", "validation", "test"), fold.layout.parts, strict=True):
            part, is_test = getattr(fold, name), name == "test"
            listed = cells[f"folds_{name}_index"][0, 0].ravel() - 1
            assert listed.tolist() == (sorted(rows) if is_test else rows.tolist())
            assert (given["label"][rows] == part.labels * (not is_test)).all()
            assert (cells["folds_label"][0, 0][rows] == part.label_mask * (name == "train")).all()
            assert cells["folds_data"][0, 0].dtype == cells["folds_label"][0, 0].dtype == float
            assert (cells["folds_data"][0, 0][rows] == part.view_mask).all()
            for view, visible in zip(given["X"].ravel(), part.views, strict=True):
                assert (view[rows] == visible * (is_final or not is_test)).all()
        assert (fold.train.labels != data.labels[fold.layout.train_rows]).any()


def test_lmvcat_folds_writes_the_same_pair(own, capsys):
    run(lab := own(conditions=HIDING | {"label_noise": 0.2}))
    settings = [f"{name}={ratio}" for name, ratio in lab.study["conditions"].items()]
    with pytest.raises(SystemExit, match="0"):
        lmvcat_main(
            [
                "folds",
                f"{lab.folder}/data.npz",
                *settings,
                "--with-data",
                "--out",
                f"{lab.folder}/f",
            ]
        )
    for name in ("data.mat", "folds.mat"):
        by_hand, given = lab.folder / "f" / "fold0" / name, starts(lab)[0]["log"] / name
        assert by_hand.read_bytes()[128:] == given.read_bytes()[128:]  # the header has the time


def test_values_arrive_as_one_argument_each_and_it_gets_its_threads_and_no_gpu(own):
    text = "a b; 'c' \"d\" $(touch x) {seed}"
    params = {"text": text, "flag": True, "sizes": [1, 2], "rate": 1e-5, "no-value": None}
    line = "{text} --flag={flag} '{sizes} {{x}}' {rate} {no-value} {seed}"
    lab = own(line=line, params=params, seed=4, resources={"cpus": 2})
    coordinator = prepare(lab)
    train(coordinator)
    (start,) = starts(lab)
    assert start["rest"] == [text, "--flag=true", "[1, 2] {x}", "1e-05", "null", "4"]
    assert start["environment"]["CUDA_VISIBLE_DEVICES"] == ""
    assert start["environment"]["OMP_NUM_THREADS"] == "1"
    assert start["files"] == ["main.py"]


def test_with_gpu_it_sees_one_gpu(own, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    run(lab := own(gpu=True))
    assert starts(lab)[0]["environment"]["CUDA_VISIBLE_DEVICES"] == "3"


def test_it_is_searched_ablated_blended_and_costed_on_files_that_are_written_once(own):
    space = {"x": {"low": 0, "high": 1}, "k": {"low": 2, "high": 9}}
    twist = "rows[::2] = [[float(rest[0])] * 5] * 100"
    lab = own(twist, line="{x} {k}", params={"k": 3}, search={"trials": 3, "space": space})
    lab.edit(ablations=[{"none": {"params": {"x": 0}}}], baselines=["prior"], ensembles="best")
    lab.edit(sensitivity={"grid": {"k": [4, 5]}})
    results, _ = run(lab)
    assert results.complete
    assert list(results.summary["method"]) == ["command", "command", "prior", "best"]
    assert results.plan.searches[0].pruner == "none"
    assert all(start["rest"][1].isdecimal() for start in starts(lab))
    assert len({start["inode"] for start in starts(lab)}) == 2 < len(starts(lab)) == 7
    record = results.records[results.finals[0].keys[0]]
    assert 0 < record.training_seconds < record.seconds
    assert 1 < record.peak_memory_mb < 50  # the child's, and not that of this process
    assert (record.parameters, record.prediction_seconds, record.has_model) == (None, None, False)
    assert "training" in (lab.store.trial_folder(record.key) / "log.txt").read_text()
    assert not (lab.folder / "src" / "written.txt").exists()
    assert run(lab)[1] == run(lab, {"name": "copy"})[1] == []


def test_a_script_that_overwrites_its_data_spoils_no_later_trial(own):
    lab = own("os.chmod(data, 0o600); open(data, 'w').close()", "{x}", params={"x": 1})
    run(lab, {"ablations": [{"other": {"params": {"x": 2}}}]})
    assert [loadmat(start["log"] / "data.mat")["label"].shape for start in starts(lab)] == [
        (200, 5)
    ] * 2


def test_its_key_covers_the_line_the_parameters_and_the_folder_and_no_more(own):
    lab = own(line="{x}", params={"x": 1}, folder=".")
    lab.edit(command=lab.study["command"].replace("main.py", "src/main.py"))
    (lab.folder / "data.npz").rename(lab.folder.parent / "data.npz")
    lab.edit(dataset="../data.npz")
    keys = planned_keys(lab)
    for name in (".git/HEAD", "src/__pycache__/m.pyc", "env/pyvenv.cfg", "runs/log.txt"):
        (lab.folder / name).parent.mkdir(exist_ok=True)
        (lab.folder / name).touch()
    lab.edit(gpu=True, keep_models="all")
    assert planned_keys(lab) == keys
    others = [{"params.x": 2}, {"logits": True}, {"command": lab.study["command"] + " more"}]
    seen = [keys, *(planned_keys(lab, overrides) for overrides in others)]
    (lab.folder / "src" / "settings.ini").write_text("a")
    assert len({key for (key,) in [*seen, planned_keys(lab)]}) == 5


def test_the_key_of_a_command_never_changes(new_lab):
    lab = new_lab(method=None, folds=1, command="run {data} {folds} {out} {x}", params={"x": 0.5})
    lab.edit(dataset={"path": "data.npz", "allow_leaks": True})  # its rows repeat
    numbers = np.arange(240).reshape(40, 6)
    save_dataset(lmvcat.Dataset([numbers % 7], numbers[:, :3] % 11 < 4), lab.folder / "data.npz")
    assert planned_keys(lab) == ["610170f4be730a516e38"]


def test_a_command_has_versions_and_travels_in_an_export_and_a_bundle(own, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    first, _ = run(lab := own())
    (lab.folder / "src" / "main.py").write_text(SCRIPT.replace("* 7", "* 3"))
    assert "(main.py)" in command(capsys, "status", lab.file, "--out", lab.out)
    lab.edit(versions="v1", folds=2)
    results, jobs = run(lab)
    assert [job.method for job in jobs] == ["command", "command", "command@v1"]
    before = len(starts(lab))
    foreseen(lab, capsys, "folds=3")
    command(capsys, "export", lab.file, "--out", lab.out, "--to", lab.folder / "s.zip")
    command(capsys, "report", lab.file, "--out", lab.out)
    said = command(capsys, "refit", lab.file, "--out", lab.out, "--to", lab.folder / "m", expect=2)
    assert "command leaves none" in said
    assert len(starts(lab)) == before

    (bundle := Bundle(load_study(lab.file, {"versions": None}))).write(
        lab.folder, bundle.data_files
    )
    ZipFile(lab.folder / "s.zip").extractall(there := lab.folder / "there")
    (there / "data").mkdir()
    shutil.copy(lab.folder / "data.npz", there / "data")
    shutil.rmtree(lab.folder / "src")
    line, lab.file = lab.study["command"], next(lab.folder.glob("sent/studies/*/study.yaml"))
    assert run(lab)[0].finals[0].keys == results.finals[0].keys
    lab.file = there / "study.yaml"
    repeated, _ = run(lab, {"command": line}, out=there / "repeat")  # the export cut its path
    pd.testing.assert_frame_equal(repeated.summary, results.summary)
    assert results.finals[1].keys[:1] == first.finals[0].keys


@pytest.mark.parametrize(
    ("twist", "message"),
    [
        ("sys.exit('no such layer')", "exit code 1. Its output ends: training | no such layer"),
        ("os.kill(os.getpid(), 9)", "ended with the signal Killed"),
        ("open(out + '/pred.npy', 'w'); sys.exit()", "left pred.npy in {out}. Have it save scores"),
        ("rows = rows[:30]", "Its shape is 30 x 5, but the data has 200 rows and 5 labels"),
        ("rows = [['nan'] * 5] * 200", "has NaN in 30 of the rows that are scored"),
        ("rows = [[-n] * 5 for n in range(200)]", "add `logits: true`"),
    ],
)
def test_each_failure_has_its_own_message_in_a_run_and_in_try(own, capsys, twist, message):
    lab = own(twist)
    assert message in error_of(lab)
    assert "training" in next(lab.store.folder.glob("trials/*/log.txt")).read_text()
    assert message in command(capsys, "try", lab.file, "--out", lab.out, expect=1)


def test_a_missing_program_is_named(own):
    assert "The program 'no-such-program' cannot be started" in error_of(
        own(), {"command": "no-such-program {out}"}
    )


def test_large_logits_keep_their_order(own):
    lab = own("rows = [[100 * value - 20 for value in row] for row in rows]", logits=True)
    scores = run(lab)[0].predictions()
    assert len(np.unique(scores)) == 10
    assert scores.loc[scores.index[0]].between(0, 1).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"command": "x {out} {lamda}", "params": {"lam": 1}},
            "{lamda} has no value. Did you mean",
        ),
        ({"params": {"lam": 1}}, "params.lam: the line has no {lam}"),
        ({"search": {"space": {"lam": {"choices": [1]}}}}, "space.lam: the line has no {lam}"),
        ({"ablations": [{"a": {"params": {"lam": 1}}}]}, "lam: unknown key"),
        ({"params": {"seed": 1}}, "every trial gives this itself"),
        ({"command": "x {data}"}, "the line needs {out}"),
        ({"command": "x {out} > log"}, "no shell runs"),
        ({"command": "x {out} 'a"}, "Pair its quotes"),
        ({"command": "x {out} {"}, "belongs to no {name}"),
        ({"method": "prior"}, "a command stands in place of this"),
        ({"command": None}, "this belongs to a `command`"),
        ({"folder": "/no/such"}, "There is no folder"),
    ],
)
def test_a_wrong_command_is_refused_before_anything_starts(own, overrides, message):
    with pytest.raises(lmvcat.InputError) as error:
        load_study(own().file, overrides)
    assert message in str(error.value)


def test_data_in_its_folder_is_warned_of_and_too_much_is_refused(own, capsys):
    lab = own()
    (lab.folder / "src" / "corel5k.mat").touch()
    assert "has data files (corel5k.mat)" in foreseen(lab, capsys)
    os.truncate(lab.folder / "src" / "corel5k.mat", 60 * 2**20)
    with pytest.raises(lmvcat.InputError, match=r"over 50 MB.*corel5k.mat \(60.0 MB\)"):
        load_study(lab.file, {})


@pytest.mark.parametrize(
    "text",
    [
        "0.25,1\n0,1e-1\n",
        ",0,1\n0,0.25,1\n1,0,0.1\n",  # pandas
        '"","V1","V2"\r\n"1",0.25,1\r\n"2",0,0.1\r\n',  # R
        "0.25,1,\n0,0.1,\n",
        "a;b\n0,25;1\n0;0,1\n",
        "2.5e-01 1.0e+00\n0.0e+00 1.0e-01\n",  # numpy.savetxt
    ],
)
def test_scores_as_programs_write_them(tmp_path, text):
    (path := tmp_path / "scores.csv").write_bytes(text.encode())
    assert read_score_matrix(path, 2, 2).tolist() == [[0.25, 1], [0, 0.1]]


def test_a_line_is_split_before_it_is_filled():
    assert filled(split_line("a 'b {x}' {x}"), {"x": "c d"}) == ["a", "b c d", "c d"]


def test_a_timeout_leaves_no_process(own):
    lab = own(HANG, resources={"timeout": 3})
    assert "ran past resources.timeout" in error_of(lab)
    assert are_gone(lab)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "number"),
    [(["--in-process"], signal.SIGINT), (["--in-process"], 9), ([], signal.SIGINT), ([], 9)],
)
def test_a_stopped_or_killed_driver_leaves_no_process_and_no_file(own, engine, number):
    lab, before = own(HANG), set(Path(tempfile.gettempdir()).glob("lmvcat-command-*"))
    driver = lab.start("study.yaml", *engine)
    lab.wait_until(lambda: any(lab.folder.glob("log/*/pids")), driver)
    driver.send_signal(number)
    driver.wait(60)
    assert are_gone(lab)
    folder = Path(starts(lab)[0]["environment"]["PWD"])
    assert folder.parent not in before
    assert soon(lambda: not folder.exists())


@pytest.mark.slow
def test_a_timeout_on_ray_leaves_no_process(own):
    lab = own(HANG, resources={"timeout": 5})
    assert "ran past resources.timeout" in lab.run(expect=1)
    assert are_gone(lab)


@pytest.mark.slow
def test_a_competitors_script_is_tuned_and_ranked_after_four_changed_lines(new_lab):
    source = reference_file("researcher/rival/main.py").read_text()
    changes = {
        "import argparse, os": "import argparse, os, lmvcat_fold",
        "tr, te = order[:n_train], order[n_train + n_val:]": (
            "fold = lmvcat_fold.Fold(a.data, a.fold_file)\n"
            "    tr, te = fold.train.rows, fold.scored.rows"
        ),
        'np.save(f"{a.out}/pred_{k}.npy", S)': "fold.save(a.out, S)",
    }
    for old, new in changes.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    line = f"{PYTHON} main.py --data {{data}} --fold-file {{folds}} --out {{out}} --lam {{lam}}"
    search = {"trials": 3, "space": {"lam": {"low": 0.1, "high": 100, "log": True}}}
    lab = new_lab(method="prior", folds=3, conditions=HIDING, resources={})
    lab.edit(baselines=[{"rival": {"command": line, "folder": "rival", "search": search}}])
    (lab.folder / "rival").mkdir()
    (lab.folder / "rival" / "main.py").write_text(source)
    shutil.copy(ROOT / "examples" / "script" / "lmvcat_fold.py", lab.folder / "rival")
    lab.run()
    prior, rival = lab.table("summary")["ap.mean"]
    assert rival > prior + 0.05
    lab.assert_mlflow_mirrors_the_store()
    assert "features of the test rows" in (lab.store.folder / "report" / "protocol.tex").read_text()


OCTAVE = """\
function main(data, folds, out, lam)
  fold = lmvcat_fold(data, folds);
  A = [fold.train.X{:}];
  Y = (2 * fold.train.label - 1) .* fold.train.label_mask;
  W = (A' * A + lam * eye(size(A, 2))) \\ (A' * Y);
  fold.save(out, [fold.validation.X{:}] * W, [fold.test.X{:}] * W);
end
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_an_octave_script_gets_what_python_computes(new_lab):
    line = "octave-cli --eval \"main('{data}', '{folds}', '{out}', {lam})\""
    keys = {"command": line, "folder": "m", "logits": True, "params": {"lam": 2}}
    lab = new_lab(method=None, folds=1, conditions=HIDING, **keys)
    (lab.folder / "m").mkdir()
    (lab.folder / "m" / "main.m").write_text(OCTAVE)
    shutil.copy(ROOT / "examples" / "lmvcat_fold.m", lab.folder / "m")
    scores = run(lab)[0].predictions()
    fold = lmvcat.make_fold(lmvcat.load_dataset(lab.folder / "data.npz"), **HIDING)
    x, y = np.hstack(fold.train.views), (2 * fold.train.labels - 1) * fold.train.label_mask
    logits = np.hstack(fold.test.views) @ np.linalg.solve(x.T @ x + 2 * np.eye(15), x.T @ y)
    assert np.allclose(scores.loc[fold.layout.test_rows + 1], 1 / (1 + np.exp(-logits)), atol=1e-4)


def test_the_example_beats_the_prior(new_lab, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    lab = new_lab()
    data, lab.file = str(lab.folder / "data.npz"), ROOT / "examples" / "script.yaml"
    results, _ = run(lab, {"dataset": data, "folds": 1, "baselines.ridge.search.trials": 1})
    _, prior, ridge = results.summary["macro_auc.mean"]
    assert ridge > prior + 0.1
