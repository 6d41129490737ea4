import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lmvcat
from lmvcat.data.folds import Condition, draw_layout
from tests.support import learnable_data


def blank_data(present, n_labels=1):
    views = [np.ones((len(present), 1))] * present.shape[1]
    return lmvcat.Dataset(views, np.ones((len(present), n_labels)), present)


@pytest.mark.parametrize(
    ("rows", "ratio", "sizes"),
    [
        (4999, 0.7, (3500, 750, 749)),
        (100, 0.07, (7, 47, 46)),
        (10, 0.7, (7, 2, 1)),
        (3, 0.1, (1, 1, 1)),
    ],
)
def test_the_split_has_exact_sizes_and_uses_each_row_once(rows, ratio, sizes):
    layout = draw_layout(blank_data(np.ones((rows, 1), bool)), Condition(0, 0, ratio), 0, 0)
    parts = (layout.train_rows, layout.validation_rows, layout.test_rows)
    assert tuple(map(len, parts)) == sizes
    assert sorted(np.concatenate(parts)) == list(range(rows))


@pytest.mark.parametrize("n_views", [2, 3, 6, 7])
@pytest.mark.parametrize("rows", [7, 100, 211])
def test_every_feasible_view_ratio_is_met_exactly(rows, n_views):
    data, limit = blank_data(np.ones((rows, n_views), bool)), Fraction(n_views - 1, n_views)
    for ratio in [limit, *(Fraction(n, 100) for n in range(1, 100, 2) if Fraction(n, 100) < limit)]:
        mask = draw_layout(data, Condition(float(ratio)), 0, 0).view_mask
        assert (~mask).sum(axis=0).tolist() == [math.floor(rows * ratio)] * n_views
        assert mask.any(axis=1).all()
    with pytest.raises(lmvcat.InputError, match=f"from 0 to {str(float(limit))[:6]}"):
        draw_layout(data, Condition(float(limit) + 0.001), 0, 0)


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(1, 70))
def test_with_gaps_of_its_own_a_ratio_is_met_exactly_or_is_infeasible(seed, n_views, percent):
    rng = np.random.default_rng(seed)
    present = rng.random((20, n_views)) < rng.uniform(0.2, 1, n_views)
    present[~present.any(axis=1), 0] = True
    quota = present.sum(axis=0) - present.sum(axis=0) * percent // 100
    # Hall's condition: no set of views has more rows that depend on it than it may keep.
    subsets = (list(s) for size in range(n_views) for s in combinations(range(n_views), size + 1))
    feasible = all((~np.delete(present, s, 1).any(axis=1)).sum() <= quota[s].sum() for s in subsets)
    feasible &= percent * present.sum() <= 100 * (present.sum() - 20)
    if not feasible:
        with pytest.raises(lmvcat.InputError, match="keep one view"):
            draw_layout(blank_data(present), Condition(percent / 100), 0, seed)
        return
    mask = draw_layout(blank_data(present), Condition(percent / 100), 0, seed).view_mask
    assert mask.sum(axis=0).tolist() == quota.tolist()
    assert mask.any(axis=1).all()
    assert not (mask & ~present).any()


@given(st.integers(0, 2**32), st.integers(0, 99), st.sampled_from([0, 0.3]))
def test_each_label_keeps_its_share_of_known_positives_and_negatives(seed, percent, gaps):
    rng = np.random.default_rng(seed)
    labels, known = rng.random((150, 4)) < [0.01, 0.2, 0.5, 1], rng.random((150, 4)) >= gaps
    data = lmvcat.Dataset([np.ones((150, 1))], labels, label_mask=known)
    layout = draw_layout(data, Condition(0, percent / 100), 0, seed)
    train, held_out = layout.train_rows, np.r_[layout.validation_rows, layout.test_rows]
    for group in (labels, ~labels):
        expected = -(-(group & known)[train].sum(axis=0) * (100 - percent) // 100)
        assert (group & layout.label_mask)[train].sum(axis=0).tolist() == expected.tolist()
    assert not (layout.label_mask & ~known).any()
    np.testing.assert_array_equal(layout.label_mask[held_out], known[held_out])


def test_conditions_are_paired_and_folds_differ():
    data = learnable_data()
    first = draw_layout(data, Condition(0.5, 0.5), 1, 2)
    fewer_labels = draw_layout(data, Condition(0.5, 0.7), 1, 2)
    all_views = draw_layout(data, Condition(0, 0.5), 1, 2)
    np.testing.assert_array_equal(first.test_rows, fewer_labels.test_rows)
    np.testing.assert_array_equal(first.test_rows, all_views.test_rows)
    np.testing.assert_array_equal(first.view_mask, fewer_labels.view_mask)
    np.testing.assert_array_equal(first.label_mask, all_views.label_mask)
    assert not (fewer_labels.label_mask & ~first.label_mask).any()
    pairs = [(1, 2), (2, 1), (1, 3), (0, 2), (0, 0), (1, 0), (0, 1)]
    assert len({draw_layout(data, Condition(0.5, 0.5), *pair).digest() for pair in pairs}) == 7


def test_a_released_fold_never_changes():
    layout = draw_layout(blank_data(np.ones((50, 4), bool), 3), Condition(0.7, 0.5), 1, 2)
    assert layout.digest()[:16] == "613a9262e5638a22"


def test_a_fold_holds_nothing_that_is_hidden():
    data = learnable_data()
    fold = lmvcat.make_fold(data, view_missing=0.5, label_missing=0.5)
    for part, rows in [(fold.train, fold.layout.train_rows), (fold.test, fold.layout.test_rows)]:
        np.testing.assert_array_equal(part.labels, data.labels[rows] * part.label_mask)
        np.testing.assert_array_equal(part.views[1], data.views[1][rows] * part.view_mask[:, [1]])
        assert not part.view_mask.all()
    assert not fold.train.label_mask.all()
    assert fold.validation.label_mask.all()


def test_with_no_ratio_asked_for_nothing_is_added_to_the_gaps():
    gappy = lmvcat.make_fold(learnable_data(), view_missing=0.4, label_missing=0.4).train
    layout = lmvcat.make_fold(gappy).layout
    np.testing.assert_array_equal(layout.view_mask, gappy.view_mask)
    np.testing.assert_array_equal(layout.label_mask, gappy.label_mask)


@pytest.mark.parametrize(
    "bad",
    [
        {"view_missing": -0.1},
        {"view_missing": math.nan},
        {"label_missing": 1},
        {"train_ratio": 0},
        {"train_ratio": 0.999},
        {"index": -1},
        {"seed": -1},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(lmvcat.InputError, match=next(iter(bad))):
        lmvcat.make_fold(learnable_data(), **bad)
