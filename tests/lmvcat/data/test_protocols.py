"""Splits, test-time gaps, label noise and a user's masks, in folds and in fold files."""

import numpy as np
import pytest
from scipy.io import loadmat

from lmvcat import Dataset, InputError, make_fold
from lmvcat.commands.folds import write_folds
from lmvcat.data.fold_file import read_fold_file
from lmvcat.data.npz import save_dataset
from tests.support import learnable_data

PLAIN = learnable_data(rows=200)
DATA = Dataset(PLAIN.views, PLAIN.labels, test_rows=range(150, 200))


def drop_first_view(data, condition, rng):
    view_mask = data.view_mask.copy()
    view_mask[:, 0] &= rng.random(len(data)) >= condition.view_missing
    return view_mask, data.label_mask & (data.labels == 1)


def sizes(fold):
    assert sorted(np.concatenate(fold.layout.parts)) == list(range(200))
    return [len(rows) for rows in fold.layout.parts]


def test_each_split_has_its_sizes():
    assert sizes(make_fold(DATA, validation_ratio=0.1)) == [140, 20, 40]
    assert sizes(make_fold(DATA, train_ratio=0.3, validation_ratio=0.15)) == [60, 30, 110]
    assert sizes(make_fold(DATA, split="kfold", count=4)) == [120, 30, 50]
    assert sizes(make_fold(DATA, split="given", validation_ratio=0.05)) == [140, 10, 50]


def test_kfold_tests_each_row_once_and_given_always_the_same():
    tested = [make_fold(DATA, split="kfold", count=3, index=k).layout.test_rows for k in range(3)]
    assert sorted(np.concatenate(tested)) == list(range(200))
    one, other = (make_fold(DATA, split="given", index=k).layout for k in range(2))
    assert one.test_rows.tolist() == other.test_rows.tolist() == list(range(150, 200))
    assert set(one.validation_rows) != set(other.validation_rows)


def test_a_setting_at_its_default_draws_the_same_fold():
    same = make_fold(DATA, 0.3, 0.3, validation_ratio=0.15, test_view_missing=0.3, label_noise=0)
    assert same.layout.digest() == make_fold(DATA, 0.3, 0.3).layout.digest()


def test_noise_swaps_known_training_labels_and_no_others():
    clean, noisy = (make_fold(DATA, 0, 0.3, label_noise=noise) for noise in (0, 0.2))
    lost = (clean.train.labels > noisy.train.labels).sum(axis=0)
    gained = (clean.train.labels < noisy.train.labels).sum(axis=0)
    assert lost.tolist() == gained.tolist() == (clean.train.labels.sum(axis=0) // 5).tolist()
    assert lost.any()
    assert not noisy.train.labels[~clean.train.label_mask].any()
    assert noisy.validation.digest() == clean.validation.digest()
    assert noisy.test.digest() == clean.test.digest()


@pytest.mark.parametrize("masks", [None, drop_first_view])
def test_test_view_missing_reaches_only_test_rows(masks):
    usual, whole = (make_fold(DATA, 0.5, test_view_missing=t, masks=masks) for t in (None, 0))
    assert whole.test.view_mask.all()
    assert not usual.test.view_mask.all()
    assert whole.train.digest() == usual.train.digest()
    assert whole.validation.digest() == usual.validation.digest()


def write_to_data(data, *_):
    data.view_mask[0] = False


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"split": "kfold", "train_ratio": 0.7}, "train_ratio cannot be set"),
        ({"split": "kfold", "index": 5}, "no fold 5"),
        ({"split": "given"}, "this has none"),
        ({"split": "halves"}, "random, holdout, kfold or given"),
        ({"validation_ratio": 0.3}, "leaves no test rows"),
        ({"split": "kfold", "validation_ratio": 0.8}, "leaves no training rows"),
        ({"test_view_missing": 0.9}, "test_view_missing is 0.9"),
        ({"masks": lambda d, *_: d.view_mask}, "two arrays"),
        ({"masks": lambda d, *_: (d.view_mask.T, d.label_mask)}, r"shape \(200, 3\)"),
        ({"masks": lambda d, *_: (d.view_mask / 2, d.label_mask)}, "only 1"),
        ({"masks": lambda d, *_: (d.view_mask * 0, d.label_mask)}, "row 1 with no view"),
        ({"masks": lambda d, *_: (d.view_mask | True, d.label_mask)}, "reveals view 2 of row 4"),
        ({"masks": lambda d, *_: (d.view_mask, d.label_mask | True)}, "reveals label 1 of row 6"),
        ({"masks": lambda d, *_: (d.view_mask, d.label_mask * 0)}, "every training label"),
        ({"masks": write_to_data}, "Copy an array"),
    ],
)
def test_what_cannot_be_drawn_is_refused(settings, words):
    view_mask, label_mask = np.ones((200, 3), bool), np.ones((200, 5), bool)
    view_mask[3, 1] = label_mask[5, 0] = False
    with pytest.raises(InputError, match=words):
        make_fold(Dataset(DATA.views, DATA.labels, view_mask, label_mask), **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"validation_ratio": 0.1},
        {"split": "kfold", "label_noise": 0.2},
        {"split": "given", "test_view_missing": 0.0},
        {"masks": drop_first_view},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_the_command_writes_the_very_folds(tmp_path, settings):
    save_dataset(DATA, tmp_path / "data.npz")
    written = settings | ({"masks": f"{__name__}:drop_first_view"} if "masks" in settings else {})
    arguments = ["view_missing=0.3", "folds=3", *(f"{k}={v}" for k, v in written.items())]
    write_folds(str(tmp_path / "data.npz"), tmp_path, arguments)
    (path,) = tmp_path.glob("*.mat")
    assert not path.name.endswith("TraindataRatio_0.7.mat")  # the name that others' code opens
    wanted = [make_fold(DATA, 0.3, index=k, count=3, **settings).layout for k in range(3)]
    assert [f.digest() for f in read_fold_file(path, DATA, None)[1]] == [f.digest() for f in wanted]
    if "masks" not in settings:
        assert (loadmat(path)["folds_test_index"][0, 2][0] - 1 == wanted[2].test_rows).all()
