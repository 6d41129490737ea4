"""A ridge regression as a script. lmvcat_fold.py reads its fold, and saves its scores."""

import argparse

import numpy as np
from lmvcat_fold import Fold

parser = argparse.ArgumentParser()
for path in ("data", "folds", "out"):
    parser.add_argument(f"--{path}")
parser.add_argument("--lam", type=float)
args = parser.parse_args()

fold = Fold(args.data, args.folds)


def features(part):
    """Scale each view as its training rows, and leave an absent one at zero."""
    columns = [np.ones((len(part.rows), 1))]
    for number, view in enumerate(part.views):
        seen = fold.train.views[number][fold.train.view_mask[:, number] == 1]
        scaled = (view - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-6)
        columns.append(scaled * part.view_mask[:, [number]])
    return np.hstack(columns)


x, targets = features(fold.train), (2 * fold.train.labels - 1) * fold.train.label_mask
weights = np.linalg.solve(x.T @ x + args.lam * np.eye(x.shape[1]), x.T @ targets)
fold.save(args.out, features(fold.scored) @ weights)
