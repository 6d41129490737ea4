"""The test score against each ratio of the conditions."""

import textwrap
from functools import partial

from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration
from orchestrator.records.metrics import headline_metrics, metric_title
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import Layout, Numbers, Panel, Picture, pictures
from orchestrator.report.figures.series import (
    Line,
    Looks,
    Mean,
    about_means,
    draw_lines,
    legend_of,
    line_numbers,
    looks_of,
    series,
)
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    grouped,
    mask_notes,
    place_of,
    without,
)

MAX_TICKS = 8


def ratio_curves(results: Results) -> list[Picture]:
    looks = looks_of(results)
    return [picture for ratio in RATIO_TITLES for picture in _against(results, ratio, looks)]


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
    across, title = f"{RATIO_TITLES[ratio]} (%)", f"Test {metric_title(results.plan, metric)}"
    names, drawn = Names(results.plan), []
    for line in lines:
        means = {
            100 * config.condition.value(ratio): Mean.of(
                scores.values(), config.folds, has_spread=not results.pooled.applies(config)
            )
            for config in line
            if (scores := results.scores(config, metric))
        }
        if means:
            drawn.append(Line(names.of(line[0]), looks[series(line[0])], means))
    if drawn:
        draw_lines(axes, drawn)
    ticks = sorted({100 * config.condition.value(ratio) for line in lines for config in line})
    if len(ticks) <= MAX_TICKS:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=across, ylabel=textwrap.fill(title, 20))
    return line_numbers(drawn, across, title)
