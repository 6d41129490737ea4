"""Tables as booktabs LaTeX, in ASCII, so that they compile under any font encoding."""

import re
import unicodedata
from collections.abc import Iterator

from orchestrator.report.tables.table import Cell, Column, Table
from orchestrator.report.wording import code_point

MAX_ROWS = 40  # of one float, which cannot break across pages

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_SYMBOLS = {
    **{character: "\\" + character for character in "#%&_{}"},
    # After the \\ that ends a row, these would be read as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # The usual commands for these three need fonts that a small TeX installation lacks.
    "$": r"{\char36}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{MINUS SIGN}": "$-$",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{
        letter: f"\\{command}{{}}"
        for letter, command in zip(
            "ßæÆœŒøØłŁ", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"), strict=True
        )
    },
    **{
        unicodedata.lookup(
            f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER "
            + name.upper().replace("LAMBDA", "LAMDA")  # Unicode's spelling
        ): f"$\\{name}$"
        for name in _GREEK.split()
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


def escape(text: str) -> str:
    characters = unicodedata.normalize("NFC", " ".join(text.split()))
    # Empty groups keep -- and the like from becoming ligatures.
    return re.sub(r"([-,])(?=\1)|(?<!\\)(')(?=')", r"\g<0>{}", "".join(map(_character, characters)))


def to_latex(table: Table) -> str:
    floats = [_float(table, body, first=index == 0) for index, body in enumerate(_parts(table))]
    needs = "% Needs booktabs. With graphicx, a table that is too wide shrinks to fit.\n"
    return needs + "\\clearpage\n".join(floats)


def document(tables: list[Table]) -> str:
    """A whole document that shows the tables beside it."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        *(rf"\input{{{table.name}.tex}}\clearpage" for table in tables),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if " " <= character <= "~":
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{{code_point(character)}}}"


def _parts(table: Table) -> Iterator[list[str]]:
    """The lines of the table's body, cut at a rule where possible into parts that fit a page."""
    lines: list[str] = []
    for block in table.blocks:
        for start in range(0, len(block), MAX_ROWS):
            rows = block[start : start + MAX_ROWS]
            if lines and len(lines) + len(rows) > MAX_ROWS:
                yield lines
                lines = []
            lines += [r"\midrule", *(_line(list(map(_cell, row, table.header))) for row in rows)]
    yield lines


def _float(table: Table, body: list[str], *, first: bool) -> str:
    caption = f"{table.title}. {table.caption}" if first else f"{table.title}, continued."
    alignment = "".join("c" if column.numeric else "l" for column in table.header)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{escape(caption)}}}",
        *([rf"\label{{tab:{table.name}}}"] if first else []),
        r"\smallskip",
        rf"\sbox0{{\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_spans(table),
        _line([escape(column.title) for column in table.header]),
        *body,
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\usebox0",
    ]
    if table.notes:
        notes = escape(" ".join(table.notes))
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _spans(table: Table) -> list[str]:
    headings, rules, start = [], [], 1
    for name, width in table.spans:
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{escape(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [_line(headings), " ".join(rules)] if headings else []


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell, column: Column) -> str:
    text = escape(cell.text)
    if column.numeric:
        text = text.replace("-", "$-$") or "--"
    text = rf"\textbf{{{text}}}" if cell.bold else text
    return rf"{text}\textsuperscript{{{escape(cell.mark)}}}" if cell.mark else text
