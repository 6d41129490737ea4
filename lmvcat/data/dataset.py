"""The one in-memory form of a multi-view multi-label data set."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lmvcat.data.read_as import ReadAs
from lmvcat.errors import InputError

Task = Literal["binary", "classes", "labels"]

Gaps = Mapping[int, np.ndarray]  # by the view's number: bool, rows x features


class Dataset:
    """Rows described by several views, with labels. Either may be partly missing.

    Attributes:
        views: one float32 array for each view, rows x features. Absent rows are zero.
        labels: float32 zeros and ones, rows x labels, or None for new data. Unknown ones are zero.
        view_mask: bool, rows x views, true where the view is present.
        label_mask: bool, rows x labels, true where the label is known. None without labels.
        row_ids: the rows' names in the file they came from, or None.
        read_as: the table's columns and categories behind the views, and how zero rows were read.
        gaps: under `missing_features=mean`, the cells that were empty, by the view's number.
            They hold `read_as.means`.
        test_rows: the rows that a pre-split file sets aside for testing, as ascending row numbers
            from 0, or None. It may be given as such numbers, or as one bool for each row.
        groups: each row's subject, as text, or None. No split parts the rows of one subject.
        task: `binary` for one yes/no label, `classes` where each row has one of several labels,
            and else `labels`. It is decided once, so `take` keeps it.

    A view's row that is all NaN is absent, and a NaN label is unknown, with or without a mask.
    The arrays passed in are never changed, and are copied only where they have to be.
    """

    def __init__(
        self,
        views: Sequence[ArrayLike],
        labels: ArrayLike | None = None,
        view_mask: ArrayLike | None = None,
        label_mask: ArrayLike | None = None,
        *,
        view_names: Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        row_ids: Sequence[str] | None = None,
        read_as: ReadAs | None = None,
        test_rows: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> None:
        if getattr(views, "ndim", 1) == 2 or len(views) == 0:
            raise InputError("views must be a list with one rows x features matrix for each view.")
        self.view_names = _names(view_names, len(views), "view")
        self.read_as = ReadAs() if read_as is None else read_as
        self.views, self.view_mask, self.gaps = _clean_views(
            views, view_mask, self.view_names, allow_gaps=bool(self.read_as.missing_features)
        )
        if self.read_as.missing_features:
            if not self._fits(self.read_as):
                self.read_as = self.with_means_of(np.arange(len(self)))
            self.views = _filled(self.views, self.gaps, self.read_as.means or [])
        self.labels: np.ndarray | None = None
        self.label_mask: np.ndarray | None = None
        if labels is not None:
            self.labels, self.label_mask = _clean_labels(labels, label_mask, len(self))
        self.label_names = _names(None if labels is None else label_names, self.n_labels, "label")
        self.row_ids = None if row_ids is None else _names(row_ids, len(self), "row")
        self.test_rows = None if test_rows is None else _test_rows(test_rows, len(self))
        self.groups = None if groups is None else _groups(groups, len(self))
        self.task = _task(self.labels, self.label_mask)
        self.warnings: list[str] | None = None  # None until the data has been checked for leaks
        self.split_refusal: str | None = None  # why a split would give too high scores

    def __len__(self) -> int:
        return len(self.view_mask)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} rows, views {self.view_dims}, {self.n_labels} labels)"

    @property
    def view_dims(self) -> list[int]:
        return [view.shape[1] for view in self.views]

    @property
    def n_labels(self) -> int:
        return 0 if self.labels is None else self.labels.shape[1]

    def group_numbers(self) -> np.ndarray | None:
        """Return each row's group, numbered from 0 in the order of first appearance."""
        if self.groups is None:
            return None
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(name, len(numbers)) for name in self.groups], "<i8")

    def known_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels (zero where unknown) and their mask, or refuse if none is known."""
        if self.labels is None or self.label_mask is None or not self.label_mask.any():
            raise InputError(
                "These rows have no known label, so nothing can be trained or scored on them. "
                "Use labelled data; unlabelled data suits `lmvcat predict`."
            )
        return np.where(self.label_mask, self.labels, np.float32(0)), self.label_mask

    def label_frequencies(self) -> np.ndarray:
        """Return each label's share of positives among the rows where it is known."""
        labels, known = self.known_labels()
        return labels.sum(axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)

    def take(
        self,
        rows: np.ndarray,
        view_mask: np.ndarray | None = None,
        label_mask: np.ndarray | None = None,
    ) -> "Dataset":
        """Copy some rows. The masks, in this data set's row order, hide more of them."""
        present = self.view_mask if view_mask is None else self.view_mask & view_mask
        known = self.label_mask
        if known is not None and label_mask is not None:
            known = known & label_mask
        views = [view[rows] for view in self.views]
        for view, has_view in zip(views, present[rows].T, strict=True):
            view[~has_view] = 0  # in place, which saves the constructor a second copy
        for number, gaps in self.gaps.items():
            views[number][gaps[rows] & present[rows, number, None]] = np.nan
        part = Dataset(
            views,
            None if self.labels is None else self.labels[rows],
            present[rows],
            None if known is None else known[rows],
            view_names=self.view_names,
            label_names=self.label_names,
            row_ids=None if self.row_ids is None else [self.row_ids[row] for row in rows],
            read_as=self.read_as,
            test_rows=None if self.test_rows is None else np.isin(rows, self.test_rows),
            groups=None if self.groups is None else np.array(self.groups, object)[rows],
        )
        part.task = self.task
        return part

    def with_means_of(self, rows: np.ndarray, view_mask: np.ndarray | None = None) -> ReadAs:
        """Return `read_as`, with the means of what is visible in `rows` for the empty cells."""
        if not self.read_as.missing_features:
            return self.read_as
        counted = np.zeros_like(self.view_mask)
        counted[rows] = (self.view_mask if view_mask is None else self.view_mask & view_mask)[rows]
        means = _feature_means(self.views, self.gaps, counted)
        return self.read_as.model_copy(update={"means": means})

    def filled_like(self, other: ReadAs) -> "Dataset":
        """Return a copy with the means of `other` in its empty cells, if they fit these views."""
        if not self.read_as.missing_features or not self._fits(other):
            return self
        data = copy.copy(self)
        data.views = _filled(self.views, self.gaps, other.means or [])
        data.read_as = self.read_as.model_copy(update={"means": other.means})
        return data

    def views_with_gaps(self) -> list[np.ndarray]:
        """Return the views with NaN in the cells that were empty."""
        return _filled(self.views, self.gaps, [np.nan] * len(self.views))

    def _fits(self, read_as: ReadAs) -> bool:
        return [len(means) for means in read_as.means or ()] == self.view_dims

    def without_zero_rows(self) -> "Dataset":
        """Return a copy in which a view's all-zero row is absent, as under `zero_rows=missing`."""
        nonzero = np.column_stack([view.any(axis=1) for view in self.views])
        return self.take(np.arange(len(self)), nonzero)

    def digest(self) -> str:
        """Hash the content. Names, `test_rows` and the file's format play no part."""
        gaps = [part for n, cells in self.gaps.items() for part in (np.array([n], "<i8"), cells)]
        masked = self.view_mask, self.labels, self.label_mask
        return digest_arrays(*self.views, *masked, *gaps, self.group_numbers())


