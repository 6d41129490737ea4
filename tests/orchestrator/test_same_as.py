"""`--same-as`, and comparing versions on equal terms."""

import json
import shutil
from unittest import mock

import pytest

from orchestrator.engine.trial import Training
from orchestrator.records.history import History
from orchestrator.records.versions import read_versions
from orchestrator.report.protocol import Protocol
from tests.orchestrator.in_process import command, foreseen, prepare, run, train
from tests.orchestrator.ridge_lab import ridge_lab, write, write_model
from tests.support import reference_file

lab = pytest.fixture(ridge_lab)

SEARCH = {"trials": 2, "space": {"penalty": {"low": 1, "high": 9}}}
FLAG = {"params": "flip: bool = False", "sign": "(-1 if self.params.flip else 1)"}
FLIPPED = [{"flipped": {"params": {"flip": True}}}]


@pytest.fixture(autouse=True)
def no_views(monkeypatch):
    for name in ("_write_views", "sync", "Mirror"):
        monkeypatch.setattr(f"orchestrator.driver.{name}", mock.MagicMock())


def same_as(lab, capsys, version="v1", *more, expect=0):
    """What the command printed, and the variant and fold of each trial that it trained."""
    with mock.patch.object(Training, "run", autospec=True, side_effect=Training.run) as trained:
        arguments = lab.file, "--in-process", "--same-as", version, *more
        said = command(capsys, *arguments, expect=expect)
    return said, [call.args[0]._job.record for call in trained.call_args_list]


def test_a_new_flag_keeps_the_records_after_one_trial_for_each_place(lab, capsys):
    heavy = {"heavy": {"params": {"penalty": 99}}}
    lab.edit(search=SEARCH, folds=3, ablations=[heavy], conditions={"view_missing": [0, 0.3]})
    before, _ = run(lab)
    write_model(lab, **FLAG)
    assert "add --same-as v1" in foreseen(lab, capsys)
    said, trained = same_as(lab, capsys)
    assert [(record.stage, record.fold) for record in trained] == [("final", 0)] * 4
    assert "records of v1 serve this code too" in said
    after, jobs = run(lab, {"ablations": [heavy, *FLIPPED]})
    assert ({job.record.params["flip"] for job in jobs}, len(jobs)) == ({True}, 6)
    assert before.records.keys() < after.records.keys()
    assert list(read_versions(lab.store)) == [1]
    assert "16 record(s) of v1 were carried over" in command(capsys, "history", lab.file)
    command(capsys, "refit", lab.file, "--to", "model", "--method", "flipped")
    write_model(lab)
    assert run(lab)[1] == []


def test_a_flag_that_has_changed_its_meaning_serves_no_ablation(lab, capsys):
    run(lab)
    write_model(lab, **FLAG)
    same_as(lab, capsys)
    first, _ = run(lab, {"ablations": FLIPPED})
    write_model(lab, **FLAG, top="UNUSED = 1")
    assert len(same_as(lab, capsys, "v1", f"ablations={json.dumps(FLIPPED)}")[1]) == 2
    assert run(lab, {"ablations": FLIPPED})[1] == []
    write_model(lab, params=FLAG["params"], sign="(3 if self.params.flip else 1)")
    same_as(lab, capsys)
    second, jobs = run(lab, {"ablations": FLIPPED})
    assert len(jobs) == 1
    assert second.summary["ap.mean"][1] > first.summary["ap.mean"][1] + 0.2


def test_the_smallest_change_is_refused_and_nothing_is_changed(lab, capsys):
    run(lab)
    files = set(lab.store.folder.rglob("*.json"))
    write_model(lab, sign="1.0001")
    said, trained = same_as(lab, capsys, expect=2)
    assert "not the same as v1" in said
    assert "a predicted score differs by" in said
    assert (len(trained), set(lab.store.folder.rglob("*.json"))) == (1, files)


@pytest.mark.parametrize(("sign", "code"), [("(1 + 0)", 0), ("1.0001", 2)])
def test_a_record_from_a_gpu_is_checked_against_the_kept_code(lab, capsys, sign, code):
    """Its scores are made unrepeatable by a variable that no later process has."""
    inside = "gram = gram * float(os.environ.get('NOISE', 1))"
    write_model(lab, inside=inside, members="device_name = 'a GPU'")
    with mock.patch.dict("os.environ", NOISE="1.01"):
        run(lab)
    write_model(lab, sign, inside=inside, members="device_name = 'a GPU'")
    said, trained = same_as(lab, capsys, expect=code)
    assert "the code of v1 is trained beside the present code" in said
    assert len(trained) == 2


