"""A record serves only while all that its trial read is unchanged."""

import pickle
import random
import shutil
import sys
from importlib.util import spec_from_file_location
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from orchestrator.records.importance import importances
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import command, foreseen, prepare, run, train
from tests.orchestrator.ridge_lab import ridge_lab, score, write, write_model
from tests.support import ROOT

lab = pytest.fixture(ridge_lab)

BESIDE = "float((HERE / 'sign.txt').read_text())"
READERS = {
    "at import": ({"top": f"SIGN = {BESIDE}", "sign": "SIGN"}, "sign.txt"),
    "while fitting": ({"sign": BESIDE}, "sign.txt"),
    "from the current folder": ({"sign": "json.load(open('sign.txt'))"}, "sign.txt"),
    "through a library": ({"sign": "np.loadtxt('in/sign.txt')"}, "in/sign.txt"),
    "in a thread": (
        {
            "top": "from concurrent.futures import ThreadPoolExecutor as Pool",
            "sign": "Pool().submit(np.loadtxt, 'sign.txt').result()",
        },
        "sign.txt",
    ),
    "in another process": (
        {"members": "depends_on = ['in']", "sign": "float(os.popen('cat in/sign.txt').read())"},
        "in/sign.txt",
    ),
}


@pytest.mark.parametrize("how", READERS)
def test_an_edit_of_a_file_that_it_reads_trains_again_and_an_undo_does_not(lab, capsys, how):
    parts, name = READERS[how]
    write_model(lab, **parts)
    write(lab, name, -1)
    wrong = score(lab)
    assert run(lab)[1] == []
    write(lab, name, 1)
    assert f"(full): {name} changed" in foreseen(lab, capsys)
    assert f"has changed since the last run ({name})" in command(capsys, "report", lab.file)
    assert "which has changed" in command(capsys, "refit", lab.file, "--to", "m", expect=2)
    assert score(lab) > wrong + 0.2
    write(lab, name, -1)
    results, jobs = run(lab)
    assert (jobs, results.summary["ap.mean"][0]) == ([], wrong)


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ({"sign": "(1 if os.path.exists('fix') else -1)"}, "fix"),
        ({"sign": "(1 if (HERE / 'fix').is_file() else -1)"}, "fix"),
        ({"sign": "(2 * len(list(HERE.glob('*.fix'))) - 1)"}, "a.fix"),
        ({"top": "try: open('fix').close(); S = 1\nexcept OSError: S = -1", "sign": "S"}, "fix"),
        (
            {"top": "try: __import__('fi' + 'x'); S = 1\nexcept ImportError: S = -1", "sign": "S"},
            "fix.py",
        ),
    ],
)
def test_a_file_that_it_looked_for_in_vain_counts(lab, parts, name):
    write_model(lab, **parts)
    wrong = score(lab)
    write(lab, "README.md", "notes")
    assert run(lab)[1] == []
    write(lab, name, "")
    assert score(lab) > wrong + 0.2


def test_a_module_that_is_imported_by_a_computed_name_counts_although_it_is_loaded(
    lab, monkeypatch
):
    write_model(lab, sign="__import__('he' + 'lp').SIGN")
    write(lab, "help.py", "SIGN = -1")
    monkeypatch.syspath_prepend(lab.folder)
    monkeypatch.setitem(sys.modules, "help", __import__("help"))
    wrong = score(lab)
    write(lab, "help.py", "SIGN = -1  # a remark")
    assert run(lab)[1] == []
    write(lab, "help.py", "SIGN = +1.0")
    assert score(lab) > wrong + 0.2
    monkeypatch.undo()
    sys.modules.pop("help", None)


def test_a_package_that_is_installed_as_editable_counts(lab, monkeypatch, tmp_path):
    (path := tmp_path / "checkout" / "labkit" / "__init__.py").parent.mkdir(parents=True)

    def find_spec(name, *_):
        return spec_from_file_location(name, path) if name == "labkit" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, SimpleNamespace(find_spec=find_spec)])
    write_model(lab, top="import labkit", sign="labkit.SIGN")
    path.write_text("SIGN = -1")
    wrong = score(lab)
    path.write_text("SIGN = +1.0")
    assert score(lab) > wrong + 0.2
    assert len(list(lab.store.folder.glob("code/*/labkit/__init__.py"))) == 2


@pytest.mark.parametrize(
    "inside",
    [
        "open('log.txt', 'a').write('x'); open('log.txt').read()",
        "os.makedirs('o', exist_ok=True); open('o/%d' % len(os.listdir('o')), 'w').close()",
        "os.path.exists('c.npy') or np.save('c.npy', np.ones(1)); np.load('c.npy')",
        "import time; time.sleep(0.02); os.system('date +%N > best.pt'); open('best.pt').read()",
        "import tempfile; f = tempfile.NamedTemporaryFile(); open(f.name).close()",
        "open('/proc/self/stat').read(); import inspect; inspect.getsource(M)",
    ],
)
def test_what_it_writes_itself_and_the_system_do_not_count(lab, inside):
    write_model(lab, inside=inside)
    assert run(lab, {"folds": 2})[0].complete
    results, jobs = run(lab, {"folds": 3})
    assert (results.complete, len(jobs), run(lab, {"folds": 3})[1]) == (True, 1, [])


