"""The metrics that come on request equal scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics as reference

from lmvcat.metrics import ALL_METRICS, CLASS_METRICS, METRICS, evaluate, evaluate_resamples

ON_REQUEST = [name for name in ALL_METRICS if name not in METRICS]


def case(seed):
    """One to five labels, with ties, unlabelled rows and unknown entries."""
    rng = np.random.default_rng(seed)
    n_rows, n_labels = rng.integers(6, 40), 1 + seed % 5
    classes = rng.integers(max(n_labels, 2), size=n_rows)
    labels = np.eye(max(n_labels, 2))[classes][:, -n_labels:]
    scores = rng.random(labels.shape).round(1 + 5 * (seed % 2))
    known = (rng.random(labels.shape) < rng.choice([0.7, 1])) & (rng.random((n_rows, 1)) < 0.9)
    known[0], labels[0], classes[0] = True, np.eye(n_labels)[-1], max(n_labels, 2) - 1
    return scores, labels, known, classes


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_they_equal_scikit_learns():
    for seed in range(40):
        scores, labels, known, classes = case(seed)
        is_binary = labels.shape[1] == 1
        told = known[:, 0] if is_binary else (known & (labels == 1)).any(axis=1)
        chosen = (scores[:, 0] > 0.5) * 1 if is_binary else scores.argmax(axis=1)
        pair = classes[told], chosen[told]
        columns = [(y[k], s[k]) for y, s, k in zip(labels.T, scores.T, known.T, strict=True)]
        precisions = [reference.average_precision_score(y, s) for y, s in columns if y.any()]
        wanted = {
            "accuracy": reference.accuracy_score(*pair),
            "balanced_accuracy": reference.balanced_accuracy_score(*pair),
            "class_f1": reference.f1_score(*pair, average="macro"),
            "macro_ap": np.mean(precisions),
            "one_minus_brier": 1 - reference.brier_score_loss(labels[known], scores[known]),
        }
        assert evaluate(scores, labels, known, metrics=ON_REQUEST) == pytest.approx(wanted), seed


@pytest.mark.parametrize("metric", [*ON_REQUEST, "macro_auc"])
def test_a_resample_scores_as_its_repeated_rows_do(metric):
    for seed in range(10):
        scores, labels, known, _ = case(seed)
        draws = np.random.default_rng(seed).integers(len(scores), size=(6, len(scores)))
        counts = np.array([np.bincount(rows, minlength=len(scores)) for rows in draws])
        wanted = [evaluate(scores[r], labels[r], known[r], metrics=[metric])[metric] for r in draws]
        found = evaluate_resamples(scores, labels, known, counts, metric)
        assert found == pytest.approx(wanted, nan_ok=True)


def test_the_default_stays_the_nine():
    assert len(evaluate([[0.2, 0.8]], [[0, 1]])) == 9


@pytest.mark.parametrize("labels", [[[1, 1], [0, 1]], [[0, 0], [0, 1]]])
def test_labels_that_are_no_classes_have_no_accuracy(labels):
    found = evaluate([[0.2, 0.8], [0.2, 0.8]], labels, metrics=CLASS_METRICS)
    assert np.isnan(list(found.values())).all()


def test_logits_have_no_brier_score():
    assert np.isnan(evaluate([[-2, 3]], [[0, 1]], metrics=["one_minus_brier"])["one_minus_brier"])
