from itertools import pairwise, product
from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmvcat import InputError, evaluate
from lmvcat.metrics import METRICS
from tests.support import reference_file


def test_matches_the_authors_code():
    golden = np.load(reference_file("golden/metrics.npz"))
    expected = {name: float(golden[name]) for name in METRICS}
    assert evaluate(golden["scores"], golden["labels"]) == pytest.approx(expected, abs=1e-9, rel=0)


def brute_force(scores, labels, known):
    """Each definition as a loop over the known (score, truth) entries."""

    def entries(*matrices):
        lines = zip(*(matrix.tolist() for matrix in matrices), strict=True)
        found = [[(s, y) for s, y, k in zip(*line, strict=True) if k] for line in lines]
        return [line for line in found if line]

    def pairs(line):
        return [(p, n) for (p, is_p), (n, is_n) in product(line, line) if is_p and not is_n]

    def f1(line):
        total = sum((s > 0.5) + y for s, y in line)
        return 2 * sum(s > 0.5 and y for s, y in line) / total if total else 0

    rows, columns = entries(scores, labels, known), entries(scores.T, labels.T, known.T)
    cells = [entry for row in rows for entry in row]
    ranked = [[y for _, y in sorted(row, key=lambda e: (-e[0], e[1]))] for row in rows]
    true_ranks = [[rank for rank, y in enumerate(row, 1) if y] for row in ranked]
    tops = [[y for row in ranked for y in row[:t]] for t in range(1, scores.shape[1] + 1)]
    curve = [(top.count(False), top.count(True)) for top in tops]
    area = sum((x2 - x1) * (y1 + y2) / 2 for (x1, y1), (x2, y2) in pairwise(curve))
    box = (curve[-1][0] - curve[0][0]) * curve[-1][1]
    label_aucs = [mean((p > n) + (p == n) / 2 for p, n in pairs(c)) for c in columns if pairs(c)]
    return {
        "ap": mean(mean([i / r for i, r in enumerate(ranks, 1)] or [0]) for ranks in true_ranks),
        "one_minus_rl": 1 - mean(mean([n >= p for p, n in pairs(row)] or [0]) for row in rows),
        "auc": area / box if box else np.nan,
        "one_minus_hl": mean((s > 0.5) == y for s, y in cells),
        "one_minus_oe": mean(row[0] for row in ranked),
        "one_minus_cov": 1
        - mean((max(r, default=0) - 1) / len(row) for r, row in zip(true_ranks, rows, strict=True)),
        "macro_auc": mean(label_aucs or [np.nan]),
        "macro_f1": mean(map(f1, columns)),
        "micro_f1": f1(cells),
    }


@given(
    shape=st.tuples(st.integers(1, 8), st.integers(1, 7)),
    levels=st.sampled_from([1, 4, 10**6]),
    known_share=st.sampled_from([0.5, 1]),
    seed=st.integers(0, 999),
)
def test_equals_brute_force_with_ties_and_masks(shape, levels, known_share, seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(levels + 1, size=shape) / levels
    labels, known = rng.random(shape) < 0.4, rng.random(shape) < known_share
    known[0, 0] = True
    expected = brute_force(scores, labels, known)
    assert evaluate(scores, labels, known) == pytest.approx(expected, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("labels", [[1, 0, 0, 0], [0, 0, 0, 1]])
def test_a_tie_never_favours_the_truth(labels):
    found = evaluate([[0.3] * 4], [labels])
    assert (found["ap"], found["one_minus_rl"], found["one_minus_oe"]) == (0.25, 0, 0)


def test_a_row_with_no_true_label_counts_as_zero_precision():
    found = evaluate([[0.9, 0.1], [0.9, 0.1]], [[1, 0], [0, 0]])
    assert (found["ap"], found["one_minus_rl"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.1, 0.2]], [[1]]), "same shape"),
        (([[np.nan]], [[1]]), "NaN"),
        (([[0.1]], [[-1]]), "0 or 1"),
        (([[0.1]], [[1]], [[False]]), "No label is known"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(*arguments)
