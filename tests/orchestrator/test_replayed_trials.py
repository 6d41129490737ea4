"""What a study knows of `fixed_step`, `replay` and `precision`."""

import pytest

from tests.orchestrator.in_process import command, foreseen, run
from tests.orchestrator.records.releases import THIRD, stored_lab
from tests.support import ROOT

SOURCE = (ROOT / "examples" / "mean_net.py").read_text()
UNDECLARED = SOURCE.replace("fixed_step = True", "")
COUNTING = SOURCE.replace("  # logits", " / (1 + next(STEPS) * self.training)")
COUNTING += "\nSTEPS = iter(range(10**9))\n"


@pytest.fixture
def lab(new_lab):
    lab = new_lab(method="net:MeanNet", params={"epochs": 2, "hidden": 4}, folds=1)
    (lab.folder / "net.py").write_text(SOURCE)
    return lab


def test_a_record_notes_how_it_ran_and_a_study_that_names_another_way_says_so(lab, capsys):
    results, _ = run(lab, {"params.replay": True})
    (record,) = results.records.values()
    assert record.ran_with == {"precision": "float32", "replay": True, "compile": False}
    assert "ran with" not in foreseen(lab, capsys, "params.precision=float32")
    said = foreseen(lab, capsys, "params.replay=false")
    assert "replay=false, but 1 recorded trial(s) ran with true" in said
    assert run(lab, {"params.replay": False})[1] == []


def test_released_records_ran_without_replay(new_lab, capsys):
    lab = stored_lab(new_lab, THIRD)
    said = foreseen(
        lab, capsys, "params.compile=true", "folds.split=random", "search.per_fold=false"
    )
    assert "compile=true, but 4 recorded trial(s) ran with false" in said
    assert "0 to run" in said


def test_try_advises_the_declaration_and_adding_it_trains_nothing(lab, capsys):
    (lab.folder / "net.py").write_text(UNDECLARED)
    run(lab)
    arguments = "try", lab.file, "--out", lab.out
    assert "Add `fixed_step = True`" in command(capsys, *arguments)
    refusal = command(capsys, lab.file, "params.replay=true", "--out", lab.out, expect=2)
    assert "does not declare `fixed_step = True`" in refusal
    (lab.folder / "net.py").write_text(SOURCE)
    assert "fixed_step" not in command(capsys, *arguments)
    assert run(lab, {"params.replay": True})[1] == []


def test_try_catches_a_false_declaration(lab, capsys):
    (lab.folder / "net.py").write_text(COUNTING)
    said = command(capsys, "try", lab.file, "--out", lab.out, expect=1)
    assert "declares fixed_step, but its step calls" in said
    assert "[net.py, line" in said
