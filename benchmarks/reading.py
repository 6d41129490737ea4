"""How the time and memory of reading grow from 10,000 to 100,000 rows, in each newer format."""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from openpyxl import Workbook
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import lmvcat
from benchmarks.harness import Row, median_seconds, report
from lmvcat.data.fold_file import read_fold_file

LIMIT = 12
SIZES = (10_000, 100_000)
Read = Callable[[], object]


def npy(folder: Path, view: np.ndarray, labels: np.ndarray) -> Read:
    np.save(folder / "view.npy", view)
    np.save(folder / "labels.npy", labels)
    return partial(lmvcat.load_dataset, folder)


def xlsx(folder: Path, view: np.ndarray, labels: np.ndarray) -> Read:
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["x_1", "x_2", "x_3", "label"])  # narrow, since openpyxl is slow to write
    for row in np.c_[view[:, :3], labels[:, 0]].tolist():
        sheet.append(row)
    book.save(folder / "data.xlsx")
    return partial(lmvcat.load_dataset, folder)


def libsvm(folder: Path, view: np.ndarray, labels: np.ndarray) -> Read:
    dump_svmlight_file(view[:, :8], labels, str(folder / "data.svm"), multilabel=True)
    return partial(lmvcat.load_dataset, folder)


def vecs(folder: Path, view: np.ndarray, labels: np.ndarray) -> Read:
    words = view.astype("<f4").view("<i4")
    np.insert(words, 0, view.shape[1], axis=1).tofile(folder / "view.fvec")
    np.insert(labels.astype("<u2"), 0, labels.shape[1], axis=1).tofile(folder / "annot.hvecs")
    return partial(lmvcat.load_dataset, folder)


def seed_folds(folder: Path, view: np.ndarray, labels: np.ndarray) -> Read:
    data = lmvcat.Dataset([view, view], labels)
    for seed in range(3):
        layout = lmvcat.make_fold(data, 0.3, 0.5, seed=seed).layout
        variables = {"label_M": layout.label_mask[layout.train_rows]}
        for part, rows in zip(("train", "val", "test"), layout.parts, strict=True):
            variables |= {f"{part}_indices": rows, f"mask_{part}": layout.view_mask[rows]}
        savemat(folder / f"seed_{seed}.mat", variables)
    return partial(read_fold_file, folder, data, None)


def peak_megabytes(read: Read) -> float:
    """Of what reading allocates. The process's own peak would be mostly its imports."""
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for write in (npy, xlsx, libsvm, vecs, seed_folds):
        with tempfile.TemporaryDirectory() as root:
            reads = {}
            for size in SIZES:
                (folder := Path(root, str(size))).mkdir()
                view, labels = rng.normal(size=(size, 32)).round(3), rng.random((size, 8)) < 0.3
                reads[str(size)] = write(folder, view, labels.astype(int))
            seconds = median_seconds(reads, 1 if write is xlsx else 5).values()
            megabytes = map(peak_megabytes, reads.values())
            for what, unit, (small, large) in (("time", "s", seconds), ("memory", "MB", megabytes)):
                title = f"100,000 rows against 10,000, {write.__name__}: {what}"
                yield Row(
                    title,
                    large / small,
                    at_most=LIMIT,
                    detail=f"{large:.2f} against {small:.2f} {unit}",
                )


if __name__ == "__main__":
    sys.exit(not report(rows()))
