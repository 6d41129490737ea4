"""The LaTeX that a paper inputs: its section, and an appendix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING

from orchestrator.report import floats
from orchestrator.report.caveats import progress
from orchestrator.report.citing import Cite, Piece, to_latex
from orchestrator.report.joining import Report
from orchestrator.report.sentences import main_findings
from orchestrator.report.tables import latex
from orchestrator.report.tables.table import Row, Table
from orchestrator.report.wording import DATASET, RATIO_TITLES, describe, grouped, place_of, without
from orchestrator.study.values import listed

if TYPE_CHECKING:
    from orchestrator.report.figures.canvas import Picture

MAX_FIGURES = 3  # in a section that the study does not choose
_USUAL_FIGURES = [
    *("score-over-ratios", "parameter-effects", *floats.RATIO_CURVES, "confusion-matrix"),
    *("roc-curves", "sensitivity"),
]
# These show another float's numbers again, or serve the author more than the reader.
_NOT_IN_APPENDIX = [
    *("tables/methods", "tables/sensitivity", "radar", "forest-ablations", "forest-baselines"),
    *("score-by-training-time", "search-history", "search-parameters", "tables/searches"),
    *("other-metrics", "learning-curves", "view-weights", "t-sne"),
]
_NARROW = 3.6  # inches; a figure up to this wide goes into one of two columns
_FLOATS_AT_ONCE = 12  # LaTeX can hold back only so many
# The folder of the file that is being read, so that it can be input from anywhere.
_HERE = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi"
_OPENING = (
    "% Needs booktabs, graphicx and amssymb, and references.bib for its citations.\n"
    rf"\edef\reportfolder{{{_HERE}}}" + "\n"
)


@dataclass(frozen=True)
class _Float:
    folder: str
    name: str
    title: str
    table: Table | None = None

    @property
    def input(self) -> str:
        return _input(f"{self.folder}/{self.name}")


class Section:
    def __init__(self, report: Report, tables: list[Table], pictures: "list[Picture]") -> None:
        self._report, self._columns = report, report.settings.columns
        self._all = [_Float("tables", table.name, table.title, table) for table in tables]
        self._all += [_Float("figures", picture.name, picture.title) for picture in pictures]
        choices = listed(report.settings.section or [])
        self.unmatched = [choice for choice in choices if not self._named(choice)]
        found = [item for choice in choices for item in self._named(choice)]
        self._findings = main_findings(report)
        cited = {finding.table for finding in self._findings}
        needed = [item for item in self._all if item.table and item.name in cited]
        chosen = [*found, *needed] if choices else self._usual(needed)
        self._chosen = {item.input: item for item in chosen}

    def files(self) -> dict[str, str]:
        section, appendix = [], []
        for item in self._chosen.values():
            here, elsewhere = self._split(item.table) if item.table else (None, None)
            section.append(latex.to_latex(here, self._columns) if here else item.input)
            appendix += [latex.to_latex(elsewhere, self._columns)] if elsewhere else []
        left_out = [
            item.input
            for name in _NOT_IN_APPENDIX
            for item in self._named(name)
            if not (item.table and any(row.part == "quoted" for row in item.table.rows))
        ]
        appendix += [
            item.input for item in self._all if item.input not in {*self._chosen, *left_out}
        ]
        starts = range(0, len(appendix), _FLOATS_AT_ONCE)
        flushed = ["".join(appendix[n : n + _FLOATS_AT_ONCE]) + "\\clearpage\n" for n in starts]
        # The floats come first, so that LaTeX can set them beside the text and not after it.
        room = f"\\extrafloats{{{len(section)}}}\n" if len(section) > _FLOATS_AT_ONCE else ""
        text = _input("protocol") + to_latex([list(self._overview()), list(self._results_text())])
        return {
            "section.tex": "".join([_OPENING, room, *section, text]),
            "appendix.tex": "".join([_OPENING, *flushed]),
            "experiments.tex": _OPENING + _input("section") + _input("appendix"),
        }

    def _named(self, choice: str) -> list[_Float]:
        """Return what a name means. Where a table and a figure share it, that is the figure."""
        found = [item for item in self._all if floats.selects(choice, item.folder, item.name)]
        return [item for item in found if item.folder == "figures"] or found

    def _usual(self, cited: list[_Float]) -> list[_Float]:
        """Keep, of several ablation tables, that of the metric which is tested."""
        ablations = self._named(f"ablations-{self._report.plan.metric.replace('_', '-')}")
        figures = [item for name in _USUAL_FIGURES for item in self._named(f"figures/{name}")]
        parts = grouped(
            figures or self._named("learning-curves"), lambda item: item.name.partition(".")[0]
        )
        whole = [pages[0] for pages in parts.values() if len(pages) == 1]
        ablations = ablations or self._named("ablations")[:1]
        return [*self._named("main"), *cited, *ablations, *whole[:MAX_FIGURES]]

    def _split(self, table: Table) -> tuple[Table | None, Table | None]:
        """Split a table into its rows at the section's condition and its others, if it has both."""
        shown = {name: place_of(None, c) for name, c in self._report.section_conditions.items()}

        def is_shown(row: Row) -> bool:
            ratios = {k: value for k, value in row.place.items() if k in RATIO_TITLES.values()}
            dataset = row.place.get(DATASET)
            return ratios == shown.get(dataset) if dataset else ratios in shown.values()

        has_shown = any(map(is_shown, table.rows))
        rows = grouped(table.rows, lambda row: is_shown(row) == has_shown and not row.is_minor)
        if len(rows) < 2:
            return None, None
        name, title = f"{table.name}-elsewhere", f"{table.title}: the other rows"
        rest = replace(table, rows=rows[False], name=name, title=title)
        return replace(table, rows=rows[True]), rest

    def _overview(self) -> Iterator[Piece]:
        cited = {finding.table for finding in self._findings} - {"main"}
        for item in self._chosen.values():
            # One continues another, and the findings refer to their tables themselves.
            if "." in item.name or (item.table and item.name in cited):
                continue
            kind, prefix = ("Table", "tab") if item.table else ("Figure", "fig")
            yield from (kind, Cite(f"{prefix}:{item.name}", "ref"))
            yield f" shows {_subject(item.title)}"
            here = self._split(item.table)[0] if item.table else None
            if here and item.table and (place := without(here.common, item.table.common)):
                yield f", at {describe(place)}"
            yield ". "

    def _results_text(self) -> Iterator[Piece]:
        for table, run in groupby(self._findings, lambda finding: finding.table):
            text = " ".join(finding.text for finding in run).removesuffix(".")
            yield re.sub(r"(?<=[ (])-(?=0\.\d)", "\N{MINUS SIGN}", text)
            if _input(f"tables/{table}") in self._chosen:
                yield from (" (Table", Cite(f"tab:{table}", "ref"), ")")
            yield ". "
        yield " ".join(progress(self._report))


def figure_latex(picture: "Picture") -> str:
    kind = "figure*" if picture.inches > _NARROW else "figure"
    width = rf"\ifdim\linewidth<{picture.inches:.2f}in \linewidth\else{picture.inches:.2f}in\fi"
    first, is_continued, _ = picture.name.partition(".")
    caption = rf"\caption{{{latex.prose(f'{picture.title}. {picture.caption}')}}}"
    lines = [
        "% Needs graphicx.",
        rf"\begin{{{kind}}}[!tp]",
        rf"\centering\edef\reportfigure{{{_HERE} {picture.name}.pdf}}",
        rf"\includegraphics[width={width}]{{\reportfigure}}",
        latex.continued("figure", f"fig:{first}", picture.setting)
        if is_continued
        else rf"{caption}\label{{fig:{picture.name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _input(name: str) -> str:
    return rf"\input{{\reportfolder {name}.tex}}" + "\n"


def _subject(title: str) -> str:
    """Write a float's title as part of a sentence."""
    start, colon, rest = title.partition(": ")
    joint = " to " if start == "Sensitivity" else " in "
    start = start if start.startswith(("Pareto", "ROC")) else start[0].lower() + start[1:]
    return f"the {start}{joint}{rest}" if colon else f"the {start}"
