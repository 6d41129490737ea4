"""A script in the field's style: it reads the two MATLAB files, and saves a score for every row."""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import loadmat

parser = argparse.ArgumentParser()
for path in ("data", "folds", "out"):
    parser.add_argument(f"--{path}", type=Path)
parser.add_argument("--lam", type=float)
args = parser.parse_args()

data, folds = loadmat(args.data), loadmat(args.folds)
present, known = folds["folds_data"][0, 0], folds["folds_label"][0, 0]
train = folds["folds_train_index"][0, 0].ravel() - 1  # the files count from 1

views = []
for view, has_view in zip(data["X"].ravel(), present.T == 1, strict=True):
    seen = view[train][has_view[train]]
    views.append((view - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-6) * has_view[:, None])
features = np.hstack([*views, np.ones((len(present), 1))])

x, targets = features[train], ((2 * data["label"] - 1) * known)[train]
weights = np.linalg.solve(x.T @ x + args.lam * np.eye(x.shape[1]), x.T @ targets)
np.save(args.out / "scores.npy", features @ weights)
