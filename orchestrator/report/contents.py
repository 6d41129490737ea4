"""Which files a report has, and which section of the page shows each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lmvcat.spreadsheet import as_text
from orchestrator.records.results import Results
from orchestrator.report.comparisons import Comparison, compare
from orchestrator.report.folder import PAGE
from orchestrator.report.joining import joined
from orchestrator.report.page import render_page
from orchestrator.report.protocol import Protocol
from orchestrator.report.ranking import Ranking, rankings
from orchestrator.report.references import bibliography
from orchestrator.report.section import SECTION, figure_latex, section_latex
from orchestrator.report.settings import settings_of
from orchestrator.report.tables import latex, plain
from orchestrator.report.tables.cost import cost_tables, parameter_tables
from orchestrator.report.tables.differences import difference_tables
from orchestrator.report.tables.ensembles import weight_tables
from orchestrator.report.tables.main import main_tables
from orchestrator.report.tables.ranks import rank_tables
from orchestrator.report.tables.scores import ablation_tables, method_tables, other_metric_tables
from orchestrator.report.tables.table import Table
from orchestrator.report.tables.tuning import (
    front_tables,
    search_tables,
    sensitivity_tables,
    winner_tables,
)

if TYPE_CHECKING:
    import pandas as pd


_NOT_IN_THE_SECTION = ("methods", "other-metrics", "searches", "learning-curves", "search-history")


def report_files(results: Results, figures: bool) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content, the quickest and most needed first."""
    written = {
        "results.csv": _frame_csv(results.trials),
        "summary.csv": _frame_csv(results.summary),
    }
    yield from written.items()

    results = joined(results)
    comparisons, ranked = compare(results), rankings(results)
    tables = _tables(results, comparisons, ranked)
    every_table = [table for section in tables.values() for table in section]
    protocol, columns = Protocol(results, comparisons, ranked), settings_of(results.plan).columns
    texts = {"protocol.tex": protocol.latex(), "references.bib": bibliography(protocol.cited)}
    for table in every_table:
        texts[f"tables/{table.name}.md"] = plain.to_markdown(table)
        texts[f"tables/{table.name}.csv"] = plain.to_csv(table)
        texts[f"tables/{table.name}.tex"] = latex.to_latex(table, columns)
    if every_table:
        texts["tables/all.tex"] = latex.document(every_table)
    for name, text in texts.items():
        yield name, written.setdefault(name, text.encode())

    pictures = None
    if figures:
        from orchestrator.report.figures import draw_figures

        pictures = draw_figures(results, comparisons, ranked)
    every_picture = [picture for section in (pictures or {}).values() for picture in section]
    for picture in every_picture:
        files = {"pdf": picture.pdf, "png": picture.png, "tex": figure_latex(picture).encode()}
        for ending, content in files.items():
            name = f"figures/{picture.name}.{ending}"
            yield name, written.setdefault(name, content)
    section = section_latex(
        [table for table in every_table if not table.name.startswith(_NOT_IN_THE_SECTION)],
        [own for own in every_picture if not own.name.startswith(_NOT_IN_THE_SECTION)],
    )
    yield SECTION, section.encode()
    yield PAGE, render_page(results, tables, pictures, protocol, written).encode(errors="replace")


def _tables(
    results: Results, comparisons: list[Comparison], ranked: list[Ranking]
) -> dict[str, list[Table]]:
    return {
        "scores": [
            *main_tables(results),
            *rank_tables(results, ranked, comparisons),
            *ablation_tables(results),
            *weight_tables(results),
        ],
        "differences": difference_tables(results, comparisons),
        "cost": cost_tables(results),
        "search": [
            *search_tables(results),
            *parameter_tables(results),
            *winner_tables(results),
            *front_tables(results),
        ],
        "sensitivity": sensitivity_tables(results),
        "metrics": [*method_tables(results), *other_metric_tables(results)],
    }


def _frame_csv(frame: "pd.DataFrame") -> bytes:
    inert = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        inert[name] = frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n").encode()
