"""A sensitivity grid's configs, gathered again."""

from dataclasses import dataclass

from orchestrator.records.formats import Configuration
from orchestrator.records.results import Results
from orchestrator.report.wording import grouped, slugs, value_text


@dataclass(frozen=True)
class Grid:
    name: str
    file_name: str
    axes: dict[str, list[str]]  # parameter -> its values as text; numbers ascend
    settings: list[
        list[Configuration]
    ]  # the points, for each data set and condition that has scores


def scored_grids(results: Results) -> list[Grid]:
    configs = [config for config in results.plan.configs if config.stage == "sensitivity"]
    slug = slugs(config.variant for config in configs)
    grids = []
    for name, grid in grouped(configs, lambda config: config.variant).items():
        settings = [
            points
            for points in grouped(grid, lambda config: (config.dataset, config.condition)).values()
            if any(results.scores(config, results.plan.metric) for config in points)
        ]
        if settings:
            axes = {parameter: _values(grid, parameter) for parameter in grid[0].overrides}
            grids.append(Grid(name, f"sensitivity-{slug[name]}", axes, settings))
    return grids


def position(config: Configuration, parameter: str) -> str:
    return value_text(config.overrides[parameter])


def _values(configs: list[Configuration], parameter: str) -> list[str]:
    values = [config.overrides[parameter] for config in configs]
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    return list(dict.fromkeys(map(value_text, values)))
