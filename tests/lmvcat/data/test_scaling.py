import numpy as np
import pytest

from lmvcat.data.scaling import Scaler

COUNTS = np.random.default_rng(0).poisson(np.arange(12), size=(40, 12)).astype(np.float32)


def scaled(rows, scaling):
    return Scaler.fit(rows, scaling).apply(rows)


def test_z_scores_leave_a_constant_column_at_zero():
    found = scaled(COUNTS + np.float32(0.1), "zscore")
    np.testing.assert_allclose(found.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(found.std(axis=0), [0] + [1] * 11, atol=1e-6)


def test_power_follows_its_definition():
    roots = (COUNTS / COUNTS.sum(axis=1, keepdims=True)) ** 0.25
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    centred = roots - roots.mean(axis=0)
    np.testing.assert_allclose(scaled(COUNTS, "power"), centred / centred.std(), atol=1e-5)


@pytest.mark.parametrize("rows", [COUNTS - 1, COUNTS[:, :3]], ids=["negative", "narrow"])
def test_power_gives_z_scores_to_a_view_that_is_no_histogram(rows):
    assert (scaled(rows, "power") == scaled(rows, "zscore")).all()


def test_power_takes_empty_and_negative_rows_later():
    rows = np.float32([[0] * 12, [-1] * 12])
    assert np.isfinite(Scaler.fit(COUNTS, "power").apply(rows)).all()


@pytest.mark.parametrize(("rows", "scaling"), [(COUNTS, "none"), (COUNTS[:0], "power")])
def test_without_scaling_or_rows_nothing_changes(rows, scaling):
    assert (Scaler.fit(rows, scaling).apply(COUNTS) == COUNTS).all()
