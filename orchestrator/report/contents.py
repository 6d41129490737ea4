"""Which files a report has, and which an export needs to rebuild it."""

import io
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lmvcat.spreadsheet import as_text
from orchestrator.records.results import Results
from orchestrator.report import floats
from orchestrator.report.bootstrap import resampled_files
from orchestrator.report.citing import bibliography
from orchestrator.report.comparisons import every_comparison
from orchestrator.report.folder import PAGE
from orchestrator.report.joining import joined
from orchestrator.report.labels import label_files
from orchestrator.report.page import render_page
from orchestrator.report.protocol import Protocol
from orchestrator.report.section import Section, figure_latex
from orchestrator.report.settings import settings_of
from orchestrator.report.tables import latex, plain
from orchestrator.report.wording import listing

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger("lmvcat")


def report_files(results: Results, figures: bool) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content, the quickest and most needed first."""
    written = {
        "results.csv": _frame_csv(results.trials),
        "summary.csv": _frame_csv(results.summary),
    }
    yield from written.items()

    results = joined(results)
    tables = floats.make(results, "tables")
    every_table = [table for part in tables.values() for table in part]
    protocol, columns = Protocol(results), settings_of(results.plan).columns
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
        from orchestrator.report.figures import draw_figures, redrawing

        drawn = redrawing.Drawn(results.store.folder / "report", settings_of(results.plan))
        pictures = draw_figures(results, drawn)
        if any(pictures.values()):
            yield redrawing.STAMPS_FILE, drawn.stamps()
    every_picture = [picture for part in (pictures or {}).values() for picture in part]
    for picture in every_picture:
        files = {"pdf": picture.pdf, "png": picture.png, "csv": picture.csv.encode()}
        for ending, content in (files | {"tex": figure_latex(picture).encode()}).items():
            name = f"figures/{picture.name}.{ending}"
            yield name, written.setdefault(name, content)

    section, remarks = Section(results, every_table, every_picture), []
    for name, text in section.files().items():
        yield name, written.setdefault(name, text.encode())
    yield "latex.zip", written.setdefault("latex.zip", _latex_archive(written))
    if figures and section.unmatched:
        remarks.append(f"report.section: this study gives no {listing(section.unmatched)}.")
        if results.complete:
            logger.warning("%s", remarks[0])
    if lacking := listing(picture.name for picture in every_picture if picture.lacks_font):
        remarks.append(
            f"No installed font has some characters of the names in {lacking}. Install one "
            "(Debian: fonts-noto-core, or fonts-wqy-microhei for Chinese, Japanese and Korean), "
            "delete the report folder, and run "
            "`lmvcat-sweep report`."
        )
        logger.warning("%s", remarks[-1])
    page = render_page(results, tables, pictures, protocol, written, remarks)
    yield PAGE, page.encode(errors="replace")


def _latex_archive(files: dict[str, bytes]) -> bytes:
    """Pack all that section.tex and appendix.tex need, with no dates that would differ."""
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in (name for name in files if name.endswith((".tex", ".bib", ".pdf"))):
            archive.writestr(ZipInfo(f"report/{name}"), files[name], ZIP_DEFLATED)
    return buffer.getvalue()


def files_for_labels(results: Results) -> dict[str, bytes]:
    """What the report works out from the data's labels, which an export leaves out."""
    whole = joined(results).whole
    every_comparison(whole)
    return resampled_files(whole) | label_files(whole)


def _frame_csv(frame: "pd.DataFrame") -> bytes:
    inert = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        inert[name] = frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n").encode()
