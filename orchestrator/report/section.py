"""The LaTeX that a paper inputs: a float for each figure, and the section that holds it all."""

from typing import TYPE_CHECKING

from orchestrator.report.tables.latex import prose
from orchestrator.report.tables.table import Table

if TYPE_CHECKING:
    from orchestrator.report.figures.canvas import Picture

SECTION = "experiments.tex"
_NARROW = 3.6  # inches; a figure up to this wide goes into one of two columns
_FLOATS_AT_ONCE = 12  # LaTeX can hold back only so many
# The folder of the file that is being read, so that it can be input from anywhere.
_HERE = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi"


def figure_latex(picture: "Picture") -> str:
    kind = "figure*" if picture.inches > _NARROW else "figure"
    width = rf"\ifdim\linewidth<{picture.inches:.2f}in \linewidth\else{picture.inches:.2f}in\fi"
    lines = [
        "% Needs graphicx.",
        rf"\begin{{{kind}}}[tp]",
        rf"\centering\edef\reportfigure{{{_HERE} {picture.name}.pdf}}",
        rf"\includegraphics[width={width}]{{\reportfigure}}",
        rf"\caption{{{prose(f'{picture.title}. {picture.caption}')}}}",
        rf"\label{{fig:{picture.name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def section_latex(tables: list[Table], pictures: "list[Picture]") -> str:
    floats = [*(f"tables/{t.name}" for t in tables), *(f"figures/{p.name}" for p in pictures)]
    lines = ["% Needs booktabs, graphicx and amssymb, and references.bib for its citations."]
    lines.append(rf"\edef\reportfolder{{{_HERE}}}")
    for index, name in enumerate(["protocol", *floats]):
        lines += [r"\clearpage"] * (index > 0 and index % _FLOATS_AT_ONCE == 0)
        lines.append(rf"\input{{\reportfolder {name}.tex}}")
    return "\n".join(lines) + "\n"
