"""Which parts of the model are on in each row of the ablation table."""

from typing import Any

from orchestrator.records.formats import FULL, Configuration, Plan
from orchestrator.report.departures import declared
from orchestrator.report.tables.table import TICK
from orchestrator.report.wording import given_name, grouped


def ticks(plan: Plan, configs: list[Configuration]) -> dict[str, dict[str, str]]:
    """A part -> a variant -> its cell. A part is what a parameter's value takes away somewhere."""
    variants = grouped(configs, lambda config: config.variant)
    found: dict[str, dict[str, str]] = {}
    for parameter in dict.fromkeys(name for config in configs for name in config.overrides):
        states: dict[str, dict[str, set[bool]]] = {}
        for config in configs:
            # Until a search has its winner, only what the study writes is known.
            for params in [won.params for won in config.winners.values()] or [config.params]:
                value = (config.base | params | config.overrides).get(parameter, True)
                for part, is_on in _parts_on(plan, parameter, value).items():
                    states.setdefault(part, {}).setdefault(config.variant, set()).add(is_on)
        for part, by_variant in states.items():
            column = {variant: _tick(by_variant[variant]) for variant in variants}
            if any(cell != column.get(FULL) for cell in column.values()):
                found[part] = column
    return found


def _parts_on(plan: Plan, parameter: str, value: Any) -> dict[str, bool]:
    """Name the parts that this parameter switches, and tell whether this value leaves each on."""
    parts = declared(plan.main).parts.get(parameter)
    if isinstance(parts, dict):
        return {part: value not in off for part, off in parts.items()}
    words = parameter.removesuffix("_weight").replace("_", " ")
    part = given_name(plan, parameter) or parts or words[:1].upper() + words[1:]
    return {part: value not in (0, None)}


def _tick(states: set[bool]) -> str:
    return "varies" if len(states) > 1 else TICK if True in states else ""
