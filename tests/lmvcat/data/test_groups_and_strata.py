"""Groups stay whole in every split, and stratify gives each part every class."""

from unittest import mock

import numpy as np
import pytest

import lmvcat
from lmvcat import Dataset, make_fold
from lmvcat.commands.folds import write_folds
from lmvcat.data import dealing
from lmvcat.data.fold_file import read_fold_file, write_fold_file
from lmvcat.data.folds import Condition, draw_rows
from lmvcat.data.npz import save_dataset
from lmvcat.errors import InputError


def cohort(classes, groups=None, **more):
    features = np.arange(2.0 * len(classes)).reshape(-1, 2)
    return Dataset([features], np.eye(max(classes) + 1)[classes], groups=groups, **more)


def visits(**more):
    groups = np.repeat(np.arange(30), np.arange(30) % 4 + 1)
    return cohort(groups % 7 % 3, groups, **more)


def rows_of(data, split, index=0, count=5, seed=0, stratify=True):
    condition = Condition(train_ratio=0.7 if split == "random" else None)
    return draw_rows(data, condition, index, seed, split, count, stratify)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([[1], [0]], "binary"),
        ([[1, 0], [0, 1], [np.nan, 0], [np.nan, np.nan]], "classes"),
        ([[1, 0], [0, 0]], "labels"),
        ([[1, 0, 0], [1, 1, np.nan]], "labels"),
        ([[1, np.nan], [np.nan, 1]], "labels"),
    ],
)
def test_the_task_is_decided_once(labels, task):
    data = Dataset([np.ones((len(labels), 1))], labels)
    assert data.task == data.take(np.array([0])).task == task


def test_groups_enter_the_digest_but_their_names_do_not(tmp_path):
    data = cohort([0, 1, 0], ["b", "a", "b"])
    assert data.digest() == cohort([0, 1, 0], [1, 2, 1]).digest()
    assert data.digest() not in (cohort([0, 1, 0]).digest(), cohort([0, 1, 0], [1, 2, 2]).digest())
    assert data.take(np.array([1, 2])).groups == ["a", "b"]
    save_dataset(data, tmp_path / "saved.npz")
    again = lmvcat.load_dataset(tmp_path / "saved.npz")
    assert (again.groups, again.digest()) == (data.groups, data.digest())
    assert lmvcat.load_dataset(tmp_path / "saved.npz", groups=False).groups is None


