"""Figures, as PDF and PNG. Each is drawn only where the study has data for it."""

from orchestrator.records.results import Results
from orchestrator.report.comparisons import Comparison
from orchestrator.report.figures.canvas import Picture, paper_style
from orchestrator.report.figures.forest import forest_plots
from orchestrator.report.figures.ratios import ratio_curves
from orchestrator.report.figures.searches import fronts, histories, importances
from orchestrator.report.figures.sensitivity import sensitivity_plots
from orchestrator.report.figures.training import learning_curves, view_weights


def draw_figures(results: Results, comparisons: list[Comparison]) -> dict[str, list[Picture]]:
    """A section of the page -> its pictures."""
    with paper_style():
        return {
            "scores": ratio_curves(results),
            "differences": forest_plots(results, comparisons),
            "search": [*histories(results), *importances(results), *fronts(results)],
            "sensitivity": sensitivity_plots(results),
            "training": [*learning_curves(results), *view_weights(results)],
        }
