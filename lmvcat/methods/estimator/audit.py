"""Finding the calls that opening a skops file would make.

skops trusts a name for every use, so a file could have it call a trusted name with any arguments.
Here each of its loaders may call only the kind of class that it was made for.
"""

import inspect
import io
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from typing import Any
from zipfile import ZipFile

import numpy as np

from lmvcat.methods.estimator.libraries import is_installed, package_of

Node = dict[str, Any]  # skops's description of one object

# These loaders call the class that their node names, which must derive from one of these.
_BASE_CLASSES: dict[str, tuple[type, ...]] = {
    "DictNode": (dict,),
    "ListNode": (list,),
    "SetNode": (set,),
    "TupleNode": (tuple,),
    "NdArrayNode": (np.ndarray, np.generic),
    "RandomStateNode": (np.random.RandomState,),
    "RandomGeneratorNode": (np.random.Generator,),
    "ObjectNode": (object,),  # it calls only __new__ and __setstate__
}
# These pass arguments from the file to a constructor.
_CONSTRUCTING = ("ConstructorFromReduceNode", "LossNode")
_LOSS_MODULES = ("sklearn._loss._loss", "_loss", "sklearn.linear_model._sgd_fast")
# These call nothing that their node names.
_DATA = (
    *("JsonNode", "BytesNode", "BytearrayNode", "SliceNode", "DTypeNode", "DefaultDictNode"),
    *("MaskedArrayNode", "SparseMatrixNode", "TreeNode"),
)
_CALLABLES = ("FunctionNode", "PartialNode", "TypeNode")
_KEY_CLASSES = (str, int, float, np.generic, Enum)


def forbidden_calls(content: bytes, classifier: type) -> list[str]:
    """Name what opening these states of `classifier` would call, beyond plain containers.

    It imports the modules that the file names, so check first that those are trusted.
    """
    schema = _Schema(content)
    found = [name for node in schema.nodes for name in schema.calls_of(node)]
    for state in schema.root["content"]:
        found += schema.replaced_methods(classifier, state)
    return sorted(set(found))


class _Schema:
    def __init__(self, content: bytes) -> None:
        self.nodes: list[Node] = []
        # skops builds one node for each id, so any node with that id may stand for the others.
        self._by_id: dict[object, list[Node]] = defaultdict(list)
        self._kinds: dict[object, set[tuple[str, str]]] = defaultdict(set)
        with ZipFile(io.BytesIO(content)) as archive:
            self.root = json.loads(archive.read("schema.json"), object_hook=self._add)

    def _add(self, node: Node) -> Node:
        if isinstance(node.get("__loader__"), str):
            self.nodes.append(node)
            self._by_id[node["__id__"]].append(node)
            self._kinds[node["__id__"]].add((node["__loader__"], _name(node)))
        return node

    def calls_of(self, node: Node) -> Iterator[str]:
        loader = node["__loader__"]
        if len(self._kinds[node["__id__"]]) > 1 or not _is_allowed(node):
            yield _name(node)
        elif loader == "ObjectNode" and node.get("content"):
            yield from self.replaced_methods(_named(node), node["content"])
        elif loader == "DictNode":  # it calls each key's type
            for key_types in self._by_id[node["key_types"]["__id__"]]:
                if key_types["__loader__"] != "ListNode":
                    yield _name(key_types)
                else:
                    yield from (_name(key) for key in key_types["content"] if not _is_key(key))

    def replaced_methods(self, owner: type, state: Node) -> Iterator[str]:
        """Name what this state would put in place of a method, which `__setstate__` may call."""
        for twin in self._by_id[state["__id__"]] if state["__loader__"] == "DictNode" else ():
            for attribute, value in twin["content"].items():
                is_method = inspect.isfunction(inspect.getattr_static(owner, attribute, None))
                if is_method and value["__loader__"] in _CALLABLES:
                    yield f"{_name(value)} as {owner.__name__}.{attribute}"


def _is_allowed(node: Node) -> bool:
    loader = node["__loader__"]
    if loader in _BASE_CLASSES:
        return _derives(_named(node), _BASE_CLASSES[loader])
    if loader in _CONSTRUCTING:
        named = _named(node)
        return inspect.isclass(named) and (named.__module__ in _LOSS_MODULES or _is_users(named))
    return loader in _DATA or loader in _CALLABLES


def _is_users(named: type) -> bool:
    return package_of(named.__module__) not in sys.stdlib_module_names and not is_installed(named)


def _is_key(node: Node) -> bool:
    return node["__loader__"] == "TypeNode" and _derives(_named(node), _KEY_CLASSES)


def _derives(named: object, bases: tuple[type, ...]) -> bool:
    return inspect.isclass(named) and issubclass(named, bases)


def _name(node: Node) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _named(node: Node) -> Any:
    return getattr(import_module(node["__module__"]), node["__class__"])
