"""A classifier's keyword arguments as a method's parameters."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    create_model,
    model_serializer,
    model_validator,
)

from lmvcat.contract.method import CountOrFraction, NotInKey
from lmvcat.settings import Settings

_INERT = ("n_jobs", "verbose", "verbosity")


class Keywords(Settings):
    """Only those that are set are passed on, recorded and in keys. So no key depends on which
    other keywords a library's version has, or on how it writes their defaults."""

    model_config = ConfigDict(protected_namespaces=())

    classifier: ClassVar[type]
    further: ClassVar[str | None]
    """The name of its `**kwargs`, which is a parameter that holds a dict."""

    @model_serializer(mode="wrap")
    def _as_set(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}

    @model_validator(mode="after")
    def _accepted(self) -> Self:
        """Check the keywords now, which scikit-learn itself would do only in `fit`."""
        if constraints_of(self.classifier):
            made = self.classifier(**self.arguments())
            made._validate_params()
            if not hasattr(made, "predict_proba"):
                raise ValueError(
                    f"{type(made).__name__} has no predict_proba with these parameters. Set those "
                    "that give one, or wrap it in a subclass of CalibratedClassifierCV."
                )
        return self

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Return the defaults that are numbers or text, and None for the others."""
        fields = cls.model_fields.items()
        return {k: f.default for k, f in fields if not f.is_required() and k != cls.further}

    def arguments(self) -> dict[str, Any]:
        given = {name: _with_number_keys(value) for name, value in self.model_dump().items()}
        further = given.pop(self.further or "", {})
        return {**further, **given}


def keywords_of(classifier: type) -> type[Keywords]:
    fields: dict[str, Any] = {}
    further = None
    for argument in _arguments(classifier):
        name, default = argument.name, argument.default
        if argument.kind is argument.VAR_KEYWORD:
            further = name
        elif name not in fields and not name.startswith("_"):
            kind = _kind_of_number(argument, constraints_of(classifier).get(name))
            marks: list[Any] = [BeforeValidator(partial(_plain, kind=kind))]
            marks += [WithJsonSchema({"type": kind})] if kind else [CountOrFraction]
            marks += [NotInKey] if name in _INERT else []
            is_simple = isinstance(default, str | int | float) and default == default  # not NaN
            shown = ... if default is argument.empty else default if is_simple else None
            fields[name] = Annotated[Any, *marks], shown
    if further:
        fields[further] = Annotated[dict, BeforeValidator(_plain)], Field(default_factory=dict)
    model = create_model("Params", __base__=Keywords, **fields)
    model.classifier, model.further = classifier, further
    return model


def constraints_of(classifier: type) -> Mapping[str, Any]:
    """Return what scikit-learn's own classes allow for each keyword."""
    return getattr(classifier, "_parameter_constraints", {})


def _arguments(classifier: type) -> Iterator[inspect.Parameter]:
    """Yield the constructor's arguments, with its bases' as far as `**kwargs` hands them on."""
    rest: list[inspect.Parameter] = []
    for base in classifier.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        arguments = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        yield from (a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY))
        rest = [a for a in arguments if a.kind is a.VAR_KEYWORD]
        if not rest:
            break
    yield from rest


def _kind_of_number(argument: inspect.Parameter, constraints: Any) -> str | None:
    """Return `integer` or `number`, or None where a keyword takes both or nothing says."""
    if isinstance(constraints, list):
        types = [getattr(constraint, "type", constraint) for constraint in constraints]
        numbers = [type_ for type_ in types if isinstance(type_, type) and issubclass(type_, Real)]
        kinds = {issubclass(number, Integral) for number in numbers}
    else:  # as text, since an annotation may name what only type checkers import
        words = re.findall(r"\b(?:int|float)\b", str(argument.annotation))
        kinds = {word == "int" for word in words}
        kinds = kinds or ({False} if isinstance(argument.default, float) else set())
    return None if len(kinds) != 1 else "integer" if kinds.pop() else "number"


def _plain(value: Any, kind: str | None = None) -> Any:
    """Normalise a value as a record would give it back, so that 1 and 1.0 share a key."""
    try:
        value = json.loads(json.dumps(value, allow_nan=False, default=_from_numpy))
    except (TypeError, ValueError):
        raise ValueError(
            f"expected finite numbers, text, lists or dicts, got {value!r:.60}. For anything else, "
            "write a class of your own that sets it."
        ) from None
    if kind == "number" and type(value) is int:
        return float(value)
    return int(value) if kind == "integer" and type(value) is float and not value % 1 else value


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError
    return value.tolist()


def _with_number_keys(value: Any) -> Any:
    """Restore the keys that JSON made text of, as in `class_weight: {0: 1, 1: 5}`."""
    if not isinstance(value, dict):
        return value
    return {int(k) if k.isdecimal() else k: _with_number_keys(inner) for k, inner in value.items()}
