"""Sensitivity grids: a curve for one parameter, a surface for two, a strip each for more."""

import statistics
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.formats import Arm
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import BLUE, Layout, Panel, Picture, label, pictures
from orchestrator.report.figures.ratios import about_means, draw_means
from orchestrator.report.grids import Grid, position, scored_grids
from orchestrator.report.wording import fold_count, place_of

MAX_LABELLED = 8  # values along an axis; beyond it, a surface's cells have no room for numbers

Axis = tuple[str, list[str]]  # a parameter and its values


def sensitivity_plots(results: Results) -> list[Picture]:
    return [picture for grid in scored_grids(results) for picture in _plot(results, grid)]


def _plot(results: Results, grid: Grid) -> list[Picture]:
    varied = [(parameter, values) for parameter, values in grid.axes.items() if len(values) > 1]
    every_arm = [arm for arms in grid.settings for arm in arms]
    metric = results.outline.metric
    partial_means = any(0 < len(results.scores(arm, metric)) < arm.folds for arm in every_arm)
    layout = Layout(columns=2)
    if len(varied) == 2:
        draws = [partial(_draw_surface, varied[0], varied[1])]
        about = f"Each cell is the validation score over {fold_count(every_arm)}."
        about += " A star marks a mean over fewer folds." * partial_means
        layout = Layout(columns=2, width=4.0, height=2.8)
    elif len(varied) == 1:
        draws = [partial(_draw_curve, varied[0])]
        about = f"Validation scores, with values evenly spaced. {about_means(results, every_arm)}"
    else:
        draws = [partial(_draw_strip, axis) for axis in varied]
        about = f"Each dot is the validation score of one grid point, over {fold_count(every_arm)}."
        about += " A hollow dot is a mean over fewer folds." * partial_means
        layout = Layout(columns=3)
    panels = [
        Panel(place_of(arms[0].dataset, arms[0].condition), partial(draw, results, arms))
        for arms in grid.settings
        for draw in draws
    ]
    return pictures(grid.file_name, f"Sensitivity: {grid.name}", about, panels, layout)


def _draw_curve(axis: Axis, results: Results, arms: list[Arm], axes: Axes) -> None:
    points = [(_index(arm, axis), scores, arm.folds) for arm, scores in _scored(results, arms)]
    draw_means(axes, sorted(points), {"color": BLUE, "marker": "o"})
    _name_values(axes, axis)
    axes.set_ylabel(_score_title(results))


def _draw_strip(axis: Axis, results: Results, arms: list[Arm], axes: Axes) -> None:
    scored = _scored(results, arms)
    axes.scatter(
        [_index(arm, axis) for arm, _ in scored],
        [statistics.fmean(scores) for _, scores in scored],
        s=12,
        edgecolors=BLUE,
        facecolors=[BLUE if len(scores) == arm.folds else "white" for arm, scores in scored],
        alpha=0.7,
    )
    _name_values(axes, axis)
    axes.set_ylabel(_score_title(results))
    axes.grid(axis="y")


def _draw_surface(across: Axis, up: Axis, results: Results, arms: list[Arm], axes: Axes) -> None:
    means = np.full((len(up[1]), len(across[1])), np.nan)
    stars = np.zeros(means.shape, dtype=bool)
    for arm, scores in _scored(results, arms):
        cell = _index(arm, up), _index(arm, across)
        means[cell], stars[cell] = statistics.fmean(scores), len(scores) < arm.folds
    mesh = axes.pcolormesh(range(means.shape[1]), range(means.shape[0]), means, edgecolors="white")
    axes.figure.colorbar(mesh, ax=axes, label=_score_title(results))
    low, high = mesh.get_clim()
    bright = low + 0.55 * (high - low)
    for (row, column), mean in np.ndenumerate(means):
        if not np.isnan(mean):
            text = f"{mean:.3f}" * (max(means.shape) <= MAX_LABELLED) + "*" * int(
                stars[row, column]
            )
            colour = "black" if mean > bright else "white"
            size = 8.5 if means.shape[1] < 6 else 6.5
            axes.text(column, row, text, color=colour, size=size, ha="center", va="center")
    _name_values(axes, across)
    axes.set_yticks(range(len(up[1])), [label(value, 14) for value in up[1]])
    axes.set_ylabel(label(up[0]))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _scored(results: Results, arms: list[Arm]) -> list[tuple[Arm, list[float]]]:
    every = [(arm, list(results.scores(arm, results.outline.metric).values())) for arm in arms]
    return [(arm, scores) for arm, scores in every if scores]


def _index(arm: Arm, axis: Axis) -> int:
    return axis[1].index(position(arm, axis[0]))


def _name_values(axes: Axes, axis: Axis) -> None:
    parameter, values = axis
    every = -(-len(values) // 12)
    ticks = [label(value, 14) for value in values[::every]]
    crowded = len(ticks) * max(map(len, ticks)) > 36
    axes.set_xticks(range(0, len(values), every), ticks, rotation=90 if crowded else 0)
    axes.set(xlabel=label(parameter), xlim=(-0.5, len(values) - 0.5))


def _score_title(results: Results) -> str:
    return f"Validation {METRIC_TITLES[results.outline.metric]}"
