"""The label-frequency baseline."""

from typing import Self

import numpy as np

from lmvcat.contract.method import EpochCallback, Method
from lmvcat.data.dataset import Dataset


class Prior(Method):
    """Scores every row with each label's frequency among the known training labels."""

    registered_name = "prior"
    holds_training_data = False

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        self.remember(train)
        self.arrays = {"frequency": train.label_frequencies()}
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        return np.tile(self.arrays["frequency"], (len(data), 1))
