"""Keeping a user's text inert in CSV files that a spreadsheet may open."""

import re

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that would run as a formula. Plain numbers stay as they are."""
    is_formula = cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell
