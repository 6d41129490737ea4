"""Metrics. Higher is better for all.

The usual nine are defined as in the LMVCAT authors' evaluation, and the others as in scikit-learn.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lmvcat.errors import DivergedError, InputError

_USUAL = {
    "ap": "AP",
    "one_minus_rl": "1-RL",
    "auc": "AUC",
    "one_minus_hl": "1-HL",
    "one_minus_oe": "1-OE",
    "one_minus_cov": "1-Cov",
    "macro_auc": "Macro AUC",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
}
METRIC_TITLES = _USUAL | {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "class_f1": "Class F1",
    "macro_ap": "Macro AP",
    "one_minus_brier": "1-Brier",
}
METRICS = tuple(_USUAL)
ALL_METRICS = tuple(METRIC_TITLES)
CLASS_METRICS = ("accuracy", "balanced_accuracy", "class_f1")  # they need one class a row
RANKING_METRICS = ("ap", "one_minus_rl", "auc")  # the paper's three, cheap enough for every epoch
AMONG_LABELS = (*RANKING_METRICS, "one_minus_oe", "one_minus_cov")  # they rank each row's labels
_DIRECT = (*RANKING_METRICS, "macro_auc")  # scored every epoch, so they have a quicker form


def default_metric(n_labels: int) -> str:
    """Return the metric that tells models apart. One label has one ranking, whatever its score."""
    return "macro_auc" if n_labels == 1 else "ap"


def epoch_metrics(n_labels: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*RANKING_METRICS, default_metric(n_labels)]))


class _NonFiniteScores(InputError, DivergedError):
    """Bad input to `evaluate`; inside a method's `fit`, the sign that it has diverged."""


def evaluate(
    scores: ArrayLike,
    labels: ArrayLike,
    label_mask: ArrayLike | None = None,
    *,
    metrics: Sequence[str] = METRICS,
) -> dict[str, float]:
    """Score predictions (rows x labels) against 0/1 labels.

    With `label_mask` (true = known), only known entries are ranked and counted. A metric that the
    labels leave undefined, such as an AUC with one class, is NaN.

    `accuracy`, `balanced_accuracy`, `class_f1`, `macro_ap` and `one_minus_brier` come on request.
    The first three take a row's highest score as its class, or cut a single label at 0.5, and
    count the rows whose class is known.
    """
    if unknown := [name for name in metrics if name not in ALL_METRICS]:
        raise InputError(f"Unknown metric '{unknown[0]}'. Choose from {', '.join(ALL_METRICS)}.")
    scorer = _Scorer(*_checked(scores, labels, label_mask))
    once = _Resampler(scorer, np.ones((1, len(scorer.scores))))
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            name: float(getattr(scorer, name)() if name in _DIRECT else getattr(once, name)()[0])
            for name in metrics
        }


def evaluate_hits(hits: np.ndarray, known: np.ndarray) -> dict[str, float]:
    """Compute the ranking metrics of labels that are already sorted, as `_Scorer.hits` has them."""
    rows = known.any(axis=1)
    scorer = _Scorer(hits[rows], hits[rows], known[rows])  # they read no score
    scorer.hits = scorer.true
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: float(getattr(scorer, name)()) for name in RANKING_METRICS}


def evaluate_resamples(
    scores: ArrayLike, labels: ArrayLike, label_mask: ArrayLike, counts: np.ndarray, metric: str
) -> np.ndarray:
    """Score many resamples. `counts` is resamples x rows: how often each row is drawn."""
    scorer = _Scorer(*_checked(scores, labels, label_mask))
    counts = counts[:, np.asarray(label_mask, bool).any(axis=1)].astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        return getattr(_Resampler(scorer, counts), metric)()


