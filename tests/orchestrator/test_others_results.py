"""Outside predictions, included studies, and edits of the `report` key, on real trials."""

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.cli import main
from orchestrator.report import write_report
from orchestrator.report.comparisons import compare
from orchestrator.report.joining import joined
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.report.support import read_table

THEIRS = [{"theirs": {"predictions": "theirs/fold{fold}.csv"}}]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, folds=3, conditions={"view_missing": 0.3})


def write_predictions(lab, edit=lambda frame: frame, **options):
    """For all rows, with rows and columns shuffled. Returns each fold's scores."""
    data, written = lmvcat.load_dataset(lab.folder / "data.npz"), []
    (lab.folder / "theirs").mkdir(exist_ok=True)
    for fold in range(3):
        scores = (data.labels + 2 * np.random.default_rng(fold).random(data.labels.shape)) / 3
        frame = pd.DataFrame(scores, columns=data.label_names)
        frame["id" if data.row_ids else "row"] = data.row_ids or range(1, len(data) + 1)
        frame = frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
        edit(frame).to_csv(lab.folder / f"theirs/fold{fold}.csv", index=False, **options)
        written.append(scores)
    lab.edit(baselines=THEIRS)
    return data, written


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-16"}])
def test_outside_predictions_are_scored_on_our_test_rows_and_tested(lab, options):
    if options:
        data = lmvcat.load_dataset(lab.folder / "data.npz")
        ids = [f"image {len(data) - row}" for row in range(len(data))]
        save_dataset(lmvcat.Dataset(data.views, data.labels, row_ids=ids), lab.folder / "data.npz")
    data, written = write_predictions(lab, **options)
    results, jobs = run(lab)
    rows = [lmvcat.make_fold(data, 0.3, index=fold).layout.test_rows for fold in range(3)]
    expected = [
        lmvcat.evaluate(s[r], data.labels[r])["ap"] for s, r in zip(written, rows, strict=True)
    ]
    theirs = results.summary.set_index("method").loc["theirs"]
    assert (theirs["variant"], theirs["n"], len(jobs), results.complete) == ("full", 3, 3, True)
    assert theirs["ap.mean"] == pytest.approx(np.mean(expected), abs=1e-12)
    assert [c.config.method for c in compare(results) if c.test] == ["theirs"]

    write_predictions(lab, lambda frame: frame.assign(**{data.label_names[0]: 0.5}))
    again, jobs = run(lab)
    assert jobs == []
    assert again.summary["ap.mean"][1] != theirs["ap.mean"]


def test_a_missing_test_row_or_label_is_refused_by_name(lab):
    data, _ = write_predictions(lab)
    row, label = lmvcat.make_fold(data, 0.3).layout.test_rows[0] + 1, data.label_names[1]
    faults = {
        rf"fold0.csv: It lacks 1 of the 30 test rows: {row}\.": lambda f: f[f.row != row],
        f"no column for these labels: {label}": lambda f: f.drop(columns=label),
        "'0' in line .* They count from 1": lambda f: f.assign(row=f.row - 1),
        f"'-2' for the label '{label}'": lambda f: f.assign(**{label: -2}),
        f"'' for the label '{label}'": lambda f: f.assign(**{label: None}),
        "repeats the row": lambda f: pd.concat([f, f[:1]]),
        "says which row": lambda f: f.drop(columns="row"),
    }
    for message, edit in faults.items():
        write_predictions(lab, edit)
        with pytest.raises(lmvcat.InputError, match=message):
            run(lab)
    assert lab.record_files() == {}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"baselines.theirs.predictions": "all.csv"}, r"Put \{fold\} in the path"),
        ({"conditions.view_missing": [0, 0.3]}, r"Put \{view_missing\} in the path"),
        ({"baselines.theirs.params.x": 1}, "nothing trains"),
        ({"baselines.theirs.predictions": "{flod}.csv"}, "Did you mean 'fold'"),
        ({}, "no such file"),
    ],
)
def test_a_path_that_cannot_hold_every_fold_is_refused(lab, overrides, message):
    lab.edit(baselines=THEIRS)
    with pytest.raises(lmvcat.InputError, match=message):
        run(lab, overrides)


def test_one_file_serves_every_fold_of_kfold(lab):
    write_predictions(lab)
    path = str(lab.folder / "theirs/fold0.csv")
    results, _ = run(lab, {"folds.split": "kfold", "baselines.theirs.predictions": path})
    assert results.summary["n"].tolist() == [3, 3]


def test_an_included_studys_methods_join_the_tables_and_the_tests(lab):
    other, _ = run(lab, {"name": "other", "baselines": ["prior"], "ablations": ["deep"]})
    run(lab, {"name": "third", "params.x": 0.9})
    results, _ = run(lab, {"report.include": ["other", "third"]})
    page = write_report(results, figures=False)
    row = read_table(page, "main")[0]
    assert list(row)[-3:] == ["Label prior", "toy_method:Toy (third)", "Toy"]
    assert row["Label prior"].startswith(f"{other.summary['ap.mean'].iloc[-1]:.3f}")
    assert [bool(c.test) for c in compare(joined(results))] == [True] * 3
    assert len(lab.table("summary")) == 1


@pytest.mark.parametrize(
    ("difference", "message"),
    [
        ({"seed": 1}, "the seed is 1 there and 0 here"),
        ({"folds": 2}, "the number of folds is 2 there and 3 here"),
        ({"conditions.view_missing": 0.1}, "It has .data, 10% views missing"),
    ],
)
def test_a_study_with_other_folds_is_refused_before_anything_trains(lab, difference, message):
    run(lab, {"name": "other"} | difference)
    with pytest.raises(lmvcat.InputError, match=message):
        run(lab, {"report.include": "other"})
    assert lab.record_files() == {}


def test_a_study_on_other_data_of_the_same_name_is_refused(lab):
    run(lab, {"name": "other"})
    data = lmvcat.load_dataset(lab.folder / "data.npz")
    save_dataset(data.take(np.arange(150)), lab.folder / "data.npz")
    with pytest.raises(lmvcat.InputError, match=r"200 rows.* there, and 150 rows"):
        run(lab, {"report.include": "other"})


def test_report_applies_an_edit_at_once_and_needs_no_data(lab, monkeypatch, capsys):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    results, _ = run(lab)
    lab.edit(report={"names": {"toy_method:Toy": "Ours"}})
    assert run(lab, {"report.columns": 1})[1] == []
    (lab.folder / "data.npz").unlink()
    for study, name in [(lab.file, "Ours"), ("study", "Toy v1.2")]:
        names = ["report.names.toy_method:Toy=Toy v1.2"] * (study == "study")
        with pytest.raises(SystemExit, match="0"):
            main(["report", str(study), "report.metrics=auc", *names, "--out", str(lab.out)])
        (row,) = read_table(results.store.folder / "report/index.html", "main")
        assert (row["Metric"], list(row)[-1]) == ("AUC", name)
    assert "no effect" not in capsys.readouterr().err
