"""What all figures share: the style, a grid of panels, and labels that stay text."""

import io
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from orchestrator.report.formulas import is_formula, spelled
from orchestrator.report.tables.plain import csv_text
from orchestrator.report.wording import (
    Place,
    code_point,
    describe,
    setting,
    shared,
    value_text,
    without,
)

# Okabe and Ito's palette, which colour-blind readers can tell apart, and then some of Paul Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333"),
    *("#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#117733", "#CC6677", "#DDCC77"),
    *("#663333", "#EE3377", "#99DDFF", "#AAAA00", "#777777", "#6699CC", "#EE8866", "#225555"),
)
BLUE, RED = COLOURS[:2]
GREY = "#8a8a8a"
DPI = 200
TEXT_WIDTHS = {1: 5.0, 2: 7.0}  # inches, by the paper's number of columns
MAX_HEIGHT = 6.5  # inches, which leaves a page room for the caption
MAX_PANELS = 12  # in one file

Look = dict[str, Any]  # the properties of a line and its marks
Numbers = list[dict[str, Any]]  # what a panel shows, as rows for its CSV

# A Times that ships with matplotlib. It embeds in a PDF five times as fast as the default font.
_FONT = "STIXGeneral"
_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


@dataclass(frozen=True)
class Picture:
    name: str  # the stem of its files
    title: str
    about: str
    setting: str  # what its panels have in common
    inches: float  # its width
    csv: str
    lacks_font: bool  # for a character of a name
    pdf: bytes
    png: bytes

    @property
    def caption(self) -> str:
        return self.about + self.setting


@dataclass(frozen=True)
class Panel:
    place: Place
    draw: Callable[[Axes], Numbers]


@dataclass(frozen=True)
class Layout:
    columns: int = 3
    width: float = 3.3  # of a panel, in inches, where the text's width allows
    narrowest: float = 2.2
    height: float = 2.2
    legend: Sequence[tuple[str, Look]] = ()


@contextmanager
def paper_style(columns: int) -> Iterator[None]:
    """Apply our style in place of the user's matplotlibrc, and restore theirs afterwards."""
    largest: dict[Any, Any] = {"figure.figsize": (TEXT_WIDTHS[columns], MAX_HEIGHT)}
    with style.context("default"), matplotlib.rc_context(_STYLE | largest):
        yield


def pictures(
    name: str, title: str, about: str, panels: Sequence[Panel], layout: Layout
) -> list[Picture]:
    """Return the panels in one figure, or in several where there are many. No panel, no figure."""
    found = []
    text_width, height = matplotlib.rcParams["figure.figsize"]
    columns = max(1, min(layout.columns, int(text_width / layout.narrowest)))
    layout = replace(layout, columns=columns, height=min(layout.height, height))
    rows = int((height - _legend(layout, text_width)[1]) / layout.height)
    size = min(MAX_PANELS, columns * max(1, rows))
    for number, start in enumerate(range(0, len(panels), size), 1):
        some = panels[start : start + size]
        common = shared([panel.place for panel in some])
        figure, numbers = _figure(some, common, layout)
        titles = list(dict.fromkeys(title for row in numbers for title in row))
        lines = ([value_text(row.get(title, "")) for title in titles] for row in numbers)
        stem, heading = (f"{name}.{number}", f"{title}, continued") if start else (name, title)
        width, csv = figure.get_figwidth(), csv_text([titles, *lines])
        lacks_font = "[U+" in _set_texts(figure)
        found.append(
            Picture(stem, heading, about, setting(common), width, csv, lacks_font, *_files(figure))
        )
    return found


def label(text: str, limit: int = 42) -> str:
    """Make a text one short line, in characters that an installed font has."""
    line = "".join(
        c if is_formula(c) or _family_with(c) else code_point(c) for c in " ".join(text.split())
    )
    if len(line) <= limit:
        return line
    tail = limit // 3  # long names tend to differ at the end
    return f"{line[: limit - tail - 1]}…{line[-tail:]}"


