"""Tables as booktabs LaTeX, in ASCII, so that they compile under any font encoding."""

import re
import unicodedata
from itertools import groupby

from orchestrator.report.formulas import for_latex, is_formula, spelled
from orchestrator.report.tables.fitting import (
    BOTH_COLUMNS,
    ONE_COLUMN,
    Fitted,
    Lines,
    Part,
    Style,
    ems,
    fit,
)
from orchestrator.report.tables.table import TICK, Cell, Column, Table
from orchestrator.report.wording import code_point

_FLOATS_AT_ONCE = 8  # LaTeX can hold back only so many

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
    TICK: r"$\checkmark$",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "\N{LEFT DOUBLE QUOTATION MARK}": r"\textquotedblleft{}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": r"\textquotedblright{}",
    **{digit: f"$_{value}$" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{digit: f"$^{value}$" for value, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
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
    text = re.sub(r"([-,])(?=\1)|(?<!\\)(')(?=')", r"\g<0>{}", "".join(map(_character, characters)))
    return spelled(text, for_latex)


def prose(text: str) -> str:
    """Escape running text, and let a word as long as a line break."""

    def breakable(word: str) -> str:
        size = 16 if word.isascii() else 3
        pieces = [word[start : start + size] for start in range(0, len(word), size)]
        return r"\hspace{0pt}".join(map(escape, pieces if ems(word) > 16 else [word]))

    return " ".join(map(breakable, unicodedata.normalize("NFC", text).split()))


def to_latex(table: Table, columns: int | None = None) -> str:
    """Write a table. With no `columns`, it also has a narrow layout, and LaTeX chooses."""
    fitted = fit(table, columns or 2)
    text = _floats(table, fitted)
    if columns is None and fitted.width > ONE_COLUMN:
        narrow = _floats(table, fit(table, 1))
        text = f"\\ifdim\\textwidth<{BOTH_COLUMNS}pt\n{narrow}\\else\n{text}\\fi\n"
    return f"% Needs booktabs{' and amssymb' if 'checkmark' in text else ''}.\n{text}"


def continued(kind: str, label: str, text: str = "") -> str:
    """Head a continued float. A caption would take a new number, or repeat a hyperref target."""
    words = prose(f"continued. {text}")
    return rf"\par\smallskip{{\centering\{kind}name~\ref{{{label}}}, {words}\par}}"


def document(tables: list[Table]) -> str:
    """Write a whole document that shows the tables beside it."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{amssymb,booktabs,graphicx}",
        r"\begin{document}",
        *(rf"\input{{{table.name}.tex}}\clearpage" for table in tables),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if " " <= character <= "~" or is_formula(character):
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{{code_point(character)}}}"


def _floats(table: Table, fitted: Fitted) -> str:
    parts = [_float(table, fitted, part, first=i == 0) for i, part in enumerate(fitted.parts)]
    room = f"\\extrafloats{{{len(parts)}}}\n" if len(parts) > _FLOATS_AT_ONCE else ""
    return room + "".join(parts)


def _float(table: Table, fitted: Fitted, part: Part, *, first: bool) -> str:
    caption = rf"\caption{{{prose(f'{table.title}. {table.caption}')}}}\label{{tab:{table.name}}}"
    alignment = "".join("c" if column.numeric else "l" for column in part.columns)
    style, kind = fitted.style, "table*" if fitted.is_wide else "table"
    lines = [
        rf"\begin{{{kind}}}[!tp]",
        caption if first else continued("table", f"tab:{table.name}"),
        rf"\smallskip\centering\fontsize{{{style.size}}}{{{style.line_height:g}}}\selectfont",
        rf"\setlength{{\tabcolsep}}{{{style.padding:g}pt}}",
        rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
        r"\toprule",
        *_spans(part),
        _line(list(map(_heading, part.headings, part.columns))),
    ]
    for block in part.blocks:
        rows = [
            [_cell(*cell, c, style) for cell, c in zip(row, part.columns, strict=True)]
            for row in block
        ]
        gap = "\n" + r"\addlinespace[1.5pt]" + "\n" if style.stacked else "\n"
        lines += [r"\midrule", gap.join(map(_line, rows))]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if table.notes and first:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{{prose(' '.join(table.notes))}}}")
    return "\n".join([*lines, rf"\end{{{kind}}}"]) + "\n"


def _heading(lines: Lines, column: Column) -> str:
    return _stack(list(map(escape, lines)), "b", column)


def _spans(part: Part) -> list[str]:
    headings, rules, start = [], [], 1
    for name, run in groupby(column.group for column in part.columns):
        width = len(list(run))
        text = _heading(part.groups.get(name, [""]), Column(name))
        headings.append(rf"\multicolumn{{{width}}}{{@{{}}c@{{}}}}{{{text}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [_line(headings), " ".join(rules)] if part.groups else []


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _stack(lines: Lines, position: str, column: Column) -> str:
    if len(lines) == 1:
        return lines[0]
    body, side = r"\\".join(lines), "c" if column.numeric else "l"
    return rf"\begin{{tabular}}[{position}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"


def _cell(cell: Cell, lines: Lines, column: Column, style: Style) -> str:
    texts = list(map(escape, lines))
    if column.numeric:
        texts = [text.replace("-", "$-$") or ("--" if column.dashes else "") for text in texts]
    if cell.bold and not style.short:
        texts[0] = rf"\textbf{{{texts[0]}}}"
    elif cell.bold or cell.second:  # the mean alone: under brackets, a line touches the next row
        command = "textbf" if cell.bold else "underline"
        texts[0] = re.sub(r"^\S+", lambda mean: rf"\{command}{{{mean[0]}}}", texts[0])
    return _stack(texts, "t", column)
