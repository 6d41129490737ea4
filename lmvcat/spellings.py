"""Settings whose values have two spellings. Trial keys hold one of them, so that one is stored."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt


def synonym(other: Any, *, stored: Any) -> AfterValidator:
    """Read `other` as `stored`: `Annotated[Literal["a", "b"], synonym("b", stored="a")]`."""
    return AfterValidator(lambda value: stored if value == other else value)


def from_percent(value: Any) -> Any:
    """Read `50%` as 0.5, and leave any other value as it is."""
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*%\s*", value)):
        return round(float(match[1]) / 100, 12)
    return value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read `true` as one epoch
        raise ValueError(f"expected a number, got {str(value).lower()}.")
    return value


_Patience = Annotated[NonNegativeInt | None, BeforeValidator(_no_boolean)]
Patience = Annotated[_Patience, synonym(0, stored=None)]
"""Epochs without a better one before training stops. 0 and None mean never; None is stored."""
PatienceOrZero = Annotated[_Patience, synonym(None, stored=0)]
"""The same, with 0 stored."""
