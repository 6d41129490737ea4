"""Computing a value once for each study's results."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from orchestrator.records.results import Results

T = TypeVar("T")


def once(function: Callable[[Results], T]) -> Callable[[Results], T]:
    """Cache a function of the results. A value that refers to them is never freed."""
    found: WeakKeyDictionary[Results, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(results: Results) -> T:
        if results not in found:
            found[results] = function(results)
        return found[results]

    return cached
