"""The test score against each ratio of the conditions."""

import statistics
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import COLOURS, Layout, Look, Panel, Picture, pictures
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    fold_count,
    grouped,
    headline_metrics,
    own_gaps,
    place_of,
    without,
)

MAX_ROWS = 4  # with more settings, only the main metric is drawn
MAX_TICKS = 8
_MARKERS = "osD^vP<>X"

Looks = dict[tuple[str, str], Look]  # (method, variant) -> how its line is drawn


def ratio_curves(results: Results) -> list[Picture]:
    series = dict.fromkeys(map(_series, results.finals))
    looks: Looks = {
        (method, variant): {
            "color": COLOURS[index % len(COLOURS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": "-" if variant == FULL else "--",
        }
        for index, (method, variant) in enumerate(series)
    }
    return [picture for ratio in RATIO_TITLES for picture in _against(results, ratio, looks)]


def draw_means(axes: Axes, points: Sequence[tuple[float, list[float], int]], look: Look) -> None:
    """A line through (x, scores, folds asked for). A mean over fewer folds has a hollow mark."""
    xs = [x for x, _, _ in points]
    means = [statistics.fmean(scores) for _, scores, _ in points]
    axes.plot(xs, means, **look)
    for (x, scores, folds), mean in zip(points, means, strict=True):
        if len(scores) > 1:
            std = statistics.stdev(scores)
            axes.plot([x, x], [mean - std, mean + std], "_-", c=look["color"], lw=0.7, mew=0.7)
        if len(scores) < folds:
            axes.plot(x, mean, markerfacecolor="white", zorder=3, **look)
    axes.grid(axis="y")


def about_means(results: Results, configs: list[Configuration]) -> str:
    """What `draw_means` shows of these configs."""
    if all(config.folds == 1 for config in configs):
        return "Each point is one fold."
    text = f"Points are means over {fold_count(configs)}, and bars one standard deviation."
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
        if (lines := [line for line in grouped(here, _series).values() if len(line) > 1])
    }
    drawn = [config for lines in settings.values() for line in lines for config in line]
    metrics = headline_metrics(results.plan)[: 3 if len(settings) <= MAX_ROWS else 1]
    panels = [
        Panel(dict(place), partial(_draw, results, lines, ratio, metric, looks))
        for place, lines in settings.items()
        for metric in metrics
    ]
    names = Names(results.plan)
    legend = [(names.of(own[0]), looks[key]) for key, own in grouped(drawn, _series).items()]
    return pictures(
        f"score-by-{ratio.replace('_', '-')}",
        f"Test scores against the fraction of {RATIO_TITLES[ratio].lower()}",
        " ".join([about_means(results, drawn), *own_gaps(results.plan, drawn)]),
        panels,
        Layout(legend=legend),
    )


def _draw(
    results: Results,
    lines: list[list[Configuration]],
    ratio: str,
    metric: str,
    looks: Looks,
    axes: Axes,
) -> None:
    for line in reversed(lines):  # the main method ends up on top
        points = [
            (100 * config.condition.value(ratio), list(scores.values()), config.folds)
            for config in line
            if (scores := results.scores(config, metric))
        ]
        draw_means(axes, sorted(points), looks[_series(line[0])])
    ticks = sorted({100 * config.condition.value(ratio) for line in lines for config in line})
    if len(ticks) <= MAX_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=f"{RATIO_TITLES[ratio]} (%)", ylabel=f"Test {METRIC_TITLES[metric]}")


def _series(config: Configuration) -> tuple[str, str]:
    return config.method, config.variant
