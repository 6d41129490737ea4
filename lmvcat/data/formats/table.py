"""Named columns, as text, Excel, Parquet and ARFF files hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lmvcat.data.formats.numbers import MISSING, decimal_mark, is_number, parse_number
from lmvcat.data.memory import require_memory
from lmvcat.data.read_as import coded_width
from lmvcat.data.reading import Ambiguity, natural_order, shortened
from lmvcat.errors import InputError

TEXT = np.dtypes.StringDType()
_SAMPLE = 200  # cells looked at to tell text from numbers


@dataclass
class Table:
    names: list[str]
    columns: list[np.ndarray]
    """Each holds numbers, stripped text (TEXT), or lists and None (object)."""
    lines: np.ndarray
    """Where each row stands in the file, counted from 1."""
    unit: str = "line"
    has_header: bool = True
    decimal: str | None = None
    categories: dict[int, list[str]] = field(default_factory=dict)
    """The values of the columns that are categorical."""
    blank: np.ndarray | None = None
    """Rows with nothing in them: absent views if files join by position, and otherwise noise."""
    index: list[int] = field(default_factory=list)
    """The columns that the file declares to be its row index."""
    is_arff: bool = False
    meka_count: int | None = None
    """The n of MEKA's `-C n`."""
    declared_labels: list[int] | None = None
    may_be_numbered: bool = False
    """Whether the first row of data reads 0, 1, 2, as pandas' default header does."""
    header_may_be_row: bool = False
    """Whether the header was taken for one only because it counts up."""
    id_column: int | None = None
    """The column that is known to name the rows."""
    across: str = "column"
    """What a column is in the file: a row, if the table was turned."""
    full_names: list[str] | None = None
    """In a turned table: `names`, with a second column of names added to those that repeat."""

    def __len__(self) -> int:
        return len(self.lines)

    def copy(self) -> "Table":
        """Copy it for one reading, which may mark categories and settle the decimal mark."""
        return replace(self, categories=dict(self.categories))

    def only(self, column: int, rows: np.ndarray) -> "Table":
        cells = [self.columns[column][rows]]
        return Table([self.names[column]], cells, self.lines[rows], decimal=self.decimal)

    def take(self, rows: np.ndarray) -> "Table":
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows], blank=None)

    def without_blank_rows(self) -> "Table":
        return self if self.blank is None or not self.blank.any() else self.take(~self.blank)

    def place(self, row: int, column: int) -> str:
        return f"{self.unit} {self.lines[row]}, {self.title(column)}"

    def title(self, column: int) -> str:
        name = self.names[column] if self.has_header else ""
        return f"{self.across} '{shortened(name)}'" if name else f"{self.across} {column + 1}"

    def texts(self, column: int) -> list[str]:
        values = self.columns[column]
        if values.dtype.kind == "f":
            return ["" if v != v else str(v).removesuffix(".0") for v in values.tolist()]
        return [str(value) for value in values.tolist()]

    def is_text(self, column: int) -> bool:
        """Whether words prevail. A few words among numbers are mistakes, and get reported."""
        values = self.columns[column]
        if values.dtype != TEXT:
            return values.dtype == object
        filled = values[values != ""][:_SAMPLE].tolist()
        if _is_plain(filled):
            return False
        filled = [text for text in filled if text.lower() not in MISSING]
        wordy = [not is_number(text) and any(map(str.isalpha, text[:2])) for text in filled]
        return sum(wordy) > len(filled) / 2

    def is_binary(self, column: int) -> bool:
        try:
            values = self._parse(column, self.decimal or ".")
        except InputError:
            return False
        return bool((np.isnan(values) | (values == 0) | (abs(values) == 1)).all())

    def settle_decimal(self, columns: Sequence[int]) -> None:
        """Find the decimal mark from all the features: one column alone may not show it."""
        textual = [c for c in columns if self.columns[c].dtype == TEXT and c not in self.categories]
        if self.decimal is None and any(self._has(c, ",").any() for c in textual):
            self.decimal = decimal_mark(self._marked_cells(textual))

    def _has(self, column: int, mark: str) -> np.ndarray:
        return np.strings.find(self.columns[column], mark) >= 0

    def _marked_cells(self, columns: list[int]) -> Iterator[tuple[str, str]]:
        for column in columns:
            for row in np.flatnonzero(self._has(column, ",") | self._has(column, ".")):
                yield self.columns[column][row], self.place(int(row), column)

    def numbers(self, column: int) -> np.ndarray:
        """Return the column as floats, with NaN where it is empty."""
        return self._parse(column, self.decimal or ".")

    def _parse(self, column: int, decimal: str) -> np.ndarray:
        values = self.columns[column]
        if values.dtype.kind in "biuf":
            return values.astype(np.float64)
        if values.dtype == TEXT and decimal == "." and not self._has(column, "_").any():
            try:
                with np.errstate(over="ignore"):
                    return np.where(values == "", "nan", values).astype(np.float64)
            except ValueError:
                pass
        texts = self.texts(column)
        parsed = {text: parse_number(text, decimal) for text in set(texts)}
        if None in parsed.values():
            row = next(row for row, text in enumerate(texts) if parsed[text] is None)
            raise InputError(
                f"'{shortened(texts[row])}' in {self.place(row, column)} is not a number such as "
                f"-12{decimal}5. Fix the cell, remove the {self.unit} if it is no sample, or "
                "leave the column out with the option ignore."
            )
        return np.array([parsed[text] for text in texts], dtype=np.float64)

    def make_categorical(self, column: int) -> None:
        values = {text for text in self.texts(column) if text.lower() not in MISSING}
        self.categories.setdefault(column, sorted(values, key=lambda v: (natural_order(v), v)))

    def feature_names(self) -> list[str]:
        return self.full_names or self.names

    def view(self, columns: Sequence[int], *, allow_gaps: bool) -> np.ndarray:
        """Return rows x features, with NaN for what is empty. A partly empty row has gaps."""
        widths = [coded_width(self.categories.get(column)) for column in columns]
        require_memory(8 * len(self) * sum(widths), "Its features")
        view = np.empty((len(self), sum(widths)), np.float32)
        with np.errstate(over="ignore"):  # too large for float32: reported below
            for column, end, width in zip(columns, np.cumsum(widths), widths, strict=True):
                is_coded = column in self.categories
                block = self._one_hot(column) if is_coded else self.numbers(column)[:, None]
                view[:, end - width : end] = block
        stray = np.isinf(view)
        if not allow_gaps:
            stray |= np.isnan(view) & ~np.isnan(view).all(axis=1, keepdims=True)
        if stray.any():
            row, feature = np.unravel_index(stray.argmax(), stray.shape)
            column = int(np.repeat(columns, widths)[feature])
            if np.isinf(view[row, feature]):
                raise InputError(
                    f"The number in {self.place(int(row), column)} is infinite, or too large to "
                    "compute with. Put a finite one there."
                )
            raise Ambiguity(
                f"There is no value in {self.place(int(row), column)}, though that view's other "
                "columns have one. Fill it, or have such cells filled with the mean of each fold's "
                "training rows.",
                [{"missing_features": "mean"}],
                must_ask=True,
            )
        return view

    def _one_hot(self, column: int) -> np.ndarray:
        categories = self.categories[column]
        position = {value: index for index, value in enumerate(categories)}
        texts = self.texts(column)
        codes = np.array([position.get(text, -1) for text in texts])
        block = (codes[:, None] == np.arange(max(len(categories), 1))).astype(np.float32)
        block[(codes < 0) & [text.lower() in MISSING for text in texts]] = np.nan
        return block[:, -coded_width(categories) :]


def _is_plain(texts: list[str]) -> bool:
    try:
        np.array(texts, dtype=np.float64)
    except ValueError:
        return False
    return True
