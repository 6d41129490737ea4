"""What decides a result from outside the study file: other folders' modules, and names."""

import shutil
import sys
from zipfile import ZipFile

import pytest

from tests.orchestrator.in_process import command, foreseen, run
from tests.orchestrator.records.releases import as_format_1

METHOD = """\
import sys
from lmvcat.methods.shallow.kernel_ridge import KernelRidge
{top}

class M(KernelRidge):
    def predict_scores(self, data):
        {inside}
        scores = super().predict_scores(data)
        return 1 - scores if {flip} else scores
"""
ON_PATH = "sys.path.insert(0, 'common')"


@pytest.fixture
def own(new_lab, monkeypatch):
    def make(top="", inside="pass", flip="util.BUG", **study):
        lab = new_lab(method="m:M", **{"folds": 1} | study)
        monkeypatch.chdir(lab.folder)
        (lab.folder / "m.py").write_text(METHOD.format(top=top, inside=inside, flip=flip))
        (lab.folder / "common").mkdir()
        (lab.folder / "common" / "util.py").write_text("BUG = True")
        return lab

    return make


def ap(lab):
    return run(lab)[0].summary["ap.mean"][0]


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        (f"{ON_PATH}; import util", "pass"),
        (ON_PATH, "import util"),
        (f"{ON_PATH}; util = __import__('ut' + 'il')", "pass"),
        ("pass", f"{ON_PATH}; import util"),
        ("import util", "pass"),  # on PYTHONPATH
    ],
)
def test_a_module_in_another_folder_is_in_the_key(own, monkeypatch, capsys, top, inside):
    lab = own(top, inside)
    if top == "import util":
        monkeypatch.syspath_prepend(lab.folder / "common")
    path, wrong = list(sys.path), ap(lab)
    (lab.folder / "common" / "util.py").write_text("BUG = False")
    assert ap(lab) > wrong + 0.2
    assert (sys.path, "util" in sys.modules) == (path, False)
    assert "differs from your files" not in command(capsys, "refit", lab.file, "--to", "model")


def test_an_export_has_that_module(own, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    run(lab := own(f"{ON_PATH}; import util"))
    command(capsys, "export", lab.file, "--to", "s.zip")
    assert ZipFile("s.zip").read("util.py") == b"BUG = True"


def test_an_older_study_with_such_a_module_trains_nothing_until_that_is_edited(own, capsys):
    lab = own(f"{ON_PATH}; import util")
    with pytest.MonkeyPatch.context() as older:  # as when no other folder was looked at
        older.setattr("orchestrator.study.code.modules.users_root", lambda package: None)
        run(lab)
    del sys.modules["util"]
    as_format_1(lab)
    assert "have no copy of util.py" in foreseen(lab, capsys)
    assert run(lab)[1] == run(lab)[1] == []
    assert "util.py" not in foreseen(lab, capsys)
    (lab.folder / "common" / "util.py").write_text("BUG = False")
    assert len(run(lab)[1]) == 1


def test_other_names_are_warned_of_and_never_mixed_with_another_studys(own, capsys):
    run(lab := own(flip="self.signature.label_names[0] != 'a'", folds=2))
    assert "other names" not in foreseen(lab, capsys)
    lab.edit(dataset={"path": "data.npz", "label_names": list("abcde")})
    said = foreseen(lab, capsys)
    assert "other names for its labels, views or columns than 2 recorded trial(s) of m:M" in said
    assert "than 1 kept model(s)" in said
    assert "2 trials, 0 recorded, 2 to run" in foreseen(lab, capsys, "name=again")


@pytest.mark.parametrize("deleted_in", ["study", "copy"])
def test_a_deleted_trial_runs_again_though_another_study_has_it(new_lab, capsys, deleted_in):
    lab = new_lab()
    key = run(lab)[0].finals[0].keys[1]
    run(lab, {"name": "copy"})
    shutil.rmtree(lab.out / deleted_in / "trials" / key)
    assert "1 recorded, 1 to run" in foreseen(lab, capsys, f"name={deleted_in}")
