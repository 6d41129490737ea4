"""Inside the full method's final trials: learning curves, view weights and fused codes."""

import math
import statistics
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.records.formats import Configuration, Curves, Record
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.metrics import headline_metrics
from orchestrator.records.store import EMBEDDING_FILE
from orchestrator.report.figures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    RED,
    Layout,
    Look,
    Numbers,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.figures.series import MARKERS, Mean
from orchestrator.report.joining import Report
from orchestrator.report.wording import counted, listing, parameter_name, place_of

MAX_CURVES = 10  # folds in a panel
MIN_EPOCHS = 5  # fewer make no curve

_FOLD: Look = {"color": BLUE, "linewidth": 0.8, "alpha": 0.75}
_KEPT: Look = {"marker": "o", "color": RED, "linestyle": "", "markersize": 3.5, "zorder": 3}
_TERMS = [colour for colour in COLOURS if colour != RED]


def learning_curves(report: Report) -> list[Picture]:
    plan, panels, marked = report.plan, [], False
    shown, every_metric = list(_shown(report)), report.plan.metric_names
    looks: dict[str, Look] = {}
    for config, records in shown:
        runs = [(r, report.store.read_curves(r.key)) for r in records[:MAX_CURVES]]
        if all(len(curve) < MIN_EPOCHS for _, curves in runs for curve in curves.values()):
            continue
        names = list(dict.fromkeys(name for _, curves in runs for name in curves))
        losses = sorted((n for n in names if n not in every_metric), key=lambda n: n != "loss")
        if len(losses) == 2 and all(
            curves.get(losses[0]) == curves.get(losses[1]) for _, curves in runs
        ):
            losses.pop()  # a single term is the total
        for name in losses:
            looks.setdefault(name, _FOLD | {"color": _TERMS[len(looks) % len(_TERMS)]})
        place = place_of(config.dataset, config.condition)
        if losses:
            title = "Training loss" if "loss" in losses else label(listing(losses), 16)
            terms = {name: looks[name] for name in losses}
            panels.append(Panel(place, partial(_draw_curves, runs, terms, title, False)))
        if metrics := [m for m in (*headline_metrics(plan), *every_metric) if m in names]:
            title = textwrap.fill(f"Validation {report.title(metrics[0])}", 15)
            panels.append(
                Panel(place, partial(_draw_curves, runs, {metrics[0]: _FOLD}, title, True))
            )
            marked |= any("epoch_kept" in record.diagnostics for record, _ in runs)
    cut = any(len(records) > MAX_CURVES for _, records in shown)
    legend = [
        ("total loss" if name == "loss" else parameter_name(plan, name), look)
        for name, look in looks.items()
        if len(looks) > 1
    ]
    legend += [("best epoch", _KEPT)] if marked else []
    height = 1.55 if len(panels) > 4 else 1.9
    return pictures(
        "learning-curves",
        f"Learning curves of {report.names.main}",
        f"One line for each {f'of the first {MAX_CURVES} folds' if cut else 'fold'}.",
        panels,
        Layout(columns=4, width=1.75, narrowest=1.7, height=height, legend=legend),
    )


def view_weights(report: Report) -> list[Picture]:
    view_names = {dataset.name: dataset.view_names for dataset in report.plan.datasets}
    panels, most = [], 0
    for config, records in _shown(report):
        names = view_names[config.dataset]
        found = [record.diagnostics.get("view_weights") for record in records]
        if len(names) > 1 and (folds := [w for w in found if _is_weights(w, len(names))]):
            most = max(most, len(names))
            draw = partial(_draw_weights, names, folds)
            panels.append(Panel(place_of(config.dataset, config.condition), draw))
    return pictures(
        "view-weights",
        f"View weights learned by {report.names.main}",
        "Bars are means over folds, and dots single folds. The dashed line marks equal weights.",
        panels,
        Layout(columns=2, height=min(9.0, 0.8 + 0.3 * (len(panels) > 1) + 0.2 * most)),
    )


