import math

import numpy as np

import lmvcat
from lmvcat.data.read_as import Feature, ReadAs
from lmvcat.importance import HeldOutFold, feature_importance, view_scores


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def held_out(predict, data, units=None):
    return HeldOutFold(predict, data, np.arange(len(data)) if units is None else units)


def planted(rows=240, dims=(1000, 1000), seed=0):
    """Two classes that differ in ten features of the first view."""
    rng = np.random.default_rng(seed)
    classes, chosen = np.arange(rows) % 2, rng.choice(dims[0], 10, replace=False)
    views = [rng.normal(size=(rows, dim)) for dim in dims]
    views[0][:, chosen] += classes[:, None]
    return lmvcat.Dataset(views, np.eye(2)[classes]), {f"column {n + 1}" for n in chosen}


def test_planted_features_come_first_and_a_view_of_noise_has_no_importance():
    data, names = planted()
    folds = []
    for test in np.split(np.arange(len(data)), 2):
        model = lmvcat.create("kernel_ridge").fit(data.take(np.setdiff1d(range(len(data)), test)))
        folds.append(held_out(model.predict_scores, data.take(test), test))
    found = feature_importance(folds)
    assert sum(feature.view == 0 and feature.name in names for feature in found[:20]) >= 8
    detected = [feature for feature in found if feature.p < 0.05]
    assert len(detected) >= 5
    assert all(feature.view == 0 and feature.name in names for feature in detected)
    signal, noise = (np.mean([view_scores(f, v, "macro_auc") for f in folds], 0) for v in (0, 1))
    assert signal[1] - signal[2] > 0.1
    assert noise[1] - noise[2] < 0.01
    assert noise[3] < 0.58


def test_the_number_of_predictions_hardly_grows_with_the_features():
    rng, calls = np.random.default_rng(0), []
    view = rng.normal(size=(30, 20_000))

    def predict(rows):
        assert not rows.label_mask.any()
        assert not rows.labels.any()
        calls.append(1)
        return sigmoid(3 * rows.views[0][:, [12_345]])

    data = lmvcat.Dataset([view], view[:, [12_345]] > 0)
    assert [feature.name for feature in feature_importance([held_out(predict, data)])] == [
        "column 12346"
    ]
    assert len(calls) < 1100
    np.testing.assert_array_equal(data.views[0], view.astype(np.float32))


def test_categories_are_one_feature_and_absent_rows_take_no_part():
    colour, present = np.arange(60) % 3, np.arange(60) < 45
    columns = [Feature(name="age"), Feature(name="colour", categories=["r", "g", "b"])]
    data = lmvcat.Dataset(
        [np.c_[np.arange(60), np.eye(3)[colour]], np.ones((60, 1))],
        np.eye(3)[colour],
        np.c_[present, np.ones(60)],
        read_as=ReadAs(features={"view_1": columns}),
    )

    def predict(rows):
        np.testing.assert_array_equal(rows.views[0][:, 1:].sum(axis=1), present)
        return rows.views[0][:, 1:]

    assert [feature.name for feature in feature_importance([held_out(predict, data)])] == ["colour"]


def test_rows_of_one_group_count_once():
    view = np.repeat(np.random.default_rng(0).normal(size=(4, 1)), 25, axis=0)
    data = lmvcat.Dataset([view], view > np.median(view))
    by_rows, by_groups = (
        feature_importance([held_out(lambda rows: sigmoid(9 * rows.views[0]), data, units)])[0].p
        for units in (None, np.arange(100) // 25)
    )
    assert by_rows < 1e-6 < 0.01 < by_groups


def test_a_view_is_scored_on_the_rows_that_can_do_without_it():
    labels, shown = np.arange(8)[:, None] % 2, []
    present = np.array([[1, 1]] * 4 + [[1, 0]] * 2 + [[0, 1]] * 2)

    def predict(rows):
        shown.append(rows.view_mask.sum(axis=0).tolist())
        return rows.views[0]

    data = lmvcat.Dataset([labels, np.ones((8, 1))], labels, present)
    assert view_scores(held_out(predict, data), 0, "macro_auc") == (4, 1, 0.5, 1)
    assert shown == [[4, 4], [0, 4], [4, 0]]
    only = view_scores(held_out(predict, lmvcat.Dataset([labels], labels)), 0, "macro_auc")
    assert (only.rows, only.together, only.alone) == (8, 1, 1)
    assert math.isnan(only.without)
