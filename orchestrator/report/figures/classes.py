"""The figures of a classification: the confusion matrix, ROC curves and calibration."""

import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration
from orchestrator.report.figures.canvas import (
    GREY,
    Layout,
    Look,
    Numbers,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.figures.series import legend_of, look_of, methods_shown
from orchestrator.report.joining import Report
from orchestrator.report.labels import (
    BINS,
    FALSE_POSITIVE_RATES,
    ClassCurves,
    class_curves,
    label_facts,
)
from orchestrator.report.wording import place_of

FEWEST_SCORES = 10  # in a bin
# The classes for which a panel has room: for names on several lines, for counts, and for names.
_MOST_WRAPPED, _MOST_WRITTEN, _MOST_NAMED = 4, 10, 14

Points = dict[str, np.ndarray]  # by the titles of the x axis, the y axis, and further CSV columns


def confusion_matrices(report: Report) -> list[Picture]:
    panels = []
    for config in report.in_section(report.mains):
        curves, facts = class_curves(report, config), label_facts(report, config.dataset)
        if curves and facts and len(facts.names) > 1:
            draw = partial(_draw_confusion, curves.confusion, facts.names)
            panels.append(Panel(place_of(config.dataset, config.condition), draw))
    about = (
        "Test rows by their class and by the class with the highest score, summed over the folds. "
        "The shade is a cell's share of its true class."
    )
    title = f"Confusion matrix of {report.names.main}"
    layout = Layout(columns=2, narrowest=3, height=3.1)
    return pictures("confusion-matrix", title, about, panels, layout)


def _draw_confusion(counts: np.ndarray, names: list[str], axes: Axes) -> Numbers:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    named = range(0, len(names), 1 + (len(names) - 1) // _MOST_NAMED)
    is_few = len(names) <= _MOST_WRAPPED
    ticks = [
        textwrap.fill(label(names[n], 36), 13) if is_few else label(names[n], 18) for n in named
    ]
    axes.set_yticks(named, ticks)
    axes.set_xticks(named, ticks)
    if len(ticks) * max(len(line) for tick in ticks for line in tick.split("\n")) > 36:
        axes.set_xticks(named, ticks, rotation=50, ha="right", rotation_mode="anchor")
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)
    for (row, column), count in np.ndenumerate(counts) if len(names) <= _MOST_WRITTEN else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        size = 9 if is_few else 6.5
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=size)
    return [
        {"True class": names[true], "Predicted class": names[said], "Rows": int(counts[true, said])}
        for true, said in np.argwhere(counts)
    ]


def roc_curves(report: Report) -> list[Picture]:
    def points(curves: ClassCurves) -> Points:
        if not len(curves.true_positive_rates):
            return {}
        return {
            "False positive rate": np.r_[0, FALSE_POSITIVE_RATES],
            "True positive rate": np.r_[0, curves.true_positive_rates],
        }

    about = (
        "On test rows, as the mean over the folds and, where there are several, over the classes, "
        "each against the rest. The diagonal is chance."
    )
    if any(map(report.pooled.applies, report.finals)):
        about += " Folds that are too small for a curve are taken together."
    return _plot(report, "roc-curves", "ROC curves", about, points, {"marker": ""})


def calibration_curves(report: Report) -> list[Picture]:
    def points(curves: ClassCurves) -> Points:
        counts, sums, positives = curves.calibration[curves.calibration[:, 0] >= FEWEST_SCORES].T
        found = {"Mean score": sums / counts, "Share of positives": positives / counts}
        return found | {"Scores": counts.astype(int)} if len(counts) else {}

    about = (
        f"The test scores of all folds and classes, in {BINS} bins of equal width. A bin with "
        f"fewer than {FEWEST_SCORES} is left out. Scores on the diagonal read as probabilities."
    )
    return _plot(report, "calibration", "Calibration", about, points, {})


def _plot(
    report: Report,
    name: str,
    title: str,
    about: str,
    points_of: Callable[[ClassCurves], Points],
    change: Look,
) -> list[Picture]:
    def draw(lines: list[tuple[Configuration, Points]], axes: Axes) -> Numbers:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle=":")
        numbers: Numbers = []
        for config, points in lines:
            across, up, *_ = points
            axes.plot(points[across], points[up], clip_on=False, **look_of(report, config) | change)
            axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1))
            rows = zip(*(values.tolist() for values in points.values()), strict=True)
            numbers += [
                {"Method": names.of(config), **dict(zip(points, row, strict=True))} for row in rows
            ]
        return numbers

    names, panels, drawn, is_short = report.names, [], [], False
    for place, configs in methods_shown(report).items():
        lines = []
        for config in configs:
            if (curves := class_curves(report, config)) and (points := points_of(curves)):
                lines.append((config, points))
                drawn.append(config)
                is_short |= bool(curves.folds < config.folds)
        panels += [Panel(place_of(*place), partial(draw, lines))] if lines else []
    about += " Some methods lack folds." if is_short else ""
    legend = [(method, look | change) for method, look in legend_of(report, drawn)]
    return pictures(name, title, about, panels, Layout(columns=2, height=2.7, legend=legend))
