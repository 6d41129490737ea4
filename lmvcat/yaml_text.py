"""Study files and KEY=VALUE arguments, read by ruamel.yaml within limits, with each key's line."""

import io
import re
import sys
from typing import Any, ClassVar

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from lmvcat.errors import InputError
from lmvcat.settings import Location

MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted after aliases are expanded

_TAG = "tag:yaml.org,2002:"
# Every other scalar is text: a date, `1_000` or `0x10` may be the name of a study or a column.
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


class _Resolver(VersionedResolver):
    processing_version = (1, 2)  # whatever a %YAML line says
    versioned_resolver: ClassVar[Any] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        for name, pattern in _SCALARS.items() if kind is ScalarNode and implicit[0] else ():
            if re.fullmatch(pattern, value):
                return Tag(suffix=_TAG + name)
        return super().resolve(kind, value, implicit)


class _CautiousResolver(_Resolver):
    """For writing: it also quotes what a reader of YAML 1.1 would not take for text."""

    processing_version = (1, 1)
    versioned_resolver = VersionedResolver.versioned_resolver


class Document:
    """One YAML text: its `value`, and the `lines` of its keys and list items.

    A repeated key is refused, unless `last_key_wins`, as in the files that Ray reads.
    """

    def __init__(self, text: str, *, last_key_wins: bool = False) -> None:
        self.lines: dict[Location, int] = {}
        self._values_left = MAX_VALUES
        self._last_key_wins = last_key_wins
        root = _compose(text)
        try:
            self.value: Any = root and _yaml().constructor.construct_document(self._copy(root, ()))
        except MarkedYAMLError as error:
            raise _invalid(error, text) from None

    def _copy(self, node: Node, location: Location) -> Node:
        """Return the tree with aliases expanded, so that an override changes one place only."""
        line, kind = node.start_mark.line + 1, str(node.tag).removeprefix(_TAG)
        self.lines.setdefault(location, line)
        self._values_left -= 1
        if self._values_left < 0:
            raise YamlError(line, f"this expands to over {MAX_VALUES:,} values; use fewer aliases.")
        if len(location) > MAX_DEPTH:
            raise _too_deep(line)
        if isinstance(node, SequenceNode) and kind == "seq":
            items = [self._copy(item, (*location, i)) for i, item in enumerate(node.value)]
            return SequenceNode(node.tag, items, node.start_mark)
        if isinstance(node, MappingNode) and kind == "map":
            return MappingNode(node.tag, self._pairs(node, location), node.start_mark)
        if isinstance(node, ScalarNode) and kind in ("str", "merge"):
            return _as_text(node)
        if isinstance(node, ScalarNode) and re.fullmatch(_SCALARS.get(kind, "(?!)"), node.value):
            return node
        raise YamlError(line, f"the tag '{node.tag}' is not supported here; remove it.")

    def _pairs(self, node: Node, location: Location) -> list[tuple[Node, Node]]:
        pairs: dict[str | None, tuple[Node, Node]] = {}
        merged = SequenceNode(_TAG + "seq", [])  # ruamel.yaml takes one `<<` a mapping
        for key, value in node.value:
            line, place = key.start_mark.line + 1, (*location, key.value)
            if not isinstance(key, ScalarNode):
                raise YamlError(line, "a key must be a plain name.")
            if key.tag == _TAG + "merge":
                source = self._copy(value, place)
                merged.value += source.value if isinstance(source, SequenceNode) else [source]
                pairs[None] = key, merged
            elif key.value in pairs and not self._last_key_wins:
                first = self.lines[place]
                raise YamlError(
                    line, f"'{key.value}' is already set on line {first}; keep one of them."
                )
            else:
                self.lines[place] = line
                pairs[key.value] = _as_text(key), self._copy(value, place)
        return list(pairs.values())


def _as_text(node: Node) -> Node:
    return ScalarNode(_TAG + "str", node.value, node.start_mark)


def _yaml(resolver: type[_Resolver] = _Resolver) -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.max_depth = resolver, MAX_DEPTH
    yaml.composer.warn_double_anchors = False
    return yaml


def _compose(text: str) -> Node | None:
    yaml = _yaml()
    try:
        return yaml.compose(text)
    except MaxDepthExceededError as error:
        raise _too_deep(error.problem_mark.line + 1) from None
    except MarkedYAMLError as error:
        # ruamel.yaml refuses tabs that YAML allows: before a comment, a value or a line's end.
        spaced = re.sub(r"(?m)[ \t]+(?=#|\r?$)|(?<=[:,])[ \t]+", lambda m: " " * len(m[0]), text)
        if spaced != text:
            return _compose(spaced)
        raise _invalid(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, "holds a control character; save it as plain text.") from None
    except (ValueError, OverflowError):  # from chr()
        line = len(re.split(r"\\U(?!000|0010)", text)[0].split("\n"))
        raise YamlError(line, "has an escape that is no character; use ' quotes.") from None
    except AssertionError:
        raise YamlError(1, "names an unknown version of YAML; remove the %YAML line.") from None


def _too_deep(line: int) -> YamlError:
    return YamlError(line, f"nested over {MAX_DEPTH} levels deep; flatten it.")


def _invalid(error: MarkedYAMLError, text: str) -> YamlError:
    mark = error.problem_mark or error.context_mark
    problem = " ".join(filter(None, [error.context, error.problem]))
    fix = "indent with spaces, not tabs" if "'\\t'" in problem else "check quotes and indents"
    if re.search(r"\w:[\[{]", text):
        fix = "put a space after each colon"
    if pasted := re.search(r"(?m)(^ *|:)\xa0", text):
        line = text.count("\n", 0, pasted.end()) + 1
        fix = f"replace the no-break space on line {line} with a plain one"
    return YamlError(mark.line + 1 if mark else 1, f"not valid YAML ({problem}); {fix}.")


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
    """Write text that `Document` reads back as `value`."""
    yaml, text = _yaml(_CautiousResolver), io.StringIO()
    yaml.version, yaml.default_flow_style, yaml.width = (1, 1), False, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(value, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip(" \n")