def test_an_edit_during_a_run_mixes_no_mean(lab):
    write_model(lab, sign=BESIDE)
    write(lab, "sign.txt", -1)
    coordinator = prepare(lab, {"folds": 4})
    train(coordinator, most=1)
    write(lab, "sign.txt", 1)
    results, jobs = train(coordinator, most=3)
    ((_, failed),) = results.failures
    assert (len(jobs), results.summary["n"][0]) == (1, 1)
    assert "sign.txt changed while the study ran" in failed.error
    assert len(run(lab, {"folds": 4})[1]) == 4


def test_a_search_with_a_stale_trial_starts_again_and_no_other_study_takes_it(lab):
    write_model(lab, sign=BESIDE)
    lab.edit(search={"trials": 2, "space": {"penalty": {"low": 1, "high": 9}}})
    write(lab, "sign.txt", -1)
    run(lab)
    assert run(lab, {"name": "copy"})[1] == []
    shutil.rmtree(lab.store.folder)
    write(lab, "sign.txt", 1)
    assert len(run(lab, {"name": "copy"})[1]) == 3


def test_a_project_that_moves_keeps_its_trials(lab, new_lab, monkeypatch):
    write_model(lab, sign=BESIDE)
    write(lab, "sign.txt", 1)
    run(lab)
    moved = new_lab(**lab.study)
    shutil.copytree(lab.folder, moved.folder, dirs_exist_ok=True)
    monkeypatch.chdir(moved.folder)
    write(lab, "sign.txt", -1)
    assert run(moved)[1] == []


def test_a_worker_that_lacks_the_folder_gets_the_files_that_are_known(lab):
    write_model(lab, top=f"SIGN = {BESIDE}")
    write(lab, "sign.txt", 7)
    sent = pickle.dumps(code := load_study(lab.file, {}).main.code)
    (lab.folder / "sign.txt").unlink()
    with (arrived := pickle.loads(sent)).running():
        assert sys.modules[arrived.find("m:M").__module__].SIGN == 7
    assert arrived.reads() == code.reads() != {}


@pytest.mark.slow
def test_ray_sees_the_same_files(lab):
    write_model(lab, sign="json.load(open('sign.txt'))")
    write(lab, "sign.txt", -1)
    lab.run()
    assert run(lab)[1] == []
    write(lab, "sign.txt", 1)
    assert len(run(lab)[1]) == 1


def test_a_field_called_title_is_no_declaration(lab):
    top = "class Strict(pydantic.BaseModel): pass\nclass W(Strict):\n    title: float = {}"
    sign = "sum(W().model_dump().values())"
    write_model(lab, top=top.format(-1), sign=sign)
    wrong = score(lab)
    write_model(lab, top=top.format(1), sign=sign)
    assert score(lab) > wrong + 0.2


# Commands


@pytest.fixture
def script(new_lab, monkeypatch):
    lab = new_lab(method=None, folds=1, logits=True)
    monkeypatch.chdir(lab.folder)
    for path in (ROOT / "examples" / "script").glob("*.py"):
        write(lab, f"tool/{path.name}", path.read_text())
    return lab


def line(program):
    return f"{sys.executable} {program} --data {{data}} --folds {{folds}} --out {{out}} --lam 1"


def test_a_script_that_an_argument_names_counts(script):
    script.edit(command=line(path := script.folder / "tool" / "main.py"))
    right = score(script)
    assert run(script)[1] == []
    path.write_text(path.read_text().replace("scored) @ weights", "scored) @ -weights"))
    assert score(script) < right - 0.2


def test_a_log_or_a_readme_in_its_folder_does_not_count(script, capsys):
    script.edit(command=line("main.py"), folder="tool")
    run(script)
    for name in ("nohup.out", "README.md", "logs/a.log"):
        write(script, f"tool/{name}", "new")
    assert run(script)[1] == []
    write(script, "tool/settings.ini", "new")
    assert "settings.ini changed" in foreseen(script, capsys)


# Metrics

GAP = "float((scores * labels).mean())"
SPOILED_METRICS = {
    "through a call at the top": "O = {{}}\ndef set_up(): O['s'] = {}\nset_up()\n"
    f"def f(scores, labels, known): return O['s'] * {GAP}",
    "through a registry": "R = {{}}\ndef register(g): R[g.__name__] = g\n"
    f"@register\ndef gap(scores, labels): return {{}} * {GAP}\n"
    "def f(scores, labels, known): return R['gap'](scores, labels)",
    "through a file": f"def f(scores, labels, known): return float(open('s').read()) * {GAP}",
}


