"""Inside the full method's final trials: learning curves, and the view weights that it learned."""

import math
import statistics
from collections import Counter
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lmvcat.metrics import METRIC_TITLES, METRICS
from orchestrator.records.formats import Configuration, Curves, Record
from orchestrator.records.metrics import headline_metrics
from orchestrator.records.results import Results
from orchestrator.report.comparisons import full_configs
from orchestrator.report.figures.canvas import (
    BLUE,
    GREY,
    RED,
    Layout,
    Look,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.wording import Names, counted, grouped, place_of

MAX_CURVES = 10  # folds in a panel

_FOLD: Look = {"color": BLUE, "linewidth": 0.8, "alpha": 0.75}
_KEPT: Look = {"marker": "o", "color": RED, "linestyle": "", "markersize": 3.5, "zorder": 3}


def learning_curves(results: Results) -> list[Picture]:
    panels, marked = [], False
    shown = _shown(results)
    for config, records in shown:
        runs = [(record, results.store.read_curves(record.key)) for record in records[:MAX_CURVES]]
        names = list(dict.fromkeys(name for _, curves in runs for name in curves))
        losses = sorted((n for n in names if n not in METRICS), key=lambda name: name != "loss")
        metrics = [name for name in (*headline_metrics(results.plan), *METRICS) if name in names]
        for name in (*losses[:1], *metrics[:1]):
            panels.append(
                Panel(place_of(config.dataset, config.condition), partial(_draw, runs, name))
            )
        marked |= bool(metrics) and any("epoch_kept" in r.diagnostics for r, _ in runs)
    cut = any(len(records) > MAX_CURVES for _, records in shown)
    return pictures(
        "learning-curves",
        f"Learning curves of {Names(results.plan).main}",
        f"One line for each {f'of the first {MAX_CURVES} folds' if cut else 'fold'}.",
        panels,
        Layout(columns=2, legend=[("one fold", _FOLD), ("best epoch", _KEPT)] if marked else []),
    )


def view_weights(results: Results) -> list[Picture]:
    view_names = {dataset.name: dataset.view_names for dataset in results.plan.datasets}
    panels, most = [], 0
    for config, records in _shown(results):
        names = view_names[config.dataset]
        found = [record.diagnostics.get("view_weights") for record in records]
        if len(names) > 1 and (folds := [w for w in found if _is_weights(w, len(names))]):
            most = max(most, len(names))
            draw = partial(_draw_weights, names, folds)
            panels.append(Panel(place_of(config.dataset, config.condition), draw))
    return pictures(
        "view-weights",
        f"View weights learned by {Names(results.plan).main}",
        "Bars are means over folds, and dots single folds. The dashed line marks equal weights.",
        panels,
        Layout(columns=2, height=min(9.0, 0.8 + 0.3 * (len(panels) > 1) + 0.2 * most)),
    )


def _shown(results: Results) -> list[tuple[Configuration, list[Record]]]:
    """For each data set, the hardest of the conditions with the most methods and variants."""
    attention = Counter((config.dataset, config.condition) for config in results.finals)

    def complete(config: Configuration) -> list[Record]:
        found = [results.records[key] for key in config.keys if key in results.records]
        return [record for record in found if record.status == "complete"]

    def rank(config: Configuration) -> tuple[int, float]:
        missing = config.condition.view_missing + config.condition.label_missing
        return attention[config.dataset, config.condition], missing

    trained = grouped(filter(complete, full_configs(results)), lambda config: config.dataset)
    return [
        (config, complete(config))
        for config in (max(configs, key=rank) for configs in trained.values())
    ]


def _draw(runs: list[tuple[Record, Curves]], name: str, axes: Axes) -> None:
    for record, curves in runs:
        values = dict(curves.get(name, []))
        axes.plot(list(values), list(values.values()), marker="." * (len(values) == 1), **_FOLD)
        kept = record.diagnostics.get("epoch_kept")
        if name in METRICS and isinstance(kept, int) and kept in values:
            axes.plot(kept, values[kept], **_KEPT)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    titles = {"loss": "Training loss"} | {k: f"Validation {t}" for k, t in METRIC_TITLES.items()}
    axes.set(xlabel="Epoch", ylabel=titles.get(name) or label(name))
    axes.grid(axis="y")


def _is_weights(value: Any, views: int) -> bool:
    """A user's method may report anything under that name."""
    return (
        isinstance(value, list)
        and len(value) == views
        and all(isinstance(weight, int | float) and math.isfinite(weight) for weight in value)
    )


def _draw_weights(names: list[str], folds: list[Any], axes: Axes) -> None:
    rows = range(len(names))
    means = [statistics.fmean(weights) for weights in zip(*folds, strict=True)]
    axes.barh(rows, means, height=0.6, color=BLUE, alpha=0.45)
    axes.plot([w for weights in folds for w in weights], [*rows] * len(folds), ".", color=BLUE)
    axes.axvline(statistics.fmean(means), color=GREY, linestyle="--", linewidth=0.8)
    axes.set_yticks(rows, [label(name, 26) for name in names])
    axes.set_xlabel(f"View weight ({counted(len(folds), 'fold')})")
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
