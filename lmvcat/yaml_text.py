"""YAML as people expect it, for study files and KEY=VALUE arguments.

PyYAML follows YAML 1.1: `1e-3` is a string, `no` is false, `010` is 8, and a repeated key wins
silently. This reads scalars as YAML 1.2 does, refuses repeats, and remembers each key's line.
"""

import re
from typing import Any, ClassVar

import yaml

from lmvcat.errors import InputError
from lmvcat.settings import Location

MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]{1,100}",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class YamlError(InputError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


class _Composer(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    depth = 0

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):  # from chr()
            raise YamlError(
                self.line + 1, "has an escape that is no character; use ' quotes."
            ) from None

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _too_deep(self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either version of YAML would take for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    _Composer.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)
    _Dumper.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)


class Document:
    """One YAML text: its `value`, and the `lines` of its keys and list items."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Location, int] = {}
        self._values_left = MAX_VALUES
        root = _compose(text)
        self.value: Any = None if root is None else self._build(root, ())

    def _build(self, node: yaml.Node, location: Location) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(location, line)
        self._values_left -= 1
        if self._values_left < 0:
            raise YamlError(line, f"this expands to over {MAX_VALUES:,} values; use fewer aliases.")
        if len(location) > MAX_DEPTH:
            raise _too_deep(line)
        if node.tag == _TAG + "seq" and isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*location, i)) for i, item in enumerate(node.value)]
        if node.tag == _TAG + "map" and isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, location)
        return _scalar(node, line)

    def _build_mapping(self, node: yaml.Node, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise YamlError(line, "a key must be a plain name.")
            if key_node.tag == _TAG + "merge":
                sources = self._build(value_node, (*location, key))
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise YamlError(line, "'<<' merges mappings only.")
                    merged = source | merged
                continue
            if key in own:
                first = self.lines[(*location, key)]
                raise YamlError(line, f"'{key}' is already set on line {first}; keep one of them.")
            self.lines[(*location, key)] = line
            own[key] = self._build(value_node, (*location, key))
        return merged | own


def _too_deep(line: int) -> YamlError:
    return YamlError(line, f"nested over {MAX_DEPTH} levels deep; flatten it.")


def _compose(text: str) -> yaml.Node | None:
    try:
        return _compose_exactly(text)
    except YamlError:
        # PyYAML refuses a tab even where YAML allows one: before a comment, a value or a line end.
        spaced = re.sub(r"(?m)[ \t]+(?=#|\r?$)|(?<=[:,])[ \t]+", lambda m: " " * len(m[0]), text)
        if spaced == text:
            raise
        return _compose_exactly(spaced)


def _compose_exactly(text: str) -> yaml.Node | None:
    try:
        return yaml.compose(text, Loader=_Composer)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(filter(None, [error.context, error.problem]))
        fix = "indent with spaces, not tabs" if "'\\t'" in problem else "check quotes and indents"
        if pasted := re.search(r"(?m)(^ *|:)\xa0", text):
            line = text.count("\n", 0, pasted.end()) + 1
            fix = f"replace the no-break space on line {line} with a plain one"
        raise YamlError(
            mark.line + 1 if mark else 1, f"not valid YAML ({problem}); {fix}."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, "holds a control character; save it as plain text.") from None


def _scalar(node: yaml.Node, line: int) -> Any:
    kind, text = node.tag.removeprefix(_TAG), node.value
    if isinstance(text, str) and kind in ("str", "merge"):
        return text
    if not isinstance(text, str) or not re.fullmatch(_SCALARS.get(kind, "(?!)"), text):
        raise YamlError(line, f"the tag '{node.tag}' is not supported here; remove it.")
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    return int(text) if kind == "int" else float(text)


def parse_assignment(argument: str) -> tuple[str, Any]:
    """Split a command's KEY=VALUE argument, and read the value as YAML."""
    key, equals, text = argument.partition("=")
    if not equals or not key.strip():
        raise InputError(f"'{argument}' is not of the form KEY=VALUE, such as seed=1.")
    try:
        return key.strip(), Document(text).value
    except YamlError as error:
        raise InputError(f"The value of {key}: {error.problem}") from None


def to_yaml(value: Any) -> str:
    """Text that `Document` reads back as `value`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
