"""Following a model through its versions."""

import shutil
import subprocess
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lmvcat
from orchestrator.records.history import History
from orchestrator.records.store import Store
from orchestrator.records.versions import read_versions
from orchestrator.remote.versions import kept_files, take_versions
from orchestrator.report import write_report
from orchestrator.tracking.tracker import sync
from tests.orchestrator.in_process import command, foreseen, prepare, run, train
from tests.orchestrator.lab import Lab
from tests.orchestrator.records.releases import FIRST, SECOND, stored_lab
from tests.orchestrator.report.support import read_table
from tests.orchestrator.tracking.support import copy_empty_database, runs_of
from tests.support import reference_file

SOURCE = '''\
"""Least squares."""
import numpy as np
import lmvcat
from parts import VIEWS

class Mine(lmvcat.Method):
    """It reads the first views."""
    title = "Mine"
    ablations = {"strong": {"penalty": 99}}
    search_space = {"penalty": {"low": 0.1, "high": 100, "log": True}}

    class Params(lmvcat.Method.Params):
        penalty: float = 1.0
        scale: float = 1.0

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        x = np.hstack(train.views[:VIEWS])
        gram = x.T @ x + self.params.penalty * np.eye(x.shape[1])
        self.arrays = {"w": np.linalg.solve(gram, x.T @ (train.labels - 0.5))}
        return self

    def predict_scores(self, data):
        """Squashed."""
        logits = np.hstack(data.views[:VIEWS]) @ self.arrays["w"] * self.params.scale
        return 1 / (1 + np.exp(-logits))
'''


@pytest.fixture(autouse=True)
def no_flushing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def own_lab(folder):
    lab = Lab(folder, method="mine:Mine", search={"trials": 3}, conditions={"view_missing": 0.4})
    write(lab)
    return lab


@pytest.fixture
def lab(tmp_path):
    return own_lab(tmp_path)


def write(lab, views=1, source=SOURCE):
    (lab.folder / "mine.py").write_text(source)
    (lab.folder / "parts.py").write_text(f"VIEWS = {views}\n")


def version(results):
    return results.plan.methods[0].version


def points(results, method=0):
    search = results.plan.searches[method]
    return [candidate.point for candidate in results.candidates[search.id].values()]


def news(lab):
    return " ".join(History(lab.store, lab.store.read_plan()).news("AP"))


def test_a_model_goes_through_two_versions_and_back(lab, capsys):
    first, _ = run(lab)
    write(lab, views=3)
    assert "would make this a new version of mine:Mine: v2" in foreseen(lab, capsys)
    second, jobs = train(prepare(lab, note="All views"))
    assert (version(first), version(second), len(jobs)) == (1, 2, 5)
    assert points(second) == points(first)
    before, after = (own.trials.query("stage == 'final'")["val.ap"] for own in (first, second))
    gain = round(after.mean(), 3) - round(before.mean(), 3)
    assert (
        f"v2 against v1, the previous version: validation AP {after.mean():.3f} against "
        f"{before.mean():.3f} ({gain:+.3f}), higher in 2 of 2 paired "
        "folds. These validation rows also chose"
    ) in news(lab)

    both, jobs = run(lab, {"versions": ["v1"]})
    assert jobs == []
    assert both.summary[["method", "variant"]].values.tolist()[1] == ["mine:Mine@v1", "full"]
    assert "mine:Mine@v1" in set(both.trials["method"])

    more, jobs = run(lab, {"versions": ["v1"], "folds": 3})
    assert [(job.method, job.record.fold) for job in jobs] == [
        ("mine:Mine", 2),
        ("mine:Mine@v1", 2),
    ]
    write(lab, views=1)
    again, jobs = run(lab, {"folds": 3})
    assert (version(again), jobs) == (1, [])
    alone = run(own_lab(lab.folder / "afresh"), {"folds": 3})[0]
    assert more.summary["ap.mean"][1] == alone.summary["ap.mean"][0] != more.summary["ap.mean"][0]
    assert "v1 against v2, the previous version" in news(lab)