def digest_arrays(*arrays: np.ndarray | None) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        if array is not None:
            hasher.update(f"{array.dtype.str}{array.shape}".encode())
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def _names(names: Sequence[str] | None, count: int, kind: str) -> list[str]:
    if names is None:
        return [f"{kind}_{number}" for number in range(1, count + 1)]
    if len(names) != count:
        raise InputError(f"There are {count} {kind}s but {len(names)} {kind} names; give one each.")
    return [str(name) for name in names]


def _groups(values: ArrayLike, n_rows: int) -> list[str]:
    groups = np.asarray(values, object)
    if groups.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups must hold one name or number for each of the {n_rows} rows, and has the "
            f"shape {groups.shape}."
        )
    names = [str(group) for group in groups.ravel()]
    for row, (group, name) in enumerate(zip(groups.ravel(), names, strict=True), 1):
        if not name or (not isinstance(group, str) and name in ("None", "nan", "<NA>", "NaT")):
            raise InputError(
                f"Row {row} has no group. Give every row one; a row that stands alone gets a name "
                "of its own."
            )
    return names


def _task(labels: np.ndarray | None, known: np.ndarray | None) -> Task:
    if labels is None or known is None:
        return "labels"
    if labels.shape[1] == 1:
        return "binary"
    n_true, is_whole = labels.sum(axis=1), known.all(axis=1)
    return (
        "classes" if is_whole.any() and n_true[is_whole].all() and n_true.max() == 1 else "labels"
    )


def _test_rows(values: ArrayLike, n_rows: int) -> np.ndarray | None:
    rows = np.asarray(values)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.dtype == bool or rows.ndim != 1 or not np.isin(rows, np.arange(n_rows)).all():
        raise InputError(
            f"test_rows must be a list of row numbers from 0 to {n_rows - 1}, "
            f"or {n_rows} bools, one for each row."
        )
    rows = np.unique(rows).astype(np.int64)
    return rows if 0 < len(rows) < n_rows else None  # no rows, or all of them, are no split


