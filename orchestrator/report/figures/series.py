"""How each method is drawn, the same in every figure."""

from collections.abc import Iterable

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import COLOURS, Look
from orchestrator.report.settings import shown_configs
from orchestrator.report.wording import Names, by_setting, grouped

_MARKERS = "osD^vP<>X"

Looks = dict[tuple[str, str], Look]  # (method, variant) -> how its line is drawn


def series(config: Configuration) -> tuple[str, str]:
    return config.method, config.variant


def looks_of(results: Results) -> Looks:
    """Methods get the first colours. Where those run out, they repeat on dotted lines."""
    every = sorted(dict.fromkeys(map(series, results.finals)), key=lambda key: key[1] != FULL)
    return {
        (method, variant): {
            "color": COLOURS[index % len(COLOURS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": "--" if variant != FULL else "-" if index < len(COLOURS) else ":",
        }
        for index, (method, variant) in enumerate(every)
    }


def legend_of(
    results: Results, drawn: Iterable[Configuration], looks: Looks
) -> list[tuple[str, Look]]:
    names = Names(results.plan)
    return [(names.of(configs[0]), looks[key]) for key, configs in grouped(drawn, series).items()]


def methods_shown(results: Results) -> dict[tuple[str, Condition], list[Configuration]]:
    """For each data set, the methods that have scores at the section's condition."""
    fulls = [c for c in shown_configs(results) if c.variant == FULL and results.statistics(c)["n"]]
    return by_setting(results.plan, fulls)
