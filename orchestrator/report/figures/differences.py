"""The figures of the tests: forest plots, and critical differences in rank."""

from functools import partial

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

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
from orchestrator.report.joining import Report
from orchestrator.report.ranking import Ranking, rankings
from orchestrator.report.tables.main import verdict_text
from orchestrator.report.wording import by_setting, grouped, listing, place_of

_DETECTED: Look = {"marker": "s", "color": BLUE, "linestyle": ""}
_UNDETECTED = _DETECTED | {"markerfacecolor": "white"}
_UNTESTED: Look = {"marker": "x", "color": "#333333", "linestyle": ""}
_MARKS = {"detected": _DETECTED, "not detected": _UNDETECTED, "not tested": _UNTESTED}
_BAR = 0.45  # the room for one bar, in rows of names


def forest_plots(report: Report) -> list[Picture]:
    shown = [c for c in compare(report) if c.differences and not c.is_same]
    # Apart, because a weak baseline's gap would flatten those of the ablations.
    kinds = grouped(shown, lambda c: "ablations" if c.is_ablation else "baselines")
    return [picture for kind, some in kinds.items() for picture in _forest(report, kind, some)]


def _forest(report: Report, kind: str, comparisons: list[Comparison]) -> list[Picture]:
    settings = by_setting(report.plan, comparisons, lambda c: c.config)
    panels = [
        Panel(place_of(*place), partial(_draw_forest, report, here))
        for place, here in settings.items()
    ]
    names = report.names
    longest = max(len(names.of(c.config)) for c in comparisons)
    used = set(map(_outcome, comparisons))
    legend = [(name, mark) for name, mark in _MARKS.items() if name in used]
    height = 0.75 + 0.35 * (len(panels) > 1) + 0.21 * max(map(len, settings.values()))
    about = "Marks are mean differences, paired by fold, and dots single folds."
    if any(report.pooled.applies(c.full, report.plan.metric) for c in comparisons):
        about += " A mark with no dots is the difference over all folds' test rows together."
    if any(c.test for c in comparisons):
        tests = listing(c.test.name for c in comparisons if c.test)
        about += (
            f" Lines are 95% intervals from {tests}. Detection also takes "
            "Holm's correction, which the lines do not."
        )
    columns = 1 if longest > 30 else 2
    layout = Layout(columns, width=4.6, narrowest=3.3, height=height, legend=legend)
    title = f"{kind.capitalize()} against the full {names.main}"
    return pictures(f"forest-{kind}", title, about, panels, layout)


def _draw_forest(report: Report, comparisons: list[Comparison], axes: Axes) -> Numbers:
    names, ticks = report.names, []
    axes.axvline(0, color="#333333", linewidth=0.7)
    for row, c in enumerate(comparisons):
        n = len(c.differences)
        if not report.pooled.applies(c.full, report.plan.metric):  # or they are pseudo-values
            axes.plot(c.differences, [row + 0.27] * n, ".", color=GREY, markersize=2.5)
        if c.test:
            axes.plot([c.test.low, c.test.high], [row, row], color=BLUE)
        axes.plot(c.mean, row, markersize=5, **_MARKS[_outcome(c)])
        ticks.append(label(names.of(c.config)) + (f" (n={n})" if n < c.config.folds else ""))
    axes.set_yticks(range(len(ticks)), ticks)
    axes.set_ylim(len(ticks) - 0.4, -0.6)
    axes.set_xlabel(f"Difference in test {report.title()}")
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


def critical_differences(report: Report) -> list[Picture]:
    if not (ranked := rankings(report)):
        return []
    titles, metric = report.names.titles, report.title()
    about = (
        f"Mean rank by test {metric}, the best on the left. A bar "
        "joins methods that cannot be told apart: their ranks differ by less than Nemenyi's "
        "critical difference (CD), or Friedman's test detects no difference."
    )
    if len(ranked) == 1:
        about += f" {verdict_text(ranked[0])}"
    rows = max(_rows(ranking) for ranking in ranked)
    panels = [Panel(place_of(None, r.condition), partial(_draw_ranks, titles, r)) for r in ranked]
    layout = Layout(columns=1, width=7, height=0.75 + 0.19 * rows + 0.25 * (len(ranked) > 1))
    return pictures("critical-difference", "Critical difference", about, panels, layout)


def alike(ranking: Ranking) -> list[tuple[float, float]]:
    """Return the longest runs of mean ranks within which no difference is detected."""
    ranks, test = sorted(ranking.ranks.values()), ranking.test
    reach = test.critical_difference if test.is_detected else len(ranks)
    runs: dict[int, int] = {}  # its last method -> its first
    for first, rank in enumerate(ranks):
        last = max(index for index, other in enumerate(ranks) if other - rank < reach)
        if last > first:
            runs.setdefault(last, first)
    return [(ranks[first], ranks[last]) for last, first in runs.items()]


def _rows(ranking: Ranking) -> float:
    return _BAR * (len(alike(ranking)) + 1) + (len(ranking.ranks) + 1) // 2


def _draw_ranks(titles: dict[str, str], ranking: Ranking, axes: Axes) -> Numbers:
    order = sorted(ranking.ranks, key=ranking.ranks.__getitem__)
    k, runs = len(order), alike(ranking)
    margin, half = 0.04 * (k - 1), (k + 1) // 2
    for index, (low, high) in enumerate(runs, 1):
        ends = [low - margin / 4, high + margin / 4]
        axes.plot(ends, [_BAR * index] * 2, color=BLUE, linewidth=2.5, zorder=3)
    longest = int(6 * matplotlib.rcParams["figure.figsize"][0])  # names stand on both sides
    for index, method in enumerate(order):
        rank, is_left = ranking.ranks[method], index < half
        row = _BAR * len(runs) + 0.8 + (index if is_left else k - 1 - index)
        edge = 1 - margin if is_left else k + margin
        axes.plot([rank, rank, edge], [0, row, row], color=GREY, linewidth=0.7)
        text = f" {label(titles[method], longest)}: {rank:.2f} "
        axes.text(edge, row, text, ha="right" if is_left else "left", va="center", size=8.5)
    axes.set(xlim=(1 - margin, k + margin), ylim=(_rows(ranking), 0), yticks=[])
    axes.set_xticks(range(1, k + 1, 1 + k // 12))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xlabel(f"Mean rank (CD = {ranking.test.critical_difference:.2f})")
    axes.spines[:].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, k))
    difference = {"Critical difference": ranking.test.critical_difference}
    return [{"Method": titles[m], "Mean rank": ranking.ranks[m]} | difference for m in order]
