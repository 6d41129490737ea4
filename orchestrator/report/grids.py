"""A sensitivity grid's arms, gathered again."""

from dataclasses import dataclass

from orchestrator.records.formats import Arm
from orchestrator.records.results import Results
from orchestrator.report.wording import grouped, slugs, value_text


@dataclass(frozen=True)
class Grid:
    name: str
    file_name: str
    axes: dict[str, list[str]]  # parameter -> its values as text; numbers ascend
    settings: list[list[Arm]]  # the points, for each data set and condition that has scores


def scored_grids(results: Results) -> list[Grid]:
    arms = [arm for arm in results.outline.arms if arm.stage == "sensitivity"]
    slug = slugs(arm.variant for arm in arms)
    grids = []
    for name, own in grouped(arms, lambda arm: arm.variant).items():
        settings = [
            points
            for points in grouped(own, lambda arm: (arm.dataset, arm.condition)).values()
            if any(results.scores(arm, results.outline.metric) for arm in points)
        ]
        if settings:
            axes = {parameter: _values(own, parameter) for parameter in own[0].overrides}
            grids.append(Grid(name, f"sensitivity-{slug[name]}", axes, settings))
    return grids


def position(arm: Arm, parameter: str) -> str:
    return value_text(arm.overrides[parameter])


def _values(arms: list[Arm], parameter: str) -> list[str]:
    values = [arm.overrides[parameter] for arm in arms]
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    return list(dict.fromkeys(map(value_text, values)))
