"""Pre-split data: telling the parts by their names, and joining them, training rows first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.infer.labels import stack_labels
from lmvcat.data.infer.names import means_views, mentions_labels, plain, words
from lmvcat.data.infer.roles import dense, is_vector
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Parts, Request, commas
from lmvcat.errors import InputError

PARTS = {
    "train": "training|train|trn|tr",
    "validation": "validation|valid|val|dev",
    "test": "testing|test|tst|te|ts",
}
_INDICES = re.compile(r"(row|sample)?(idxs?|inds?|index|indexes|indices|rows|mask)")


def part_called(word: str) -> str | None:
    return next((part for part, s in PARTS.items() if re.fullmatch(s, word.lower())), None)


def part_of_variable(name: str) -> tuple[str, str] | None:
    """Split a variable's name into its part and the rest: `Xtr1` gives `train` and `X1`."""
    found = []
    for part, spellings in PARTS.items():
        spellings = spellings.removesuffix("|dev")  # std_dev
        marker = rf"(?i)(?:^|(?<=\.))(?:{spellings})[_.]?|[_.]?(?:{spellings})(?=\d*$|_)"
        for match in re.finditer(marker, name):
            base, word = name[: match.start()] + name[match.end() :], plain(match[0])
            # `truth` starts with tr, but is no training part of `uth`.
            if len(match[0]) > 3 or "_" in match[0] or _is_role(base):
                # A whole word comes first: test_strain is no training part.
                is_word = len(word) > 3 and sorted([word, *words(base)]) == sorted(words(name))
                found.append((is_word, (part, base or "data")))
    return max(found, key=lambda one: one[0])[1] if found else None


