"""The test score against each ratio of the conditions."""

import statistics
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration
from orchestrator.records.metrics import headline_metrics, metric_title
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import Layout, Look, Numbers, Panel, Picture, pictures
from orchestrator.report.figures.series import Looks, legend_of, looks_of, series
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    fold_count,
    grouped,
    mask_notes,
    place_of,
    without,
)

MAX_TICKS = 8
_SPREAD = 0.5  # of the smallest step along the axis: the room that bars at one value share

Line = tuple[Sequence[tuple[float, list[float], int]], Look]  # (x, scores, folds asked for)


def ratio_curves(results: Results) -> list[Picture]:
    looks = looks_of(results)
    return [picture for ratio in RATIO_TITLES for picture in _against(results, ratio, looks)]


def draw_lines(axes: Axes, lines: Sequence[Line]) -> None:
    """Lines with bars are moved apart, so that no bar hides another."""
    xs = sorted({x for points, _ in lines for x, _, _ in points})
    has_bars = any(len(scores) > 1 for points, _ in lines for _, scores, _ in points)
    step = min((b - a for a, b in pairwise(xs)), default=1) * has_bars
    gap = min(_SPREAD * step / len(lines), 0.03 * (xs[-1] - xs[0]))
    for index, (points, look) in reversed(list(enumerate(lines))):  # the first ends up on top
        shift = gap * (index - (len(lines) - 1) / 2)
        look = look | {"linewidth": 0.8, "markersize": 3} if len(lines) > 4 else look
        _draw_means(axes, [(x + shift, *rest) for x, *rest in points], look)
    axes.grid(axis="y")


def line_numbers(line: Line, across: str, **naming: str) -> Numbers:
    return [naming | {across: x} | spread_numbers(scores) for x, scores, _ in line[0]]


def spread_numbers(scores: Sequence[float]) -> dict[str, Any]:
    spread = statistics.stdev(scores) if len(scores) > 1 else ""
    return {"Mean": statistics.fmean(scores), "Standard deviation": spread, "Folds": len(scores)}


def _draw_means(axes: Axes, points: Sequence[Any], look: Look) -> None:
    """A mean over fewer folds has a hollow mark."""
    means = [statistics.fmean(scores) for _, scores, _ in points]
    axes.plot([x for x, _, _ in points], means, **look)
    for (x, scores, folds), mean in zip(points, means, strict=True):
        if len(scores) > 1:
            std = statistics.stdev(scores)
            axes.plot([x, x], [mean - std, mean + std], color=look["color"], linewidth=0.7)
        if len(scores) < folds:
            axes.plot(x, mean, markerfacecolor="white", zorder=3, **look)


def about_means(results: Results, configs: list[Configuration]) -> str:
    """What `draw_lines` shows of these configs."""
    if all(config.folds == 1 for config in configs):
        return "Each point is one fold."
    text = f"Points are means over {fold_count(configs)}, and bars one standard deviation."
    if len(set(map(series, configs))) > 1:
        text += " Methods at the same value stand side by side."
    if any(
        0 < len(results.scores(config, results.plan.metric)) < config.folds for config in configs
    ):
        text += " A hollow mark is a mean over fewer folds."
    return text


def _against(results: Results, ratio: str, looks: Looks) -> list[Picture]:
    def rest_of_place(config: Configuration) -> tuple[tuple[str, str], ...]:
        return tuple(
            without(place_of(config.dataset, config.condition), [RATIO_TITLES[ratio]]).items()
        )

    scored = [config for config in results.finals if results.scores(config, results.plan.metric)]
    if ratio == "train_ratio":
        scored = [config for config in scored if config.condition.train_ratio]
    settings = {
        place: lines
        for place, here in grouped(scored, rest_of_place).items()
        if (lines := [line for line in grouped(here, series).values() if len(line) > 1])
    }
    drawn = [config for lines in settings.values() for line in lines for config in line]
    metrics = headline_metrics(results.plan)[: 3 if len(settings) == 1 else 1]
    panels = [
        Panel(dict(place), partial(_draw, results, lines, ratio, metric, looks))
        for place, lines in settings.items()
        for metric in metrics
    ]
    legend = legend_of(results, drawn, looks)
    return pictures(
        f"score-by-{ratio.replace('_', '-')}",
        f"Test scores against the fraction of {RATIO_TITLES[ratio].lower()}",
        " ".join([about_means(results, drawn), *mask_notes(results.plan, drawn)]),
        panels,
        Layout(columns=4, narrowest=1.7, height=1.9, legend=legend),
    )


def _draw(
    results: Results,
    lines: list[list[Configuration]],
    ratio: str,
    metric: str,
    looks: Looks,
    axes: Axes,
) -> Numbers:
    drawn: list[Line] = []
    numbers: Numbers = []
    across, title = f"{RATIO_TITLES[ratio]} (%)", f"Test {metric_title(results.plan, metric)}"
    names = Names(results.plan)
    for line in lines:
        points = [
            (100 * config.condition.value(ratio), list(scores.values()), config.folds)
            for config in line
            if (scores := results.scores(config, metric))
        ]
        if points:
            drawn.append((sorted(points), looks[series(line[0])]))
            numbers += line_numbers(drawn[-1], across, Method=names.of(line[0]), Score=title)
    if drawn:
        draw_lines(axes, drawn)
    ticks = sorted({100 * config.condition.value(ratio) for line in lines for config in line})
    if len(ticks) <= MAX_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=across, ylabel=title)
    return numbers
