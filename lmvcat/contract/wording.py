"""The words in which a report speaks of a method."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Wording(BaseModel):
    """A method's `wording`. A subclass adds to that of its bases."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ablations: dict[str, str] = {}
    """Each ablation's name in tables."""
    parts: dict[str, str | dict[str, list[Any]]] = {}
    """For a parameter, the part of the model that its 0, false or null switches off. Where other
    values do so, each part with those values."""
    has_paper_preset: bool = False
    """Whether a built-in method's `preset: paper` gives the settings of its paper."""
    departure: tuple[str, str] | None = None
    """A word for how a built-in method differs from its authors' method, and its meaning."""


def wording_of(method: type) -> Wording:
    """Gather what a class and its bases declare."""
    gathered: dict[str, Any] = {"ablations": {}, "parts": {}}
    for base in reversed(method.__mro__):
        declared = vars(base).get("wording")
        if isinstance(declared, Wording):
            for name, value in declared.model_dump(exclude_unset=True).items():
                gathered[name] = gathered[name] | value if isinstance(value, dict) else value
    return Wording(**gathered)
