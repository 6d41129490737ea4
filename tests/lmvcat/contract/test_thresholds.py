import json

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.contract.thresholds import read_thresholds, tune_thresholds, write_thresholds
from lmvcat.data.npz import save_dataset
from tests.support import learnable_data


def test_each_label_gets_its_own_cut_from_its_known_rows():
    labels = np.tile(np.arange(20)[:, None] < 8, 3)
    scores = np.where(labels, [0.3, 0.9, 0.02], [0.1, 0.7, 0.0])
    known = np.ones_like(labels)
    scores[8:, 0][:9], known[8:, 0][:9] = 0.35, False
    np.testing.assert_allclose(tune_thresholds(scores, labels, known), [0.2, 0.8, 0.01])


def test_a_rare_label_keeps_the_common_threshold_and_no_positives_give_the_default():
    labels = np.arange(20)[:, None] < [8, 1]
    scores, known = np.where(labels, [0.4, 0.9], [0.2, 0.1]), np.ones((20, 2), bool)
    np.testing.assert_allclose(tune_thresholds(scores, labels, known), [0.3, 0.3])
    assert tune_thresholds(scores, 0 * labels, known).tolist() == [0.5, 0.5]


@pytest.fixture
def predict(tmp_path):
    """`prior` scores the labels .25, .75 and .5."""
    labels = np.arange(4)[:, None] < [1, 3, 2]

    def run(*flags, names=("sky", "=sea", "sun"), thresholds=None, code=0):
        data = lmvcat.Dataset([np.ones((4, 2))], labels, label_names=names)
        save_dataset(data, tmp_path / "d.npz")
        lmvcat.create("prior").fit(data).save(tmp_path / "m")
        if thresholds:
            write_thresholds(tmp_path / "m", np.array(thresholds))
        with pytest.raises(SystemExit, match=str(code)):
            main(
                ["predict", f"{tmp_path}/m", f"{tmp_path}/d.npz", f"--out={tmp_path}/o.csv", *flags]
            )
        return code or pd.read_csv(tmp_path / "o.csv", keep_default_na=False).labels[0]

    return run


def test_predict_writes_names_best_first(predict):
    assert predict("--labels", thresholds=[0.2, 0.8, 0.4]) == "sun;sky"
    assert predict("--labels") == "'=sea"  # saving again dropped the thresholds
    assert predict("--labels", thresholds=[1, 1, 1]) == ""
    assert predict("--top=2", names=["a", "b", "c"]) == "b;c"
    assert predict("--top=2", names=["a", "b;", "c"]) == '["b;", "c"]'


def test_what_predict_refuses(predict, capsys):
    predict("--top=4", code=2)
    predict("--top=1", "--labels", code=2)
    predict("--labels", thresholds=[0.5], code=2)
    said = capsys.readouterr().err
    assert all(text in said for text in ("has 3 labels", "not both", "not hold 3 thresholds"))


def test_train_saves_thresholds_if_rows_validate(tmp_path):
    save_dataset(data := learnable_data(rows=100), tmp_path / "d.npz")
    for ratio in (0.6, 1):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "train",
                    f"{tmp_path}/d.npz",
                    f"--out={tmp_path}/m",
                    "--method=prior",
                    f"train_ratio={ratio}",
                ]
            )
        assert (read_thresholds(tmp_path / "m", data.n_labels) is None) == (ratio == 1)


def test_a_model_of_classes_gives_one_a_row_unless_it_is_too_old_to_know(tmp_path):
    data = lmvcat.Dataset([np.ones((7, 2))], np.eye(3)[[0, 0, 1, 1, 1, 2, 2]], label_names="abc")
    save_dataset(data, tmp_path / "d.npz")
    lmvcat.create("prior").fit(data).save(tmp_path / "m")
    content = json.loads((path := tmp_path / "m" / "model.json").read_text())
    assert (content["format"], content["signature"].pop("task")) == (1, "classes")
    for expected in ("b", ""):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "predict",
                    f"{tmp_path}/m",
                    f"{tmp_path}/d.npz",
                    f"--out={tmp_path}/o.csv",
                    "--labels",
                ]
            )
        assert set(pd.read_csv(tmp_path / "o.csv", keep_default_na=False).labels) == {expected}
        path.write_text(json.dumps(content))
