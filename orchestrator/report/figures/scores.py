"""Test scores by each ratio, by a label's frequency, by the views present, and by metric."""

import math
import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import LABEL_GROUPS, Breakdown, Configuration
from orchestrator.records.metrics import headline_metrics
from orchestrator.report.figures.canvas import Layout, Numbers, Panel, Picture, pictures
from orchestrator.report.figures.series import (
    Line,
    Mean,
    about_means,
    draw_lines,
    legend_of,
    line_numbers,
    look_of,
    methods_shown,
    series,
)
from orchestrator.report.joining import Report
from orchestrator.report.ranking import printed_mean
from orchestrator.report.settings import paper_metrics
from orchestrator.report.wording import RATIO_TITLES, grouped, mask_notes, place_of, without

MAX_TICKS = 8
FEWEST_ROWS = 5  # of a fold, for a score by views
_BARS = (
    "Points are means over folds and bars one standard deviation, side by side so that none is "
    "hidden. A hollow mark is a mean over fewer folds."
)
_INNER = 0.2  # the radius of an axis's lowest score

Means = list[tuple[Configuration, dict[str, float]]]


def ratio_curves(report: Report) -> list[Picture]:
    return [picture for ratio in RATIO_TITLES for picture in _against(report, ratio)]


def _against(report: Report, ratio: str) -> list[Picture]:
    def rest_of_place(config: Configuration) -> tuple[tuple[str, str], ...]:
        place = place_of(config.dataset, config.condition)
        return tuple(without(place, [RATIO_TITLES[ratio]]).items())

    scored = [config for config in report.finals if report.scores(config, report.plan.metric)]
    if ratio == "train_ratio":
        scored = [config for config in scored if config.condition.train_ratio]
    settings = {
        place: lines
        for place, here in grouped(scored, rest_of_place).items()
        if (lines := [line for line in grouped(here, series).values() if len(line) > 1])
    }
    drawn = [config for lines in settings.values() for line in lines for config in line]
    metrics = headline_metrics(report.plan)[: 3 if len(settings) == 1 else 1]
    panels = [
        Panel(dict(place), partial(_draw_against, report, lines, ratio, metric))
        for place, lines in settings.items()
        for metric in metrics
    ]
    legend = legend_of(report, drawn)
    return pictures(
        f"score-by-{ratio.replace('_', '-')}",
        f"Test scores against the fraction of {RATIO_TITLES[ratio].lower()}",
        " ".join([about_means(report, drawn), *mask_notes(report.plan, drawn)]),
        panels,
        Layout(columns=4, narrowest=1.7, height=1.9, legend=legend),
    )


def _draw_against(
    report: Report, lines: list[list[Configuration]], ratio: str, metric: str, axes: Axes
) -> Numbers:
    across, title = f"{RATIO_TITLES[ratio]} (%)", f"Test {report.title(metric)}"
    drawn = []
    for line in lines:
        means = {
            100 * config.condition.value(ratio): Mean.of(
                scores.values(), config.folds, has_spread=not report.pooled.applies(config)
            )
            for config in line
            if (scores := report.scores(config, metric))
        }
        if means:
            drawn.append(Line(report.names.of(line[0]), look_of(report, line[0]), means))
    if drawn:
        draw_lines(axes, drawn)
    ticks = sorted({100 * config.condition.value(ratio) for line in lines for config in line})
    if len(ticks) <= MAX_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=across, ylabel=textwrap.fill(title, 20))
    return line_numbers(drawn, across, title)


def by_label_frequency(report: Report) -> list[Picture]:
    def scores(config: Configuration, breakdown: Breakdown) -> dict[int, float]:
        if report.pooled.applies(config):  # a fold is too small for an AUC
            return {}
        return {LABEL_GROUPS.index(name): auc for name, auc in breakdown.by_label_frequency.items()}

    def draw(lines: list[Line], axes: Axes) -> Numbers:
        draw_lines(axes, lines)
        axes.set_xticks(range(len(LABEL_GROUPS)), [name.capitalize() for name in LABEL_GROUPS])
        axes.set(xlabel="Third of the labels", ylabel="Test macro AUC")
        return line_numbers(lines, axes.get_xlabel(), axes.get_ylabel(), LABEL_GROUPS.__getitem__)

    about = f"Labels are sorted by their known positives in each fold's training rows. {_BARS}"
    return _breakdown(report, "label-frequency", "label frequency", about, scores, draw)


