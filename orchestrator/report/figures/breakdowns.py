"""Test scores by a label's frequency and by the views that a row has, and the fused codes."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import LABEL_GROUPS, Breakdown, Configuration
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.results import Results
from orchestrator.records.store import EMBEDDING_FILE
from orchestrator.report.figures.canvas import (
    COLOURS,
    Layout,
    Numbers,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.figures.series import (
    MARKERS,
    Line,
    Mean,
    draw_lines,
    legend_of,
    line_numbers,
    looks_of,
    methods_shown,
    series,
)
from orchestrator.report.wording import Names, place_of

FEWEST_ROWS = 5  # of a fold, for a score by views
_BARS = (
    "Points are means over folds and bars one standard deviation, side by side so that none is "
    "hidden. A hollow mark is a mean over fewer folds."
)


def by_label_frequency(results: Results) -> list[Picture]:
    def scores(config: Configuration, breakdown: Breakdown) -> dict[int, float]:
        if results.pooled.applies(config):  # a fold is too small for an AUC
            return {}
        return {LABEL_GROUPS.index(name): auc for name, auc in breakdown.by_label_frequency.items()}

    def draw(lines: list[Line], axes: Axes) -> Numbers:
        draw_lines(axes, lines)
        axes.set_xticks(range(len(LABEL_GROUPS)), [name.capitalize() for name in LABEL_GROUPS])
        axes.set(xlabel="Third of the labels", ylabel="Test macro AUC")
        return line_numbers(lines, axes.get_xlabel(), axes.get_ylabel(), LABEL_GROUPS.__getitem__)

    about = f"Labels are sorted by their known positives in each fold's training rows. {_BARS}"
    return _breakdown(results, "label-frequency", "label frequency", about, scores, draw)


def by_views(results: Results) -> list[Picture]:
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
    return _breakdown(results, "views-present", "the number of views present", about, scores, draw)


def _breakdown(
    results: Results,
    name: str,
    title: str,
    about: str,
    scores: Callable[[Configuration, Breakdown], dict[int, float]],
    draw: Callable[[list[Line], Axes], Numbers],
) -> list[Picture]:
    looks, panels, drawn = looks_of(results), [], []
    for place, configs in methods_shown(results).items():
        lines, shown = [], []
        for config in configs:
            records = [results.records[key] for key in config.keys if key in results.records]
            folds = [scores(config, record.breakdown) for record in records if record.breakdown]
            means: dict[float, Mean] = {
                x: Mean.of([fold[x] for fold in folds if x in fold], config.folds)
                for x in set().union(*folds)
            }
            if means:
                lines.append(Line(Names(results.plan).of(config), looks[series(config)], means))
                shown.append(config)
        if len({x for line in lines for x in line.means}) > 1:
            panels.append(Panel(place_of(*place), partial(draw, lines)))
            drawn += shown
    layout = Layout(columns=2, legend=legend_of(results, drawn, looks))
    return pictures(f"score-by-{name}", f"Test scores by {title}", about, panels, layout)


def embeddings(results: Results) -> list[Picture]:
    panels, main = [], results.plan.main.label
    for place, configs in methods_shown(results).items():
        for key in (config.keys[0] for config in configs if config.method == main):
            try:
                with np.load(results.store.trial_folder(key) / EMBEDDING_FILE) as arrays:
                    stored = {name: arrays[name] for name in ("points", "groups", "names")}
            except UNREADABLE:
                continue
            panels.append(Panel(place_of(*place), partial(_draw_embedding, stored)))
    about = (
        "t-SNE of up to 500 test rows of the first fold. A row is marked with the rarest that it "
        "has of the most frequent labels. Distances between clusters carry no meaning."
    )
    title = f"Fused codes of {Names(results.plan).main}"
    return pictures("t-sne", title, about, panels, Layout(columns=2, narrowest=3, height=3.1))


def _draw_embedding(stored: dict[str, Any], axes: Axes) -> Numbers:
    marks, names = [], []
    for group in np.unique(stored["groups"]):
        look: dict[str, Any] = {"color": "#c4c4c4", "marker": "."}
        if group >= 0:
            look = {"color": COLOURS[group], "marker": MARKERS[group]}
        points = stored["points"][stored["groups"] == group]
        marks += axes.plot(*points.T, linestyle="", markersize=3, markeredgewidth=0, **look)
        names.append(label(str(stored["names"][group])) if group >= 0 else "none of these")
    spacing: dict[str, Any] = {"handletextpad": 0, "columnspacing": 0.5, "labelspacing": 0.2}
    where: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
    names = [textwrap.fill(name, 24, break_long_words=False) for name in names]
    axes.legend(marks, names, fontsize=8.5, markerscale=1.6, **where, **spacing)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    return [
        {"x": float(x), "y": float(y), "Label": str(stored["names"][group]) if group >= 0 else ""}
        for (x, y), group in zip(stored["points"], stored["groups"], strict=True)
    ]
