"""How a data set was read. A model keeps this, so that new data is read in the same way."""

import logging
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")


class Feature(BaseModel, frozen=True):
    """A table's column in a view. One with categories gives a 0/1 feature for each."""

    name: str
    categories: list[str] | None = None

    @property
    def width(self) -> int:
        return coded_width(self.categories)


def coded_width(categories: list[str] | None) -> int:
    """Two values need one feature only."""
    return 1 if categories is None or len(categories) <= 2 else len(categories)


class ReadAs(BaseModel, frozen=True):
    features: dict[str, list[Feature]] = {}
    """Each view's columns, if it was read from a table that names them."""
    zero_rows: Literal["data", "missing"] | None = None
    """The reader option of that name."""
    missing_features: Literal["mean"] | None = None
    """The reader option of that name."""
    means: list[list[float]] | None = None
    """Under that option, what fills an empty cell: for each view, its features' training means."""

    def __bool__(self) -> bool:
        return bool(self.features or self.zero_rows or self.missing_features)

    def options(self) -> dict[str, Any]:
        """The reader options that new data is read with."""
        return {"zero_rows": self.zero_rows, "missing_features": self.missing_features}

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)


def check_columns(
    trained: ReadAs, trained_views: Sequence[str], new: ReadAs, new_views: Sequence[str]
) -> None:
    """Refuse new data whose columns a model would mistake, and warn where it cannot tell."""
    if new is trained:
        return
    known = {column.name.casefold() for view in trained.features.values() for column in view}
    by_position = []
    for trained_view, view in zip(trained_views, new_views, strict=False):
        expected, found = trained.features.get(trained_view, []), new.features.get(view, [])
        if found and not expected:
            by_position.append(view)
        for wanted, column in zip(expected, found, strict=False):
            if wanted.name.casefold() != column.name.casefold():
                if column.name.casefold() in known:
                    raise _read_otherwise(f"has '{column.name}' where it expects '{wanted.name}'")
                by_position.append(view)
            if wanted.categories and column.categories not in (None, wanted.categories):
                raise _read_otherwise(f"has other categories in the column '{column.name}'")
    if by_position:
        logger.warning(
            "The model has %s, so it takes the columns of %s by position. The scores are right "
            "only if their order and their categories are those of the training data.",
            "other column names" if known else "no record of its training data's columns",
            ", ".join(map(repr, dict.fromkeys(by_position))),
        )


def _read_otherwise(difference: str) -> InputError:
    return InputError(
        f"This data does not fit the model: it {difference}. Give it the training data's columns, "
        "and read it with `lmvcat predict` and no views option, or with "
        "lmvcat.load_dataset(path, like=model)."
    )