def part_of_file(stem: str) -> tuple[str, str] | None:
    """Split a stem such as `songs-train` or `trainAudio` likewise, but not `contest`."""
    for piece in re.finditer(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", stem):
        if part := part_called(piece[0]):
            before, after = stem[: piece.start()], stem[piece.end() :]
            base = before + after.lstrip("-_. ") if after else before.rstrip("-_. ")
            return part, base or "data"
    found = part_of_variable(stem)
    return found if found and _is_role(found[1]) else None


def _is_role(name: str) -> bool:
    return mentions_labels(name) or plain(name).rstrip("0123456789") in ("x", "data", "view", "fea")


def stacked(parts: Mapping[str, Parts], request: Request) -> Parts:
    parts = {name: parts[name] for name in PARTS if name in parts}
    first = next(iter(parts.values()))
    parts = {name: _paired(first, part, name, request) for name, part in parts.items()}
    blocks = list(parts.values())
    widths = {name: [view.shape[1] for view in part.views] for name, part in parts.items()}
    if len({tuple(width) for width in widths.values()}) > 1:
        raise InputError(
            f"The parts have views of different widths: "
            f"{commas(f'{name} {width}' for name, width in widths.items())}. Make them alike, or "
            "read one part alone."
        )
    sizes = [len(part) for part in blocks]
    require_memory(16 * sum(sizes) * sum(view.shape[1] for view in first.views), "The views")
    pieces = zip(*(part.views for part in blocks), strict=True)
    ids = [name for part in blocks for name in part.row_ids or ()]
    groups = [name for part in blocks for name in part.groups or ()]
    request.notes.append(
        f"The parts {commas(f'{name} ({len(part):,} rows)' for name, part in parts.items())} are "
        "joined in that order."
    )
    return Parts(
        [np.vstack([dense(piece) for piece in view]) for view in pieces],
        first.view_names,
        stack_labels({name: part.labels for name, part in parts.items()}, sizes),
        np.vstack([part.present() for part in blocks]),
        ids if len(set(ids)) == sum(sizes) else None,  # each part may count its rows anew
        np.repeat([name == "test" for name in parts], sizes),
        first.features,
        groups=groups if len(groups) == sum(sizes) else None,
    )


def _paired(first: Parts, part: Parts, name: str, request: Request) -> Parts:
    """Return the part, with its views in the order of the first part's."""
    if (ordered := _in_order_of(first, part)) is not None:
        return ordered
    if len(part.views) == len(first.views):  # or else the widths tell what is wrong
        names, known = (commas(p.view_names or ["with no names"]) for p in (part, first))
        differ = f"The {name} part has the views {names}, but the first part has {known}."
        if len(part.views) > 1 and _is_unnamed(first) == _is_unnamed(part):
            raise InputError(f"{differ} Give each view the same name in every part.")
        request.warnings.append(f"{differ} They are taken to be the same, in that order.")
    return part


def _in_order_of(first: Parts, part: Parts) -> Parts | None:
    """Put a part's views in the order of the first part's. Returns None if their names differ."""
    if first.view_names == part.view_names:
        return part
    wanted, found = _view_keys(first), _view_keys(part)
    if len(set(found)) < len(found):
        wanted, found = first.view_names or [], part.view_names or []
    if sorted(wanted) != sorted(found) or len(set(found)) != len(part.views):
        return None
    order = [found.index(key) for key in wanted]
    return replace(part, views=[part.views[n] for n in order], view_mask=part.present()[:, order])


def _view_keys(parts: Parts) -> list[str]:
    """Return each view's name without its part, or only the number of `X2` or `view_2`."""
    keys = []
    for number, name in enumerate(parts.view_names or ["X"] * len(parts.views), 1):
        key = plain((part_of_variable(name) or ("", name))[1])
        stem = key.rstrip("0123456789")
        keys.append(key[len(stem) :] or str(number) if means_views(stem) else key)
    return keys


def _is_unnamed(parts: Parts) -> bool:
    return all(key.isdigit() for key in _view_keys(parts))


def rows_within(whole: Parts, part: Parts) -> np.ndarray | None:
    """Mark the rows of `part` in `whole`. Return None unless it has them all."""
    part = _in_order_of(whole, part) or part
    rows: dict[bytes, list[int]] = defaultdict(list)
    for row, key in enumerate(_keys(whole)):
        rows[key].append(row)
    found = np.zeros(len(whole), bool)
    for key in _keys(part):
        if not rows[key]:
            return None
        found[rows[key].pop()] = True  # test rows tend to come last
    return found


def _keys(parts: Parts) -> Iterable[bytes]:
    with np.errstate(over="ignore"):
        views = [dense(view).astype(np.float32) for view in parts.views]
    return (row.tobytes() for row in np.hstack(views)) if views else [b""] * len(parts)


def is_index_list(name: str) -> bool:
    """Whether it names a list of rows, as `test_idx`, `trainIndices` and `val_mask` do."""
    found = part_of_file(name)
    return found is not None and bool(_INDICES.fullmatch(plain(found[1])))


def listed_test_rows(lists: Mapping[str, Any], n_rows: int, request: Request) -> np.ndarray | None:
    """Return the test rows of such lists, or None if they may count from either 0 or 1."""
    vectors = {
        (part_of_file(name) or ("", ""))[0]: (name, np.ravel(dense(value)))
        for name, value in lists.items()
        if is_vector(value) and max(value.shape) > 0
    }
    if "test" not in vectors or len(vectors) < len(lists):
        return None
    name, test = vectors["test"]
    numbers = np.concatenate([vector for _, vector in vectors.values()])
    firsts = [n for n in (0, 1) if np.isin(numbers, np.arange(n_rows) + n).all()]
    if len(test) == n_rows and np.isin(test, (0, 1)).all():
        rows = test == 1
    elif len(firsts) == 1 and len(np.unique(numbers)) == len(numbers):
        rows = np.isin(np.arange(n_rows) + firsts[0], test)
    else:
        return None
    request.notes.append(f"{commas(lists)}: the test rows are those of {name}.")
    return rows
