"""Forest plots of the paired differences from the full method."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.comparisons import Comparison, compare
from orchestrator.report.figures.canvas import (
    BLUE,
    GREY,
    Layout,
    Look,
    Numbers,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.wording import Names, by_setting, grouped, listing, place_of

_DETECTED: Look = {"marker": "s", "color": BLUE, "linestyle": ""}
_UNDETECTED = _DETECTED | {"markerfacecolor": "white"}
_UNTESTED: Look = {"marker": "x", "color": "#333333", "linestyle": ""}
_MARKS = {"detected": _DETECTED, "not detected": _UNDETECTED, "not tested": _UNTESTED}


def forest_plots(results: Results) -> list[Picture]:
    shown = [c for c in compare(results) if c.differences and not c.is_same]
    # Apart, because a weak baseline's gap would flatten those of the ablations.
    kinds = grouped(shown, lambda c: "ablations" if c.is_ablation else "baselines")
    return [picture for kind, some in kinds.items() for picture in _forest(results, kind, some)]


def _forest(results: Results, kind: str, comparisons: list[Comparison]) -> list[Picture]:
    settings = by_setting(results.plan, comparisons, lambda c: c.config)
    panels = [
        Panel(place_of(*place), partial(_draw, results, here)) for place, here in settings.items()
    ]
    names = Names(results.plan)
    longest = max(len(names.of(c.config)) for c in comparisons)
    used = set(map(_outcome, comparisons))
    legend = [(name, mark) for name, mark in _MARKS.items() if name in used]
    height = 0.75 + 0.35 * (len(panels) > 1) + 0.21 * max(map(len, settings.values()))
    about = "Marks are mean differences, paired by fold, and dots single folds."
    if any(results.pooled.applies(c.full, results.plan.metric) for c in comparisons):
        about += " A mark with no dots is the difference over all folds' test rows together."
    if any(c.test for c in comparisons):
        tests = listing(c.test.name for c in comparisons if c.test)
        about += (
            f" Lines are 95% intervals from {tests}. Detection also takes "
            "Holm's correction, which the lines do not."
        )
    return pictures(
        f"forest-{kind}",
        f"{kind.capitalize()} against the full {names.main}",
        about,
        panels,
        Layout(
            columns=1 if longest > 30 else 2, width=4.6, narrowest=3.3, height=height, legend=legend
        ),
    )


def _draw(results: Results, comparisons: list[Comparison], axes: Axes) -> Numbers:
    names, ticks = Names(results.plan), []
    axes.axvline(0, color="#333333", linewidth=0.7)
    for row, c in enumerate(comparisons):
        n = len(c.differences)
        if not results.pooled.applies(c.full, results.plan.metric):  # or they are pseudo-values
            axes.plot(c.differences, [row + 0.27] * n, ".", color=GREY, markersize=2.5)
        if c.test:
            axes.plot([c.test.low, c.test.high], [row, row], color=BLUE)
        axes.plot(c.mean, row, markersize=5, **_MARKS[_outcome(c)])
        ticks.append(label(names.of(c.config)) + (f" (n={n})" if n < c.config.folds else ""))
    axes.set_yticks(range(len(ticks)), ticks)
    axes.set_ylim(len(ticks) - 0.4, -0.6)
    axes.set_xlabel(f"Difference in test {metric_title(results.plan, results.plan.metric)}")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return [
        {"Method": names.of(c.config), "Difference": c.mean, "Folds": c.paired}
        | {"Low": c.test.low if c.test else "", "High": c.test.high if c.test else ""}
        | {"Verdict": c.verdict.value}
        for c in comparisons
    ]


def _outcome(comparison: Comparison) -> str:
    if comparison.is_detected:
        return "detected"
    return "not detected" if comparison.test else "not tested"
