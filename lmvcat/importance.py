"""What trained models lose without a view, or with a feature shuffled. Any model will do."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.metrics import evaluate

TOP = 30  # the features that are returned
MAX_ROWS = 2000  # of all folds together, for the features
SHUFFLES = 5  # of a finalist, in each fold
_FIRST_BLOCKS = 256
_KEPT = 40  # the blocks that a round splits, and the finalists


@dataclass(frozen=True)
class HeldOutFold:
    """A model, and rows that it has not seen."""

    predict: Callable[[Dataset], np.ndarray]
    rows: Dataset
    units: np.ndarray
    """Each row's group, or else its number in the whole data."""

    def scores(self, rows: Dataset) -> np.ndarray:
        blind = copy.copy(rows)
        blind.views = [view.view() for view in rows.views]
        for view in blind.views:
            view.flags.writeable = False
        blind.labels = np.zeros((len(rows), rows.n_labels), np.float32)
        blind.label_mask = np.zeros(blind.labels.shape, bool)
        return np.array(self.predict(blind), np.float64)


class ViewScores(NamedTuple):
    """All three are of the same rows. One that is undefined is NaN."""

    rows: int
    together: float
    without: float
    alone: float


class FeatureImportance(NamedTuple):
    view: int
    name: str
    rises: list[float]
    """Of each fold's Brier score, as a share of the folds' mean score with nothing shuffled."""
    p: float
    """For no rise, with Bonferroni's correction over all features."""


class _Block(NamedTuple):
    """Neighbouring features of one view."""

    view: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def split(self, size: int) -> Iterator["_Block"]:
        for start in range(self.start, self.stop, size):
            yield _Block(self.view, start, min(start + size, self.stop))


def view_scores(fold: HeldOutFold, view: int, metric: str) -> ViewScores:
    """Score a model with, without and on only this view, on the rows that also have another."""
    data = fold.rows
    has_it = data.view_mask[:, view] & data.known_labels()[1].any(axis=1)
    has_more = has_it & (data.view_mask.sum(axis=1) > 1)
    rows = np.flatnonzero(has_more if has_more.any() else has_it)
    is_it = np.arange(len(data.views)) == view

    def score(shown: np.ndarray) -> float:
        if not len(rows) or not (data.view_mask[rows] & shown).any():
            return math.nan
        part = data.take(rows, shown)
        return evaluate(fold.scores(part), *part.known_labels(), metrics=[metric])[metric]

    return ViewScores(len(rows), score(is_it | ~is_it), score(~is_it), score(is_it))


def feature_columns(data: Dataset) -> list[tuple[list[str], np.ndarray]]:
    """Return each view's features by name, and their borders. A column of categories is one."""
    found = []
    for view, dim in zip(data.view_names, data.view_dims, strict=True):
        features = data.read_as.features.get(view, [])
        borders = np.cumsum([0, *(feature.width for feature in features)])
        if borders[-1] == dim:
            found.append(([feature.name for feature in features], borders))
        else:
            found.append(([f"column {n}" for n in range(1, dim + 1)], np.arange(dim + 1)))
    return found


def feature_importance(folds: Sequence[HeldOutFold], seed: int = 0) -> list[FeatureImportance]:
    """Return the features whose shuffling most raises the Brier score, with the largest rise first.

    A rank or a count moves in steps, which are coarser than one feature in thousands. Blocks of
    features are shuffled first, and those that matter most are halved until single ones are left,
    so the number of predictions grows only with the logarithm of the features.
    """
    rng, columns = np.random.default_rng(seed), feature_columns(folds[0].rows)
    borders = [border for _, border in columns]
    shufflers = [_Shuffler(fold, borders, MAX_ROWS // len(folds), rng) for fold in folds]
    views = [_Block(view, 0, len(names)) for view, (names, _) in enumerate(columns)]
    total = sum(view.size for view in views)
    finalists = _finalists(shufflers, views, math.ceil(total / _FIRST_BLOCKS))
    loss = np.mean([shuffler.losses.sum() for shuffler in shufflers]) or 1.0
    units = np.concatenate([shuffler.units for shuffler in shufflers])
    units = np.unique(units, return_inverse=True)[1]
    found = []
    for block in finalists:
        rises = [
            np.mean([shuffler.rises(block) for _ in range(SHUFFLES)], axis=0)
            for shuffler in shufflers
        ]
        p = min(1.0, total * _p_of_no_rise(np.bincount(units, np.concatenate(rises))))
        by_fold = [float(rise.sum() / loss) for rise in rises]
        if any(by_fold):  # else no model reads it
            name = columns[block.view][0][block.start]
            found.append(FeatureImportance(block.view, name, by_fold, p))
    return sorted(found, key=lambda feature: -sum(feature.rises))[:TOP]


def _finalists(shufflers: list["_Shuffler"], views: list[_Block], size: int) -> list[_Block]:
    blocks = [block for view in views for block in view.split(size)]
    singles: dict[_Block, float] = {}
    while blocks:
        rises = {
            block: sum(shuffler.rises(block).sum() for shuffler in shufflers) for block in blocks
        }
        singles |= {block: rises.pop(block) for block in blocks if block.size == 1}
        blocks = [half for block in _best(rises) for half in block.split(math.ceil(block.size / 2))]
    return _best(singles)


def _best(rises: dict[_Block, float]) -> list[_Block]:
    return sorted(rises, key=rises.__getitem__, reverse=True)[:_KEPT]


def _p_of_no_rise(by_unit: np.ndarray) -> float:
    """Return the p of Student's test. Rows of one group, or a row in several folds, count once.

    The tail is doubled, since folds share rows: a chance link of either sign is learned in one and
    raises the score in another.
    """
    from scipy.special import stdtr

    spread = by_unit.std(ddof=1) if len(by_unit) > 1 else 0
    if not spread:
        return 1.0
    return 2 * float(stdtr(len(by_unit) - 1, -by_unit.mean() / spread * math.sqrt(len(by_unit))))


class _Shuffler:
    """Shuffles features among those of one fold's rows that have their view."""

    def __init__(
        self, fold: HeldOutFold, borders: list[np.ndarray], most: int, rng: np.random.Generator
    ) -> None:
        labelled = np.flatnonzero(fold.rows.known_labels()[1].any(axis=1))
        rows = np.sort(rng.permutation(labelled)[: max(most, 2)])
        self._fold, self._borders, self._rng = fold, borders, rng
        self._data, self.units = fold.rows.take(rows), fold.units[rows]
        self._labels, self._known = self._data.known_labels()
        self.losses = self._losses()

    def rises(self, block: _Block) -> np.ndarray:
        """Return each row's part of the rise in the Brier score."""
        rows = np.flatnonzero(self._data.view_mask[:, block.view])
        columns = slice(*self._borders[block.view][[block.start, block.stop]])
        gaps = self._data.gaps
        arrays = [self._data.views[block.view], *([gaps[block.view]] if block.view in gaps else [])]
        before, order = [table[rows, columns] for table in arrays], self._rng.permutation(len(rows))
        if np.array_equal(before[0], before[0][order]):
            return np.zeros_like(self.losses)
        for array, values in zip(arrays, before, strict=True):
            array[rows, columns] = values[order]
        losses = self._losses()
        for array, values in zip(arrays, before, strict=True):
            array[rows, columns] = values
        return losses - self.losses

    def _losses(self) -> np.ndarray:
        errors = (self._fold.scores(self._data) - self._labels) ** 2
        return errors.sum(axis=1, where=self._known) / self._known.sum()
