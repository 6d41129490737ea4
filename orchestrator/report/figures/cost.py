"""Score against training time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration, Record
from orchestrator.report.figures.canvas import (
    BLUE,
    GREY,
    Layout,
    Numbers,
    Panel,
    Picture,
    log_scale,
    pictures,
)
from orchestrator.report.joining import Report
from orchestrator.report.tables.cost import SHORTEST, trained_records, training_seconds
from orchestrator.report.wording import grouped, listing, place_of

_FEWEST_METHODS = 3
_DIRECTIONS = [np.array([math.sin(a), math.cos(a)]) for a in np.radians(range(0, 360, 30))]
_DISTANCES = (7, 15, 23)  # from a dot to its number, in points
_ROOM = 9  # points


@dataclass(frozen=True)
class Point:
    method: str
    score: float
    seconds: float


def points_of(report: Report, configs: list[Configuration]) -> Iterator[Point]:
    """Average one condition's data sets, for the methods that have every fold of each."""
    n_datasets = len({config.dataset for config in configs})
    for method, rows in grouped(configs, lambda config: config.method).items():
        means = [mean for mean in map(report.mean, rows) if mean is not None]
        parts = [_trained(report, config) for config in rows]
        if len(means) == n_datasets and all(p and all(p) for p in parts):
            seconds = (sum(fmean(map(training_seconds, records)) for records in p) for p in parts)
            yield Point(method, fmean(means), fmean(seconds))


def score_by_time(report: Report) -> list[Picture]:
    found = []
    for condition, here in sorted(grouped(report.fulls, lambda config: config.condition).items()):
        points = list(points_of(report, here))
        if len(points) >= _FEWEST_METHODS:
            found.append((place_of(listing(c.dataset for c in here), condition), points))
    best_first = sorted((p for _, points in found for p in points), key=lambda p: -p.score)
    numbers = {m: n for n, m in enumerate(dict.fromkeys(p.method for p in best_first), 1)}
    metric, titles = report.title(), report.names.titles
    devices = listing(r.device for c in report.fulls for r in trained_records(report, c))
    about = (
        f"Mean test {metric} against the mean time to train one fold, without any search. The line "
        f"joins the methods that no quicker one beats. Trained on: {devices}."
    )
    if any(config.members for config in report.fulls):
        about += " An ensemble takes the time of all its members."
    legend = [(f"{n}. {titles[method]}", {"linestyle": "none"}) for method, n in numbers.items()]
    size = Layout(columns=1, width=7, height=3.3) if len(numbers) > 10 else Layout()
    layout = replace(size, legend=legend)
    draw = partial(_draw_times, report, numbers, layout)
    panels = [Panel(place, partial(draw, points)) for place, points in found]
    return pictures("score-by-training-time", "Score and training time", about, panels, layout)


def _trained(report: Report, config: Configuration) -> list[list[Record]]:
    """Return the records of a method, or of each member of an ensemble."""
    members = config.members or [(config.method, config.variant)]
    return [
        trained_records(report, other)
        for other in report.whole.finals
        if (other.dataset, other.condition) == (config.dataset, config.condition)
        and (other.method, other.variant) in members
    ]


def _draw_times(
    report: Report, numbers: dict[str, int], layout: Layout, points: list[Point], axes: Axes
) -> Numbers:
    metric, titles = report.title(), report.names.titles
    spots = {p.method: (max(p.seconds, SHORTEST), p.score) for p in points}  # no log of 0
    front: list[tuple[float, float]] = []
    for spot in sorted(spots.values(), key=lambda spot: (spot[0], -spot[1])):
        if not front or spot[1] > front[-1][1]:
            front.append(spot)
    axes.plot(*zip(*front, strict=True), drawstyle="steps-post", color="#bbbbbb", linewidth=0.8)
    axes.plot(*zip(*spots.values(), strict=True), "o", color=BLUE, markersize=3)
    axes.margins(0.1)
    log_scale(axes)
    axes.set(xlabel="Training time (s)", ylabel=metric)
    _number({numbers[method]: spot for method, spot in spots.items()}, layout, axes)
    return [
        {"Method": titles[p.method], "Training time (s)": p.seconds, metric: p.score}
        for p in points
    ]


def _number(spots: dict[int, tuple[float, float]], layout: Layout, axes: Axes) -> None:
    """Put each number at the nearest place that has room, with a line if that is not close."""
    axes.autoscale_view()
    size = 72 * (np.array([layout.width, layout.height]) - 0.7)  # less the ticks and titles
    taken = list((axes.transScale + axes.transLimits).transform(list(spots.values())) * size)
    offsets = [distance * direction for distance in _DISTANCES for direction in _DIRECTIONS]
    for index, (number, spot) in enumerate(spots.items()):
        others, dot = taken[:index] + taken[index + 1 :], taken[index]
        rooms = [min(_ROOM, *(math.dist(dot + o, other) for other in others)) for o in offsets]
        best = rooms.index(max(rooms))
        taken.append(dot + offsets[best])
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0}
        axes.annotate(
            str(number),
            spot,
            tuple(offsets[best]),
            textcoords="offset points",
            arrowprops=line if best >= len(_DIRECTIONS) else None,
            bbox={"pad": 0, "fill": False, "linewidth": 0},
            ha="center",
            va="center",
            size=7.5,
        )