def _shown(report: Report) -> Iterator[tuple[Configuration, list[Record]]]:
    """Yield the full method's complete trials, at the section's condition."""
    for config in report.in_section(report.mains):
        if records := [r for r in report.records_of(config) if r.status == "complete"]:
            yield config, records


def _draw_curves(
    runs: list[tuple[Record, Curves]], looks: dict[str, Look], title: str, marks: bool, axes: Axes
) -> Numbers:
    numbers: Numbers = []
    for (name, look), (record, curves) in product(looks.items(), runs):
        values = dict(curves.get(name, []))
        axes.plot(
            list(values), list(values.values()), marker="." if len(values) == 1 else "", **look
        )
        kept = record.diagnostics.get("epoch_kept")
        if marks and isinstance(kept, int) and kept in values:
            axes.plot(kept, values[kept], **_KEPT)
        naming = {"Curve": name, "Fold": record.fold}
        numbers += [naming | {"Epoch": epoch, "Value": value} for epoch, value in values.items()]
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Epoch", ylabel=title)
    axes.grid(axis="y")
    return numbers


def _is_weights(value: Any, views: int) -> bool:
    """Tell whether it is a weight for each view. A user's method may report anything."""
    return (
        isinstance(value, list)
        and len(value) == views
        and all(isinstance(weight, int | float) and math.isfinite(weight) for weight in value)
    )


def _draw_weights(names: list[str], folds: list[Any], axes: Axes) -> Numbers:
    rows = range(len(names))
    means = [statistics.fmean(weights) for weights in zip(*folds, strict=True)]
    axes.barh(rows, means, height=0.6, color=BLUE, alpha=0.45)
    axes.plot([w for weights in folds for w in weights], [*rows] * len(folds), ".", color=BLUE)
    axes.axvline(statistics.fmean(means), color=GREY, linestyle="--", linewidth=0.8)
    axes.set_yticks(rows, [label(name, 26) for name in names])
    axes.set_xlabel(f"View weight ({counted(len(folds), 'fold')})")
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    by_view = zip(names, zip(*folds, strict=True), strict=True)
    return [{"View": name} | Mean.of(weights, len(folds)).numbers() for name, weights in by_view]


def embeddings(report: Report) -> list[Picture]:
    panels = []
    for config, _ in _shown(report):
        file = report.store.trial_folder(config.keys[0]) / EMBEDDING_FILE
        with suppress(*UNREADABLE), np.load(file) as arrays:
            draw = partial(_draw_embedding, arrays["points"], arrays["groups"], arrays["names"])
            panels.append(Panel(place_of(config.dataset, config.condition), draw))
    about = (
        "t-SNE of up to 500 test rows of the first fold. A row is marked with the rarest that it "
        "has of the most frequent labels. Distances between clusters carry no meaning."
    )
    title = f"Fused codes of {report.names.main}"
    return pictures("t-sne", title, about, panels, Layout(columns=2, narrowest=3, height=3.1))


def _draw_embedding(
    points: np.ndarray, groups: np.ndarray, labels: np.ndarray, axes: Axes
) -> Numbers:
    marks, names = [], []
    for group in np.unique(groups):
        look: Look = {"color": "#c4c4c4", "marker": "."}
        if group >= 0:
            look = {"color": COLOURS[group], "marker": MARKERS[group]}
        marks += axes.plot(*points[groups == group].T, ls="", markersize=3, mew=0, **look)
        name = label(str(labels[group])) if group >= 0 else "none of these"
        names.append(textwrap.fill(name, 24, break_long_words=False))
    spacing: dict[str, Any] = {"handletextpad": 0, "columnspacing": 0.5, "labelspacing": 0.2}
    where: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
    axes.legend(marks, names, fontsize=8.5, markerscale=1.6, **where, **spacing)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    return [
        {"x": float(x), "y": float(y), "Label": str(labels[group]) if group >= 0 else ""}
        for (x, y), group in zip(points, groups, strict=True)
    ]
