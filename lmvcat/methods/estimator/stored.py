"""Fitted classifiers as bytes, in skops's format, which builds only the types that it trusts."""

import warnings
from collections.abc import Sequence, Set
from importlib import import_module
from typing import Any
from zipfile import ZIP_DEFLATED

from lmvcat.errors import InputError, explained
from lmvcat.methods.estimator.libraries import package_of

# They only hold other things, each of which is checked for itself.
_HOLDERS = {
    *("builtins.bytearray", "collections.OrderedDict", "collections.defaultdict"),
    *("functools.partial", "numpy.dtype"),
}


def to_bytes(fitted: Sequence[Any], classifier: type, packages: Set[str]) -> bytes:
    """Their states, without their class, which whoever opens them names: it may have moved."""
    from skops import io

    try:
        states = [own.__getstate__() for own in fitted]
        content = io.dumps(states, compression=ZIP_DEFLATED, compresslevel=1)
        names = io.get_untrusted_types(data=content)
    except Exception as error:  # a classifier can hold anything
        raise InputError(
            f"skops cannot save {classifier.__name__} ({explained(error)}). Have it keep only "
            "arrays, plain values and other estimators."
        ) from error
    if foreign := [name for name in names if not _is_named_within(name, packages)]:
        raise InputError(
            f"{classifier.__name__} holds {', '.join(foreign)}, which a saved model may not. Have "
            f"it keep only arrays, plain values and types of {', '.join(sorted(packages))}."
        )
    return content


def from_bytes(content: bytes, classifier: type, packages: Set[str]) -> list[Any]:
    """It trusts the types of `packages`, and no others."""
    from sklearn.exceptions import InconsistentVersionWarning
    from skops import io

    try:
        names = io.get_untrusted_types(data=content)
        if foreign := [name for name in names if not _is_defined_within(name, packages)]:
            raise InputError(
                f"This model holds {', '.join(foreign)}, and naming {classifier.__name__} trusts "
                f"only the types of {', '.join(sorted(packages))}. Name the class that saved it."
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
    return name in _HOLDERS or package_of(name) in packages


def _is_defined_within(name: str, packages: Set[str]) -> bool:
    """A library's module also offers all that it has imported from elsewhere."""
    if name in _HOLDERS or package_of(name) not in packages:
        return name in _HOLDERS
    module, _, attribute = name.rpartition(".")
    home = getattr(getattr(import_module(module), attribute), "__module__", None)
    return package_of(home or "") in packages


def _rebuilt(classifier: type, state: Any) -> Any:
    fitted: Any = object.__new__(classifier)
    if hasattr(fitted, "__setstate__"):
        fitted.__setstate__(state)
    else:
        vars(fitted).update(state or {})
    return fitted
