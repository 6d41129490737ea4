"""A model knows how its training data was read, whoever saved it."""

import json

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.data.npz import save_dataset
from lmvcat.methods.prior import Prior
from orchestrator.tracking.pyfunc import Predictor

OPTIONS = {"views": {"a": "a_*", "b": "b_*"}, "categorical": "a_colour", "zero_rows": "missing"}
ROWS = np.arange(12)
TABLE = pd.DataFrame(
    {
        "a_x": ROWS / 7,
        "a_colour": ["red", "green", "blue"] * 4,
        "b_x": ROWS % 4 / 3,
        "b_y": ROWS % 2 / 5,
        "label_1": ROWS % 2,
        "label_2": ROWS // 6,
    }
)
REORDERED = TABLE[["b_y", "b_x", "a_colour", "a_x"]]


class Echo(Prior):
    """Its scores depend on each feature's place, and on which views are present."""

    def predict_scores(self, data):
        self.check(data)
        sums = [view @ np.arange(1, view.shape[1] + 1) for view in data.views]
        return 1 / (1 + np.exp(-np.column_stack(sums) - data.view_mask))


def written(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture
def data(tmp_path):
    return lmvcat.load_dataset(written(TABLE, tmp_path / "old.csv"), **OPTIONS)


@pytest.fixture
def model(data, tmp_path):
    """Made as a study on a cluster makes it: from one fold of a copy of the data."""
    save_dataset(data, tmp_path / "sent.npz")
    fold = lmvcat.make_fold(lmvcat.load_dataset(tmp_path / "sent.npz"))
    Echo().fit(fold.train).save(tmp_path / "model")
    return Echo.load(tmp_path / "model")


def predicted(table, folder, *options):
    arguments = [folder / "model", written(table, folder / "new.csv"), *options]
    out = ["--out", folder / "scores.csv", "--method", f"{__name__}:Echo"]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", *map(str, arguments + out)])
    return pd.read_csv(folder / "scores.csv", index_col=0).to_numpy()


def test_predict_finds_columns_categories_and_zero_rows(model, data, tmp_path, capsys):
    assert not data.view_mask.all()
    expected = model.predict_scores(data)
    np.testing.assert_allclose(predicted(REORDERED, tmp_path), expected)
    np.testing.assert_allclose(predicted(REORDERED[:2], tmp_path), expected[:2])
    assert "model" not in capsys.readouterr().err.replace(str(tmp_path), "")


def test_mlflows_model_reads_a_data_frame_by_name(model, data, caplog):
    predictor, expected = Predictor(model), model.predict_scores(data)
    np.testing.assert_allclose(predictor.predict(TABLE), expected)
    np.testing.assert_allclose(predictor.predict(REORDERED[:2]), expected[:2])
    np.testing.assert_allclose(predictor.predict(np.hstack(data.views)), expected)
    with pytest.raises(lmvcat.InputError, match="not here: b_y"):
        predictor.predict(TABLE.drop(columns="b_y"))
    assert not caplog.text
    with pytest.raises(lmvcat.InputError, match=r"by these names.*to_numpy"):
        predictor.predict(pd.DataFrame(np.hstack(data.views), columns=list("pqrstu")))


def test_other_column_names_are_refused_and_no_names_go_by_position(tmp_path):
    features = TABLE[["a_x", "b_x", "b_y"]]
    data = lmvcat.load_dataset(written(features.join(TABLE.label_1), tmp_path / "old.csv"))
    model = Echo().fit(data)
    renamed = written(features.iloc[:, ::-1].add_prefix("new_"), tmp_path / "new.csv")
    with pytest.raises(lmvcat.InputError, match="expects the column 'a_x' where this data has"):
        model.predict_scores(lmvcat.load_dataset(renamed, like=model, labels=False))
    features.to_csv(renamed, index=False, header=False)
    unnamed = lmvcat.load_dataset(renamed, like=model, labels=False)
    np.testing.assert_allclose(model.predict_scores(unnamed), model.predict_scores(data))


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (REORDERED, "'a_colour' where it expects 'a_x'"),
        (TABLE.replace("blue", "yellow"), "other categories in the column 'a_colour'"),
    ],
)
def test_python_refuses_data_that_was_read_otherwise(model, tmp_path, table, said):
    path = written(table, tmp_path / "new.csv")
    with pytest.raises(lmvcat.InputError, match=f"{said}.*like=model"):
        model.predict_scores(lmvcat.load_dataset(path, labels=False, **OPTIONS))
    assert lmvcat.load_dataset(path, like=model, labels=False).read_as == model.read_as


def test_zero_rows_read_as_data_get_a_warning(model, data, caplog):
    model.predict_scores(lmvcat.Dataset(data.views))
    assert "trained with zero_rows=missing" in caplog.text


def test_a_new_category_gets_a_warning(model, tmp_path, capsys):
    predicted(TABLE.replace("blue", "yellow"), tmp_path)
    assert "never saw yellow in column 'a_colour'" in capsys.readouterr().err


def test_a_model_with_no_record_of_columns_says_so_once(model, data, tmp_path, capsys):
    Echo().fit(lmvcat.Dataset(data.views, data.labels)).save(tmp_path / "model")  # over the first
    predicted(TABLE, tmp_path, "views=[a_*, b_*]", "categorical=a_colour")
    assert capsys.readouterr().err.count("no record of its training data's columns") == 1


def test_how_data_was_read_is_not_in_its_digest(data):
    assert data.digest() == lmvcat.Dataset(data.views, data.labels, data.view_mask).digest()


def test_a_model_of_another_revision_opens_with_a_warning(model, tmp_path, caplog):
    path = tmp_path / "model" / "model.json"
    Echo.load(path.parent)
    assert not caplog.text
    path.write_text(json.dumps(json.loads(path.read_text()) | {"revision": 99}))
    Echo.load(path.parent)
    assert "saved by revision 99" in caplog.text


def test_a_repeated_name_moves_no_column(tmp_path):
    table = TABLE.drop(columns="a_colour").set_axis(["g", "h", "g", "label_1", "label_2"], axis=1)
    data = lmvcat.load_dataset(written(table, tmp_path / "old.csv"), views="1-2,3")
    (model := Echo().fit(data)).save(tmp_path / "model")
    moved, expected = table.iloc[:, [1, 0, 2]], model.predict_scores(data)
    np.testing.assert_allclose(predicted(moved, tmp_path), expected)
    np.testing.assert_allclose(Predictor(model).predict(moved), expected)


def test_predict_turns_a_table_as_training_did(tmp_path):
    table = TABLE.assign(a_colour=ROWS / 5).set_axis([f"s{row}" for row in ROWS])
    turned = table.T.reset_index(names="feature")
    data = lmvcat.load_dataset(written(turned, tmp_path / "old.csv"), samples_in="columns")
    (model := Echo().fit(data)).save(tmp_path / "model")
    np.testing.assert_allclose(predicted(turned[3::-1], tmp_path), model.predict_scores(data))
    in_rows = lmvcat.load_dataset(written(table, tmp_path / "rows.csv"))
    assert data.read_as.to_json() == in_rows.read_as.to_json()  # so a study's records still fit
