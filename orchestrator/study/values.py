"""The kinds of value that the keys of a study file take."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from lmvcat.errors import InputError
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import UNKNOWN_KEY, SettingError, Settings, suggest
from lmvcat.spellings import from_percent

MAX_TRIALS = 100_000
MAX_FOLDS = 1_000
RATIOS = ("view_missing", "label_missing")

T = TypeVar("T")


def listed(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def _share(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(
            f"expected a fraction from 0 to below 1, such as 0.5 or 50%; got {value:g}."
        )
    return value + 0.0  # -0.0 would hash differently


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _label(value: str) -> str:
    has_controls = any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in value)
    if not value.strip() or len(value) > 100 or has_controls:
        raise ValueError("a name needs 1 to 100 characters on one line, with no control codes.")
    return value


def _metric_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w@-]{0,49}", value, re.ASCII):
        raise ValueError("a metric's name is a letter, and then letters, digits, _, - or @.")
    return value


def folder_name(value: str) -> str:
    reserved = re.match(r"mlflow\.db|mlartifacts$", value, re.IGNORECASE)
    if reserved or re.search(r"[/\\]|^\.", _label(value)) or len(value.encode()) > 200:
        raise ValueError(
            f"'{value}' cannot name a folder under --out. Choose a short name with no slash and no "
            "leading dot, other than mlflow.db and mlartifacts."
        )
    return value


any_case = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Ratio = Annotated[
    float,
    Field(strict=True),
    BeforeValidator(from_percent),
    AfterValidator(_share),
    WithJsonSchema(
        {"type": ["number", "string"], "minimum": 0, "exclusiveMaximum": 1, "pattern": "%$"}
    ),
]
Count = Annotated[int, Field(strict=True, ge=1)]
FoldCount = Annotated[Count, Field(le=MAX_FOLDS)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Label = Annotated[Text, AfterValidator(_label)]
FolderName = Annotated[Text, AfterValidator(folder_name)]
Params = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Metric = Annotated[
    str,
    BeforeValidator(lambda name: name.lower() if str(name).lower() in ALL_METRICS else name),
    WithJsonSchema({"anyOf": [{"enum": list(ALL_METRICS)}, {"type": "string"}]}),
]
MetricName = Annotated[Text, AfterValidator(_metric_name)]

# The form of a value picks its type, so that a fault is reported against that form alone.
_by_list = Discriminator(lambda value: "<many>" if isinstance(value, list) else "<one>")
by_mapping = Discriminator(lambda v: "<keys>" if isinstance(v, dict | Settings) else "<plain>")
OneOrMany = Annotated[
    Annotated[T, Tag("<one>")] | Annotated[list[T], Field(min_length=1), Tag("<many>")], _by_list
]
NameOr = Annotated[Annotated[Text, Tag("<plain>")] | Annotated[T, Tag("<keys>")], by_mapping]
Labelled = Annotated[
    Annotated[NameOr[dict[Label, T | None]], Tag("<one>")]
    | Annotated[list[NameOr[dict[Label, T | None]]], Tag("<many>")],
    _by_list,
]


class Section(Settings):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict | cls):
            raise ValueError(f"expected keys and values ({', '.join(cls.model_fields)}).")
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise SettingError((key,), f"{UNKNOWN_KEY} {suggest(key, cls.model_fields)}")
        return values


@contextmanager
def place(*location: str | int) -> Iterator[None]:
    """Blame what goes wrong inside on this place in the study file."""
    try:
        yield
    except SettingError as error:
        raise error.under(*location) from None
    except InputError as error:
        raise SettingError(location, str(error)) from None
