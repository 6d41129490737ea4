"""The labels of test rows that all folds share, kept so that the report needs no data."""

import io
from zipfile import BadZipFile

import numpy as np

from lmvcat.data.dataset import Dataset
from orchestrator.records.digests import digest
from orchestrator.records.formats import DatasetEntry
from orchestrator.records.store import Store

FOLDER = "test_labels"
UNREADABLE = (OSError, ValueError, KeyError, EOFError, BadZipFile)  # what a damaged .npz raises


def write_test_labels(store: Store, entry: DatasetEntry, data: Dataset, rows: np.ndarray) -> None:
    """`rows` ascend."""
    labels, known = data.known_labels()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, rows=rows, labels=labels[rows] == 1, label_mask=known[rows])
    store.write_file(_name(entry), buffer.getvalue())


def read_test_labels(
    store: Store, entry: DatasetEntry, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """These rows' labels and label mask, if they are stored."""
    try:
        with np.load(store.folder / _name(entry)) as arrays:
            if not np.isin(rows, arrays["rows"]).all():
                return None
            places = arrays["rows"].searchsorted(rows)
            return arrays["labels"][places], arrays["label_mask"][places]
    except UNREADABLE:
        return None


def _name(entry: DatasetEntry) -> str:
    return f"{FOLDER}/{digest([entry.name, entry.digest])}.npz"
