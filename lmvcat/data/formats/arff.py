"""ARFF files, dense or sparse, with labels as Mulan (an XML file) or MEKA (`-C n`) declare them."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from lmvcat.data.formats.table import TEXT, Table
from lmvcat.data.formats.text import read_text, stem_and_suffix
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import Request, listed, shortened
from lmvcat.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"""({_QUOTED}|[^\s,{{}}%'"][^\s,{{}}%]*+)|([,{{}}])|(%.*)|(\S)""")
_NEEDS_TOKENS = re.compile(r"""['"%{}]""")
_NUMERIC = ("numeric", "real", "integer")


@dataclass
class _Attribute:
    name: str
    is_numeric: bool
    categories: list[str] | None = None


def read_arff(path: Path, request: Request) -> tuple[Table, list[int] | None]:
    """The table, and the label columns if the file or its XML companion declares them."""
    lines = [
        (number, stripped)
        for number, line in enumerate(read_text(path, request).split("\n"), 1)
        if (stripped := line.strip()) and stripped[0] != "%"
    ]
    relation = ""
    attributes: list[_Attribute] = []
    for index, (number, line) in enumerate(lines):
        keyword = line[:10].lower()
        if keyword.startswith("@data"):
            table = _table(attributes, lines[index + 1 :])
            return table, _declared_labels(path, relation, table.names, request)
        if keyword.startswith("@relation"):
            relation = line
        else:
            attributes.append(_attribute(line, number))
    raise InputError("There is no @data line. The file is cut short, or is not ARFF.")


def _attribute(line: str, number: int) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match is None:
        raise _bad_line(number, f"should start with @attribute, not '{shortened(line)}'")
    name, kind = _unquoted(match[1]), match[2]
    if kind.startswith("{"):
        fields, _ = _fields(kind, number)
        categories = list(dict.fromkeys(" ".join(words) for words in fields))
        if set(categories) <= {"0", "1"} and categories[:1] == ["0"]:
            return _Attribute(name, True, categories)
        return _Attribute(name, False, categories)
    if not kind.lower().startswith((*_NUMERIC, "string", "date")):
        raise _bad_line(number, f"has the type '{shortened(kind)}', not numeric, string or {{a,b}}")
    return _Attribute(name, kind.lower().startswith(_NUMERIC))


def _fields(line: str, number: int) -> tuple[list[list[str]], bool]:
    """The words between the commas, and whether braces enclose them."""
    braced = line.startswith("{")
    inner = line[1:-1] if braced and line.endswith("}") else line
    if not _NEEDS_TOKENS.search(inner):
        return [field.split() for field in inner.split(",")] if inner.strip() else [], braced
    fields: list[list[str]] = [[]]
    for word, mark, _, stray in _TOKEN.findall(line[braced:]):
        if stray:
            raise _bad_line(number, "has a quote that is never closed")
        if word:
            fields[-1].append(_unquoted(word))
        elif mark == ",":
            fields.append([])
        elif mark == ("}" if braced else "{"):  # what may follow is the row's weight
            return [words for words in fields if words], braced
        elif mark:
            raise _bad_line(number, f"has a stray '{mark}'")
    if braced:
        raise _bad_line(number, "has no closing brace")
    return fields, braced


def _unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", word[1:-1])
    return word


def _table(attributes: list[_Attribute], lines: list[tuple[int, str]]) -> Table:
    if not attributes or not lines:
        raise InputError("The file has no attributes or no rows. It may be cut short.")
    require_memory(12 * len(lines) * len(attributes), "Its rows")
    numbers = np.zeros((len(lines), len(attributes)), np.float64)
    # What a sparse row leaves out is zero, or a nominal attribute's first value.
    texts = {
        column: np.full(len(lines), (attribute.categories or [""])[0], TEXT)
        for column, attribute in enumerate(attributes)
        if not attribute.is_numeric
    }
    for row, (number, line) in enumerate(lines):
        for column, text in _values(line, number, len(attributes)):
            attribute = attributes[column]
            try:
                if attribute.is_numeric:
                    numbers[row, column] = value = np.nan if text in ("?", "") else float(text)
                    if attribute.categories and value == value and value not in (0, 1):
                        raise ValueError
                elif attribute.categories is None or text in attribute.categories:
                    texts[column][row] = "" if text == "?" else text
                elif text in ("?", ""):
                    texts[column][row] = ""
                else:
                    raise ValueError
            except ValueError:
                allowed = listed(attribute.categories or ["numbers"])
                raise _bad_line(
                    number, f"has '{shortened(text)}' for '{attribute.name}', which takes {allowed}"
                ) from None
    return Table(
        [attribute.name for attribute in attributes],
        [texts.get(column, numbers[:, column]) for column in range(len(attributes))],
        np.array([number for number, _ in lines]),
        decimal=".",
        categories={
            c: a.categories for c, a in enumerate(attributes) if a.categories and c in texts
        },
    )


def _values(line: str, number: int, width: int) -> list[tuple[int, str]]:
    fields, is_sparse = _fields(line, number)
    if is_sparse:
        for words in fields:
            index = words[0] if len(words) > 1 else ""
            if not (index.isdecimal() and len(index) < 10 and int(index) < width):
                raise _bad_line(
                    number,
                    f"has '{shortened(' '.join(words))}' in place of an index from 0 to "
                    f"{width - 1} and a value",
                )
        return [(int(words[0]), " ".join(words[1:])) for words in fields]
    if len(fields) == 1 and width > 1:  # separated by tabs or spaces
        fields = [[word] for word in fields[0]]
    if len(fields) == width + 1 and not fields[-1]:
        fields.pop()
    if len(fields) != width:
        raise _bad_line(number, f"has {len(fields)} values for {width} attributes")
    return list(enumerate(" ".join(words) for words in fields))


def _bad_line(number: int, problem: str) -> InputError:
    return InputError(f"Line {number} {problem}. Fix it, and check that the file is not cut short.")


def _declared_labels(
    path: Path, relation: str, names: list[str], request: Request
) -> list[int] | None:
    option = request.options.labels
    if isinstance(option, str) and option.lower().endswith(".xml"):
        return _mulan_labels(request.folder / Path(option).expanduser(), names, request)
    if option:
        return None
    if meka := re.search(r"-C\s+(-?[0-9]{1,9})", relation):
        count = int(meka[1])
        if not 0 < abs(count) < len(names):
            raise InputError(
                f"@relation says -C {count}, but there are {len(names)} attributes. Fix it, or "
                "name the label columns with an option such as labels=1-6."
            )
        return list(range(len(names))[:count] if count > 0 else range(len(names))[count:])
    stem = stem_and_suffix(path)[0].lower()
    for wanted in (stem, re.sub(r"[-_.](train|test)\w*$", "", stem)):
        for companion in sorted(path.parent.glob("*.[xX][mM][lL]")):
            if companion.stem.lower() == wanted:
                return _mulan_labels(companion, names, request)
    return None


def _mulan_labels(path: Path, names: list[str], request: Request) -> list[int]:
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"Cannot read the list of labels in {path} ({error}). Fix it, or name the label "
            "columns with an option such as labels=73-78."
        ) from None
    declared = {e.get("name", "") for e in elements if e.tag.rpartition("}")[2] == "label"}
    unknown = sorted(declared - set(names))
    if request.options.labels is not False and (unknown or not declared):
        raise InputError(
            f"{path.name} must list attributes of this file as labels, but it lists "
            f"{listed(unknown) or 'none'}. Fix it, or add an option such as labels=73-78."
        )
    request.notes.append(f"{path.name} says which attributes are labels.")
    return [column for column, name in enumerate(names) if name in declared]