def by_views(report: Report) -> list[Picture]:
    def scores(_: Configuration, breakdown: Breakdown) -> dict[int, float]:
        rows = breakdown.rows_by_views
        return {n: ap for n, ap in breakdown.by_views.items() if rows[n] >= FEWEST_ROWS}

    def draw(lines: list[Line], axes: Axes) -> Numbers:
        draw_lines(axes, lines)
        counts = sorted({x for line in lines for x in line.means})
        axes.set_xticks(counts[:: 1 + len(counts) // 12])
        axes.set(xlabel="Views present in a test row", ylabel="Test AP")
        return line_numbers(lines, axes.get_xlabel(), axes.get_ylabel())

    about = f"A fold counts where it has {FEWEST_ROWS} or more such rows. {_BARS}"
    return _breakdown(report, "views-present", "the number of views present", about, scores, draw)


def _breakdown(
    report: Report,
    name: str,
    title: str,
    about: str,
    scores: Callable[[Configuration, Breakdown], dict[int, float]],
    draw: Callable[[list[Line], Axes], Numbers],
) -> list[Picture]:
    panels, drawn = [], []
    for place, configs in methods_shown(report).items():
        lines, shown = [], []
        for config in configs:
            records = report.records_of(config)
            folds = [scores(config, record.breakdown) for record in records if record.breakdown]
            means: dict[float, Mean] = {
                x: Mean.of([fold[x] for fold in folds if x in fold], config.folds)
                for x in set().union(*folds)
            }
            if means:
                lines.append(Line(report.names.of(config), look_of(report, config), means))
                shown.append(config)
        if len({x for line in lines for x in line.means}) > 1:
            panels.append(Panel(place_of(*place), partial(draw, lines)))
            drawn += shown
    layout = Layout(columns=2, legend=legend_of(report, drawn))
    return pictures(f"score-by-{name}", f"Test scores by {title}", about, panels, layout)


def radars(report: Report) -> list[Picture]:
    panels, drawn = [], []
    for place, configs in methods_shown(report).items():
        means: Means = []
        for config in configs:
            scores = {m: printed_mean(report, config, m) for m in paper_metrics(report.plan)}
            if known := {metric: mean for metric, mean in scores.items() if mean is not None}:
                means.append((config, known))
        metrics = [m for m in paper_metrics(report.plan) if all(m in scores for _, scores in means)]
        if len(means) > 1 and len(metrics) > 2:
            panels.append(Panel(place_of(*place), partial(_draw_radar, report, means, metrics)))
            drawn += [config for config, _ in means]
    about = (
        "Mean test scores; further out is better. Each axis has its own scale, given below its "
        "name: from the lowest mean, on the inner ring, to the highest, on the outer."
    )
    layout = Layout(columns=2, narrowest=3, height=2.7, legend=legend_of(report, drawn))
    return pictures("radar", "Metrics", about, panels, layout)


def _draw_radar(report: Report, means: Means, metrics: list[str], axes: Axes) -> Numbers:
    angles = [2 * math.pi * index / len(metrics) for index in range(len(metrics))]
    rays = np.array([(math.sin(angle), math.cos(angle)) for angle in (*angles, 0)])
    scores = np.array([[row[metric] for metric in (*metrics, metrics[0])] for _, row in means])
    low, high = scores.min(axis=0), scores.max(axis=0)
    shares = np.divide(scores - low, high - low, out=np.ones_like(scores), where=high > low)
    for radius in (_INNER, (1 + _INNER) / 2, 1):
        axes.plot(*(radius * rays).T, color="#cccccc", linewidth=0.6)
    for metric, (x, y), start, end in zip(metrics, rays, low, high, strict=False):
        axes.plot([0, x], [0, y], color="#cccccc", linewidth=0.6)
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        text = f"{report.title(metric)}\n{start:.3f}\N{EN DASH}{end:.3f}"
        axes.text(1.08 * x, 1.24 * y, text, ha=side, ma="center", va="center", size=8.5)
    for (config, _), row in reversed(list(zip(means, shares, strict=True))):
        points = (_INNER + (1 - _INNER) * row)[:, None] * rays
        axes.plot(*points.T, linewidth=0.9, markersize=3, **look_of(report, config))
    axes.set(xlim=(-1.75, 1.75), ylim=(-1.45, 1.45), aspect="equal")
    axes.set_axis_off()
    names = report.names
    return [
        {"Method": names.of(config)} | {report.title(m): row[m] for m in metrics}
        for config, row in means
    ]
