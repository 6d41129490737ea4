"""Which files a report has, and which an export needs to rebuild it."""

import io
import logging
from collections.abc import Iterator, Mapping
from itertools import chain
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
from orchestrator.report.tables import latex
from orchestrator.report.tables.plain import to_csv, to_markdown
from orchestrator.report.tables.table import Table
from orchestrator.report.wording import listing

if TYPE_CHECKING:
    import pandas as pd

    from orchestrator.report.figures.canvas import Picture

logger = logging.getLogger("lmvcat")


def report_files(results: Results, figures: bool) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content, the quickest and most needed first."""
    written: dict[str, bytes] = {}

    def keep(files: Mapping[str, str | bytes]) -> Iterator[tuple[str, bytes]]:
        for name, content in files.items():
            written[name] = content.encode() if isinstance(content, str) else content
            yield name, written[name]

    yield from keep({"results.csv": _csv(results.trials), "summary.csv": _csv(results.summary)})

    report = joined(results)
    tables, protocol = floats.make(report, "tables"), Protocol(report)
    every_table = list(chain(*tables.values()))
    yield from keep(
        {"protocol.tex": protocol.latex(), "references.bib": bibliography(protocol.cited)}
    )
    for table in every_table:
        yield from keep(_table_files(table, report.settings.columns))
    if every_table:
        yield from keep({"tables/all.tex": latex.document(every_table)})

    pictures = None
    if figures:
        from orchestrator.report.figures import draw_figures

        pictures = draw_figures(report)
    every_picture = list(chain(*(pictures or {}).values()))
    for picture in every_picture:
        yield from keep(_figure_files(picture))

    section, remarks = Section(report, every_table, every_picture), []
    yield from keep(section.files())
    yield from keep({"latex.zip": _latex_archive(written)})
    if figures and section.unmatched:
        remarks.append(f"report.section: this study gives no {listing(section.unmatched)}.")
        if report.complete:
            logger.warning("%s", remarks[0])
    if lacking := listing(picture.name for picture in every_picture if picture.lacks_font):
        remarks.append(
            f"No installed font has some characters of the names in {lacking}. Install one "
            "(Debian: fonts-noto-core, or fonts-wqy-microhei for Chinese, Japanese and Korean), "
            "delete the report folder, and run `lmvcat-sweep report`."
        )
        logger.warning("%s", remarks[-1])
    page = render_page(report, tables, pictures, protocol, written, remarks)
    yield PAGE, page.encode(errors="replace")


def _table_files(table: Table, columns: int | None) -> dict[str, str]:
    texts = {"md": to_markdown(table), "csv": to_csv(table), "tex": latex.to_latex(table, columns)}
    return {f"tables/{table.name}.{suffix}": text for suffix, text in texts.items()}


def _figure_files(picture: "Picture") -> dict[str, str | bytes]:
    stem = f"figures/{picture.name}"
    images = {f"{stem}.pdf": picture.pdf, f"{stem}.png": picture.png}
    return {**images, f"{stem}.csv": picture.csv, f"{stem}.tex": figure_latex(picture)}


def _latex_archive(files: dict[str, bytes]) -> bytes:
    """Pack all that section.tex and appendix.tex need, with no dates that would differ."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in (name for name in files if name.endswith((".tex", ".bib", ".pdf"))):
            archive.writestr(ZipInfo(f"report/{name}"), files[name], ZIP_DEFLATED)
    return buffer.getvalue()


def files_for_labels(results: Results) -> dict[str, bytes]:
    """Return what the report computes from the data's labels, which an export leaves out."""
    whole = joined(results).whole
    every_comparison(whole)
    return resampled_files(whole) | label_files(whole)


def _csv(frame: "pd.DataFrame") -> str:
    inert = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        inert[name] = frame[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n")
