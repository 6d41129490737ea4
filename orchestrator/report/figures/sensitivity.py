"""Sensitivity grids: a curve for one parameter, a surface for two, a strip each for more."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration
from orchestrator.report.figures.canvas import (
    BLUE,
    Layout,
    Numbers,
    Panel,
    Picture,
    label,
    log_scale,
    pictures,
)
from orchestrator.report.figures.series import (
    Line,
    Mean,
    about_means,
    draw_lines,
    has_partial_means,
)
from orchestrator.report.joining import Report
from orchestrator.report.tables.tuning import Grid, position, scored_grids
from orchestrator.report.wording import fold_count, parameter_name, place_of

MAX_LABELLED = 7  # values along an axis; beyond it, a surface's cells have no room for numbers

Axis = tuple[str, list[str]]  # a parameter and its values


def sensitivity_plots(report: Report) -> list[Picture]:
    return [picture for grid in scored_grids(report) for picture in _plot(report, grid)]


def _plot(report: Report, grid: Grid) -> list[Picture]:
    varied = [(parameter, values) for parameter, values in grid.axes.items() if len(values) > 1]
    every_config = [config for configs in grid.settings for config in configs]
    partial_means = has_partial_means(report, every_config)
    layout = Layout(columns=2)
    if len(varied) == 2:
        draws = [partial(_draw_surface, varied[0], varied[1])]
        about = f"Each cell is the validation score over {fold_count(every_config)}."
        about += " A star marks a mean over fewer folds." if partial_means else ""
        longest = max(len(values) for _, values in varied)
        layout = Layout(columns=2, width=3.3 if longest < 6 else 4.0, height=2.5)
    elif len(varied) == 1:
        draws = [partial(_draw_curve, varied[0])]
        spacing = "on a log scale" if _is_log(report, varied[0]) else "evenly spaced"
        about = f"Validation scores, with values {spacing}. {about_means(report, every_config)}"
    else:
        draws = [partial(_draw_strip, axis) for axis in varied]
        about = (
            f"Each dot is the validation score of one grid point, over {fold_count(every_config)}."
        )
        about += " A hollow dot is a mean over fewer folds." if partial_means else ""
        layout = Layout(columns=3)
    panels = []
    for configs in grid.settings:
        place = place_of(configs[0].dataset, configs[0].condition)
        panels += [Panel(place, partial(_panel, draw, report, configs)) for draw in draws]
    return pictures(grid.file_name, grid.title, about, panels, layout)


def _panel(
    draw: Callable[..., None], report: Report, configs: list[Configuration], axes: Axes
) -> Numbers:
    draw(report, configs, axes)
    return [
        {parameter_name(report.plan, name): position(config, name) for name in config.overrides}
        | {"Score": f"Validation {report.title()}"}
        | mean.numbers()
        for config, mean in _scored(report, configs)
    ]


def _draw_curve(axis: Axis, report: Report, configs: list[Configuration], axes: Axes) -> None:
    xs = _positions(report, axis)
    means = {xs[_index(config, axis)]: mean for config, mean in _scored(report, configs)}
    draw_lines(axes, [Line("", {"color": BLUE, "marker": "o"}, means)])
    _scale(report, axes, axis)
    axes.set_ylabel(f"Validation {report.title()}")


def _draw_strip(axis: Axis, report: Report, configs: list[Configuration], axes: Axes) -> None:
    scored, xs = _scored(report, configs), _positions(report, axis)
    axes.scatter(
        [xs[_index(config, axis)] for config, _ in scored],
        [mean.value for _, mean in scored],
        s=12,
        edgecolors=BLUE,
        facecolors=["white" if mean.is_partial else BLUE for _, mean in scored],
        alpha=0.7,
    )
    _scale(report, axes, axis)
    axes.set_ylabel(f"Validation {report.title()}")
    axes.grid(axis="y")


def _draw_surface(
    across: Axis, up: Axis, report: Report, configs: list[Configuration], axes: Axes
) -> None:
    means = np.full((len(up[1]), len(across[1])), np.nan)
    stars = np.zeros(means.shape, dtype=bool)
    for config, scored in _scored(report, configs):
        cell = _index(config, up), _index(config, across)
        means[cell], stars[cell] = scored.value, scored.is_partial
    mesh = axes.pcolormesh(range(means.shape[1]), range(means.shape[0]), means, edgecolors="white")
    axes.figure.colorbar(mesh, ax=axes, label=f"Validation {report.title()}")
    low, high = mesh.get_clim()
    bright = low + 0.55 * (high - low)
    for (row, column), mean in np.ndenumerate(means):
        if not np.isnan(mean):
            text = f"{mean:.3f}" if max(means.shape) <= MAX_LABELLED else ""
            text += "*" if stars[row, column] else ""
            colour = "black" if mean > bright else "white"
            size = 8.5 if means.shape[1] < 6 else 7.7
            axes.text(column, row, text, color=colour, size=size, ha="center", va="center")
    _name_values(report, axes, across)
    axes.set_yticks(range(len(up[1])), [label(value, 14) for value in up[1]])
    axes.set_ylabel(label(parameter_name(report.plan, up[0])))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _scored(report: Report, configs: list[Configuration]) -> list[tuple[Configuration, Mean]]:
    every = [(config, report.scores(config, report.plan.metric)) for config in configs]
    return [(config, Mean.of(scores.values(), config.folds)) for config, scores in every if scores]


def _index(config: Configuration, axis: Axis) -> int:
    return axis[1].index(position(config, axis[0]))


def _is_log(report: Report, axis: Axis) -> bool:
    """Tell whether a search draws this parameter on a log scale, and its values are above 0."""
    parameter, values = axis
    main = report.plan.main.label
    spaces = [search.space for search in report.plan.searches if search.method == main]
    try:
        is_positive = min(map(float, values)) > 0
    except ValueError:
        return False
    return is_positive and any(parameter in space and space[parameter].log for space in spaces)


def _positions(report: Report, axis: Axis) -> list[float]:
    return list(map(float, axis[1] if _is_log(report, axis) else range(len(axis[1]))))


def _scale(report: Report, axes: Axes, axis: Axis) -> None:
    if _is_log(report, axis):
        log_scale(axes)
        axes.set_xlabel(label(parameter_name(report.plan, axis[0])))
    else:
        _name_values(report, axes, axis)


def _name_values(report: Report, axes: Axes, axis: Axis) -> None:
    parameter, values = axis
    every = -(-len(values) // 12)
    ticks = [label(value, 14) for value in values[::every]]
    crowded = len(ticks) * max(map(len, ticks)) > 36
    axes.set_xticks(range(0, len(values), every), ticks, rotation=90 if crowded else 0)
    axes.set(xlabel=label(parameter_name(report.plan, parameter)), xlim=(-0.5, len(values) - 0.5))
