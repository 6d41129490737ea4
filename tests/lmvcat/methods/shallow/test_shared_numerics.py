import numpy as np
import pytest

import lmvcat
from lmvcat.methods.shallow.features import apply_pca, apply_shift, learn_pca, learn_shift
from lmvcat.methods.shallow.numerics import (
    LabelGroups,
    centre_targets,
    polar,
    ridge_regression,
    shrink,
    squash,
)
from tests.support import learnable_data


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "rank", "columns"), [(9, 4, 4), (3, 3, 7), (6, 2, 5), (4, 0, 3)])
def test_nuclear_steps_agree_with_the_svd(rng, rows, rank, columns):
    matrix = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    slope, norm = polar(matrix, 1e-6)
    np.testing.assert_allclose(slope, left[:, :rank] @ right[:rank], atol=1e-8)
    assert np.vdot(slope, matrix) == pytest.approx(norm) == singular.sum()
    lowered = np.maximum(singular - 1.5, 0)
    shrunk, norm = shrink(matrix, 1.5)
    np.testing.assert_allclose(shrunk, left * lowered @ right, atol=1e-8)
    assert norm == pytest.approx(lowered.sum())


def test_groups_hold_known_positives_and_one_more_holds_the_other_rows(rng):
    targets = np.array([[1, 1, -1], [1, 0, -1], [0, 1, 0], [-1, 0, -1], [0, 0, 0], [1, -1, 0]])
    groups, scores = LabelGroups(targets), rng.normal(size=(6, 3))
    expected, norms = np.zeros((6, 3)), 0
    for rows in ([0, 1, 5], [0, 2], [3, 4]):
        expected[rows] += polar(scores[rows])[0]
        norms += np.linalg.norm(scores[rows], "nuc")
    slopes, total = groups.apply(polar, scores[groups.rows], 0)
    np.testing.assert_allclose(groups.unstack(slopes), expected)
    assert total == pytest.approx(norms)


def test_pca_keeps_the_leading_directions_of_present_rows_and_fills_with_their_mean(rng):
    train = lmvcat.make_fold(learnable_data(), view_missing=0.4).train
    views = apply_pca(train, "none", learn_pca(train, "none", 2, rng), unit=False)
    has_view = train.view_mask[:, 0]
    rows, reduced = train.views[0][has_view], views.features[0][has_view]
    singular = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:2]
    np.testing.assert_allclose(reduced.std(axis=0), singular / np.linalg.norm(singular), rtol=1e-4)
    np.testing.assert_allclose(views.features[0][~has_view] - reduced.mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("scaling", "units"), [("none", 1e25), ("root", 1e-25), ("standard", [1e9, 1, 1e-9, 5])]
)
def test_the_features_units_do_not_matter(scaling, units):
    def similarities(view):
        data = lmvcat.Dataset([view])
        pca = learn_pca(data, scaling, 4, np.random.default_rng(0))
        reduced = apply_pca(data, scaling, pca, unit=True).joined()
        shifted = apply_shift(data, scaling, learn_shift(data, scaling)).joined()
        assert shifted.min() >= 0
        return reduced @ reduced.T, shifted @ shifted.T

    view = learnable_data(rows=20).views[1]
    np.testing.assert_allclose(similarities(view * np.array(units)), similarities(view), atol=1e-4)


def test_ridge_regression_recovers_weights_and_intercept(rng):
    features, weights = rng.normal(3, 1, (30, 4)), rng.normal(size=(4, 2))
    found, intercept = ridge_regression(features, features @ weights + [5, -1], 1e-9)
    np.testing.assert_allclose(np.vstack([found, intercept]), [*weights, [5, -1]], atol=1e-6)


def test_targets_are_centred_on_what_is_known():
    centred, means = centre_targets(np.array([[1, 0], [-1, 0], [-1, 0], [-1, 0], [0, 0]]))
    assert means.tolist() == [-0.5, -1]
    assert centred[:, 0].tolist() == [1.5, -0.5, -0.5, -0.5, 0]


def test_squashing_makes_no_ties_and_puts_zero_at_the_threshold():
    squashed = squash(np.array([-2000, -1000, 0, 1000, 2000], np.float32))
    assert (np.diff([0, *squashed, 1]) > 0).all()
    assert squashed[2] == 0.5
