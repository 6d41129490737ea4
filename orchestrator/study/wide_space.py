"""`space: wide`: a method's default space, with its scaling, learning rate and regularisers."""

import math
from collections.abc import Mapping
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.settings import by_field_name
from orchestrator.records.formats import Params
from orchestrator.study.space import is_number, resolve

Axis = Mapping[str, Any]


def wide_space(method: type[Method], params: Params) -> Mapping[str, Axis]:
    """Every range holds the method's own value. A method's `wide_space` replaces these rules."""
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
