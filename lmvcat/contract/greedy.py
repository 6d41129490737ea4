"""Choosing an ensemble's weights greedily, for any metric."""

from collections.abc import Callable, Sequence

import numpy as np

from lmvcat.metrics import evaluate

ROUNDS = 20
FEW_ROWS, RESAMPLES = 500, 8
_TIE = 1e-12  # sums of the same terms differ by their rounding
_BLOCK = 2**16  # scores, which then stay in the cache

Metric = str | Callable[..., float]


def ensemble_weights(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    known: np.ndarray,
    metric: Metric,
    on_progress: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Choose the members' weights. On few rows, average over resamples to follow less noise."""
    if len(labels) >= FEW_ROWS:
        return greedy_weights(scores, labels, known, metric, on_progress)
    resamples = np.random.default_rng(0).integers(len(labels), size=(RESAMPLES, len(labels)))
    weights = []
    for rows in resamples:
        drawn = [member_scores[rows] for member_scores in scores]
        weights.append(greedy_weights(drawn, labels[rows], known[rows], metric, on_progress))
    return np.mean(weights, axis=0)


def greedy_weights(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    known: np.ndarray,
    metric: Metric,
    on_progress: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Choose weights by adding the member that most helps the mean (Caruana et al., 2004).

    Members may be added again, and the best round is kept. Those that tie share the round, so their
    order does not matter. `on_progress` is called before each evaluation, and may raise.

    `on_progress` is called before each evaluation, and may raise.
    """
    precision = _Precision(labels, known) if metric == "ap" else None

    def merit(member_scores: np.ndarray) -> float:
        on_progress()
        if precision:
            return precision.of_sum(total, member_scores)
        mean = (total + member_scores) / size
        if callable(metric):
            return float(np.nan_to_num(metric(mean, labels, known)))
        return float(np.nan_to_num(evaluate(mean, labels, known, metrics=[metric])[metric]))

    counts, total = np.zeros(len(scores)), np.zeros(labels.shape)
    rounds = []
    for size in range(1, ROUNDS + 1):
        merits = np.array([merit(member_scores) for member_scores in scores])
        chosen = np.flatnonzero(merits >= merits.max() - _TIE).tolist()
        counts[chosen] += 1 / len(chosen)
        added = np.mean([scores[member] for member in chosen], axis=0)
        rounds.append((merits.max() if len(chosen) == 1 else merit(added), counts / size))
        total += added
    best = max(value for value, _ in rounds)
    return next(weights for value, weights in rounds if value >= best - _TIE)


class _Precision:
    """`evaluate`'s AP, many times on the same labels. It sorts the false labels' scores alone, and
    looks up the few true ones, since ranking all labels together takes twenty times as long."""

    def __init__(self, labels: np.ndarray, known: np.ndarray) -> None:
        true = (labels == 1) & known
        self._floor = np.where(known & ~true, np.float32(0), np.float32(-np.inf))
        self._rows, self._labels = np.nonzero(true)
        self._places = true.cumsum(axis=1)[true]  # 1, 2, ... in each row
        self._shares = 1 / (true.sum(axis=1)[self._rows] * known.any(axis=1).sum())

    def of_sum(self, total: np.ndarray, added: np.ndarray) -> float:
        (n_rows, n_labels), at = total.shape, (self._rows, self._labels)
        true_scores, step = total[at] + added[at], max(1, _BLOCK // n_labels)
        false_scores = np.empty(total.shape)
        for start in range(0, n_rows, step):
            block = slice(start, start + step)
            part = np.add(total[block], added[block], out=false_scores[block])
            part += self._floor[block]
            part.sort(axis=1)
        below = np.zeros(len(true_scores), np.int64)  # a binary search in every row at once
        for bit in reversed(range(n_labels.bit_length())):
            further = np.minimum(below + 2**bit, n_labels)
            below = np.where(false_scores[self._rows, further - 1] < true_scores, further, below)
        # Within each row, from its highest true label down. A tie puts the false ones first.
        offsets = self._rows * (n_labels + 1)
        false_above = np.sort(offsets + n_labels - below) - offsets
        return float(self._shares @ (self._places / (self._places + false_above)))
