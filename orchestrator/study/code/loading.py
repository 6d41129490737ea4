"""From a name such as module:Class to the user's files behind it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lmvcat.contract.method import Method
from lmvcat.data.own_masks import Masks, find_masks
from lmvcat.errors import InputError
from lmvcat.methods.estimator.libraries import package_of
from lmvcat.methods.estimator.method import Estimator
from lmvcat.methods.registry import find_method
from orchestrator.records.migrate import earlier_spellings
from orchestrator.study.code.modules import UserCode, module_name
from orchestrator.study.code.patches import Patches
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import (
    OURS,
    exact_digest,
    holds_a_library,
    reachable_files,
    root_of,
)

T = TypeVar("T")


def library_estimator(name: str) -> type[Method] | None:
    """Find an installed library's classifier, which like a built-in method has no code to copy."""
    package = package_of(name.partition(":")[0])
    root = root_of(package) if ":" in name and package not in (*OURS, "__main__") else None
    if not (root and holds_a_library(root, package)):
        return None
    # It may turn out to be an installed method, whose patches must serve it alone.
    patches = Patches(lambda value: package_of(str(getattr(value, "__module__", ""))) == package)
    with UserCode({}, []).importable(), patches.applied():
        method = find_method(name)
    return method if issubclass(method, Estimator) and method.is_installed else None


def load_user_method(name: str) -> tuple[type[Method], UserCode]:
    """Copy the source behind `package.module:Class`, and import the class from that copy."""
    advice = (
        "Put the method in a .py file of its own, and name it as module:Class, or give "
        "orchestrator.run the class itself."
    )
    method, code = _load(name, find_method, advice)
    with code.importable():
        code.note_inputs(method, {})
    return method, code


def load_user_function(name: str) -> UserCode:
    advice = "Put the function in a .py file of its own, and name it as module:function."
    return _load(name, Code().function, advice)[1]


@dataclass(frozen=True)
class UserMasks:
    """The function behind `folds.masks`. Only the driver runs it."""

    name: str
    function: Masks
    code: Code  # with no digest, for a function that was given from Python

    @classmethod
    def load(cls, name: str) -> "UserMasks":
        advice = "Put the function in a .py file of its own, and name it as module:function."
        return cls(name, *_load(name, find_masks, advice))

    def __call__(self, *arguments: Any) -> Any:
        with self.code.running():
            return self.function(*arguments)


def _load(name: str, find: Callable[[str], T], advice: str) -> tuple[T, UserCode]:
    module = name.partition(":")[0]
    importlib.invalidate_caches()
    root = root_of(module.partition(".")[0]) if ":" in name and module != "__main__" else None
    if module.partition(".")[0] in OURS:
        return find(name), UserCode({}, [])
    if root is None or not (beside := reachable_files([module], [root])):
        if module != "__main__":
            find(name)  # says what is wrong with the name
        raise InputError(f"Workers cannot import '{module}'. {advice}")
    usual, modules = [root, Path.cwd()], [module]
    homes: dict[str, Path] = {}  # of the packages that lie elsewhere
    while True:
        roots = list(dict.fromkeys([*usual, *homes.values()]))
        paths = {
            file: path
            for file, path in reachable_files(modules, roots).items()
            # A file that another module of the same name hides is never imported.
            if (top := module_name(file).partition(".")[0]) in homes or root_of(top) in usual
        }
        code = UserCode(paths, roots)
        with code.running():
            found, seen = find(name), code.imported_from()
        copied = {module_name(file).partition(".")[0] for file in paths}
        more = {k: home for k, home in seen.items() if home not in usual and k not in copied}
        if code.uncopied <= set(modules) and more.keys() <= homes.keys():
            sources = {file: path.read_bytes() for file, path in beside.items()}
            code.folder_digests = set(map(exact_digest, earlier_spellings(sources)))
            code.elsewhere = {f for f in paths if module_name(f).partition(".")[0] in homes}
            code.note_classes()
            return found, code
        modules += code.uncopied  # it imports these by computed names
        homes |= more
