"""A command line with {names}. It is split once, so that no value can add an argument."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from lmvcat.errors import InputError

GIVEN = ("data", "folds", "out", "seed")  # the names that are no parameters

_FIELD = re.compile(r"\{\{|\}\}|\{([A-Za-z][\w-]*)\}|[{}]")
_OPERATOR = re.compile(r"[|&;]+|\d?[<>]+(&\d)?")


def split_line(line: str) -> list[str]:
    try:
        arguments, written = shlex.split(line), shlex.split(line, posix=False)
    except ValueError as error:
        raise InputError(
            f"the line cannot be split ({str(error).lower()}). Pair its quotes."
        ) from None
    if not arguments:
        raise InputError("the line is empty.")
    if operator := next(filter(_OPERATOR.fullmatch, written), None):
        raise InputError(
            f"no shell runs, so `{operator}` would be an argument. Put the steps in a script, or "
            "quote it if that is meant."
        )
    return arguments


def names_in(arguments: Sequence[str]) -> list[str]:
    matches = [match for argument in arguments for match in _FIELD.finditer(argument)]
    if lone := next((match for match in matches if match[0] in ("{", "}")), None):
        raise InputError(
            f"'{lone.string}' has a brace that belongs to no {{name}}. "
            "Write {{ and }} for braces."
        )
    return list(dict.fromkeys(match[1] for match in matches if match[1]))


def filled(arguments: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    def text(match: re.Match[str]) -> str:
        value = values[match[1]] if match[1] else match[0][0]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return [_FIELD.sub(text, argument) for argument in arguments]
