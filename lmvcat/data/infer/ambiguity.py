"""Trying each possible reading against the data, so that a refusal offers only those that fit."""

import json
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lmvcat.data.dataset import Dataset
from lmvcat.data.infer.selection import items_of
from lmvcat.data.reader_options import ReaderOptions, parse_option
from lmvcat.data.reading import Ambiguity, EmptyCell, Request, commas
from lmvcat.errors import InputError

_MOST_TRIES = 16

Choice = dict[str, Any]


@dataclass
class _Fit:
    choice: Choice
    digest: str
    outcome: str


@dataclass
class Offer:
    reason: str
    choices: list[Choice]


def offered(read: Callable[[Request], Dataset], request: Request, offers: Iterable[Offer]) -> str:
    """Lines for the end of a refusal, with the offered options under which the data does read."""
    text = ""
    for offer in offers:
        lines = []
        for choice in offer.choices[:_MOST_TRIES]:
            with suppress(InputError):
                data = settled(read, _fresh(request, request.options.model_copy(update=choice)))
                lines.append(f"  {as_arguments(choice)}  gives {_outcome(data)}")
        if lines:
            text += "\n".join(["", f"{offer.reason} Add the reader options of one line:", *lines])
    return text


def settled(read: Callable[[Request], Dataset], request: Request) -> Dataset:
    """What `read` gives: as it is, or under the only options that fit the data."""
    try:
        return _kept(read, request, request.options)
    except Ambiguity as doubt:
        question, queue = str(doubt), [_combined({}, c, request.options) for c in doubt.choices]
    # Where no name marks any labels, that a guess fits does not make it right.
    is_open = any(choice.get("labels") is False for choice in queue)
    fits: list[_Fit] = []
    failures: dict[str, str] = {}
    for _ in range(_MOST_TRIES):
        if not queue:
            break
        choice = queue.pop(0)
        try:
            data = read(_fresh(request, request.options.model_copy(update=choice)))
            fits.append(_Fit(choice, data.digest(), _outcome(data)))
        except InputError as error:
            further = error.choices if isinstance(error, Ambiguity) else []
            further = [{"missing_features": "mean"}] if isinstance(error, EmptyCell) else further
            further = [c for c in further if not c.keys() & choice.keys() - {"ignore"}]
            is_open = is_open or any(c.get("labels") is False for c in further)
            queue[:0] = [_combined(choice, c, request.options) for c in further]
            if not further:
                failures[as_arguments(choice)] = str(error)
    is_clear = not (queue or is_open or any("missing_features" in fit.choice for fit in fits))
    if is_clear and len({fit.digest for fit in fits}) == 1:
        taken = f"{question} It is read with {as_arguments(fits[0].choice)}, since"
        if failures:
            request.warnings.append(f"{taken} nothing else fits. {_reasons(failures)}")
        else:
            request.notes.append(f"{taken} every reading gives the same data.")
        return _kept(read, request, request.options.model_copy(update=fits[0].choice))
    if not fits and not queue:
        is_one = len(set(failures.values())) == 1 and len(failures) > 1
        reasons = next(iter(failures.values())) if is_one else _reasons(failures)
        raise InputError(f"{question} No reading fits. {reasons}")
    lines = [f"  {as_arguments(fit.choice)}  gives {fit.outcome}" for fit in fits]
    lines += [f"  {as_arguments(choice)}  was not tried" for choice in queue[:_MOST_TRIES]]
    if failures:
        lines.append(f"The rest do not fit. {_reasons(failures)}")
    raise InputError("\n".join([f"{question} Add the reader options of one line:", *lines]))


def as_arguments(choice: Choice) -> str:
    """The options as they are typed in a shell."""
    return " ".join(f"{key}={shlex.quote(_spelled(key, value))}" for key, value in choice.items())


def _spelled(key: str, value: Any) -> str:
    with suppress(InputError):
        if isinstance(value, str) and parse_option(f"{key}={value}")[1] == value:
            return value
    return json.dumps(value, ensure_ascii=False)


def _combined(first: Choice, second: Choice, options: ReaderOptions) -> Choice:
    if "ignore" not in second:
        return first | second
    ignored = [*items_of(first.get("ignore", options.ignore), []), *second["ignore"]]
    return first | second | {"ignore": ignored if len(ignored) > 1 else ignored[0]}


def _fresh(request: Request, options: ReaderOptions) -> Request:
    return replace(request.scratch(), options=options)


def _kept(read: Callable[[Request], Dataset], request: Request, options: ReaderOptions) -> Dataset:
    data = read(attempt := _fresh(request, options))
    request.notes += attempt.notes
    request.warnings += attempt.warnings
    return data


def _outcome(data: Dataset) -> str:
    names = f" ({commas(data.label_names, 4)})" if data.n_labels else ""
    return f"{len(data):,} rows, views {data.view_dims}, {data.n_labels:,} labels{names}"


def _reasons(failures: dict[str, str]) -> str:
    return " ".join(f"With {hint}: {reason}" for hint, reason in list(failures.items())[:3])
