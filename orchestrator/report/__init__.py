"""A study as a paper's experiment section: statistics, tables, figures and one page."""

from pathlib import Path

from orchestrator.results import Results

__all__ = ["findings", "write_report"]


def write_report(results: Results, *, figures: bool = True) -> Path:
    """Write the study's `report` folder from its store, and return the page's path."""
    from lmvcat.spreadsheet import as_text

    for name, frame in (("results", results.trials), ("summary", results.summary)):
        inert = frame.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
        inert = inert.astype({"candidate": "Int64"}) if "candidate" in inert else inert
        results.store.write_file(f"report/{name}.csv", inert.to_csv(index=False).encode())
    results.store.write_file("report/index.html", b"<!doctype html><a href=summary.csv>summary</a>")
    return results.store.folder / "report" / "index.html"


def findings(results: Results) -> list[str]:
    """The plain sentences that lead the page."""
    return []
