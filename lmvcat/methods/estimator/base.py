"""What the methods that learn from one table share: the table, the targets and the base class."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lmvcat.contract.method import EpochCallback, Method
from lmvcat.data.dataset import Dataset
from lmvcat.data.memory import require_memory
from lmvcat.data.scaling import Scaler, Scaling
from lmvcat.errors import InputError
from lmvcat.methods.estimator.libraries import versions_of
from lmvcat.settings import Settings

_FURTHEST = 6  # z-score; a feature that is nearly always 0 would otherwise outweigh the rest

_COPIES = 3  # the table, a label's rows of it, and the library's own


@dataclass(frozen=True)
class SideBySide:
    """The views as one matrix.

    An absent view is NaN, or else its training mean, with a column that says who has it.
    Only a view that some training rows have and others lack gets that column. One that none has
    is zeros in every row. `fit` takes `as_nan` for all views at once, or for each.
    """

    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, train: Dataset, scaling: Scaling, as_nan: np.ndarray | bool = False) -> Self:
        seen, complete = train.view_mask.any(axis=0), train.view_mask.all(axis=0)
        is_nan = np.asarray(seen & as_nan)
        arrays: dict[str, Any] = {"seen": seen, "flagged": seen & ~complete & ~is_nan}
        for number in np.flatnonzero(seen):
            rows = train.views[number][train.view_mask[:, number]]
            scaler = Scaler.fit(rows, scaling)
            view = scaler._asdict()
            view["limit"] = np.array(np.inf if scaling == "none" or scaler.rooted else _FURTHEST)
            is_raw = scaling == "none"
            view["fill"] = rows.mean(axis=0, dtype=np.float64) if is_raw else np.array(0)
            if is_nan[number]:
                view["fill"] = np.array(np.nan)
            arrays |= {f"view{number}.{name}": array for name, array in view.items()}
        return cls(arrays)

    def matrix(self, data: Dataset) -> np.ndarray:
        """Return the table in float32, rows x (features + flagged views)."""
        flags, ends = data.view_mask[:, self.arrays["flagged"]], np.cumsum([0, *data.view_dims])
        matrix = np.zeros((len(data), ends[-1] + flags.shape[1]), np.float32)
        matrix[:, ends[-1] :] = flags
        for number in np.flatnonzero(self.arrays["seen"]):
            *scaler, limit, fill = (
                self.arrays[f"view{number}.{name}"] for name in (*Scaler._fields, "limit", "fill")
            )
            part = matrix[:, ends[number] : ends[number + 1]]
            Scaler(*scaler).apply(data.views[number], out=part)
            part.clip(-float(limit), float(limit), out=part)
            part[~data.view_mask[:, number]] = fill
        return matrix


class Target(NamedTuple):
    """What one classifier learns, and from which rows."""

    labels: np.ndarray
    """The labels that it scores: one, or two classes or more."""
    rows: np.ndarray
    values: np.ndarray
    """For each of `rows`: 0 or 1 for one label, and else a place in `labels`."""


def has_whole_classes(train: Dataset) -> bool:
    """Whether every row with a known label has them all, and one class. Noise can undo that."""
    labels, known = train.known_labels()
    rows = known.any(axis=1)
    is_whole = known[rows].all() and (labels[rows].sum(axis=1) == 1).all()
    return train.task == "classes" and bool(is_whole)


def targets(train: Dataset, join_classes: bool = True) -> list[Target]:
    """List what to learn, without the labels that have one value in all their known rows."""
    (labels, known), frequency = train.known_labels(), train.label_frequencies()
    varied = np.flatnonzero((frequency > 0) & (frequency < 1))
    if join_classes and len(varied) and has_whole_classes(train):
        rows = np.flatnonzero(known.any(axis=1))
        return [Target(varied, rows, labels[np.ix_(rows, varied)].argmax(axis=1))]
    return [
        Target(np.array([j]), np.flatnonzero(known[:, j]), labels[known[:, j], j].astype(np.int64))
        for j in varied
    ]


class TableParams(Settings):
    scaling: Scaling = "zscore"
    """What is done to each view first, as for LMVCAT. z-scores are clipped at 6."""


class TableMethod(Method):
    """It learns in one go, so it has no use for validation rows."""

    reports_epochs = False
    epochs_parameter = None

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        return versions_of({"sklearn"})

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        frequency, n_features = train.label_frequencies(), sum(train.view_dims)
        if not 0 <= seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, not {seed}.")
        what = f"A table of {len(train):,} rows and {n_features:,} features"
        require_memory(4 * _COPIES * len(train) * n_features, what)
        layout = self.layout(train)
        learned = self.learn(layout.matrix(train), train, seed)
        self.arrays = layout.arrays | {"frequency": frequency} | learned
        self.remember(train)
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        return self.score(SideBySide(self.arrays).matrix(data))

    def layout(self, train: Dataset) -> SideBySide:
        return SideBySide.fit(train, self.params.scaling)

    @abstractmethod
    def learn(self, table: np.ndarray, train: Dataset, seed: int) -> dict[str, np.ndarray]:
        """Return the arrays that `score` will find in `self.arrays`, beside `frequency`."""

    @abstractmethod
    def score(self, table: np.ndarray) -> np.ndarray: ...

    def on_progress(self) -> None:
        """Let a study stop the fit between its parts."""
        if self.supervision:
            self.supervision.on_progress()


def thread_count() -> int:
    """Return the threads to use. A study sets the variable to a trial's share of the cores."""
    from joblib import cpu_count

    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or cpu_count()
