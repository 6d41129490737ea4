"""Each data set's labels and names, kept so that stored predictions can be scored with no data."""

import io
from dataclasses import dataclass
from zipfile import BadZipFile

import numpy as np

from lmvcat.data.dataset import Dataset
from orchestrator.records.digests import digest
from orchestrator.records.formats import DatasetEntry
from orchestrator.records.migrate import labels_of_test_rows
from orchestrator.records.store import LABELS_FOLDER, Store

UNREADABLE = (OSError, ValueError, KeyError, EOFError, BadZipFile)  # what a damaged .npz raises


@dataclass(frozen=True)
class Labels:
    values: np.ndarray  # bool, rows x labels
    known: np.ndarray
    names: list[str]
    row_ids: list[str] | None
    groups: np.ndarray | None = None  # each row's, numbered from 0: no subject's name is kept


def write_labels(store: Store, entry: DatasetEntry, data: Dataset) -> None:
    labels, known = data.known_labels()
    arrays = {"labels": labels == 1, "label_mask": known, "names": np.array(data.label_names)}
    arrays |= {"row_ids": np.array(data.row_ids)} if data.row_ids else {}
    if (groups := data.group_numbers()) is not None:
        arrays["groups"] = groups
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    store.write_file(f"{LABELS_FOLDER}/{_name(entry)}", buffer.getvalue())


def read_labels(store: Store, entry: DatasetEntry) -> Labels | None:
    """Read a data set's labels. None where the folder lacks them, as an export does."""
    try:
        with np.load(store.folder / LABELS_FOLDER / _name(entry)) as arrays:
            row_ids = arrays["row_ids"].tolist() if "row_ids" in arrays else None
            names, groups = arrays["names"].tolist(), arrays.get("groups")
            return Labels(arrays["labels"], arrays["label_mask"], names, row_ids, groups)
    except UNREADABLE:
        return None


def read_test_labels(
    store: Store, entry: DatasetEntry, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Read these rows' labels and label mask, if they are stored."""
    if labels := read_labels(store, entry):
        return labels.values[rows], labels.known[rows]
    try:
        return labels_of_test_rows(store.files, _name(entry), rows)
    except UNREADABLE:
        return None


def _name(entry: DatasetEntry) -> str:
    return f"{digest([entry.name, entry.digest])}.npz"
