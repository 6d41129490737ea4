"""A fold's parts for a Python script, and its scores saved in the right order.

Copy this file beside the script. It needs only NumPy and SciPy.

    fold = Fold(args.data, args.folds)
    model.fit(fold.train.views, fold.train.labels)
    fold.save(args.out, model.predict(fold.scored.views))
"""

from pathlib import Path

import numpy as np
from scipy.io import loadmat


class Part:
    """Some rows, numbered from 0. What is hidden is zeros, as are all test labels."""

    def __init__(self, rows, views, view_mask, labels, label_mask):
        self.rows = rows
        self.views = [view[rows] for view in views]
        self.view_mask = view_mask[rows]  # 1 where a row has a view
        self.labels = labels[rows]
        self.label_mask = label_mask[rows]  # 1 where a label may be trained on


class Fold:
    """It has the parts `train`, `validation` and `test`. `scored` is the last two, in one."""

    def __init__(self, data_file, folds_file):
        data, folds = loadmat(data_file), loadmat(folds_file)
        train, validation, test = (
            folds[f"folds_{part}_index"][0, 0].ravel() - 1  # the file counts from 1
            for part in ("train", "validation", "test")
        )
        view_mask, label_mask = folds["folds_data"][0, 0], folds["folds_label"][0, 0]
        self.train, self.validation, self.test, self.scored = (
            Part(rows, data["X"].ravel(), view_mask, data["label"], label_mask)
            for rows in (train, validation, test, np.concatenate([validation, test]))
        )
        self._shape = data["label"].shape

    def save(self, out, *scores):
        """Save the scores of `scored`, or those of `validation` and then those of `test`."""
        parts = [self.validation, self.test] if len(scores) == 2 else [self.scored]
        blocks = [np.asarray(block).reshape(len(block), -1) for block in scores]
        wanted = [(len(part.rows), self._shape[1]) for part in parts]
        given = [block.shape for block in blocks]
        if given != wanted:
            raise ValueError(f"Give scores of the shapes {wanted}, not {given}.")
        matrix = np.full(self._shape, np.nan)
        matrix[self.scored.rows] = np.concatenate(blocks)
        np.save(Path(out, "scores.npy"), matrix)
