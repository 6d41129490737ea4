"""Figures, as PDF, PNG and CSV. Each is drawn only where the study has data for it."""

from orchestrator.report import floats
from orchestrator.report.figures.canvas import Picture, paper_style
from orchestrator.report.joining import Report


def draw_figures(report: Report) -> dict[str, list[Picture]]:
    """Draw every figure. They are returned by their part of the page."""
    with paper_style(report.settings.columns or 2):
        return floats.make(report, "figures")
