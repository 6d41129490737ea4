"""A plain torch module as a method: its keyword arguments become parameters."""

import inspect
import sys
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, create_model
from pydantic_core import PydanticSerializationError, to_jsonable_python

from lmvcat.errors import InputError
from lmvcat.training.hooks import declares_fixed_step
from lmvcat.training.method import TorchMethod
from lmvcat.training.params import SWITCHES, LoopParams

_PASSED_ON = ("search_space", "ablations", "title", "revision", "depends_on", "holds_training_data")


def is_module_class(found: object) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and inspect.isclass(found) and issubclass(found, torch.nn.Module))


def method_of_module(module: type) -> type[TorchMethod]:
    """Wrap a class that is built as `module(view_dims, n_labels, **parameters)`."""
    fields = _fields(module)

    def build(self: TorchMethod, view_dims: list[int], n_labels: int) -> Any:
        return module(view_dims, n_labels, **{name: getattr(self.params, name) for name in fields})

    members = {name: getattr(module, name) for name in _PASSED_ON if hasattr(module, name)}
    members["ablations"] = {**TorchMethod.ablations, **members.get("ablations", {})}
    members |= {"fixed_step": True} if declares_fixed_step(module) else {}
    members |= {"__module__": module.__module__, "__qualname__": module.__qualname__}
    members |= {"build": build, "Params": create_model("Params", __base__=LoopParams, **fields)}
    return type(module.__name__, (TorchMethod,), members)


def _fields(module: type) -> dict[str, Any]:
    signature, hints = inspect.signature(module), {}
    try:
        signature.bind_partial("view_dims", "n_labels")
    except TypeError:
        raise InputError(
            f"{module.__name__} must be built as {module.__name__}(view_dims, n_labels, ...): its "
            "first two arguments are the views' sizes and the number of labels."
        ) from None
    with suppress(NameError):  # a type that is imported for type checkers alone
        hints = get_type_hints(module.__init__, include_extras=True)  # type: ignore[misc]
    fields: dict[str, Any] = {}
    for name, argument in list(signature.parameters.items())[2:]:
        default = ... if argument.default is argument.empty else argument.default
        is_keyword = argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
        if not is_keyword or not (default is ... or _is_plain(default)):
            continue  # such as activation=nn.ReLU, which no study file could set
        if name in LoopParams.model_fields and name not in SWITCHES:
            raise InputError(
                f"{module.__name__}'s argument '{name}' has the name of one of the training loop's "
                "own parameters. Rename it."
            )
        fields[name] = _usable(hints.get(name)) or _type_of(default), default
    return fields


def _is_plain(value: object) -> bool:
    with suppress(PydanticSerializationError):
        to_jsonable_python(value)
        return True
    return False


def _usable(annotation: Any) -> Any:
    with suppress(PydanticUserError):
        TypeAdapter(annotation)
        return annotation
    return None


def _type_of(default: object) -> Any:
    if type(default) is int and not default:  # `dropout=0` may well mean a fraction
        return int | float
    return Any if default is None or default is ... else type(default)
