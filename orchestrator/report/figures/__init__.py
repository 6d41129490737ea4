"""Figures, as PDF, PNG and CSV. Each is drawn only where the study has data for it."""

from orchestrator.records.results import Results
from orchestrator.report import floats
from orchestrator.report.figures.canvas import Picture, paper_style
from orchestrator.report.figures.redrawing import DRAWN, Drawn
from orchestrator.report.settings import settings_of


def draw_figures(results: Results, drawn: Drawn | None = None) -> dict[str, list[Picture]]:
    """A part of the page -> its pictures. Those that `drawn` has are not rendered again."""
    token = DRAWN.set(drawn)
    try:
        with paper_style(settings_of(results.plan).columns or 2):
            return floats.make(results, "figures")
    finally:
        DRAWN.reset(token)
