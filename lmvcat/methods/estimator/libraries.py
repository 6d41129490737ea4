"""The installed libraries behind a classifier."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

from lmvcat.errors import is_library_file


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_installed(cls: type) -> bool:
    """Whether it is a library's, as against the user's own."""
    package = sys.modules.get(package_of(cls.__module__))
    file = getattr(package, "__file__", None)
    return bool(file) and cls.__module__ != "__main__" and is_library_file(str(file))


def public_module(cls: type) -> str:
    """Return the shortest module that offers the class, since private modules may move."""
    parts = cls.__module__.split(".")
    names = (".".join(parts[:length]) for length in range(1, len(parts)))
    offering = (name for name in names if getattr(sys.modules.get(name), cls.__name__, 0) is cls)
    return next(offering, cls.__module__)


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """Return the packages' versions, by the names that pip knows them under."""
    return {
        name: metadata.version(name) for package in sorted(packages) for name in _installs(package)
    }


@cache
def _installs(package: str) -> list[str]:
    if package == "sklearn":  # spares the usual case a slow look through every library
        return ["scikit-learn"]
    return list(metadata.packages_distributions().get(package, ()))
