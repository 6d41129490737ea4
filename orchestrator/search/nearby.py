"""Moving a proposal that cannot be used to a nearby point that can."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.records.formats import Dimension, Params
from orchestrator.study.space import position, value_at

_DRAWS = 200


def nearest_allowed(
    space: Mapping[str, Dimension], point: Params, is_allowed: Callable[[Params], bool], seed: int
) -> Params | None:
    """`point` itself, or the first allowed one among draws from ever farther around it."""
    if is_allowed(point):
        return point
    rng = random.Random(seed)
    for draw in range(1, _DRAWS + 1):
        reach = draw / _DRAWS
        moved = {name: _moved(axis, point[name], reach, rng) for name, axis in space.items()}
        if is_allowed(moved):
            return moved
    return None


def _moved(axis: Dimension, value: Any, reach: float, rng: random.Random) -> Any:
    if axis.choices:
        return rng.choice(axis.choices) if rng.random() < reach else value
    return value_at(axis, position(axis, value) + rng.uniform(-reach, reach))
