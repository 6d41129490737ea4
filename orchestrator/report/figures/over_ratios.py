"""A search over missing ratios: the score over those ratios, and each parameter's effect."""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import Search
from orchestrator.report.figures.canvas import (
    BLUE,
    RED,
    Layout,
    Look,
    Numbers,
    Panel,
    Picture,
    label,
    log_scale,
    pictures,
)
from orchestrator.report.joining import Report
from orchestrator.report.tables.over_ratios import MODEL, RatioSearch, ratio_searches
from orchestrator.report.wording import RATIO_TITLES, chosen_by, parameter_name, percent, value_text

if TYPE_CHECKING:
    from orchestrator.search.surrogate import Effect

_LEVELS: dict[str, Look] = {
    "little missing": {"color": BLUE},
    "much missing": {"color": RED, "linestyle": "--"},
}
_CANDIDATE: Look = {"color": "white", "mec": "black", "mew": 0.5, "markersize": 2.5}
_ARROW = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}
_Z = 1.96


def score_maps(report: Report) -> list[Picture]:
    title, panels = f"Validation {chosen_by(report.plan)}", []
    for found in ratio_searches(report):
        grid = [dict(zip(found.ratios, at, strict=True)) for at in product(*found.ratios.values())]
        numbers: Numbers = [
            {f"{RATIO_TITLES[name]} (%)": 100 * ratio for name, ratio in ratios.items()}
            | dict(zip((title, "Standard error"), found.surrogate.best_at(ratios)[1:], strict=True))
            for ratios in grid
        ]
        shown = (title, "Standard error")[: len(found.ratios)]
        panels += [Panel(found.place, partial(_draw_scores, found, numbers, s)) for s in shown]
    about = (
        f"The validation score with the best parameters at each ratio, by {MODEL}, which are the "
        "dots. Errors hold for these validation rows."
    )
    if any(len(found.ratios) == 1 for found in ratio_searches(report)):
        about += " A band is the 95% interval."
    layout = Layout(columns=2, narrowest=2.5, height=2.5)
    return pictures("score-over-ratios", "Score over the missing ratios", about, panels, layout)


def _draw_scores(found: RatioSearch, numbers: Numbers, shown: str, axes: Axes) -> Numbers:
    *titles, score, error = numbers[0]
    ticks = [100 * np.array(values) for values in found.ratios.values()]
    values, errors = (np.array([row[name] for row in numbers]) for name in (shown, error))
    scored = found.surrogate.scored
    dots = [[100 * result.candidate.point[name] for result in scored] for name in found.ratios]
    if len(ticks) == 1:
        margins = _Z * errors
        axes.plot(*ticks, values, color=BLUE)
        axes.fill_between(ticks[0], values - margins, values + margins, color=BLUE, alpha=0.2)
        dots.append([result.score for result in scored])
    else:
        colours = "viridis" if shown == score else "Oranges"
        bands = axes.contourf(*ticks, values.reshape(len(ticks[0]), -1).T, 8, cmap=colours)
        axes.figure.colorbar(bands, ax=axes, label=shown)
    axes.plot(*dots, "o", clip_on=False, **_CANDIDATE)
    axes.set(xlabel=titles[0], ylabel=[*titles, score][1])
    return numbers if shown == score else []


def parameter_effects(report: Report) -> list[Picture]:
    panels = [
        Panel(found.place, partial(_draw_effect, report, found.search, effect))
        for found in ratio_searches(report)
        for ratio in found.ratios
        for effect in found.effects
        if effect.ratio == ratio
    ]
    about = (
        f"How the validation score changes with one parameter, by {MODEL}. Each curve is centred "
        "on its mean, and has a 95% band. The other ratio is in the middle of its range, and the "
        "other parameters at their best. An arrow marks a best value that moves with the ratio."
    )
    layout = Layout(width=2.3, narrowest=1.6, height=1.9, legend=list(_LEVELS.items()))
    return pictures("parameter-effects", "Effects of the parameters", about, panels, layout)


def _draw_effect(report: Report, search: Search, effect: "Effect", axes: Axes) -> Numbers:
    axes.sharey(axes.figure.axes[0])  # so that a small effect looks small
    axis, name = search.space[effect.parameter], parameter_name(report.plan, effect.parameter)
    xs = np.arange(len(effect.values)) if axis.choices else np.array(effect.values)
    for gains, errors, look in zip(effect.gains, effect.errors, _LEVELS.values(), strict=True):
        axes.plot(xs, gains, marker="." if axis.choices else "", **look)
        band = gains - _Z * errors, gains + _Z * errors
        axes.fill_between(xs, *band, color=look["color"], alpha=0.15, linewidth=0)
    if effect.moves:
        start, end = xs[effect.gains.argmax(axis=1)]
        top = (effect.gains + _Z * effect.errors).max()
        axes.plot([start, end], [top, top], linestyle="")  # makes room for the arrow
        axes.annotate("", (end, top), (start, top), arrowprops=_ARROW)
    if axis.choices:
        axes.set_xticks(xs, [label(value_text(v), max(4, 24 // len(xs))) for v in effect.values])
    elif axis.log:
        log_scale(axes)
    ratio, levels = RATIO_TITLES[effect.ratio], list(map(percent, effect.levels))
    across = f"{label(name, 26)}\nat {' and '.join(levels)} {ratio.lower()}"
    axes.set(xlabel=across, ylabel=f"Change in {chosen_by(report.plan)}")
    return [
        {"Parameter": name, "Value": value, "Ratio": ratio, "Missing": level}
        | {"Change": float(gain), "Standard error": float(error)}
        for level, gains, errors in zip(levels, effect.gains, effect.errors, strict=True)
        for value, gain, error in zip(effect.values, gains, errors, strict=True)
    ]