@pytest.mark.parametrize("groups", [[1, 2], [1, None, 2], [1.0, np.nan, 2.0], ["a", "", "b"]])
def test_every_row_needs_a_group(groups):
    with pytest.raises(InputError, match="group"):
        cohort([0, 1, 0], groups)


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("split", ["random", "kfold", "given"])
def test_no_split_parts_a_group(split, stratify):
    data, tested = visits(test_rows=range(10)), []
    for index in range(5):
        fold = make_fold(data, index=index, split=split, stratify=stratify)
        sides = [set(part.groups) for part in (fold.train, fold.validation, fold.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == 30
        assert sorted(np.concatenate(fold.layout.parts)) == list(range(len(data)))
        assert abs(len(fold.validation) - 0.15 * len(data)) <= 4
        tested += fold.layout.test_rows.tolist()
    assert split != "kfold" or sorted(tested) == list(range(len(data)))


@pytest.mark.parametrize("kind", ["rows", "pure groups", "mixed groups"])
def test_a_class_with_enough_groups_is_in_all_training_and_test_rows(kind):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        count = int(rng.integers(2, 6))
        for split, needed in (("kfold", count), ("random", 3)):
            n_groups = [needed, needed, needed + 1, 25]
            classes = np.repeat(np.arange(4), n_groups)
            groups = np.arange(len(classes))
            if kind == "mixed groups":
                groups = np.concatenate([rng.permutation(25)[:n] for n in n_groups])
            rows = np.repeat(np.arange(len(classes)), rng.integers(1, 9, len(classes)))
            data = cohort(classes) if kind == "rows" else cohort(classes[rows], groups[rows])
            for index in range(count):
                train, _, test = rows_of(data, split, index, count, seed)
                assert data.labels[train].any(axis=0).all(), (seed, split)
                assert data.labels[test].any(axis=0).all(), (seed, split)


def test_stratified_parts_have_the_plain_sizes_and_the_classes_shares():
    data = cohort(np.repeat([0, 1, 2], [20, 60, 120]))
    counts = [data.labels[rows].sum(axis=0).tolist() for rows in rows_of(data, "random")]
    assert counts == [[14, 42, 84], [3, 9, 18], [3, 9, 18]]
    assert data.labels[rows_of(data, "kfold")[2]].sum(axis=0).tolist() == [4, 12, 24]


def test_a_rare_label_trains_when_stratified_and_is_warned_of_when_not(caplog):
    labels = np.random.default_rng(0).random((120, 4)) < [0, 0.5, 0.3, 0.3]
    labels[:2, 0] = True
    data = Dataset([np.ones((120, 1))] * 2, labels)
    for index in range(50):
        fold = make_fold(data, 0.3, 0.5, index=index, stratify=True)
        assert fold.train.labels[:, 0].sum() == fold.test.labels[:, 0].sum() == 1
    assert not caplog.text
    folds = [make_fold(data, index=index) for index in range(50)]
    n_lacking = sum(not fold.train.labels[:, 0].any() for fold in folds)
    assert caplog.text.count("no training positive for 1 label(s)") == n_lacking > 0


def test_label_missing_hides_whole_rows_of_each_class(caplog):
    data = cohort(np.arange(300) % 3)
    whole, train = (make_fold(data, label_missing=ratio).train for ratio in (0, 0.9))
    assert set(train.label_mask.sum(axis=1)) == {0, 3}
    assert train.labels.sum(axis=0).tolist() == np.ceil(whole.labels.sum(axis=0) / 10).tolist()
    assert not caplog.text


def test_masks_that_hide_single_entries_of_classes_are_warned_of(caplog):
    def hide(data, condition, rng):
        return data.view_mask, rng.random(data.labels.shape) >= condition.label_missing

    train = make_fold(cohort(np.arange(200) % 3), label_missing=0.5, masks=hide).train
    assert f"and {(~train.label_mask.any(axis=1)).mean():.0%} are left unlabelled" in caplog.text


@pytest.mark.parametrize(
    ("data", "split", "stratify", "digest"),
    [
        (visits(), "random", False, "5c8015 d7e58d9925"),
        (visits(), "random", True, "5c8015 31e9a6df8e"),
        (visits(), "kfold", False, "5c8015 c97e594667"),
        (visits(), "kfold", True, "5c8015 b95bd1a75b"),
        (visits(test_rows=range(10)), "given", True, "5c8015 1102882c63"),
        (cohort(np.arange(50) % 7 % 3), "random", True, "ef0434 3aa46b758e"),
        (cohort(np.arange(60) % 7 % 4, np.arange(60) // 3), "kfold", True, "6b1047 a94442ed6e"),
        (
            Dataset([np.ones((50, 1))], np.arange(50)[:, None] % [2, 5, 17] == 0),
            "kfold",
            True,
            "c0fb6c ceff787254",
        ),
    ],
)
def test_the_folds_never_change(data, split, stratify, digest):
    layout = make_fold(data, index=1, seed=3, split=split, stratify=stratify).layout
    assert f"{data.digest()[:6]} {layout.digest()[:10]}" == digest


def test_a_given_split_or_a_fold_file_that_parts_a_group_is_refused(tmp_path):
    with pytest.raises(InputError, match="own split parts the group '1'"):
        make_fold(visits(test_rows=[0, 1]), split="given")
    plain = make_fold(cohort(visits().labels.argmax(axis=1))).layout
    write_fold_file(tmp_path / "folds.mat", Condition(), [plain])
    with pytest.raises(InputError, match="Fold 1 parts the group"):
        read_fold_file(tmp_path / "folds.mat", visits(), None)


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="5 parts of a split cannot be made of 4 whole group"):
        make_fold(cohort(np.arange(40) % 2, np.arange(40) % 4), split="kfold")


def test_written_folds_read_back_as_they_were_drawn(tmp_path):
    save_dataset(data := visits(), tmp_path / "visits.npz")
    write_folds(str(tmp_path / "visits.npz"), tmp_path, ["folds.stratify=true"])
    _, layouts = read_fold_file(next(tmp_path.glob("*_stratified.mat")), data, None)
    drawn = [make_fold(data, index=index, stratify=True).layout for index in range(5)]
    assert [layout.digest() for layout in layouts] == [layout.digest() for layout in drawn]


@pytest.mark.parametrize(
    ("split", "digest"), [("random", "61f51d5e75f3"), ("kfold", "4f715c0cc5e1")]
)
def test_many_rare_classes_are_dealt_as_released_and_side_by_side(split, digest):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 301)
    labels = np.eye(300)[rng.choice(300, 5000, p=shares / shares.sum())]
    data = Dataset([np.ones((5000, 1))], labels, groups=rng.integers(0, 1500, 5000))
    with mock.patch.object(dealing, "_draw", wraps=dealing._draw) as draw:
        assert make_fold(data, split=split, stratify=True).layout.digest().startswith(digest)
    assert draw.call_count <= 6
