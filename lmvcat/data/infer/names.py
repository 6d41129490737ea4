"""The names of variables, files and columns: what the usual ones mean, and selecting by them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import groupby

from lmvcat.data.reader_options import Selection
from lmvcat.data.reading import commas
from lmvcat.errors import InputError

_LABEL_WORDS = "labels?|targets?|tags?|class(?:es)?"
_LABELS = re.compile(
    f"{_LABEL_WORDS}|y|gt|gnd|lab|truth|groundtruth|truelabels?|classlabels?|classid|annotations?"
)
_LABEL_PART = re.compile(f"{_LABEL_WORDS}|y|gt|gnd|truth")
_VIEWS = re.compile(r"xs?|data|dataset|datamvml|(multi)?views?|fea|feats?|features?")
_IDS = re.compile(
    r"ids?|rowids?|uu?id|key|index|idx|name|sample|instance|filename|file|path|unnamed0|"
)
_SUBJECTS = re.compile(
    r"(subject|subj|patient|participant|donor|individual|person|animal|mouse|speaker)"
    r"(id|no|nr|number|code|name)?"
)

_RANGE = re.compile(r"([0-9]{1,9})(?:\s*(?:-|:|\.\.)\s*([0-9]{1,9})?)?")


def words(name: str) -> list[str]:
    """Split a name into words, so that `trainLabels_2` gives train, labels and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def plain(name: str) -> str:
    """Return the name without letter case, spaces and punctuation."""
    return "".join(words(name))


def means_labels(name: str) -> bool:
    return bool(_LABELS.fullmatch(plain(name)))


def mentions_labels(name: str) -> bool:
    return means_labels(name) or any(_LABEL_PART.fullmatch(word) for word in words(name))


def means_views(name: str) -> bool:
    return bool(_VIEWS.fullmatch(plain(name)))


def means_subject(name: str) -> bool:
    is_id = words(name)[-1:] == ["id"] and not mentions_labels(name)
    return is_id or bool(_SUBJECTS.fullmatch(plain(name)))


def id_key(text: str) -> str:
    """Normalise an id, so that 7, 007 and 7.0 are equal."""
    number = re.fullmatch(r"([0-9]+)(\.0*)?", text)
    return number[1].lstrip("0") or "0" if number else " ".join(text.split())


def loose_key(text: str) -> tuple[str, ...]:
    """Reduce an id to what survives R's rewriting, and changes of case, accents and padding."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    letters = re.sub(r"^x(?=[\d._])", "", letters.casefold())  # R puts an X before a digit
    letters = re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", letters)  # 1-11 is not 11-1
    return tuple(map(id_key, re.findall(r"\d+|[^\W\d_]+", letters)))


def means_id(name: str) -> bool:
    """Whether it names ids. So does no name at all, as pandas and R write their row index."""
    return bool(_IDS.fullmatch(plain(name))) or (words(name)[-1] == "id" and not means_labels(name))


def select(selection: Selection | None, names: Sequence[str], option: str) -> list[int]:
    """Return the positions in `names` that `selection` picks, in its order."""
    picked: list[int] = []
    for item in items_of(selection, names):
        found = matches(item, names)
        if not found:
            raise InputError(
                f"The option {option} names '{item}', but there is no such thing among these "
                f"{len(names):,}: {commas(names)}. Give a name, a pattern such as img_*, or "
                "numbers from 1 such as 1-64."
            )
        picked += found
    return list(dict.fromkeys(picked))


def select_views(
    selection: Selection | dict[str, Selection], names: Sequence[str]
) -> dict[str, list[int]]:
    """Return each view's name and columns."""
    if not isinstance(selection, dict):
        items = items_of(selection, names)
        titles = [str(item).strip("*_.- ") for item in items]
        if len(set(titles)) < len(titles) or not all(re.search(r"[^\W\d]", t) for t in titles):
            titles = [f"view_{number}" for number in range(1, len(items) + 1)]
        selection = dict(zip(titles, items, strict=True))
    views = {name: select(item, names, "views") for name, item in selection.items()}
    if not views or not all(views.values()):
        raise InputError("The option views selects nothing. Name each view's columns, or drop it.")
    return views


def items_of(selection: Selection | None, names: Sequence[str]) -> list[str | int]:
    if selection is None:
        return []
    if isinstance(selection, str) and selection not in names:
        return [item.strip() for item in selection.split(",")]
    return selection if isinstance(selection, list) else [selection]


def matching(selection: Selection | None, names: Sequence[str]) -> list[int]:
    """Return the positions that `selection` picks. Unlike `select`, it allows items to miss."""
    return [position for item in items_of(selection, names) for position in matches(item, names)]


def matches(item: str | int, names: Sequence[str]) -> list[int]:
    """Return the positions that one item picks: as a name, a number, range, pattern or prefix."""
    if item in names:
        return [index for index, name in enumerate(names) if name == item]
    text = str(item).strip().casefold()
    if span := _RANGE.fullmatch(text):
        first = int(span[1])
        last = int(span[2] or (first if text.isdigit() else len(names)))
        return list(range(first - 1, last)) if 1 <= first <= last <= len(names) else []
    if "*" in text or "?" in text:
        pattern = text.replace("[", "[[]")
        return [i for i, name in enumerate(names) if fnmatchcase(name.casefold(), pattern)]
    if not text:
        return []
    alike = [index for index, name in enumerate(names) if plain(name) == plain(text)]
    # `view1` is a prefix of view1_a, but not of view10_a.
    prefix = re.compile(re.escape(text) + (r"(?!\d)" if text[-1].isdigit() else ""))
    return alike or [index for index, name in enumerate(names) if prefix.match(name.casefold())]


def by_prefix(names: Sequence[str], columns: Sequence[int]) -> dict[str, list[int]]:
    """Group columns by the name before their number, or else by their first word."""
    numbered: dict[str, list[int]] = defaultdict(list)
    worded: dict[str, list[int]] = defaultdict(list)
    for column in columns:
        stem = names[column].rstrip("0123456789]").rstrip("_.:/ -[")
        numbered[stem].append(column)
        first_word, *rest = re.split(r"[_.:/ \[-]", names[column], maxsplit=1)
        worded[first_word if rest else stem].append(column)
    is_finer = len(numbered) > len(worded) and all(len(group) > 1 for group in numbered.values())
    return dict(numbered if is_finer else worded)


def consecutive(numbers: Sequence[int]) -> list[list[int]]:
    """Split numbers into runs that count up by one."""
    return [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]


def as_ranges(columns: Sequence[int]) -> str:
    """Write positions as an option would give them, such as 1-3,7."""
    runs = consecutive([column + 1 for column in columns])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def as_selection(columns: Sequence[int], names: Sequence[str]) -> str:
    """Write an option's value that selects just these columns, also where names are numbers."""
    name = names[columns[0]]
    if len(columns) == 1 and name.isidentifier() and names.count(name) == 1:
        return name
    runs = as_ranges(columns).split(",")
    return ",".join(f"{run}-{run}" if run.isdigit() else run for run in runs)
