"""Validating settings with pydantic, and wording its complaints for people."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError

from lmvcat.errors import InputError

Location = tuple[str | int, ...]
ModelT = TypeVar("ModelT", bound=BaseModel)

UNKNOWN_KEY = "unknown key."


class Settings(BaseModel):
    """An immutable group of settings. The string under a field is its description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class SettingError(InputError):
    """A bad setting, with its place, so that a caller who knows the file can add the line."""

    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(location, problem)
        self.location = location
        self.problem = problem

    def __str__(self) -> str:
        place = ".".join(str(part) for part in self.location)
        return f"{place}: {self.problem}" if place else self.problem

    def under(self, *prefix: str | int) -> "SettingError":
        return SettingError((*prefix, *self.location), self.problem)


def suggest(name: object, valid: Iterable[str]) -> str:
    """Return a sentence that names the nearest valid name, or lists them all."""
    by_lower = {candidate.lower(): candidate for candidate in valid}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.6)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Valid names: {', '.join(by_lower.values()) or 'none'}."


def validate(model: type[ModelT], values: object) -> ModelT:
    """Build `model` from `values`, or raise a SettingError for the first fault.

    Unknown keys are refused even where the model itself would ignore them. A field with an
    alias takes its value under either name.
    """
    if not isinstance(values, Mapping):
        raise SettingError((), f"expected keys and values, got {_short(values)}.")
    values = by_field_name(model, values)
    for key, value in values.items():
        if key not in model.model_fields:
            raise SettingError((str(key),), f"{UNKNOWN_KEY} {suggest(key, model.model_fields)}")
        if isinstance(value, bool) and model.model_fields[key].annotation in (int, float):
            raise SettingError((key,), f"expected a number, got {str(value).lower()}.")
    try:
        return model.model_validate(values, by_name=True)
    except ValidationError as error:
        raise _first_fault(error, values) from None


def by_field_name(model: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each alias in `values` by the name of its field."""
    names, renamed = _aliases(model), {}
    for key, value in values.items():
        name = names.get(key, key)
        if name in renamed:
            raise SettingError((key,), f"{name} is set under two of its names. Keep one.")
        renamed[name] = value
    return renamed


def needs_field_names(model: type[BaseModel], values: Mapping[str, Any]) -> bool:
    """Whether pydantic, left to read fields by their aliases alone, would lose one of `values`."""
    if not has_aliases(model):
        return False
    try:
        plain, named = model.model_validate(values), model.model_validate(values, by_name=True)
    except ValidationError:
        return False
    return bool(_fields(plain) != _fields(named))


@cache
def _aliases(model: type[BaseModel]) -> dict[str, str]:
    names = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            if isinstance(choice, str) and choice not in model.model_fields:
                names[choice] = name
    return names


@cache
def has_aliases(model: type[BaseModel]) -> bool:
    """Whether a field has an alias at any depth, which only the core schema shows."""
    return "validation_alias" in repr(model.__pydantic_core_schema__)


def _fields(value: Any) -> Any:
    if isinstance(value, BaseModel | dict):
        items = vars(value) if isinstance(value, BaseModel) else value
        return {name: _fields(item) for name, item in items.items()}
    return [_fields(item) for item in value] if isinstance(value, list | tuple) else value


def _first_fault(error: ValidationError, values: Mapping[str, Any]) -> SettingError:
    faults = error.errors(include_url=False)
    first = faults[0]
    location = _within(first["loc"], values, missing=first["type"] == "missing")
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, SettingError):
        return cause.under(*location)
    if cause is not None:
        return SettingError(location, str(cause))
    if first["type"] == "missing":
        return SettingError(location, "this key is required; add it.")
    # A union reports one fault for each of its members.
    wanted = dict.fromkeys(
        fault["msg"].removeprefix("Input should be ")
        for fault in faults
        if _within(fault["loc"], values, missing=False) == location
    )
    lead = "expected " if first["msg"].startswith("Input should be ") else ""
    return SettingError(location, f"{lead}{' or '.join(wanted)}; got {_short(first['input'])}.")


def _within(location: Location, values: Any, *, missing: bool) -> Location:
    """Drop the parts of pydantic's location that name a union's member, not a key."""
    kept: list[str | int] = []
    for part in location:
        is_key = isinstance(values, Mapping) and part in values
        is_index = isinstance(values, list) and isinstance(part, int) and part < len(values)
        if is_key or is_index:
            kept.append(part)
            values = values[part]
    return (*kept, location[-1]) if missing else tuple(kept)


def _short(value: object) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