def label_aucs(scores: np.ndarray, true: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each label's AUC, or NaN for a label with one value. A tie counts half."""
    areas = np.full(scores.shape[1], np.nan)
    for label, (column, is_true, is_false) in enumerate(
        zip(scores.T, true.T, (known & ~true).T, strict=True)
    ):
        positives, negatives = column[is_true], np.sort(column[is_false])
        if pairs := len(positives) * len(negatives):
            beaten = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
            areas[label] = beaten.sum() / (2 * pairs)
    return areas


def _checked(
    scores: ArrayLike, labels: ArrayLike, label_mask: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scores, labels = np.asarray(scores, dtype=np.float64), np.asarray(labels)
    known = np.ones(labels.shape, bool) if label_mask is None else np.asarray(label_mask, bool)
    if scores.ndim != 2 or not scores.shape == labels.shape == known.shape:
        raise InputError(
            f"scores {scores.shape}, labels {labels.shape} and label_mask {known.shape} "
            "must all have the same shape, rows x labels."
        )
    if not np.isfinite(scores).all():
        raise _NonFiniteScores("The scores hold NaN or infinity, so they cannot be ranked.")
    if (known & (labels != 0) & (labels != 1)).any():
        raise InputError("Labels must be 0 or 1. Mark unknown ones with label_mask.")
    rows = known.any(axis=1)
    if not rows.any():
        raise InputError("No label is known, so there is nothing to score.")
    return scores[rows], ((labels == 1) & known)[rows], known[rows]


class _Scorer:
    """Ranks each row's labels, and scores the `_DIRECT` metrics. Arrays are rows x labels."""

    def __init__(self, scores: np.ndarray, true: np.ndarray, known: np.ndarray) -> None:
        self.scores, self.true, self.known = scores, true, known
        self.n_known = known.sum(axis=1)  # rows
        self.n_true = true.sum(axis=1)  # rows
        self.ranks = np.arange(1, scores.shape[1] + 1)  # labels

    @cached_property
    def hits(self) -> np.ndarray:
        """Whether each rank holds a true label. Ties put false ones first; unknown ones go last."""
        order = np.lexsort((self.true, np.where(self.known, -self.scores, np.inf)), axis=1)
        return np.take_along_axis(self.true, order, axis=1)

    @cached_property
    def hits_so_far(self) -> np.ndarray:
        return self.hits.cumsum(axis=1)

    @cached_property
    def found(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each true label: its row, its rank, and the true labels up to that rank."""
        rows, columns = np.divmod(np.flatnonzero(self.hits), len(self.ranks))
        before_row = self.n_true.cumsum() - self.n_true
        return rows, columns + 1, np.arange(1, len(rows) + 1) - before_row[rows]

    @cached_property
    def predicted(self) -> np.ndarray:
        return (self.scores > 0.5) & self.known

    @cached_property
    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's true and its chosen class, rows x classes. Neither, if it has no truth."""
        if self.scores.shape[1] == 1:
            return np.hstack([~self.true, self.true]), np.hstack([~self.predicted, self.predicted])
        is_blank = (self.n_true == 0) & self.known.all(axis=1)
        are_classes = self.n_true.max() <= 1 and not is_blank.any()
        counted = (self.n_true[:, None] == 1) & are_classes
        chosen = self.scores.argmax(axis=1)[:, None] == self.ranks - 1
        return self.true & counted, chosen & counted

    def row_precisions(self) -> np.ndarray:
        rows, ranks, so_far = self.found
        precisions = np.zeros(self.hits.shape)
        precisions[rows, ranks - 1] = so_far / ranks
        return precisions.sum(axis=1) / np.maximum(self.n_true, 1)

    def row_ranking_losses(self) -> np.ndarray:
        rows, ranks, so_far = self.found
        misordered = np.bincount(rows, ranks - so_far, len(self.hits))
        pairs = self.n_true * (self.n_known - self.n_true)
        return misordered / np.maximum(pairs, 1)

    def row_coverages(self) -> np.ndarray:
        worst_rank = (self.hits * self.ranks).max(axis=1)
        return (worst_rank - 1) / self.n_known

    def ap(self) -> float:
        return self.row_precisions().mean()

    def one_minus_rl(self) -> float:
        return 1 - self.row_ranking_losses().mean()

    def auc(self) -> float:
        """Return the area under the curve of predicting each row's top 1, 2, ... labels."""
        size = len(self.ranks) + 1
        true_positives = np.bincount(self.found[1], minlength=size)[1:].cumsum()
        rows_that_reach = len(self.hits) - np.bincount(self.n_known, minlength=size)[:-1].cumsum()
        false_positives = rows_that_reach.cumsum() - true_positives
        span = false_positives[-1] - false_positives[0]
        if span == 0 or true_positives[-1] == 0:
            return np.nan
        return np.trapezoid(true_positives / true_positives[-1], false_positives) / span

    def macro_auc(self) -> float:
        areas = label_aucs(self.scores, self.true, self.known)
        return areas[np.isfinite(areas)].mean() if np.isfinite(areas).any() else np.nan


class _Resampler:
    """Every metric, with each row counted as often as it is drawn, so no row is ranked twice."""

    def __init__(self, rows: _Scorer, counts: np.ndarray) -> None:
        self.rows, self.counts = rows, counts

    def ap(self) -> np.ndarray:
        return self._mean(self.rows.row_precisions())

    def one_minus_rl(self) -> np.ndarray:
        return 1 - self._mean(self.rows.row_ranking_losses())

    def auc(self) -> np.ndarray:
        true = self.counts @ self.rows.hits_so_far
        false = self.counts @ np.minimum(self.rows.ranks, self.rows.n_known[:, None]) - true
        return np.trapezoid(true / true[:, -1:], false) / (false[:, -1] - false[:, 0])

    def one_minus_oe(self) -> np.ndarray:
        return self._mean(self.rows.hits[:, 0])

    def one_minus_cov(self) -> np.ndarray:
        return 1 - self._mean(self.rows.row_coverages())

    def one_minus_hl(self) -> np.ndarray:
        wrong = (self.rows.predicted != self.rows.true).sum(axis=1)
        return 1 - (self.counts @ wrong) / (self.counts @ self.rows.n_known)

    def macro_auc(self) -> np.ndarray:
        areas = []
        for positives, higher, tied, n_negatives in self._steps():
            beaten = n_negatives - higher - tied / 2
            areas.append((positives * beaten).sum(axis=0) / (positives.sum(axis=0) * n_negatives))
        return self._mean_of_defined(areas)

    def macro_ap(self) -> np.ndarray:
        areas = []
        for positives, higher, tied, _ in self._steps():
            found = positives.cumsum(axis=0)
            precisions = found / np.maximum(found + higher + tied, 1)
            areas.append((positives * precisions).sum(axis=0) / found[-1])
        return self._mean_of_defined(areas)

    def _steps(self) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each label's counts at the scores that its positives have, from the highest.

        They are the positives, the negatives above and the negatives at each score (steps x
        resamples), and then all negatives.

        Rows are summed between the steps first, since most labels have few positives.
        """
        from scipy.sparse import csr_array

        by_row = np.ascontiguousarray(self.counts.T, np.float32)  # whole numbers stay exact
        columns = (-self.rows.scores.T, self.rows.true.T, self.rows.known.T)
        for scores, true, known in zip(*columns, strict=True):
            steps = np.unique(scores[true])
            if not len(steps):
                continue
            rows, scores = np.flatnonzero(known), scores[known]
            # Three bins a step: the negatives before it, those at it, and its positives.
            step = steps.searchsorted(scores)
            bins = 3 * step + (steps.searchsorted(scores, "right") > step) + true[known]
            shape = 3 * len(steps) + 1, len(by_row)
            sums = csr_array((np.ones(len(rows), np.float32), (bins, rows)), shape) @ by_row
            before, tied, positives = (sums[n:-1:3].astype(np.float64) for n in range(3))
            reached = (before + tied).cumsum(axis=0)
            yield positives, reached - tied, tied, reached[-1] + sums[-1]

    def accuracy(self) -> np.ndarray:
        hits, true, _ = self._class_counts()
        return hits.sum(axis=1) / true.sum(axis=1)

    def balanced_accuracy(self) -> np.ndarray:
        hits, true, _ = self._class_counts()
        return self._mean_of_defined((hits / true).T)

    def class_f1(self) -> np.ndarray:
        hits, true, chosen = self._class_counts()
        return self._mean_of_defined((2 * hits / (true + chosen)).T)

    def _class_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        true, chosen = self.rows.classes
        return self.counts @ (true & chosen), self.counts @ true, self.counts @ chosen

    def one_minus_brier(self) -> np.ndarray:
        """Return 1 - Brier score, or NaN for scores that are no probabilities."""
        rows = self.rows
        errors = np.where((rows.scores < 0) | (rows.scores > 1), np.nan, rows.scores - rows.true)
        return 1 - self._mean((errors**2).sum(axis=1, where=rows.known)) / self._mean(rows.n_known)

    def macro_f1(self) -> np.ndarray:
        hits, total = self._f1_parts()
        n_labels = (self.counts @ self.rows.known > 0).sum(axis=1)
        return (2 * hits / np.maximum(total, 1)).sum(axis=1) / n_labels

    def micro_f1(self) -> np.ndarray:
        hits, total = self._f1_parts()
        return 2 * hits.sum(axis=1) / np.maximum(total.sum(axis=1), 1)

    def _f1_parts(self) -> tuple[np.ndarray, np.ndarray]:
        predicted, true = self.rows.predicted, self.rows.true
        return self.counts @ (predicted & true), self.counts @ predicted + self.counts @ true

    def _mean_of_defined(self, by_label: ArrayLike) -> np.ndarray:
        values = np.reshape(by_label, (-1, len(self.counts)))
        return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return self.counts @ values / self.counts.sum(axis=1)
