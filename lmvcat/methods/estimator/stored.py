"""Fitted classifiers as bytes, in skops's format, which builds only the types that it trusts."""

import inspect
import warnings
from collections.abc import Sequence, Set
from importlib import import_module
from typing import Any
from zipfile import ZIP_DEFLATED

from lmvcat.errors import InputError, explained
from lmvcat.methods.estimator.audit import forbidden_calls
from lmvcat.methods.estimator.libraries import package_of

# They only hold other things, each of which is checked for itself.
_HOLDERS = {
    *("builtins.bytearray", "collections.OrderedDict", "collections.defaultdict"),
    *("functools.partial", "numpy.dtype"),
}
# A model may call a function that it holds as it scores. Those of these modules only compute.
_COMPUTING = tuple(
    f"sklearn.{module}."
    for module in (
        *("cluster", "covariance", "decomposition", "feature_selection", "isotonic", "metrics"),
        *("linear_model", "neighbors", "pipeline", "preprocessing"),
        *("utils.extmath", "utils.validation"),
    )
)


def to_bytes(fitted: Sequence[Any], classifier: type, packages: Set[str]) -> bytes:
    """Pack their states without their class, which whoever opens them names: it may have moved."""
    from skops import io

    try:
        states = [model.__getstate__() for model in fitted]
        content = io.dumps(states, compression=ZIP_DEFLATED, compresslevel=1)
        names = io.get_untrusted_types(data=content)
        foreign = [name for name in names if not _is_named_within(name, packages)]
        foreign = foreign or _unsafe_in(content, classifier, names)
    except Exception as error:  # a classifier can hold anything
        raise InputError(
            f"skops cannot save {classifier.__name__} ({explained(error)}). Have it keep only "
            "arrays, plain values and other estimators."
        ) from error
    if foreign:
        raise InputError(
            f"{classifier.__name__} holds {', '.join(foreign)}, which a saved model may not. Have "
            f"it keep only arrays, plain values and types of {', '.join(sorted(packages))}."
        )
    return content


def from_bytes(content: bytes, classifier: type, packages: Set[str]) -> list[Any]:
    """Rebuild the classifiers from the types of `packages`, and call no function for it."""
    from sklearn.exceptions import InconsistentVersionWarning
    from skops import io

    try:
        names = io.get_untrusted_types(data=content)
        if foreign := [name for name in names if not _is_defined_within(name, packages)]:
            raise InputError(
                f"This model holds {', '.join(foreign)}, and naming {classifier.__name__} trusts "
                f"only the types of {', '.join(sorted(packages))}. Name the class that saved it."
            )
        if unsafe := _unsafe_in(content, classifier, names):
            raise InputError(
                f"This model would call {', '.join(unsafe)}, which a saved model may not. Train it "
                "again, or get it from a source that you trust."
            )
        # The method warns of versions once, where scikit-learn would for every tree.
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return [_rebuilt(classifier, state) for state in io.loads(content, trusted=names)]
    except InputError:
        raise
    except Exception as error:  # another version of a library can raise anything
        raise InputError(
            f"Cannot open this {classifier.__name__} ({explained(error)}). Install the versions "
            "that its model.json lists, or train it again."
        ) from error


def _is_named_within(name: str, packages: Set[str]) -> bool:
    return name in _HOLDERS or (package_of(name) in packages and ".__main__." not in name)


def _is_defined_within(name: str, packages: Set[str]) -> bool:
    """Whether one of these packages defines the name, and has not just imported it."""
    if name in _HOLDERS or not _is_named_within(name, packages):
        return name in _HOLDERS
    return package_of(getattr(_named(name), "__module__", None) or "") in packages


def _unsafe_in(content: bytes, classifier: type, names: Sequence[str]) -> list[str]:
    """Name what opening the file would call, and the functions that it may not hold."""
    if calls := forbidden_calls(content, classifier):
        return calls
    held = {name: _named(name) for name in names if package_of(name) == "sklearn"}
    return [
        name
        for name, named in held.items()
        if not inspect.isclass(named) and not f"{named.__module__}.".startswith(_COMPUTING)
    ]


def _named(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def _rebuilt(classifier: type, state: Any) -> Any:
    fitted: Any = object.__new__(classifier)
    if hasattr(fitted, "__setstate__"):
        fitted.__setstate__(state)
    else:
        vars(fitted).update(state or {})
    return fitted
