"""What a study needs of the code behind a method, wherever that code lies."""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from types import MappingProxyType
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError, explained
from lmvcat.methods.registry import find_method


class Code:
    """As it stands, that of a built-in method. It travels to workers by pickle."""

    digest: str | None = None
    """What stands for it in trials' keys."""
    files: Mapping[str, bytes] = MappingProxyType({})
    """Its source, by each file's path under an importable folder."""
    roots: Sequence[Path] = ()
    """The folders in which those files were found."""
    uncopied: Set[str] = frozenset()
    """The user's modules that it has imported, but that are in no key."""

    def importable(self) -> AbstractContextManager[None]:
        """Inside, its parameters can be checked."""
        return nullcontext()

    def running(self) -> AbstractContextManager[None]:
        """Inside, it can be found and trained."""
        return self.importable()

    def find(self, name: str) -> type[Method]:
        return find_method(name)

    def function(self, name: str) -> Callable[..., Any]:
        """The one behind module:function."""
        module, _, attribute = name.partition(":")
        try:
            found = getattr(import_module(module), attribute, None)
        except Exception as error:  # a user's module can raise anything
            raise InputError(
                f"Cannot import '{module}' ({explained(error)}). Fix it, or put it by the study."
            ) from error
        if not callable(found):
            raise InputError(f"'{module}' has no function '{attribute}'. Write module:function.")
        return found

    def kept(self) -> Mapping[str, bytes]:
        """The files of its copy in a study's folder."""
        return self.files
