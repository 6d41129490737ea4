"""Mathematics in names.

In the report's text a formula is one private character, so that wrapping, shortening and escaping
cannot part it, and no other text can pass for one. Each format sets it as it writes.
"""

import re
from collections.abc import Callable
from threading import Lock

from orchestrator.study.report_keys import FORMULA

_FIRST = 0xF0000  # of a plane for private use
_SOURCES: dict[str, str] = {}  # a character -> its formula, with the dollar signs
_LOCK = Lock()
_TEXT = re.compile(r"\\text\s*\{(.*?)\}")
# Plain LaTeX's nearest to what only mathtext or a further package has.
_STAND_INS = {
    "dfrac": "frac",
    "mathscr": "mathcal",
    **dict.fromkeys(("operatorname", "mathdefault", "mathregular"), "mathrm"),
}


def packed(tex: str) -> str:
    """Replace each formula of a `tex` name by its character."""

    def character(formula: re.Match[str]) -> str:
        with _LOCK:
            known = (sign for sign, source in _SOURCES.items() if source == formula[0])
            sign = next(known, chr(_FIRST + len(_SOURCES)))
            _SOURCES[sign] = formula[0]
        return sign

    return FORMULA.sub(character, tex)


def is_formula(character: str) -> bool:
    return character in _SOURCES


def spelled(text: str, write: Callable[[str], str] = str) -> str:
    """Return the text with each formula as `write` sets its source."""
    for character, source in list(_SOURCES.items()):
        if character in text:
            text = text.replace(character, write(source))
    return text


def for_latex(source: str) -> str:
    source = _TEXT.sub(lambda text: r"\mathrm{" + text[1].replace(" ", "~") + "}", source)
    return re.sub(r"\\([A-Za-z]+)", lambda name: "\\" + _STAND_INS.get(name[1], name[1]), source)