def _matrix(values: Any, what: str) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):  # an infinity or NaN is reported later, with its place
            if hasattr(values, "toarray"):
                values = values.astype(np.float32).toarray()
            matrix = np.ascontiguousarray(values, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a matrix of numbers ({error}).") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{what} must be a matrix with rows and columns, not {matrix.shape}.")
    return matrix


def _mask(values: ArrayLike | None, shape: tuple[int, ...], what: str) -> np.ndarray:
    if values is None:
        return np.ones(shape, dtype=bool)
    mask = np.asarray(values)
    if mask.shape != shape:
        raise InputError(f"{what} must have the shape {shape}, not {mask.shape}.")
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise InputError(f"{what} must hold only 1 (known) and 0 (missing).")
    return mask.astype(bool, order="C")


def _clean_views(
    raw_views: Sequence[ArrayLike],
    view_mask: ArrayLike | None,
    names: list[str],
    *,
    allow_gaps: bool,
) -> tuple[list[np.ndarray], np.ndarray, dict[int, np.ndarray]]:
    gaps = {}
    views = [_matrix(view, f"View '{name}'") for view, name in zip(raw_views, names, strict=True)]
    present = _mask(view_mask, (len(views[0]), len(views)), "view_mask")
    for index, (view, name) in enumerate(zip(views, names, strict=True)):
        if len(view) != len(present):
            raise InputError(
                f"View '{name}' has {len(view)} rows but '{names[0]}' has {len(present)}. "
                "Every view needs one row for each sample; fill an absent one with NaN."
            )
        finite = np.isfinite(view)
        if not finite.all():
            present[:, index] &= ~np.isnan(view).all(axis=1)
            stray = ~finite & present[:, [index]]
            if allow_gaps and (cells := _find_gaps(view, present[:, index])).any():
                gaps[index], stray = cells, stray & ~cells
            if stray.any():
                row, column = np.unravel_index(stray.argmax(), stray.shape)
                can_fill = np.isnan(view[row, column])
                raise InputError(
                    f"View '{name}' holds {view[row, column]} in row {row + 1}, column "
                    f"{column + 1}. Put a number there, or empty the whole row of that view."
                    + (" The reader option missing_features=mean fills these." if can_fill else "")
                )
        if (view.any(axis=1) & ~present[:, index]).any():
            views[index] = np.where(present[:, [index]], view, np.float32(0))
    if not present.any(axis=1).all():
        row = present.any(axis=1).argmin()
        raise InputError(f"Row {row + 1} has no view at all. Give it one, or remove the row.")
    return views, present, gaps


def _clean_labels(
    raw_labels: ArrayLike, label_mask: ArrayLike | None, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    labels = _matrix(raw_labels, "labels")
    if len(labels) != n_rows:
        raise InputError(
            f"The labels have {len(labels)} rows but the views have {n_rows}. "
            "Give one row of labels for each sample."
        )
    known = _mask(label_mask, labels.shape, "label_mask") & ~np.isnan(labels)
    other = known & (labels != 0) & (labels != 1)
    if other.any():
        row, column = np.unravel_index(other.argmax(), other.shape)
        raise InputError(
            f"The labels hold {labels[row, column]:g} in row {row + 1}, column {column + 1}. "
            "Use 1 for yes, 0 for no and NaN for unknown."
        )
    return (known & (labels == 1)).astype(np.float32), known


def _find_gaps(view: np.ndarray, present: np.ndarray) -> np.ndarray:
    empty = np.isnan(view)
    return empty & (present & ~empty.all(axis=1))[:, None]


def _feature_means(
    views: Sequence[np.ndarray], gaps: Gaps, counted: np.ndarray
) -> list[list[float]]:
    """Average each feature's values in the rows that `counted` (rows x views) marks, or give 0."""
    means = []
    for number, view in enumerate(views):
        has_value = counted[:, [number]] & ~gaps.get(number, np.zeros((1, 1), bool))
        total = view.sum(axis=0, dtype=np.float64, where=has_value)
        means.append((total / np.maximum(has_value.sum(axis=0), 1)).astype(np.float32).tolist())
    return means


def _filled(
    views: Sequence[np.ndarray], gaps: Gaps, values: Sequence[Sequence[float] | float]
) -> list[np.ndarray]:
    return [
        np.where(gaps[number], np.asarray(values[number], np.float32), view)
        if number in gaps
        else view
        for number, view in enumerate(views)
    ]
