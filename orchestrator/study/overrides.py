"""Applying dotted KEY=VALUE overrides, and anchoring paths, before a study is validated."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lmvcat.data.built_in import is_named
from lmvcat.errors import InputError
from orchestrator.study.values import listed


def apply_override(content: dict[str, Any], key: str, value: Any) -> None:
    parts = key.split(".")
    if not all(parts):
        raise InputError(f"'{key}' is not a key. Write it like search.trials=8.")
    _set(content, parts, plain(value), key)


def lay_over(content: dict[str, Any], keys: Mapping[str, Any], start: Sequence[str] = ()) -> None:
    """Apply a file's keys as overrides: mappings merge, and any other value replaces."""
    for name, value in keys.items():
        parts = [*start, name]
        if isinstance(value, dict) and value and (start or content.get(name) is not None):
            lay_over(content, value, parts)
        else:
            _set(content, parts, value, ".".join(parts))


def _set(node: Any, parts: list[str], value: Any, key: str, parent: str = "") -> Any:
    """Return `node` with `value` at `parts`."""
    if not parts:
        return value
    head, rest = parts[0], parts[1:]
    if isinstance(node, list) and head.isdecimal():
        if int(head) >= len(node):
            raise InputError(f"{key}: that list has {len(node)} items, numbered from 0.")
        node[int(head)] = _set(node[int(head)], rest, value, key, parent)
    elif parent in ("ablations", "baselines") and isinstance(node, list | str):
        node = [{item: {}} if item == head else item for item in listed(node)]
        found = [item for item in node if isinstance(item, dict) and head in item]
        _set(found[0] if found else _appended(node), parts, value, key)
    elif parent == "names":  # a name may hold dots
        node = (node if isinstance(node, dict) else {}) | {".".join(parts): value}
    elif isinstance(node, list):  # conditions.train_ratio=0.5 reaches every item
        node = [_set(item, parts, value, key, parent) for item in node]
    else:
        if parent == "folds" and type(node) is int and head != "file":
            node = {"count": node}  # folds.split=kfold keeps the count
        elif not isinstance(node, dict):
            node = {"path": node} if parent == "dataset" and node is not None else {}
        node[head] = _set(node.get(head), rest, value, key, head)
    return node


def _appended(items: list[Any]) -> dict[str, Any]:
    items.append({})
    return items[-1]


def plain(value: Any) -> Any:
    """Copy a value from Python into the types that YAML would have given."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def baselines_with(content: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """Return the baselines in a study's content that have this key, by label."""
    items = [item for item in listed(content.get("baselines")) if isinstance(item, dict)]
    return {
        label: spec
        for item in items
        for label, spec in item.items()
        if isinstance(spec, dict) and spec.get(key)
    }


def command_keys(content: dict[str, Any], label: str) -> dict[str, Any]:
    """Return the mapping that holds the command of this method."""
    return baselines_with(content, "command").get(label, content)


def anchor_paths(content: dict[str, Any], base: Path) -> None:
    """Make each relative path in a study absolute, taking it from `base`."""

    def anchored(path: Any) -> Any:
        if isinstance(path, str) and path:
            return os.path.abspath(base / os.path.expanduser(path))
        return path

    def anchor_folds(holder: dict[str, Any]) -> None:
        if isinstance(folds := holder.get("folds"), dict) and "file" in folds:
            folds["file"] = anchored(folds["file"])

    def dataset(item: Any) -> Any:
        if isinstance(item, list):
            return [dataset(inner) for inner in item]
        if isinstance(item, dict):
            anchor_folds(item)
            return {key: dataset(value) if key == "path" else value for key, value in item.items()}
        item = str(item) if type(item) is int else item
        return item if isinstance(item, str) and is_named(item, base) else anchored(item)

    anchor_folds(content)
    if "dataset" in content:
        content["dataset"] = dataset(content["dataset"])
    for key in ("predictions", "folder"):
        for spec in (content, *baselines_with(content, key).values()):
            if key in spec:
                spec[key] = anchored(spec[key])
    if isinstance(report := content.get("report"), dict) and "quoted" in report:
        report["quoted"] = anchored(report["quoted"])
    tracking = content.get("tracking")
    uri = tracking.get("uri") if isinstance(tracking, dict) else None
    if isinstance(tracking, dict) and isinstance(uri, str) and uri.startswith("sqlite:///"):
        tracking["uri"] = f"sqlite:///{anchored(uri.removeprefix('sqlite:///'))}"