@pytest.mark.parametrize("how", SPOILED_METRICS)
def test_an_edited_metric_searches_again(lab, how):
    space = {"penalty": {"choices": [1, 1e4]}}
    lab.edit(metrics={"f": "scores:f"}, search={"metric": "f", "sampler": "grid", "space": space})
    winners = []
    for sign in (1, -1, 1):
        write(lab, "scores.py", SPOILED_METRICS[how].format(sign))
        write(lab, "s", sign)
        results, jobs = run(lab)
        winners.append(results.finals[0].point["penalty"])
        assert np.sign(results.summary["f.mean"][0]) == sign
    assert (winners, jobs) == ([1, 1e4, 1], [])
    write(lab, "scores.py", SPOILED_METRICS[how].format(1) + "\ndef other(): pass")
    assert run(lab)[1] == []


def test_a_metric_that_is_pointed_at_another_function_is_scored_anew(lab):
    write(lab, "scores.py", "def one(*_): return 1.0\ndef half(*_): return 0.5")
    assert score(lab, "p", metrics={"p": "scores:one"}) == 1
    assert score(lab, "p", metrics={"p": "scores:half"}) == 0.5


def test_a_metric_that_failed_is_tried_again(lab):
    write(lab, "scores.py", "import os\ndef f(*_): return float(os.popen('cat k').read())")
    assert np.isnan(score(lab, "f", metrics={"f": "scores:f"}))
    write(lab, "k", 3)
    assert score(lab, "f", metrics={"f": "scores:f"}) == 3


# Derived numbers


def by_condition(lab, values, **more):
    results, jobs = run(lab, {"conditions.test_view_missing": values, **more})
    return results.summary["ap.mean"].iloc[-1], sum(job.kept is None for job in jobs)


@pytest.mark.parametrize(
    ("parts", "trains"),
    [
        ({}, 0),
        ({"inside": "self.fill = 9", "predicting": "x[x == 0] = getattr(self, 'fill', 0)"}, 1),
        ({"top": "G = {}", "inside": "G[0] = 9", "predicting": "x[x == 0] = G.get(0, 0)"}, 1),
    ],
    ids=["whole", "an attribute", "a global"],
)
def test_only_a_model_that_was_saved_whole_stands_in_for_training(lab, parts, trains):
    write_model(lab, **parts)
    by_condition(lab, [0])
    alone, _ = by_condition(lab, [0.5], name="alone", keep_models="none", seed=0)
    shutil.rmtree(lab.out / "alone")
    assert by_condition(lab, [0, 0.5]) == (alone, trains)


def test_each_test_condition_is_scored_as_if_it_were_alone(lab):
    adapting = "x = self.__dict__.setdefault('seen', {}).setdefault(len(x), x)"
    write_model(lab, predicting=adapting)
    lab.edit(conditions={"train_ratio": 0.6, "validation_ratio": 0.1})
    alone, _ = by_condition(lab, [0.6], name="alone")
    shutil.rmtree(lab.out / "alone")
    assert by_condition(lab, [0.05, 0.1, 0.6]) == (alone, 3)


def test_importances_do_not_outlive_a_corrected_name(lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.commands.inspection.report", lambda *_: None)
    run(lab)
    command(capsys, "explain", lab.file)
    assert len(importances(run(lab)[0])) == 1
    lab.edit(dataset={"path": "data.npz", "label_names": list("abcde")})
    assert importances(run(lab)[0]) == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_after_any_edits_the_tables_are_those_of_a_fresh_folder(lab, tmp_path, seed):
    factor = f"{BESIDE} * __import__('hel' + 'per').K * helped.K"
    masks = (
        "import numpy as np\ndef hide(data, condition, rng):\n"
        "    keep = rng.random(data.view_mask.shape) > {} * float(open('rate').read())\n"
        "    return keep | (np.arange(3) == 0), data.label_mask"
    )
    metric = f"def f(scores, labels, known): return {{}} * float(open('s').read()) * {GAP}"
    edits = {
        "m.py": lambda k: write_model(lab, top="import helped", sign=f"{k} * {factor}"),
        "scores.py": lambda k: write(lab, "scores.py", metric.format(k)),
        "gaps.py": lambda k: write(lab, "gaps.py", masks.format(abs(k) / 10)),
        "rate": lambda k: write(lab, "rate", abs(k)),
        **{n: lambda k, n=n: write(lab, n, k) for n in ("sign.txt", "s")},
        **{
            n: lambda k, n=n: write(lab, n, f"K = {k:+.1f}{' ' * abs(k)}")
            for n in ("helper.py", "helped.py")
        },
    }
    search = {"metric": "f", "sampler": "grid", "space": {"penalty": {"choices": [1, 300]}}}
    lab.edit(metrics={"f": "scores:f"}, search=search, folds={"count": 2, "masks": "gaps:hide"})
    lab.edit(baselines=["prior"], ensembles="blend")
    rng = random.Random(seed)
    for edit in edits.values():
        edit(1)
    for step in range(12):
        edits[rng.choice(list(edits))](rng.choice([1, -1, 2]))
        fresh = run(lab, out=tmp_path / f"fresh{step}")[0].summary
        pd.testing.assert_frame_equal(run(lab)[0].summary, fresh, check_exact=True)
