"""How a data set was read. A model keeps this, so that new data is read in the same way."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")


class Feature(BaseModel, frozen=True):
    """A table's column in a view. One with categories gives a 0/1 feature for each."""

    name: str
    categories: list[str] | None = None
    repeat: tuple[int, int] | None = None
    """If the table has the name several times: which one this is, from 0, and of how many."""

    @property
    def width(self) -> int:
        return coded_width(self.categories)


def coded_width(categories: list[str] | None) -> int:
    """Count the features that a column becomes. Two categories need only one."""
    return 1 if categories is None or len(categories) <= 2 else len(categories)


def features_called(names: Sequence[str]) -> list[Feature]:
    """Make a feature of each name in a header, and number those that repeat."""
    totals, seen = Counter(names), Counter[str]()
    features = []
    for name in names:
        repeat = (seen[name], totals[name]) if totals[name] > 1 else None
        features.append(Feature(name=name, repeat=repeat))
        seen[name] += 1
    return features


def find_features(features: Sequence[Feature], names: Sequence[str]) -> list[int] | None:
    """Find a model's features in a header. Returns None if the header has none of them."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        by_name[name.casefold()].append(column)
    lacking = [feature.name for feature in features if feature.name.casefold() not in by_name]
    if len(lacking) == len(features):
        return None
    columns: dict[int, None] = {}
    for feature in features:
        alike = by_name[feature.name.casefold()]
        found = [column for column in alike if names[column] == feature.name] or alike
        number, total = feature.repeat or (0, 1)
        if not number < len(found) <= total or found[number] in columns:
            raise InputError(
                f"The model was trained on columns that are not here: "
                f"{', '.join(lacking[:12])}. Add them."
                if lacking
                else f"The name '{feature.name}' fits {len(found)} of these columns, which differs "
                "from the training data. Give it the training data's columns of that name, in "
                "their order."
            )
        columns[found[number]] = None
    return list(columns)


class ReadAs(BaseModel, frozen=True):
    features: dict[str, list[Feature]] = {}
    """Each view's columns, if it was read from a table that names them."""
    zero_rows: Literal["data", "missing"] | None = None
    """The reader option of that name."""
    missing_features: Literal["mean"] | None = None
    """The reader option of that name."""
    means: list[list[float]] | None = None
    """Under that option, what fills an empty cell: for each view, its features' training means."""
    layout: dict[str, Any] | None = None
    """The reader options that said where things stand in the files, such as samples_in."""

    def __bool__(self) -> bool:
        return bool(self.features or self.zero_rows or self.missing_features or self.layout)

    def options(self) -> dict[str, Any]:
        """Return the reader options that new data is read with."""
        return {"zero_rows": self.zero_rows, "missing_features": self.missing_features}

    def to_json(self, *, with_layout: bool = False) -> str:
        """Write it as JSON. A study hashes it without the layout, which no fit depends on."""
        return self.model_dump_json(exclude_none=True, exclude=None if with_layout else {"layout"})


def check_columns(
    trained: ReadAs, trained_views: Sequence[str], new: ReadAs, new_views: Sequence[str]
) -> None:
    """Refuse new data whose columns a model would mistake, and warn where it cannot tell."""
    if new is trained:
        return
    known = {column.name.casefold() for view in trained.features.values() for column in view}
    unrecorded = []
    for trained_view, view in zip(trained_views, new_views, strict=False):
        expected, found = trained.features.get(trained_view, []), new.features.get(view, [])
        if found and not expected:
            unrecorded.append(view)
        for wanted, column in zip(expected, found, strict=False):
            if wanted.name.casefold() != column.name.casefold():
                if column.name.casefold() in known:
                    raise _read_otherwise(f"has '{column.name}' where it expects '{wanted.name}'")
                raise InputError(
                    f"The model expects the column '{wanted.name}' where this data has "
                    f"'{column.name}'. Name the columns as in the training data. If they are in "
                    "its order, you may leave the names out instead."
                )
            if wanted.categories and column.categories not in (None, wanted.categories):
                raise _read_otherwise(f"has other categories in the column '{column.name}'")
    if unrecorded:
        logger.warning(
            "The model has no record of its training data's columns, so it takes those of %s by "
            "position. The scores are right only if their order and their categories are those of "
            "the training data.",
            ", ".join(map(repr, unrecorded)),
        )


def _read_otherwise(difference: str) -> InputError:
    return InputError(
        f"This data does not fit the model: it {difference}. Give it the training data's columns, "
        "and read it with `lmvcat predict` and no views option, or with "
        "lmvcat.load_dataset(path, like=model)."
    )
