"""A radar of the metrics, for each data set."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orchestrator.records.formats import Configuration
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import Layout, Numbers, Panel, Picture, pictures
from orchestrator.report.figures.series import Looks, legend_of, looks_of, methods_shown, series
from orchestrator.report.ranking import printed_mean
from orchestrator.report.settings import paper_metrics
from orchestrator.report.wording import Names, place_of

_INNER = 0.2  # the radius of an axis's lowest score

Means = list[tuple[Configuration, dict[str, float]]]


def radars(results: Results) -> list[Picture]:
    looks, panels, drawn = looks_of(results), [], []
    for place, configs in methods_shown(results).items():
        means: Means = []
        for config in configs:
            scores = {m: printed_mean(results, config, m) for m in paper_metrics(results.plan)}
            if known := {metric: mean for metric, mean in scores.items() if mean is not None}:
                means.append((config, known))
        metrics = [
            m for m in paper_metrics(results.plan) if all(m in scores for _, scores in means)
        ]
        if len(means) > 1 and len(metrics) > 2:
            panels.append(Panel(place_of(*place), partial(_draw, results, means, metrics, looks)))
            drawn += [config for config, _ in means]
    about = (
        "Mean test scores; further out is better. Each axis has its own scale, given below its "
        "name: from the lowest mean, on the inner ring, to the highest, on the outer."
    )
    layout = Layout(columns=2, narrowest=3, height=2.7, legend=legend_of(results, drawn, looks))
    return pictures("radar", "Metrics", about, panels, layout)


def _draw(results: Results, means: Means, metrics: list[str], looks: Looks, axes: Axes) -> Numbers:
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
        text = f"{metric_title(results.plan, metric)}\n{start:.3f}\N{EN DASH}{end:.3f}"
        axes.text(1.08 * x, 1.24 * y, text, ha=side, ma="center", va="center", size=8.5)
    for (config, _), row in reversed(list(zip(means, shares, strict=True))):
        points = (_INNER + (1 - _INNER) * row)[:, None] * rays
        axes.plot(*points.T, linewidth=0.9, markersize=3, **looks[series(config)])
    axes.set(xlim=(-1.75, 1.75), ylim=(-1.45, 1.45), aspect="equal")
    axes.set_axis_off()
    names = Names(results.plan)
    return [
        {"Method": names.of(config)} | {metric_title(results.plan, m): row[m] for m in metrics}
        for config, row in means
    ]
