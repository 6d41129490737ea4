"""Figures, as PDF and PNG. Each is drawn only where the study has data for it."""

from orchestrator.records.results import Results
from orchestrator.report.comparisons import Comparison
from orchestrator.report.figures.breakdowns import by_label_frequency, by_views, embeddings
from orchestrator.report.figures.canvas import Picture, paper_style
from orchestrator.report.figures.cost import score_by_time
from orchestrator.report.figures.forest import forest_plots
from orchestrator.report.figures.radar import radars
from orchestrator.report.figures.ranks import critical_differences
from orchestrator.report.figures.ratios import ratio_curves
from orchestrator.report.figures.searches import fronts, histories, importances, parameter_scores
from orchestrator.report.figures.sensitivity import sensitivity_plots
from orchestrator.report.figures.training import learning_curves, view_weights
from orchestrator.report.ranking import Ranking
from orchestrator.report.settings import settings_of


def draw_figures(
    results: Results, comparisons: list[Comparison], rankings: list[Ranking]
) -> dict[str, list[Picture]]:
    """A section of the page -> its pictures."""
    with paper_style(settings_of(results.plan).columns or 2):
        return {
            "scores": [
                *critical_differences(results, rankings),
                *radars(results),
                *ratio_curves(results),
                *score_by_time(results),
            ],
            "analysis": [*by_label_frequency(results), *by_views(results), *embeddings(results)],
            "differences": forest_plots(results, comparisons),
            "search": [
                *histories(results),
                *parameter_scores(results),
                *importances(results),
                *fronts(results),
            ],
            "sensitivity": sensitivity_plots(results),
            "training": [*learning_curves(results), *view_weights(results)],
        }
