"""Features that give a label away, as a copy of it among the views does."""

import math

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import Request, listed

_FEWEST = 5  # rows on each side
_SAMPLE = 12  # rows from each side that rule out nearly every feature, before all are looked at
_CHANCE = 1e-3


def warn_of_leaks(data: Dataset, request: Request) -> None:
    if data.labels is None or data.label_mask is None:
        return
    log_pairs = math.log(2 * sum(data.view_dims) * data.n_labels / _CHANCE)
    found = []
    for view, name, present in zip(data.views, data.view_names, data.view_mask.T, strict=True):
        for label, label_name in enumerate(data.label_names):
            seen, is_yes = present & data.label_mask[:, label], data.labels[:, label] == 1
            yes, no = np.flatnonzero(seen & is_yes), np.flatnonzero(seen & ~is_yes)
            if min(len(yes), len(no)) < _FEWEST or _log_orders(len(yes), len(no)) < log_pairs:
                continue
            likely = np.flatnonzero(_separates(view[_some(yes)], view[_some(no)]))
            sure = likely[_separates(view[np.ix_(yes, likely)], view[np.ix_(no, likely)])]
            found += [f"{_title(data, name, int(c))} tells '{label_name}'" for c in sure[:1]]
    if found:
        request.warnings.append(
            f"A feature gives a label away in every row: {listed(found, 5)}. If it was made from "
            "the label, scores will be too high: leave it out with the option ignore or views."
        )


def _log_orders(first: int, second: int) -> float:
    return math.lgamma(first + second + 1) - math.lgamma(first + 1) - math.lgamma(second + 1)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SAMPLE)]


def _separates(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return (yes.min(axis=0) > no.max(axis=0)) | (yes.max(axis=0) < no.min(axis=0))


def _title(data: Dataset, view: str, column: int) -> str:
    names = [f.name for f in data.read_as.features.get(view, ()) for _ in range(f.width)]
    return f"'{names[column]}'" if names else f"feature {column + 1} of '{view}'"
