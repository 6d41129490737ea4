"""How a method is drawn, the same in every figure: its look, and its line of means with bars."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from statistics import fmean, stdev
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration
from orchestrator.report.figures.canvas import COLOURS, Look, Numbers
from orchestrator.report.joining import Report, once
from orchestrator.report.wording import by_setting, fold_count, grouped

MARKERS = "osD^vP<>X"
_SPREAD = 0.5  # of the smallest step along the axis: the room that bars at one value share


class Mean(NamedTuple):
    value: float
    std: float | None
    folds: int
    is_partial: bool  # it has fewer folds than were asked for

    @classmethod
    def of(cls, scores: Collection[float], folds: int, has_spread: bool = True) -> "Mean":
        std = stdev(scores) if has_spread and len(scores) > 1 else None
        return cls(fmean(scores), std, len(scores), len(scores) < folds)

    def numbers(self) -> dict[str, Any]:
        std = "" if self.std is None else self.std
        return {"Mean": self.value, "Standard deviation": std, "Folds": self.folds}


class Line(NamedTuple):
    name: str
    look: Look
    means: dict[float, Mean]  # by x


def series(config: Configuration) -> tuple[str, str]:
    return config.method, config.variant


def look_of(report: Report, config: Configuration) -> Look:
    return looks_of(report)[series(config)]


@once
def looks_of(report: Report) -> dict[tuple[str, str], Look]:
    """Give each method and variant a look. Where colours run out, they repeat on dotted lines."""
    every = sorted(dict.fromkeys(map(series, report.finals)), key=lambda key: key[1] != FULL)
    return {
        (method, variant): {
            "color": COLOURS[index % len(COLOURS)],
            "marker": MARKERS[index % len(MARKERS)],
            "linestyle": "--" if variant != FULL else "-" if index < len(COLOURS) else ":",
        }
        for index, (method, variant) in enumerate(every)
    }


def legend_of(report: Report, drawn: Iterable[Configuration]) -> list[tuple[str, Look]]:
    firsts = (configs[0] for configs in grouped(drawn, series).values())
    return [(report.names.of(config), look_of(report, config)) for config in firsts]


def methods_shown(report: Report) -> dict[tuple[str, Condition], list[Configuration]]:
    """Return, for each data set, the methods that have scores at the section's condition."""
    return by_setting(report.plan, filter(report.pooled.complete, report.in_section(report.fulls)))


def draw_lines(axes: Axes, lines: Sequence[Line]) -> None:
    """Draw lines of means, moved apart so that no bar hides another. A partial mean is hollow."""
    xs = sorted({x for line in lines for x in line.means})
    has_bars = any(mean.std is not None for line in lines for mean in line.means.values())
    step = min((b - a for a, b in pairwise(xs)), default=1) if has_bars else 0
    gap = min(_SPREAD * step / len(lines), 0.03 * (xs[-1] - xs[0]))
    for index, line in reversed(list(enumerate(lines))):  # the first ends up on top
        shift = gap * (index - (len(lines) - 1) / 2)
        look = line.look | {"linewidth": 0.8, "markersize": 3} if len(lines) > 4 else line.look
        means = {x + shift: line.means[x] for x in sorted(line.means)}
        axes.plot(list(means), [mean.value for mean in means.values()], **look)
        for x, (value, std, _, is_partial) in means.items():
            if std is not None:
                axes.plot([x, x], [value - std, value + std], color=look["color"], linewidth=0.7)
            if is_partial:
                axes.plot(x, value, markerfacecolor="white", zorder=3, **look)
    axes.grid(axis="y")


def line_numbers(
    lines: Sequence[Line], across: str, score: str, name_of: Callable[[Any], Any] = float
) -> Numbers:
    return [
        {"Method": line.name, "Score": score, across: name_of(x)} | line.means[x].numbers()
        for line in lines
        for x in sorted(line.means)
    ]


def about_means(report: Report, configs: list[Configuration]) -> str:
    """Say what `draw_lines` shows of these configs."""
    if all(config.folds == 1 for config in configs):
        return "Each point is one fold."
    text = f"Points are means over {fold_count(configs)}, and bars one standard deviation."
    if all(map(report.pooled.applies, configs)):
        text = f"Points are scores over the test rows of {fold_count(configs)} together."
    elif len(set(map(series, configs))) > 1:
        text += " Methods at the same value stand side by side."
    if has_partial_means(report, configs):
        text += " A hollow mark is a mean over fewer folds."
    return text


def has_partial_means(report: Report, configs: list[Configuration]) -> bool:
    return any(0 < len(report.scores(c, report.plan.metric)) < c.folds for c in configs)
