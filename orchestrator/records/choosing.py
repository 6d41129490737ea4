"""Which row of a study's summary a command means."""

import math
import re
from collections.abc import Mapping

from lmvcat.data.condition import USUAL_RATIOS, Condition
from lmvcat.errors import InputError
from lmvcat.settings import suggest
from orchestrator.records.formats import FULL, Configuration, Plan

AnyCondition = str | Mapping[str, float] | Condition | None


def choose_config(
    plan: Plan, dataset: str | None, label: str | None, condition: str | None
) -> Configuration:
    """Choose a row. The default is `best` or else the main method, where the least is hidden."""
    dataset, configs = _dataset(plan, dataset, "Add --dataset with"), plan.finals
    rows = [(c.method, c.variant) for c in configs if c.dataset == dataset]
    fulls = {method: (method, variant) for method, variant in rows if variant == FULL}
    taken = {name.lower() for name in fulls}
    labels = fulls | {
        " ".join(row) if row[1].lower() in taken else row[1]: row for row in rows if row[1] != FULL
    }
    best = next((c.method for c in configs if c.members and c.method.lower() == "best"), None)
    label = _among(label or best or plan.main.label, list(labels), f"method on {dataset} called")
    configs = [c for c in configs if (c.dataset, c.method, c.variant) == (dataset, *labels[label])]
    if configs[0].predictions:
        raise InputError(f"{label} is a file of outside predictions, with no model to train.")
    return min(_at(configs, condition), key=_hidden)


def named_config(
    plan: Plan, dataset: str | None, method: str | None, variant: str, condition: AnyCondition
) -> Configuration:
    """Return the one row that these name. The method is by default the main one."""
    dataset = _dataset(plan, dataset, "Give dataset as")
    configs = [config for config in plan.finals if config.dataset == dataset]
    method = _among(method or plan.main.label, [c.method for c in configs], "method")
    configs = [config for config in configs if config.method == method]
    variant = _among(variant, [config.variant for config in configs], f"variant of {method} called")
    found = _at([config for config in configs if config.variant == variant], condition)
    exact = [c for c in found if c.condition.plain().ratios().keys() <= _asked(condition).keys()]
    if len(found := exact or found) > 1:
        known = " or ".join(f"'{config.condition}'" for config in found)
        raise InputError(f"{method} ran at several conditions. Give condition as {known}.")
    return found[0]


def _dataset(plan: Plan, name: str | None, how: str) -> str:
    names = [entry.name for entry in plan.datasets]
    if name is None and len(names) > 1:
        raise InputError(f"The study has several data sets. {how} one of {', '.join(names)}.")
    return _among(name or names[0], names, "data set")


def _asked(condition: AnyCondition) -> Mapping[str, float]:
    if isinstance(condition, Condition):
        return condition.ratios()
    if isinstance(condition, str):
        return _ratios(condition)
    for name in condition or {}:
        if name not in vars(Condition()):
            raise InputError(f"A condition has no '{name}'. {suggest(name, vars(Condition()))}")
    return condition or {}


def _at(configs: list[Configuration], condition: AnyCondition) -> list[Configuration]:
    asked, label, dataset = _asked(condition), configs[0].method, configs[0].dataset
    fitting = [
        config
        for config in configs
        if all(math.isclose(config.condition.value(name), ratio) for name, ratio in asked.items())
    ]
    if not fitting:
        known = " or ".join(f"'{config.condition}'" for config in configs)
        raise InputError(f"{label} did not run at '{condition}' on {dataset}. Give {known}.")
    return fitting


def _among(name: str, names: list[str], what: str) -> str:
    found = [other for other in names if other.lower() == name.lower()]
    if not found:
        raise InputError(f"The study has no {what} '{name}'. {suggest(name, names)}")
    return found[0]


def _hidden(config: Configuration) -> tuple[float, ...]:
    value = config.condition.value
    spoiled = value("view_missing") + value("label_missing") + value("label_noise")
    return round(spoiled, 10), -config.n_train, value("view_missing"), value("test_view_missing")


def _ratios(text: str) -> dict[str, float]:
    """Parse `0.5/0.5/0.7` as the tables print it, or `view_missing=0.5,label_noise=20%`."""
    ratios = {}
    for position, item in enumerate(re.split("[/,]", text)):
        match = re.fullmatch(r"(?:(\w+?)\s*[=: ]\s*)?(\d*\.?\d+)(%?)", item.strip())
        name = match and (match[1] or [*USUAL_RATIOS, ""][min(position, len(USUAL_RATIOS))])
        if not match or name not in vars(Condition()):
            raise InputError(
                f"Cannot read the condition '{text}'. Write its ratios as the tables do, such as "
                "0.5/0.5/0.7, or name them, such as view_missing=0.5,label_noise=0.2."
            )
        ratios[str(name)] = float(match[2]) / (100 if match[3] else 1)
    return ratios
