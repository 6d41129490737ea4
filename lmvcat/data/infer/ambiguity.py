"""Trying each possible reading against the data, so that a refusal offers only those that fit."""

import json
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from lmvcat.data.dataset import Dataset
from lmvcat.data.infer.names import items_of
from lmvcat.data.reader_options import ReaderOptions, parse_option
from lmvcat.data.reading import Ambiguity, Choice, Request, commas, shortened
from lmvcat.errors import InputError

_MOST_TRIES = 16
_MOST_HINTS = 5
_LONGEST_HINT = 200  # characters of options, unless it is the first hint

Read = Callable[[Request], Dataset]


@dataclass
class _Attempts:
    fits: dict[str, tuple[Choice, str]] = field(default_factory=dict)
    """By digest: the first options that give that data, and a description of it."""
    failures: dict[str, str] = field(default_factory=dict)
    must_ask: bool = False
    has_first_failed: bool = False
    is_unfinished: bool = False


def read_or_ask(read: Read, request: Request, other_layouts: Iterable[Choice]) -> Dataset:
    """Read the data as it is, or under the only options that fit it. Otherwise list the options.

    `other_layouts` are offered first if they fit, and are never taken unasked.
    """
    try:
        return _read_with({}, read, request)
    except InputError as error:
        question, attempts = str(error), _try(_choices(error), read, request)
        must_ask = attempts.must_ask or _must_ask(error)
    reason = next((f"With {shortened(hint)}: {why}" for hint, why in attempts.failures.items()), "")
    if len(attempts.fits) == 1 and not (must_ask or attempts.is_unfinished):
        ((choice, _),) = attempts.fits.values()
        taken = f"{question} It is read with {_as_arguments(choice)}, since"
        if reason:
            request.warnings.append(f"{taken} nothing else fits. {reason}")
        else:
            request.notes.append(f"{taken} every reading gives the same data.")
        return _read_with(choice, read, request)
    preferred = _try(other_layouts, read, request).fits
    fits = preferred | attempts.fits
    if not fits and len(attempts.failures) > len(set(attempts.failures.values())) == 1:
        raise InputError(next(iter(attempts.failures.values())))  # a fault under every reading
    if not fits:
        raise InputError(f"{question} No reading fits. {reason}" if reason else question)
    hints = [(_as_arguments(choice), outcome) for choice, outcome in fits.values()]
    shown = [hints[0], *(hint for hint in hints[1:] if len(hint[0]) <= _LONGEST_HINT)][:_MOST_HINTS]
    lines = [f"{question} Add the reader options of one line:"]
    lines += [f"  {options}  gives {outcome}" for options, outcome in shown]
    if len(shown) < len(hints) or attempts.is_unfinished:
        lines.append("Further readings are not shown. docs/data.md lists the options.")
    if attempts.has_first_failed and not preferred:
        lines.append(f"The likeliest reading does not fit. {reason}")
    raise InputError("\n".join(lines))


def _try(choices: Iterable[Choice], read: Read, request: Request) -> _Attempts:
    """Read under each choice. Where that raises a further question, try its answers next."""
    attempts, queue = _Attempts(), [_combined({}, choice, request.options) for choice in choices]
    for _ in range(_MOST_TRIES):
        if not queue:
            break
        choice = queue.pop(0)
        try:
            data = read(request.scratch().with_options(**choice))
            attempts.fits.setdefault(data.digest(), (choice, _outcome(data)))
        except InputError as error:
            further = [c for c in _choices(error) if not (c.keys() & choice.keys()) - {"ignore"}]
            queue[:0] = [_combined(choice, answer, request.options) for answer in further]
            attempts.must_ask |= _must_ask(error)
            if not further:
                attempts.has_first_failed |= not attempts.fits
                attempts.failures[_as_arguments(choice)] = str(error)
    attempts.is_unfinished = bool(queue)
    return attempts


def _choices(error: InputError) -> list[Choice]:
    return error.choices if isinstance(error, Ambiguity) else []


def _must_ask(error: InputError) -> bool:
    """Whether the user must choose even if one reading fits, as where no name marks any labels."""
    has_no_labels = any(choice.get("labels") is False for choice in _choices(error))
    return isinstance(error, Ambiguity) and (error.must_ask or has_no_labels)


def _read_with(choice: Choice, read: Read, request: Request) -> Dataset:
    """Read, and keep the notes and warnings only if that succeeds."""
    attempt = request.scratch().with_options(**choice)
    data = read(attempt)
    request.notes += attempt.notes
    request.warnings += attempt.warnings
    return data


def _combined(first: Choice, second: Choice, options: ReaderOptions) -> Choice:
    if "ignore" not in second:
        return first | second
    ignored = [*items_of(first.get("ignore", options.ignore), []), *second["ignore"]]
    return first | second | {"ignore": ignored[0] if len(ignored) == 1 else ignored}


def _as_arguments(choice: Choice) -> str:
    """Write the options as they are typed in a shell."""
    return " ".join(f"{key}={shlex.quote(_spelled(key, value))}" for key, value in choice.items())


def _spelled(key: str, value: Any) -> str:
    with suppress(InputError):
        if isinstance(value, str) and parse_option(f"{key}={value}")[1] == value:
            return value
    return json.dumps(value, ensure_ascii=False)


def _outcome(data: Dataset) -> str:
    names = f" ({commas(data.label_names, 4)})" if data.n_labels else ""
    return f"{len(data):,} rows, views [{commas(data.view_dims)}], {data.n_labels:,} labels{names}"
