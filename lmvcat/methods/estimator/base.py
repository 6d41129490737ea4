"""What the methods that learn from one table share."""

import os
from abc import abstractmethod
from typing import Self

import numpy as np

from lmvcat.contract.method import EpochCallback, Method
from lmvcat.data.dataset import Dataset
from lmvcat.data.memory import require_memory
from lmvcat.errors import InputError
from lmvcat.methods.estimator.libraries import versions_of
from lmvcat.methods.estimator.side_by_side import SideBySide
from lmvcat.methods.estimator.targets import frequencies

_COPIES = 3  # the table, a label's rows of it, and the library's own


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
        frequency, n_features = frequencies(train), sum(train.view_dims)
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
        """What `score` will find in `self.arrays`, beside each label's `frequency`."""

    @abstractmethod
    def score(self, table: np.ndarray) -> np.ndarray: ...

    def on_progress(self) -> None:
        """Between the parts of a fit, so that a study can stop it."""
        if self.supervision:
            self.supervision.on_progress()


def thread_count() -> int:
    """A study sets the variable to a trial's share of the cores."""
    from joblib import cpu_count

    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or cpu_count()
