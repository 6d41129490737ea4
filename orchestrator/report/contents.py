"""Which files a report has, and which section of the page shows each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lmvcat.spreadsheet import as_text
from orchestrator.records.results import Results
from orchestrator.report.comparisons import compare
from orchestrator.report.folder import PAGE
from orchestrator.report.page import render_page
from orchestrator.report.tables import latex, plain
from orchestrator.report.tables.differences import difference_tables
from orchestrator.report.tables.ensembles import weight_tables
from orchestrator.report.tables.scores import ablation_tables, method_tables, other_metric_tables
from orchestrator.report.tables.tuning import (
    front_tables,
    search_tables,
    sensitivity_tables,
    winner_tables,
)

if TYPE_CHECKING:
    import pandas as pd


def report_files(results: Results, figures: bool) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content, the quickest and most needed first."""
    yield "results.csv", _frame_csv(results.trials)
    yield "summary.csv", _frame_csv(results.summary)

    comparisons = compare(results)
    tables = {
        "scores": [*method_tables(results), *ablation_tables(results), *weight_tables(results)],
        "differences": difference_tables(results, comparisons),
        "search": [*search_tables(results), *winner_tables(results), *front_tables(results)],
        "sensitivity": sensitivity_tables(results),
        "metrics": other_metric_tables(results),
    }
    every_table = [table for section in tables.values() for table in section]
    for table in every_table:
        yield f"tables/{table.name}.md", plain.to_markdown(table).encode()
        yield f"tables/{table.name}.csv", plain.to_csv(table).encode()
        yield f"tables/{table.name}.tex", latex.to_latex(table).encode()
    if every_table:
        yield "tables/all.tex", latex.document(every_table).encode()

    pictures = None
    if figures:
        from orchestrator.report.figures import draw_figures

        pictures = draw_figures(results, comparisons)
        for section in pictures.values():
            for picture in section:
                yield f"figures/{picture.name}.pdf", picture.pdf
                yield f"figures/{picture.name}.png", picture.png
    yield PAGE, render_page(results, tables, pictures).encode(errors="replace")


def _frame_csv(frame: "pd.DataFrame") -> bytes:
    inert = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        inert[name] = frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n").encode()
