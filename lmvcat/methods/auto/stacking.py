"""From the members' scores to probabilities, learned on rows that no member had seen.

Each member is calibrated, their mean is weighed by Brier score, and a second level calibrates that
mean with the help of the row's other labels. All arrays of scores are rows x labels.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.methods.shallow.numerics import log_odds, sigmoid, softplus

# A calibration's inputs are the score's log-odds beyond the label's, the label's, 1, and then what
# the other labels say. With few rows it stays near the label's frequency.
_START, _PENALTIES = np.array([0.0, 1, 0, 0]), np.array([0.3, 3, 1, 10])
_LEAST_SLOPE = 0.05  # so that a ranking is never flattened or turned round
_MARGIN, _FLOOR = 0.005, 1e-3
_SHRINKAGE = 8  # rows' worth of belief in equal weights
_LEAST_WEIGHT = 0.01
_MOST_STEPS = 30


class Stack(NamedTuple):
    odds: np.ndarray  # labels: the log-odds of each
    calibrations: np.ndarray  # members x 3
    weights: np.ndarray  # members; those that are not 0 sum to 1
    together: np.ndarray  # labels x labels: how often a row with the first has the second
    second_level: np.ndarray  # 4
    are_classes: np.ndarray  # one bool

    @classmethod
    def fit(cls, train: Dataset, bags: Sequence[np.ndarray], scores: Sequence[np.ndarray]) -> Self:
        """Fit it to each member's `scores` of the held-out rows, one bag after another."""
        every_label, every_known = train.known_labels()
        labels, known = (array[np.concatenate(bags)] for array in (every_label, every_known))
        odds = log_odds(every_label.sum(axis=0, dtype=np.float64), every_known.sum(axis=0))
        calibrations = np.array(
            [_calibration(_inputs(member_scores, odds), labels, known) for member_scores in scores]
        )
        stack = cls(
            odds,
            calibrations,
            np.zeros(len(scores)),
            _together(every_label, every_known),
            _START,
            np.array(train.task == "classes"),
        )
        errors = [(stack._calibrated(n, scores[n]) - labels)[known] for n in range(len(scores))]
        stack = stack._replace(weights=_weights(np.array(errors), len(labels)))
        mean = stack._mean(scores[n] for n in np.flatnonzero(stack.weights).tolist())
        related = []
        means = np.split(mean, np.cumsum([*map(len, bags)])[:-1])
        for bag, of_bag in zip(bags, means, strict=True):
            together = _together(np.delete(every_label, bag, 0), np.delete(every_known, bag, 0))
            related.append(stack._related(of_bag, together))
        inputs = [*_inputs(mean, odds), np.vstack(related)]
        return stack._replace(second_level=_calibration(inputs, labels, known))

    def probabilities(self, scores: Iterable[np.ndarray]) -> np.ndarray:
        """Combine the scores of the members that have weight."""
        mean = self._mean(scores)
        inputs = [*_inputs(mean, self.odds), self._related(mean, self.together)]
        return self._squashed(inputs, self.second_level)

    def _mean(self, scores: Iterable[np.ndarray]) -> np.ndarray:
        members = zip(np.flatnonzero(self.weights).tolist(), scores, strict=True)
        return np.asarray(sum(self.weights[n] * self._calibrated(n, found) for n, found in members))

    def _calibrated(self, member: int, scores: np.ndarray) -> np.ndarray:
        return self._squashed(_inputs(scores, self.odds), self.calibrations[member])

    def _squashed(self, inputs: list[np.ndarray], factors: np.ndarray) -> np.ndarray:
        terms = (term * factor for term, factor in zip(inputs, factors, strict=True))
        found = sigmoid(np.asarray(sum(terms)))
        return found / found.sum(axis=1, keepdims=True) if self.are_classes else found

    def _related(self, scores: np.ndarray, together: np.ndarray) -> np.ndarray:
        """Measure how much more the row's other labels imply each label than an average row's."""
        return np.log((_FLOOR + scores @ together) / (_FLOOR + sigmoid(self.odds) @ together))


def _inputs(scores: np.ndarray, odds: np.ndarray) -> list[np.ndarray]:
    inside = scores.astype(np.float64) * (1 - 2 * _MARGIN) + _MARGIN
    return [np.log(inside / (1 - inside)) - odds, odds, np.ones(1)]


def _together(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    shares = labels.T @ labels / (labels.T @ known.astype(np.float32) + 2)
    np.fill_diagonal(shares, 0)
    return shares


def _calibration(inputs: list[np.ndarray], labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fit one penalised logistic regression for all labels, by Newton's method (Platt, 1999)."""
    design = np.stack([np.broadcast_to(term, known.shape)[known] for term in inputs], axis=1)
    truth, start, penalties = labels[known], _START[: len(inputs)], _PENALTIES[: len(inputs)]

    def loss(factors: np.ndarray) -> float:
        logits = design @ factors
        return softplus(logits).sum() - logits @ truth + penalties @ (factors - start) ** 2 / 2

    factors, lowest = start.copy(), loss(start)
    for _ in range(_MOST_STEPS):
        chances = sigmoid(design @ factors)
        curvature = design.T * (chances * (1 - chances)) @ design + np.diag(penalties)
        step = np.linalg.solve(
            curvature, design.T @ (chances - truth) + penalties * (factors - start)
        )
        while abs(step).max() > 1e-5 and (reached := loss(factors - step)) > lowest:
            step /= 2
        if abs(step).max() <= 1e-5:
            break
        factors, lowest = factors - step, reached
    factors[0] = max(factors[0], _LEAST_SLOPE)
    return factors


def _weights(errors: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the mean with the least squared error. `errors` is members x known entries."""
    from scipy.optimize import nnls

    products = errors @ errors.T
    ridge = _SHRINKAGE * products.diagonal().mean() / n_rows + 1e-12
    # Minimising w'Pw - 2 sum(w) over w >= 0 finds the best weights, but for their scale.
    factor = np.linalg.cholesky(products + ridge * np.eye(len(errors)))
    weights = nnls(factor.T, np.linalg.solve(factor, np.ones(len(errors))))[0]
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