@cache
def _family_with(character: str) -> str | None:
    """Name a font that has this character: the usual one, or else any that is installed."""

    def paths() -> Iterator[str]:
        yield from map(font_manager.findfont, (_FONT, "DejaVu Sans"))
        yield from sorted(font_manager.findSystemFonts())  # matplotlib's own list may be stale

    for path in paths():
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            if (font := font_manager.get_font(path)).get_char_index(ord(character)):
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


def log_scale(axes: Axes) -> None:
    """Make an axis logarithmic, with plain numbers, since labels are never read as mathematics."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1,) if high / low > 50 else (1, 2, 5) if high / low > 5 else range(1, 10)
    axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6 if len(steps) == 1 else None))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _legend(layout: Layout, width: float) -> tuple[int, float]:
    """Return the legend's number of columns, and its height."""
    lengths = [len(label(name)) for name, _ in layout.legend]
    columns = max(1, min(len(lengths), int(width / (0.5 + 0.058 * max(lengths, default=0)))))
    return columns, 0.2 * math.ceil(len(lengths) / columns)


def _figure(panels: Sequence[Panel], common: Place, layout: Layout) -> tuple[Figure, Numbers]:
    columns = min(layout.columns, 2 if len(panels) == 4 > layout.columns else len(panels))
    rows = math.ceil(len(panels) / columns)
    width = min(matplotlib.rcParams["figure.figsize"][0], columns * layout.width)
    names = [label(name) for name, _ in layout.legend]
    legend_columns, legend_height = _legend(layout, width)
    figure = Figure(
        figsize=(width, rows * layout.height + legend_height),
        dpi=DPI,
        layout=ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07),
    )
    numbers: Numbers = []
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        numbers += [panel.place | row for row in panel.draw(axes)]
        if place := without(panel.place, common):
            axes.set_title(_wrapped(place, int(14 * width / columns)))
    if names:
        # Given outright, since matplotlib would drop a name that starts with an underscore.
        handles = [Line2D([], [], **look) for _, look in layout.legend]
        figure.legend(handles, names, loc="outside lower center", ncols=legend_columns)
    return figure, numbers


def _set_texts(figure: Figure) -> str:
    """Give the texts the fonts and formulas that they need, and return them joined."""
    texts = figure.findobj(Text)
    joined = "".join(text.get_text() for text in texts)
    rare = sorted(c for c in set(joined) if c > "~" and not is_formula(c))
    families = list(dict.fromkeys([_FONT, *filter(None, map(_family_with, rare))]))
    if len(families) > 1:
        for text in texts:
            text.set_fontfamily(families)
    if any(map(is_formula, joined)):
        _set_formulas(figure)
    return joined


def _set_formulas(figure: Figure) -> None:
    """Read as mathematics only the texts that hold a formula. Their other dollars stay text."""

    def has_formula(text: Text) -> bool:
        return any(map(is_formula, text.get_text()))

    def source(text: Text) -> str:
        return spelled(text.get_text().replace("$", r"\$"))

    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        ticks = axis.get_majorticklabels()
        if any(map(has_formula, ticks)):  # they are made anew
            axis.set_ticks(axis.get_majorticklocs(), list(map(source, ticks)), parse_math=True)
    for text in filter(has_formula, figure.findobj(Text)):
        text.set(text=source(text), parse_math=True)


def _wrapped(place: Place, width: int) -> str:
    """Write a panel's title, broken between its parts only."""
    parts = [label(describe({key: value}), width) for key, value in place.items()]
    text = ", ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)
    return textwrap.fill(text, width + 1, break_long_words=False, break_on_hyphens=False)


def _files(figure: Figure) -> tuple[bytes, bytes]:
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png")
    figure.set_layout_engine(None)  # the layout is settled, and costs more than the drawing
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue(), png.getvalue()
