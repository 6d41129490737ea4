"""A search's space: checking it against a method's parameters, widening it, and its points."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Any

from lmvcat.contract.method import CountOrFraction, Method
from lmvcat.settings import SettingError, by_field_name, suggest, validate
from lmvcat.training.hooks import check_replay
from orchestrator.records.formats import Dimension, Params
from orchestrator.study.data_keys import ConditionGrid
from orchestrator.study.schema import Range
from orchestrator.study.values import RATIOS

RATIO_STEP = 0.05
_CORNERS_CHECKED = 256

Axis = Mapping[str, Any]


def resolve(method: type[Method], params: Params) -> Params:
    """Return every parameter's value, with the preset and the defaults filled in."""
    check_replay(method, checked := validate(method.Params, params))
    return checked.model_dump(mode="json", by_alias=False)


def build_space(
    ranges: Mapping[str, Range], method: type[Method], base: Params
) -> dict[str, Dimension]:
    """Return the space in one spelling, sorted by name. An error's place is inside `ranges`."""
    ranges = by_field_name(method.Params, ranges)
    for name in ranges:
        if name not in method.Params.model_fields and name not in RATIOS:
            valid = [*method.Params.model_fields, *RATIOS]
            raise SettingError((name,), f"unknown parameter. {suggest(name, valid)}")
    space = {name: _dimension(name, ranges[name], method) for name in sorted(ranges)}
    ends = {name: axis.choices or [axis.low, axis.high] for name, axis in space.items()}
    for name in set(RATIOS) & set(space):
        ratios = getattr(validate(ConditionGrid, {name: ends.pop(name)}), name)
        if space[name].choices:
            space[name].choices = list(dict.fromkeys(ratios))
    first = {name: values[0] for name, values in ends.items()}
    for corner in islice(product(*ends.values()), _CORNERS_CHECKED):
        resolve(method, base | dict(zip(ends, corner, strict=True)))
    for name, values in ends.items():
        # As the method reads them, so that 1 and 1.0 are one choice.
        read = [resolve(method, base | first | {name: value})[name] for value in values]
        if space[name].choices:
            space[name].choices = [v for i, v in enumerate(read) if v not in read[:i]]
    return space


def _dimension(name: str, written: Range, method: type[Method]) -> Dimension:
    if written.choices is not None or written.low is None or written.high is None:
        return Dimension(choices=written.choices)
    low, high, step = written.low, written.high, written.step
    if name in RATIOS:
        if written.log:
            raise SettingError((name, "log"), "a missing ratio is searched in even steps.")
        step = step or RATIO_STEP
    if step:
        high = round(low + math.floor(round((high - low) / step, 9)) * step, 12)
    is_whole = all(float(value).is_integer() for value in (low, high, step or 1))
    if name in RATIOS or not _is_integer(method, name, looks_it=is_whole and high > 1):
        return Dimension(low=low, high=high, log=written.log, step=step)
    if not is_whole:
        raise SettingError((name,), "this parameter is a whole number, so its range must be too.")
    return Dimension(
        low=int(low), high=int(high), log=written.log, step=int(step or 1), integer=True
    )


def _is_integer(method: type[Method], name: str, looks_it: bool) -> bool:
    if CountOrFraction in method.Params.model_fields[name].metadata:
        return looks_it
    schema = method.Params.model_json_schema(by_alias=False)["properties"][name]
    types = {form.get("type") for form in schema.get("anyOf", [schema])}
    return "integer" in types and "number" not in types


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def nearest_value(axis: Dimension, value: Any) -> Any:
    """Return `value` if the axis has it, and else the closest value that it has."""
    if axis.choices:
        if value in axis.choices:
            return value
        numbers = [choice for choice in axis.choices if is_number(choice) and is_number(value)]
        return min(numbers, key=lambda choice: abs(choice - value), default=axis.choices[0])
    assert axis.low is not None
    assert axis.high is not None
    value = min(max(value, axis.low), axis.high) if is_number(value) else axis.low
    if axis.step:
        value = round(axis.low + round((value - axis.low) / axis.step) * axis.step, 12)
    return int(value) if axis.integer else float(value)


def position(axis: Dimension, value: float) -> float:
    """Return where a value lies in a range, from 0 to 1."""
    low, high, position = map(
        math.log if axis.log else float, (axis.low or 0, axis.high or 0, value)
    )
    return (position - low) / (high - low) if high > low else 0.5


def value_at(axis: Dimension, place: float) -> Any:
    """Return the inverse of `position`."""
    low, high = map(math.log if axis.log else float, (axis.low or 0, axis.high or 0))
    value = low + min(max(place, 0), 1) * (high - low)
    return nearest_value(axis, math.exp(value) if axis.log else value)


def _axis_size(name: str, axis: Dimension) -> int:
    if axis.choices:
        return len(axis.choices)
    if axis.step is None or axis.low is None or axis.high is None:
        raise SettingError((name,), "a grid needs separate values: give choices, or a step.")
    return round((axis.high - axis.low) / axis.step) + 1


def grid_size(space: Mapping[str, Dimension]) -> int:
    return math.prod(_axis_size(name, axis) for name, axis in space.items())


def grid_point(space: Mapping[str, Dimension], number: int) -> Params:
    """Return a grid's point by its number. The last dimension turns fastest."""
    point: dict[str, Any] = {}
    for name, axis in reversed(list(space.items())):
        number, index = divmod(number, _axis_size(name, axis))
        values: Sequence[Any] | None = axis.choices
        point[name] = (
            values[index] if values else round((axis.low or 0) + index * (axis.step or 0), 12)
        )
    return dict(reversed(point.items()))


def wide_space(method: type[Method], params: Params) -> Mapping[str, Axis]:
    """Add the scaling, learning rate and regularisers to a method's default space.

    Every range holds the method's own value. A method's `wide_space` replaces these rules.
    """
    if stated := getattr(method, "wide_space", None):
        return dict(stated)
    defaults = resolve(method, params)
    space = {name: axis for name in defaults if (axis := _usual_axis(method, name, defaults[name]))}
    space |= by_field_name(method.Params, method.default_space(params))
    return {name: _holding(axis, defaults.get(name)) for name, axis in space.items()}


def _usual_axis(method: type[Method], name: str, value: Any) -> Axis | None:
    if name == "scaling":
        schema = method.Params.model_json_schema(by_alias=False)["properties"][name]
        return {"choices": schema["enum"]} if "enum" in schema else None
    if not isinstance(value, float):
        return None
    if name == "learning_rate":
        return {"low": value / 10, "high": value * 10, "log": True}
    if name == "weight_decay":
        return {"low": value / 100 or 1e-5, "high": value * 10 or 1e-3, "log": True}
    return {"low": 0.0, "high": 0.5} if name.endswith("dropout") else None


def _holding(axis: Axis, value: Any) -> Axis:
    if not is_number(value) or axis.get("step"):
        return axis
    if "choices" in axis:
        return axis if value in axis["choices"] else {"choices": [*axis["choices"], value]}
    low, high = axis["low"], axis["high"]
    if axis.get("log") and value <= 0:  # no logarithmic range reaches it
        return {"choices": [value, low, float(f"{math.sqrt(low * high):.1g}"), high]}
    return {**axis, "low": min(low, value), "high": max(high, value)}
