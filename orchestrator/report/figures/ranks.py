"""The critical-difference diagram."""

from functools import partial

import matplotlib
from matplotlib.axes import Axes

from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import (
    BLUE,
    GREY,
    Layout,
    Numbers,
    Panel,
    Picture,
    label,
    pictures,
)
from orchestrator.report.ranking import Ranking, rankings
from orchestrator.report.tables.ranks import verdict_text
from orchestrator.report.wording import Names, place_of

_BAR = 0.45  # the room for one bar, in rows of names


def critical_differences(results: Results) -> list[Picture]:
    if not (ranked := rankings(results)):
        return []
    titles, metric = Names(results.plan).titles, metric_title(results.plan, results.plan.metric)
    about = (
        f"Mean rank by test {metric}, the best on the left. A bar "
        "joins methods that cannot be told apart: their ranks differ by less than Nemenyi's "
        "critical difference (CD), or Friedman's test detects no difference."
    )
    if len(ranked) == 1:
        about += f" {verdict_text(ranked[0])}"
    rows = max(_rows(ranking) for ranking in ranked)
    return pictures(
        "critical-difference",
        "Critical difference",
        about,
        [Panel(place_of(None, r.condition), partial(_draw, titles, r)) for r in ranked],
        Layout(columns=1, width=7, height=0.75 + 0.19 * rows + 0.25 * (len(ranked) > 1)),
    )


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


def _draw(titles: dict[str, str], ranking: Ranking, axes: Axes) -> Numbers:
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
