import re
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import lmvcat
from tests.support import learnable_data

FOLD = lmvcat.make_fold(learnable_data(rows=200), view_missing=0.3, label_missing=0.4)


def plain_kernel(data, train, gamma):
    total = np.zeros((len(data), len(train)))
    for number, (view, seen) in enumerate(zip(data.views, train.views, strict=True)):
        has, had = data.view_mask[:, number], train.view_mask[:, number]
        among = cdist(seen[had], seen[had], "sqeuclidean")
        own = np.exp(-gamma * among / among.mean())
        new = np.exp(-gamma * cdist(view[has], seen[had], "sqeuclidean") / among.mean())
        total[np.ix_(has, had)] += new - new.mean(1, keepdims=True) - own.mean(0) + own.mean()
    return total / np.sqrt(np.outer(data.view_mask.sum(1), train.view_mask.sum(1)))


def plain_scores(train, test, gamma, ridge, second_ridge):
    """Each step as a formula, with a regression of its own for each label."""
    known, eye = train.label_mask, np.eye(len(train))
    kernel, mean = plain_kernel(train, train, gamma), train.labels.sum(0) / known.sum(0)
    centred = known * (train.labels - mean)
    targets, inverse = centred / known.mean(0), np.linalg.inv(kernel + ridge * eye)
    left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
    filled = centred.copy()
    for label, rows in enumerate(known.T):
        x = np.c_[np.delete(centred, label, 1), left_out]
        gram = x[rows].T @ x[rows] + 10 * np.eye(x.shape[1])
        missed = x @ np.linalg.solve(gram, x[rows].T @ (centred - left_out)[rows, label])
        guesses = (mean[label] + left_out[:, label] + missed).clip(0, 1)
        filled[~rows, label] = guesses[~rows] - mean[label]
    weights = inverse @ targets, np.linalg.solve(kernel + second_ridge * ridge * eye, filled)
    return [mean + plain_kernel(test, train, gamma) @ w for w in weights]


@pytest.mark.parametrize("epochs", [1, 2])
def test_it_follows_the_formulas_and_keeps_the_order_beyond_0_and_1(epochs):
    params = {"gamma": 1.5, "ridge": 0.4, "second_ridge": 0.3}
    expected = plain_scores(FOLD.train, FOLD.test, **params)[epochs - 1]
    model = lmvcat.create("kernel_ridge", scaling="none", epochs=epochs, **params).fit(FOLD.train)
    scores, is_inside = model.predict_scores(FOLD.test), abs(expected - 0.5) < 0.35
    np.testing.assert_allclose(scores[is_inside], expected[is_inside], atol=2e-4)
    assert (expected < 0).any()
    assert (scores.argsort() == expected.argsort()).all()


def test_more_labels_than_rows_follow_the_formulas_too():
    fold = lmvcat.make_fold(learnable_data(50, (6, 4), 40), view_missing=0.3, label_missing=0.4)
    params = {"gamma": 1.5, "ridge": 0.4, "second_ridge": 0.3}
    expected = plain_scores(fold.train, fold.test, **params)[1]
    model = lmvcat.create("kernel_ridge", scaling="none", **params).fit(fold.train)
    scores, is_inside = model.predict_scores(fold.test), abs(expected - 0.5) < 0.35
    np.testing.assert_allclose(scores[is_inside], expected[is_inside], atol=2e-4)


@pytest.mark.parametrize("scaling", ["power", "zscore", "none"])
def test_a_wide_view_is_copied_once_and_its_blocks_change_no_score(scaling, monkeypatch):
    data = learnable_data(100, (10_000, 4))
    data.views[0] = np.abs(data.views[0])
    whole = lmvcat.create("kernel_ridge", scaling=scaling).fit(data).predict_scores(data)
    monkeypatch.setattr("lmvcat.data.scaling.BLOCK_CELLS", 70_000)
    tracemalloc.start()
    model = lmvcat.create("kernel_ridge", scaling=scaling).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * data.views[0].nbytes
    np.testing.assert_allclose(model.predict_scores(data), whole, atol=1e-4)


def test_landmarks_approach_the_exact_scores():
    def scores(landmarks):
        model = lmvcat.create("kernel_ridge", landmarks=landmarks).fit(FOLD.train)
        assert len(model.arrays["weights"]) == landmarks
        return model.predict_scores(FOLD.test)

    exact = scores(len(FOLD.train))
    few, nearly_all = (abs(scores(n) - exact).mean() for n in (30, len(FOLD.train) - 1))
    assert nearly_all < 0.01 < few


def test_a_kernel_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("lmvcat.data.memory.free_bytes", lambda: 1000)
    with pytest.raises(lmvcat.InputError, match="`landmarks` would need"):
        lmvcat.create("kernel_ridge").fit(FOLD.train)


@pytest.mark.parametrize(
    ("shape", "fix"),
    [((150, (4000, 20), 5), "Fewer would not do"), ((600, (6, 4), 5), r"at most (\d+) landmarks")],
)
def test_memory_is_counted_as_it_is_held_and_the_advice_works(shape, fix, monkeypatch):
    data = learnable_data(*shape)
    data.views[0] = np.abs(data.views[0])

    def peak(**params):
        tracemalloc.start()
        try:
            lmvcat.create("kernel_ridge", **params).fit(data)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    lmvcat.create("kernel_ridge").fit(FOLD.train)  # its imports are not the fit's
    held = peak()
    monkeypatch.setattr("lmvcat.data.memory.free_bytes", lambda: 1.5 * held)
    peak()
    monkeypatch.setattr("lmvcat.data.memory.free_bytes", lambda: 0.7 * held)
    with pytest.raises(lmvcat.InputError, match=fix) as refusal:
        peak()
    for landmarks in re.search(fix, str(refusal.value)).groups():
        assert peak(landmarks=int(landmarks)) < 0.7 * held
