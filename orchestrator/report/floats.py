"""Every kind of table and figure: its name, its part of the page, and the function that makes it.

Such a function takes the `Report` and returns a list. A table with no rows is left out. It is
named as text, so that a study's `report.section` is checked without loading matplotlib.
"""

from fnmatch import fnmatchcase
from pkgutil import resolve_name
from typing import Any, NamedTuple

from orchestrator.report.joining import Report
from orchestrator.report.wording import RATIO_TITLES

PARTS = {
    "scores": "Scores",
    "differences": "Differences",
    "analysis": "Analysis",
    "cost": "Cost",
    "search": "Search",
    "sensitivity": "Sensitivity",
    "training": "Training",
    "metrics": "More scores",
}
RATIO_CURVES = [f"score-by-{ratio.replace('_', '-')}" for ratio in RATIO_TITLES]


class Kind(NamedTuple):
    names: str  # with spaces between them; `methods-*` also covers `methods` and `methods-ap`
    part: str
    function: str


KINDS = {
    "tables": [
        Kind("main", "scores", "main:main_tables"),
        Kind("mean-scores", "scores", "main:mean_tables"),
        Kind("overall", "scores", "differences:overall_tables"),
        Kind("ranks", "scores", "main:rank_tables"),
        Kind("ablations-*", "scores", "scores:ablation_tables"),
        Kind("ensembles", "scores", "tuning:weight_tables"),
        Kind("differences", "differences", "differences:difference_tables"),
        Kind("view-importance", "analysis", "importance:view_tables"),
        Kind("feature-importance", "analysis", "importance:feature_tables"),
        Kind("by-label", "analysis", "labels:label_tables"),
        Kind("versions", "analysis", "tuning:version_tables"),
        Kind("cost", "cost", "cost:cost_tables"),
        Kind("settings", "search", "tuning:setting_tables"),
        Kind("searches", "search", "tuning:search_tables"),
        Kind("parameters", "search", "tuning:parameter_tables"),
        Kind("winners", "search", "tuning:winner_tables"),
        Kind("score-over-ratios", "scores", "over_ratios:score_tables"),
        Kind("parameter-effects", "scores", "over_ratios:effect_tables"),
        Kind("pareto-front", "search", "tuning:front_tables"),
        Kind("sensitivity-*", "sensitivity", "tuning:sensitivity_tables"),
        Kind("methods-*", "metrics", "scores:method_tables"),
        Kind("other-metrics", "metrics", "scores:other_metric_tables"),
    ],
    "figures": [
        Kind("score-over-ratios", "scores", "over_ratios:score_maps"),
        Kind("parameter-effects", "scores", "over_ratios:parameter_effects"),
        Kind("critical-difference", "scores", "differences:critical_differences"),
        Kind("radar", "scores", "scores:radars"),
        Kind(" ".join(RATIO_CURVES), "scores", "scores:ratio_curves"),
        Kind("score-by-training-time", "scores", "cost:score_by_time"),
        Kind("forest-ablations forest-baselines", "differences", "differences:forest_plots"),
        Kind("confusion-matrix", "analysis", "classes:confusion_matrices"),
        Kind("roc-curves", "analysis", "classes:roc_curves"),
        Kind("calibration", "analysis", "classes:calibration_curves"),
        Kind("score-by-label-frequency", "analysis", "scores:by_label_frequency"),
        Kind("score-by-views-present", "analysis", "scores:by_views"),
        Kind("t-sne", "analysis", "training:embeddings"),
        Kind("search-history", "search", "searches:histories"),
        Kind("search-parameters", "search", "searches:parameter_scores"),
        Kind("parameter-importance", "search", "searches:importances"),
        Kind("pareto-front", "search", "searches:fronts"),
        Kind("sensitivity-*", "sensitivity", "sensitivity:sensitivity_plots"),
        Kind("learning-curves", "training", "training:learning_curves"),
        Kind("view-weights", "training", "training:view_weights"),
    ],
}


def make(report: Report, folder: str) -> dict[str, list[Any]]:
    """Make all tables, or all figures. They are returned by their part of the page."""
    found: dict[str, list[Any]] = {part: [] for part in PARTS}
    for kind in KINDS[folder]:
        made = resolve_name(f"orchestrator.report.{folder}.{kind.function}")(report)
        found[kind.part] += [item for item in made if folder == "figures" or item.rows]
    return found


def known_names() -> list[str]:
    names = (pattern.removesuffix("-*") for folder in KINDS for pattern in _patterns(folder))
    return list(dict.fromkeys(names))


def is_known(choice: str) -> bool:
    """Tell whether some study could have what this entry of `report.section` names."""
    return any(
        name == pattern.removesuffix("-*") or fnmatchcase(name, pattern)
        for folder in KINDS
        for name in [choice.removeprefix(f"{folder}/")]
        for pattern in _patterns(folder)
    )


def selects(choice: str, folder: str, name: str) -> bool:
    """Tell whether an entry of `report.section` means this table or figure."""
    wanted = choice.removeprefix(f"{folder}/")
    is_family = f"{wanted}-*" in _patterns(folder) and name.startswith(f"{wanted}-")
    return is_family or wanted == name.partition(".")[0]


def _patterns(folder: str) -> list[str]:
    return [name for kind in KINDS[folder] for name in kind.names.split()]
