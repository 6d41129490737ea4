import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from tests.support import reference_file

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


def saved(tmp_path, data, **options):
    save_dataset(data, tmp_path / "d.npz")
    return lmvcat.load_dataset(tmp_path / "d.npz", **options)


def with_copies(count, **more):
    rows = np.r_[:300, :count]
    return lmvcat.Dataset([MEASURED[rows]], LABELS[rows], **more)


def with_told_label(n_positives):
    """Ten common labels, and a further one that a feature gives away."""
    told = np.arange(300)[:, None] < n_positives
    return lmvcat.Dataset([np.c_[MEASURED, told]], np.c_[np.tile(LABELS, 5), told])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (with_copies(10), "Rows repeat: 10 of 310"),
        (with_copies(10, groups=np.arange(310) // 2), "Rows repeat: 10 of 310"),
        (with_told_label(30), "feature 7 of 'view_1' tells 'label_11'"),
        (lmvcat.Dataset([MEASURED], np.where(LABELS, 1, np.nan)), "Every known label is 1"),
    ],
    ids=["copies", "copies in other groups", "a telling feature", "no negatives"],
)
def test_a_material_leak_is_not_split_until_it_is_allowed(tmp_path, caplog, data, cause):
    with pytest.raises(lmvcat.InputError, match=f"{cause}.*allow_leaks=true"):
        lmvcat.make_fold(saved(tmp_path, data))
    caplog.clear()
    allowed = saved(tmp_path, data, allow_leaks=True)
    assert allowed.digest() == data.digest()
    assert lmvcat.make_fold(allowed).layout.digest() == lmvcat.make_fold(data).layout.digest()
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("data", "cause"), [(with_copies(5), "Rows repeat"), (with_told_label(8), "gives a label away")]
)
def test_a_slight_leak_is_only_a_warning(tmp_path, caplog, data, cause):
    assert len(lmvcat.make_fold(saved(tmp_path, data)).train) > 200
    assert cause in caplog.text


def test_copies_within_one_group_are_no_leak(tmp_path, caplog):
    fold = lmvcat.make_fold(saved(tmp_path, with_copies(300, groups=np.arange(600) % 300)))
    assert set(fold.train.groups).isdisjoint(fold.test.groups)
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "cause"), [("reuters", "Rows repeat"), ("gnegative", "gives a label away")]
)
def test_public_data_with_a_slight_leak_is_split(caplog, name, cause):
    data = lmvcat.load_dataset(reference_file(f"data/benchmarks/{name}.npz"))
    assert len(lmvcat.make_fold(data).test) > 200
    assert cause in caplog.text
