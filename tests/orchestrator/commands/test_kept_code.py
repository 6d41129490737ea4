"""`explain` and `refit` on a study's folder whose copies of the code nobody has read."""

import json

import pytest

from tests.orchestrator.commands.test_export import MASKS
from tests.orchestrator.commands.test_refit import MINE
from tests.orchestrator.in_process import command, run

SIGN = "open('ran', 'w').close()"
VERBS = {"explain": [], "refit": ["--to", "model"]}


@pytest.fixture
def lab(new_lab, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    lab = new_lab(method="mine:Mine", folds={"count": 1, "masks": "kept_gaps:hide"})
    (lab.folder / "mine.py").write_text(MINE)
    (lab.folder / "kept_gaps.py").write_text(MASKS)
    run(lab)
    monkeypatch.chdir(lab.folder)
    return lab


def add_to_the_copy(lab, name, line=SIGN):
    (copy,) = lab.store.folder.glob(f"code/*/{name}")
    copy.write_text(f"{copy.read_text()}{line}\n")
    return copy


@pytest.mark.parametrize(
    ("verb", "name"), [("explain", "mine.py"), ("refit", "mine.py"), ("explain", "kept_gaps.py")]
)
def test_a_copy_that_differs_runs_only_if_asked(lab, capsys, monkeypatch, verb, name):
    monkeypatch.syspath_prepend(lab.folder)
    add_to_the_copy(lab, name)
    arguments = [verb, lab.file, *VERBS[verb]]
    assert f"({name})" in command(capsys, *arguments, expect=2)
    command(capsys, "export", lab.file, "--to", "s.zip")
    assert not (lab.folder / "ran").exists()
    command(capsys, *arguments, "--kept-code")
    assert (lab.folder / "ran").exists()


def test_a_copy_does_not_pass_for_the_visible_file(lab, capsys):
    copy = add_to_the_copy(lab, "mine.py")
    (lab.folder / "mine.py").unlink()
    plan = json.loads((outline := lab.store.folder / "outline.json").read_text())
    plan["methods"][0]["roots"] = [str(copy.parent)]
    outline.write_text(json.dumps(plan))
    assert "--kept-code" in command(capsys, "explain", lab.file, expect=2)
    assert not (lab.folder / "ran").exists()


def test_where_only_a_comment_differs_the_visible_file_runs(lab, capsys):
    (lab.folder / "mine.py").write_text(f"# a comment\n{MINE}")
    command(capsys, "refit", lab.file, "--to", "model")