def test_a_version_that_only_searched_scores_no_test_row(lab, capsys):
    lab.edit(search=SEARCH)
    run(lab, search_only=True)
    write_model(lab, **FLAG)
    _, trained = same_as(lab, capsys, "v1", "--search-only")
    assert [record.stage for record in trained] == ["sensitivity"] * 2


def test_a_variant_that_was_not_checked_is_not_served(lab, capsys):
    heavy = [{"heavy": {"params": {"penalty": 99}}}]
    run(lab, {"ablations": heavy})
    write_model(lab, sign="(-1 if self.params.penalty == 99 else 1)")
    same_as(lab, capsys)
    lab.edit(ablations=heavy)
    assert "but not on heavy" in command(capsys, lab.file, "--dry-run", expect=2)
    same_as(lab, capsys, expect=2)


@pytest.mark.slow
def test_on_a_researchers_model_and_on_ray(lab):
    shutil.copy(reference_file("researcher/vital.py"), path := lab.folder / "vital.py")
    ablations = [{"plain": {"params": {"impute": False}}}]
    lab.edit(method="vital:Vital", params={"epochs": 2}, folds=2, ablations=ablations)
    run(lab)
    source, records = path.read_text(), lab.record_files()
    flagged = source.replace(
        "        ema: float", "        unused: bool = False\n        ema: float"
    )
    path.write_text(flagged.replace("(p.lambda_impute,", "(p.lambda_impute + 0.0001,"))
    assert path.read_text() != flagged
    assert "not the same as v1" in lab.run("--same-as", "v1", expect=2)
    path.write_text(flagged)
    said = lab.run("--same-as", "v1")
    assert "Training 2 trial(s) of v1 again" in said
    assert "4 trials, 4 recorded, 0 to run" in said
    assert lab.record_files() == records


# Versions


def history(lab):
    return History(lab.store, lab.store.read_plan())


def test_the_best_version_never_rests_on_one_fold(lab, capsys):
    lab.edit(search=SEARCH, folds=3)
    for sign in ("np.linspace(-1, 3, 15)[:, None]", "1", "np.linspace(0, 3, 15)[:, None]"):
        write_model(lab, sign)
        run(lab)
    write_model(lab, "1.5")
    run(lab, search_only=True)
    standings = history(lab).standings()
    assert [(s.folds, s.is_best) for s in standings] == [
        (3, False),
        (3, True),
        (3, False),
        (1, False),
    ]
    assert "v4 against v2, the best other version" in " ".join(history(lab).news("AP"))
    assert "test" not in command(capsys, "history", lab.file).splitlines()[0]
    assert "test" in command(capsys, "history", lab.file, "--test").splitlines()[0]


@pytest.mark.parametrize("edited", ["scores.py", "gaps.py"])
def test_searches_with_other_metrics_or_masks_are_not_paired(lab, edited):
    texts = {
        "scores.py": "def f(scores, *_): return {} * float(scores.std())",
        "gaps.py": "def hide(data, *_):\n"
        "    return [0, 1, 2] != 0 * data.view_mask + {}, data.label_mask",
    }
    for name, text in texts.items():
        write(lab, name, text.format(1))
    lab.edit(search=SEARCH | {"metric": "f"}, metrics={"f": "scores:f"})
    lab.edit(folds={"count": 1, "masks": "gaps:hide"})
    run(lab, search_only=True)
    write_model(lab, top="UNUSED = 1")
    write(lab, edited, texts[edited].format(2))
    run(lab, search_only=True)
    assert "they share no fold, or their searches had other metrics" in history(lab).news("f")[0]


def test_notes_add_up_and_warnings_stay_with_their_version(lab, capsys):
    write_model(lab, inside="__import__('logging').getLogger('lmvcat').warning('rows leak')")
    for note in ("gated fusion", "back to v1", "back to v1"):
        train(prepare(lab, note=note))
    assert read_versions(lab.store)[1].runs.note == "gated fusion\nback to v1"
    write_model(lab)
    train(coordinator := prepare(lab, {"versions": ["v1"], "folds": 2}))
    assert "In m:M@v1: rows leak" in coordinator.listener.warnings
    assert "Warning in v1: rows leak" in command(capsys, "history", lab.file)


def test_versions_that_another_study_tried_are_counted(lab):
    for sign in "123":
        write_model(lab, sign)
        run(lab)
    assert run(lab)[0].plan.versions_elsewhere == 0
    paper, _ = run(lab, {"name": "paper"})
    assert "We tried 3 versions" in " ".join(Protocol(paper).paragraphs())
