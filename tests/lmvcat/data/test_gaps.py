"""missing_features=mean."""

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import refusal
from tests.lmvcat.data.layouts import framed
from tests.support import learnable_data

DATA = learnable_data(rows=60, view_dims=(3, 2), labels=3)
FRAME = pd.concat(map(framed, [*DATA.views, DATA.labels], ["a", "b", "label"]), axis=1)
FRAME.loc[::3, "a_1"] = np.nan


@pytest.fixture
def path(tmp_path):
    FRAME.to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def test_the_refusal_names_the_option(path, tmp_path):
    np.savez(tmp_path / "d.npz", X=FRAME.to_numpy()[:, :3], Y=DATA.labels)
    for source in (path, tmp_path / "d.npz"):
        assert "missing_features=mean" in refusal(source)
        assert lmvcat.load_dataset(source, missing_features="mean").gaps[0].sum() == 20


def test_every_part_gets_the_mean_of_the_visible_training_rows(path):
    fold = lmvcat.make_fold(lmvcat.load_dataset(path, missing_features="mean"), 0.3, index=2)
    rows, present = fold.layout.train_rows, fold.layout.view_mask[:, 0]
    expected = np.where(present, FRAME.a_1.fillna(FRAME.a_1[rows[present[rows]]].mean()), 0)
    parts = (fold.train, fold.validation, fold.test)
    for part, numbers in zip(parts, fold.layout.parts, strict=True):
        np.testing.assert_allclose(part.views[0][:, 1], expected[numbers], atol=1e-6)


def test_gaps_are_saved_and_count_in_the_digest(path, tmp_path):
    data = lmvcat.load_dataset(path, missing_features="mean")
    save_dataset(data, tmp_path / "d.npz")
    assert lmvcat.load_dataset(tmp_path / "d.npz").digest() == data.digest()
    assert lmvcat.Dataset(data.views, data.labels).digest() != data.digest()


def test_a_saved_model_fills_new_data_with_its_own_means(path, tmp_path):
    fold = lmvcat.make_fold(lmvcat.load_dataset(path, missing_features="mean"))
    model = lmvcat.create("dm2l").fit(fold.train)
    model.save(tmp_path / "model")
    new = FRAME[:4].assign(a_1=[np.nan, 50, 60, 70], b_0=[1, np.nan, 2, 3])
    new.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    filled = new.fillna(FRAME.iloc[fold.layout.train_rows].mean()).to_numpy()
    data = lmvcat.load_dataset(tmp_path / "new.csv", like=lmvcat.load_model(tmp_path / "model"))
    np.testing.assert_allclose(np.hstack(data.views), filled[:, :5], atol=1e-6)
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "predict",
                *(str(tmp_path / n) for n in ("model", "new.csv")),
                f"--out={tmp_path}/s.csv",
            ]
        )
    scores = pd.read_csv(tmp_path / "s.csv").to_numpy()[:, 1:]
    np.testing.assert_allclose(scores, model.predict_scores(data), atol=1e-6)
