import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset

RNG = np.random.default_rng(0)
MEASURED, WORDS = RNG.normal(size=(300, 6)), RNG.random((300, 200)) < 0.05
LABELS = RNG.integers(0, 2, (300, 2))
HALF = np.arange(300)[:, None] < 150


@pytest.fixture
def warnings_of(tmp_path, caplog):
    def load(data):
        save_dataset(data, tmp_path / "d.npz")
        assert len(lmvcat.load_dataset(tmp_path / "d.npz")) == len(data)
        return caplog.text

    return load


@pytest.mark.parametrize("views", [[MEASURED], [WORDS], [np.where(HALF, np.nan, MEASURED), WORDS]])
@pytest.mark.parametrize("n_copies", [300, 5])
def test_copies_are_counted(warnings_of, views, n_copies):
    said = warnings_of(lmvcat.Dataset(views, LABELS).take(np.r_[:300, :n_copies]))
    assert f"Rows repeat: {n_copies} of {300 + n_copies} " in said
    assert "row 301 has those of row 1." in said


@pytest.mark.parametrize(
    "views",
    [
        [MEASURED, WORDS],
        [RNG.integers(0, 3, (300, 4))],
        [np.eye(40)[RNG.integers(0, 40, 300)]],
        [np.where(HALF, np.nan, MEASURED), RNG.integers(0, 2, (300, 5))],
        [np.where(HALF, 0, RNG.normal(size=(300, 50)))],
        [MEASURED[:, :1].round(2)],
    ],
    ids=["distinct", "few values", "one-hot", "absent", "zero rows", "one feature"],
)
def test_rows_that_are_equal_by_chance_are_no_copies(warnings_of, views):
    assert not warnings_of(lmvcat.Dataset(views, LABELS))
