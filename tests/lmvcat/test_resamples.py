import numpy as np
import pytest

from lmvcat.metrics import METRICS, evaluate, evaluate_resamples


@pytest.mark.parametrize("metric", METRICS)
def test_a_resample_scores_as_its_repeated_rows_do(metric):
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(6, size=(15, 5)) / 5, rng.random((15, 5)) < 0.25
    known = rng.random((15, 5)) < 0.7
    known[2] = known[1:, 4] = False
    draws = rng.integers(15, size=(30, 15))
    counts = np.array([np.bincount(rows, minlength=15) for rows in draws])
    wanted = [evaluate(scores[r], labels[r], known[r], metrics=[metric])[metric] for r in draws]
    assert evaluate_resamples(scores, labels, known, counts, metric) == pytest.approx(wanted)
