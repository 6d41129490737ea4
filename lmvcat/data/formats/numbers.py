"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

from lmvcat.data.reading import Ambiguity

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "none": math.nan}
_WORDS |= dict.fromkeys(MISSING, math.nan)
_WORDS |= {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}\s']\d{{3}})+|\d+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, decimal: str) -> float | None:
    """Return the value, NaN for a mark of absence, or None for anything else."""
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return _WORDS[text]
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^\de+{decimal}-]", "", text).replace(",", "."))


def is_number(text: str) -> bool:
    """Whether it is a number, or a mark of absence, under either decimal mark."""
    return any(parse_number(text, decimal) is not None for decimal in _PATTERNS)


def decimal_mark(cells: Iterable[tuple[str, str]]) -> str:
    """Return the mark that the first telling cell shows. Each cell comes with its place."""
    doubtful = None
    for text, place in cells:
        point, comma = parse_number(text, "."), parse_number(text, ",")
        if (point is None) != (comma is None):
            return "," if point is None else "."
        if point is not None and "," in text:
            doubtful = doubtful or f"'{text}' in {place} may be {point:g} or {comma:g}"
    if doubtful:
        raise Ambiguity(f"{doubtful}.", [{"decimal": "."}, {"decimal": ","}])
    return "."
