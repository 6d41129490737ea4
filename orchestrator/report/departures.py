"""What a method declares for the report, and where a study departs from that method's paper."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from lmvcat.contract.method import NotInKey
from lmvcat.contract.wording import Wording, wording_of
from lmvcat.methods.registry import REGISTERED, find_method
from orchestrator.records.formats import FULL, Configuration, MethodEntry, Plan

_PRESETS = {
    "compact": "it has a smaller network and other training settings than its paper's",
    "tuned": "it has a smaller network than its paper's, and settings chosen for it",
}
_MODIFIED = "modified", "it has its paper's settings but for those that the table of settings lists"


def declared(method: MethodEntry) -> Wording:
    return method.wording or _built_in(method.name)


@cache
def _built_in(name: str) -> Wording:
    return wording_of(find_method(name)) if name in REGISTERED else Wording()


def marks(plan: Plan, method: MethodEntry) -> dict[str, str]:
    """Return each word that follows the method's name, with its meaning."""
    if not _built_in(method.name).has_paper_preset or _is_renamed_main(plan, method):
        return {}
    found = {}
    for config in _full_configs(plan, method):
        if params := config.params or config.base:
            preset = params.get("preset", "compact")
            if preset in _PRESETS:
                found[preset] = _PRESETS[preset]
            elif any(_against_paper(method.name, config.base)):
                found.update([_MODIFIED])
    return found | dict(filter(None, [declared(method).departure]))


def departure_notes(plan: Plan, labels: set[str]) -> list[str]:
    """Write the notes for a table that has the methods of these labels."""
    found = [marks(plan, method) for method in plan.methods if method.label in labels]
    meanings = {word: meaning for some in found for word, meaning in some.items()}
    return [f"Where a method is marked {word}, {meaning}." for word, meaning in meanings.items()]


def fixed_settings(plan: Plan, method: MethodEntry) -> dict[str, list[Any]]:
    """Return the values of each parameter that no search chose.

    Those that differ from `paper_settings` where there are any, and else those that the study sets.
    """
    searched = {name for s in plan.searches if s.method == method.label for name in s.space}
    found: dict[str, list[Any]] = {}
    for config in _full_configs(plan, method):
        written = config.base
        if _built_in(method.name).has_paper_preset:
            written = dict(_against_paper(method.name, config.params or config.base))
        for name, value in written.items():
            if name not in searched and value not in found.setdefault(name, []):
                found[name].append(value)
    return found


@cache
def paper_settings(method: str) -> dict[str, Any]:
    """Return the method's `paper` preset, or nothing if it has none."""
    if not _built_in(method).has_paper_preset:
        return {}
    params = find_method(method).Params.model_validate({"preset": "paper"})
    values, fields = params.model_dump(mode="json"), type(params).model_fields
    return {name: value for name, value in values.items() if NotInKey not in fields[name].metadata}


def _against_paper(method: str, params: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in params.items():
        is_default = name == "preset" or (name == "precision" and value in ("auto", "float32"))
        if not is_default and paper_settings(method).get(name, value) != value:
            yield name, value


def _full_configs(plan: Plan, method: MethodEntry) -> list[Configuration]:
    wanted = (method.label, FULL, "final")
    return [c for c in plan.configs if (c.method, c.variant, c.stage) == wanted]


def _is_renamed_main(plan: Plan, method: MethodEntry) -> bool:
    """Tell whether the main method is called Ours or the like, and so cannot pass for a paper's."""
    names = {name.casefold() for name in plan.study.report.get("names", {})}
    is_main = method.label == plan.main.label
    return is_main and not names.isdisjoint({method.label.casefold(), method.title.casefold()})
