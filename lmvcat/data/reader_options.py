"""The reader options, which say what a file cannot."""

from typing import Any, Literal

from lmvcat.settings import Settings
from lmvcat.yaml_text import parse_assignment

Selection = str | int | list[str | int]


class ReaderOptions(Settings):
    """Every option is optional. A file named in one is looked for in the data's own folder.

    Columns are selected by name (`age`), by pattern (`img_*`), by number from 1 (`3`), by range
    (`1-64`), or by a list of these.
    """

    views: Selection | dict[str, Selection] | None = None
    """The views: variables, files of a folder, or columns. Give a list, or name: selection."""
    labels: Selection | Literal[False] | None = None
    """The labels: a variable, a file, or columns. `false` reads the data without labels."""
    groups: str | int | Literal[False] | None = None
    """The column, variable or file with each row's subject. No split parts a subject's rows."""
    allow_leaks: bool | None = None
    """Split the data although many rows repeat, or a feature gives a label away."""
    label_coding: Literal["binary", "signed", "classes", "tags"] | None = None
    """binary: 0 is no, -1 unknown. signed: -1 is no, 0 unknown. classes: one a row. tags: lists."""
    label_names: str | list[str] | None = None
    """The labels' names, or a text file with one on each line."""
    unknown_labels: str | list[str] | None = None
    """The texts that mean an unknown class, in place of NA, null and the like. `[]` for none."""
    view_mask: str | None = None
    """The variable or file that holds 1 where a row has a view and 0 where it lacks it."""
    label_mask: str | None = None
    """The variable or file that holds 1 where a label is known and 0 where it is not."""
    samples_in: Literal["rows", "columns"] | None = None
    """Which way the matrices or tables lie. With `columns`, a table's header has the ids."""
    zero_rows: Literal["data", "missing"] | None = None
    """Whether a view's all-zero row is data (the default) or an absent view."""
    missing_features: Literal["mean"] | None = None
    """mean: an empty cell takes its feature's mean over each fold's training rows."""
    id_column: str | int | Literal[False] | None = None
    """The column, or file, that names the rows and joins files. `false` joins them by position."""
    ignore: Selection | None = None
    """Columns, variables or files to leave out."""
    categorical: Selection | None = None
    """Columns of a table to turn into one 0/1 feature for each of their values."""
    tag_separator: str | None = None
    """What stands between the tags in one cell."""
    header: bool | None = None
    """Whether a text table's first row names its columns."""
    delimiter: str | None = None
    """The character between a text table's cells."""
    decimal: Literal[".", ","] | None = None
    """A text table's decimal mark."""
    encoding: str | None = None
    """The encoding of text with no byte-order mark, such as cp1252. The default is UTF-8."""


def parse_option(argument: str) -> tuple[str, Any]:
    """Parse KEY=VALUE as `parse_assignment` does, but take `decimal=,` or `ignore=*_id` as text."""
    key, _, text = argument.partition("=")
    if key.strip() in ReaderOptions.model_fields and (
        text.startswith("*") or text in list(",|:-# \t")
    ):
        return key.strip(), text
    return parse_assignment(argument)
