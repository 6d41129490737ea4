"""Keeping what a user's code changes in our modules, or in torch's, to that user's method."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any
from unittest import mock

_LIBRARIES = (
    "numpy",
    "numpy.linalg",
    "numpy.random",
    "torch",
    "torch.nn",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.optim",
)

_Change = tuple[Any, Any, Any]  # a module, class or dict; a name in it; its value
_ABSENT = object()


class Patches:
    """One method's monkeypatches: in force inside `applied`, and undone outside it."""

    def __init__(self, is_users: Callable[[object], bool]) -> None:
        self._is_users = is_users
        self._changes: list[_Change] = []

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = [(owner, ours, dict(_content(owner))) for owner, ours in _watched()]
        _set(self._changes)
        try:
            yield
        finally:
            self._changes, originals = [], []
            for owner, ours, earlier in before:
                for name, value in list(_content(owner).items()):
                    original = earlier.get(name, _ABSENT)
                    # Libraries fill caches of their own, and must keep them.
                    is_replaced = ours and original is not _ABSENT and not _is_private(name)
                    if value is not original and (is_replaced or self._is_users(value)):
                        self._changes.append((owner, name, value))
                        originals.append((owner, name, original))
            _set(originals)


def _watched() -> Iterator[tuple[Any, bool]]:
    """Yield modules with their classes and tables, and whether each is ours."""
    seen = set()
    for name, module in list(sys.modules.items()):
        ours = name.partition(".")[0] == "lmvcat"
        if ours or name in _LIBRARIES:
            members = [v for k, v in vars(module).items() if not _is_private(k)]
            classes = [v for v in members if isinstance(v, type)]
            tables = [v for v in members if type(v) is dict]
            if ours:
                classes = [member for member in classes if member.__module__ == name]
            for owner in (module, *classes, *(tables if ours else ())):
                if id(owner) not in seen:
                    seen.add(id(owner))
                    yield owner, ours


def _is_private(name: object) -> bool:
    return str(name).startswith("__")


def _content(owner: Any) -> Any:
    return vars(owner) if isinstance(owner, type | ModuleType) else owner


def _set(changes: list[_Change]) -> None:
    for owner, name, value in changes:
        if isinstance(owner, dict):
            owner.pop(name) if value is _ABSENT else owner.update({name: value})
        else:
            delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)


@contextmanager
def deterministic_torch() -> Iterator[None]:
    """Use only GPU algorithms whose sums come in one order, as a CPU's already do."""
    import torch

    before = torch.are_deterministic_algorithms_enabled()
    with mock.patch.dict(os.environ, CUBLAS_WORKSPACE_CONFIG=":4096:8"):
        torch.use_deterministic_algorithms(before or torch.cuda.is_available(), warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(before)


def patched_by_the_caller() -> str | None:
    """Name a function of ours that a notebook or script has replaced, if there is one."""
    for owner, ours in _watched():
        for name, value in _content(owner).items() if ours else ():
            if getattr(value, "__module__", None) == "__main__" and callable(value):
                return f"{getattr(owner, '__name__', 'lmvcat')}.{name}"
    return None