@pytest.mark.parametrize(
    ("overrides", "is_new"),
    [
        ({"params.scale": 2}, True),
        ({"search.space": {"penalty": {"low": 1, "high": 2}}}, True),
        ({"search.per_fold": True}, True),
        ({"search": None}, True),
        ({"dataset": {"path": "data.npz", "params": {"scale": 3}}}, True),
        ({"params.scale": 1, "search.sampler": "tpe", "search.metric": "ap"}, False),
        ({"search.trials": 4, "search.parallel": 2, "folds": 1, "seed": 1}, False),
        ({"ablations": ["strong"], "baselines": ["prior"], "conditions.view_missing": 0}, False),
    ],
)
def test_what_makes_a_version(lab, monkeypatch, overrides, is_new):
    monkeypatch.chdir(lab.folder)
    lab.edit(folds={"count": 2, "split": "holdout"})
    first, _ = run(lab)
    assert version(second := run(lab, overrides)[0]) == 1 + is_new
    if "params.scale" in overrides:
        assert points(second) == points(first)
    if is_new:
        both, jobs = run(lab, overrides | {"versions": "v1"})
        assert (jobs, both.finals[1].keys) == ([], first.finals[0].keys)


def test_a_version_that_fails_before_any_result_gets_no_number(lab):
    run(lab)
    write(lab, views="undefined_name if False else '2'")
    assert version(run(lab)[0]) is None
    write(lab, views=2)
    assert version(run(lab)[0]) == 2
    with pytest.raises(lmvcat.InputError, match=r"versions.*no version 'v3'. It has v1 to v2"):
        prepare(lab, {"versions": ["v3"]})


def test_the_comparison_names_unlike_budgets_and_needs_no_test_score(lab):
    for views, trials in ((3, 3), (2, 3), (1, 2)):
        write(lab, views)
        results, _ = run(lab, {"search.trials": trials}, search_only=True)
    assert not any(record.test for record in results.records.values())
    said = news(lab)
    assert "v3 against v2, the previous version: validation AP of the searches' winners" in said
    assert "best" not in said  # one fold of a search is too little to go by
    assert "A search had 2 candidates in v3, and 3 in v2." in said


def test_history_needs_neither_the_data_nor_the_code(lab, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    run(lab)
    write(lab, views=3)
    train(prepare(lab, {"params.scale": 2}, note="All [b]views"))
    for name in ("data.npz", "mine.py", "parts.py", "study.yaml"):
        (lab.folder / name).unlink()
    history = ("history", "study", "--out", lab.out)
    listed = " ".join(command(capsys, *history).split())
    assert all(part in listed for part in ("v2 (now, best)", "+1 -1", "All [b]views"))
    compared = command(capsys, *history, "v1", "v2")
    for part in ("-VIEWS = 1\n+VIEWS = 3", "params.scale: not set -> 2", "v2 against v1", "label_"):
        assert part in compared
    assert "The validation rows that gained and lost most" in compared
    assert "It has v1 to v2" in command(capsys, *history, "v1", "v7", expect=2)


def test_report_and_status_say_that_the_code_has_changed(lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    run(lab)
    for views, source, has_changed in ((1, SOURCE.replace("Least", "least"), 0), (2, SOURCE, 1)):
        write(lab, views, source)
        for verb in ("status", "report"):
            said = command(capsys, verb, lab.file, "--out", lab.out)
            assert ("has changed since the last run (parts.py)" in said) == has_changed


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["first", "second"])
def test_a_released_studys_last_run_is_its_v1(new_lab, capsys, release):
    lab = stored_lab(new_lab, release)
    assert "v1" in command(capsys, "history", lab.file, "--out", lab.out)
    changed = {"method": "prior", "search": None, "params": None, "ensembles": None}
    changed |= {"baselines": None, "versions": ["v1"]}
    if release is FIRST:  # only a `search` can say that its folds shared one
        changed |= {"method": "logistic", "search": {"trials": 1, "per_fold": False}}
        changed["folds.split"] = "random"
    keys = lab.results().finals[0].keys
    results, jobs = run(lab, changed)
    assert {job.method for job in jobs} <= {changed["method"]}
    assert (version(results), results.finals[1].keys) == (2, keys)
    assert "v2 against v1" in news(lab)


def test_inert_edits_find_a_released_studys_records(new_lab):
    lab = stored_lab(new_lab, SECOND)
    source = (lab.folder / "ridge.py").read_text()
    (lab.folder / "ridge.py").write_text(
        source.replace("Ridge regr", "RIDGE").replace('"Ridge"', "'R'")
    )
    results, jobs = run(lab)
    assert (jobs, version(results), results.plan.methods[0].title) == ([], 1, "R")


INERT = [
    ('"""Least squares."""', '"""Ridge."""'),
    ('"""Squashed."""', ""),
    ("        return self\n", "        return (self)  # done\n\n"),
    ('title = "Mine"', "title = 'Ours'"),
    ('{"strong"', '{"weak": dict(penalty=0.1), "strong"'),
    ('"high": 100', '"high": 50'),
]
REAL = [
    ("- 0.5", "- 0.4"),
    ("scale: float = 1.0", "scale: float = 2.0"),
    ("np.exp(-logits)", "np.exp(-logits - len(self.title))"),
    ("1 / (1", "1 / (len(self.predict_scores.__doc__ or '') + 1"),
    ('self.arrays["w"] *', 'self.arrays["w"] * len(getattr(self, "ablations")) *'),
]


@settings(max_examples=6)
@given(st.lists(st.sampled_from([*INERT, *INERT, *REAL]), min_size=3, max_size=6))
def test_no_edit_leaves_a_stale_result(tmp_path_factory, edits):
    lab, source = own_lab(tmp_path_factory.mktemp("edits")), SOURCE
    lab.edit(search=None, folds=1, keep_models="none")
    run(lab)
    for step, edit in enumerate(edits):
        write(lab, source=(source := source.replace(*edit)))
        results, jobs = run(lab)
        if edit in INERT and not any(real in edits[:step] for real in REAL[2:]):
            assert jobs == []
        afresh = run(lab, {"name": "afresh"}, out=lab.folder / f"afresh-{step}")[0]
        pd.testing.assert_frame_equal(results.predictions(), afresh.predictions())


def test_a_notebooks_class_may_change_its_docstrings_and_title(lab):
    def made(source):
        exec(source.replace("from parts import VIEWS", "VIEWS = 1"), scope := {"__name__": "cell"})
        return {"method": scope["Mine"], "search": None}

    run(lab, made(SOURCE))
    assert run(lab, made(SOURCE.replace(*INERT[1]).replace(*INERT[3])))[1] == []
    assert version(run(lab, made(SOURCE.replace(*REAL[0])))[0]) == 2
    with pytest.raises(lmvcat.InputError, match="was a class in a notebook"):
        prepare(lab, {"versions": "v1"})


def test_an_export_repeats_an_earlier_version_from_its_own_code(lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    train(prepare(lab, note="a private thought"))
    write(lab, views=3)
    lab.edit(versions=["v1"])
    results, _ = run(lab)
    command(capsys, "export", lab.file, "--out", lab.out, "--to", lab.folder / "s.zip")
    with ZipFile(lab.folder / "s.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
        archive.extractall(there := lab.folder / "there")
    assert b"private thought" not in content
    assert str(lab.folder).encode() not in content
    (there / "data").mkdir()
    shutil.copy(lab.folder / "data.npz", there / "data")
    lab.file = there / "study.yaml"
    repeated, jobs = run(lab, out=there / "repeat")
    assert len(jobs) == 10
    pd.testing.assert_frame_equal(repeated.summary, results.summary)


def test_versions_travel_to_a_head_that_lacks_them(lab):
    first, _ = run(lab)
    sent, head = Store(lab.folder, "sent"), Store(lab.folder / "head", "study")
    for name, content in kept_files(lab.store).items():
        sent.write_file(name, content)
    take_versions(sent, head, ["v1"])
    write(lab, views=3)
    results, _ = run(lab, {"versions": "v1"}, out=head.out)
    assert (version(results), results.finals[1].keys) == (2, first.finals[0].keys)
    run(lab, out=lab.folder / "apart")
    with pytest.raises(lmvcat.InputError, match="v1 is another version on the head"):
        take_versions(sent, apart := Store(lab.folder / "apart", "study"), ["v1"])
    assert list(read_versions(apart)) == [1]


def test_predictions_are_named_by_row_and_label(lab):
    results, _ = run(lab, {"conditions.view_missing": [0, 0.4], "ablations": "strong"})
    frame = results.predictions(variant="strong", fold=1, condition={"view_missing": 0.4})
    labels = lmvcat.load_dataset(lab.folder / "data.npz").labels[frame.index - 1]
    assert list(frame.columns) == [f"label_{n}" for n in range(1, 6)]
    assert lmvcat.evaluate(frame, labels)["ap"] == pytest.approx(
        results.scores(results.finals[3], "ap")[1]
    )
    assert frame.equals(results.predictions("mine:Mine", "strong", 1, "data", "0.4/0/0.7"))
    for arguments, message in (({}, "several conditions"), ({"method": "x"}, "no method 'x'")):
        with pytest.raises(lmvcat.InputError, match=message):
            results.predictions(**arguments)


@pytest.mark.slow
def test_two_versions_of_a_researchers_model_on_ray(new_lab):
    lab = new_lab(method="vital:Vital", search={"trials": 2}, folds=1)
    lab.edit(params={"epochs": 2, "stage1_epochs": 1}, conditions={"view_missing": 0.3})
    source = reference_file("researcher/vital.py").read_text()
    (vital := lab.folder / "vital.py").write_text(source)
    first, _ = run(lab)
    vital.write_text(source.replace('"""VITAL: variational', '"""VITAL: Variational'))
    assert run(lab)[1] == []
    diff = reference_file("researcher/version2.diff")
    subprocess.run(["git", "apply", "-p0", diff], cwd=lab.folder, check=True)
    assert points(run(lab)[0]) == points(first)
    assert run(lab, {"versions": ["v1"]})[1] == []
    assert "v2 against v1" in lab.run("versions=[v1]", "folds=2")
    results = lab.results()
    further = [results.records[config.keys[1]] for config in results.finals]
    assert further[0].process != further[1].process
    vital.write_text(source)
    again, jobs = run(lab, {"folds": 2})
    assert (version(again), jobs) == (1, [])
    afresh = run(lab, {"folds": 2}, out=lab.folder / "afresh")[0]
    assert np.allclose(afresh.predictions(fold=1), again.predictions(fold=1), atol=1e-5)
    assert not np.allclose(results.predictions(fold=1), again.predictions(fold=1), atol=1e-5)


def test_the_report_compares_the_versions_and_counts_them(lab):
    run(lab)
    write(lab, views=3)
    page = write_report(
        train(prepare(lab, {"versions": "v1"}, note="<b>All</b>"))[0], figures=False
    )
    text = page.read_text()
    assert "v2 against v1, the previous version" in text
    assert "v2: &lt;b&gt;All" in text
    assert [row["Version"] for row in read_table(page, "versions")] == ["v1", "v2"]
    assert "We tried 2 versions of Mine" in (page.parent / "protocol.tex").read_text()
    assert "Mine v1" in (page.parent / "tables" / "main.csv").read_text()


def test_mlflow_keeps_the_summaries_and_notes_of_versions_that_share_their_trials(lab):
    lab.edit(search={"sampler": "grid", "space": {"penalty": {"choices": [1.0]}}})
    uri = f"sqlite:///{lab.out / 'mlflow.db'}"
    lab.out.mkdir()
    copy_empty_database(lab.out)

    def synced(overrides, note):
        results, _ = train(prepare(lab, overrides, note=note))
        sync(results, uri, pytest.fail)
        return results.finals[0].keys

    assert synced({}, "first") == synced({"search.folds": 2}, "second")
    synced({"search.folds": 2}, "third")
    summaries = runs_of(uri, "study", "tags.kind = 'summary'")
    tags = sorted((run.data.tags["version"], run.data.tags["note"]) for run in summaries)
    assert tags == [("v1", "first"), ("v2", "second\nthird")]
