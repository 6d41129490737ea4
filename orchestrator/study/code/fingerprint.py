"""A hash of a live class, and of every function, class and value of the user's that it reaches."""

import copyreg
import dis
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from lmvcat.contract.method import Method
from lmvcat.contract.source import DECLARATIONS, READ_DOCSTRINGS, source_digest
from lmvcat.errors import InputError, is_library_file
from lmvcat.training.plain_module import is_module_class
from orchestrator.study.code.sources import root_of

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
_HIDE_WHAT_IS_USED = {"globals", "eval", "exec", "__import__", "get_ipython"}
_NOT_LEARNED = ("supervision", "device_name", "ran_with", "read_as", "signature")
# What Python and pydantic note on a class for themselves, some of it only on first use.
_BOOKKEEPING = (
    *("__abstractmethods__", "__annotat", "__class_vars__", "__dataclass_", "__dict__", "__doc__"),
    *("__firstlineno__", "__module__", "__pydantic_", "__signature__", "__slotnames__"),
    *("__static_attributes__", "__weakref__", "_abc_"),
)


class Fingerprint:
    """Installed libraries count by name. What cannot be followed raises InputError."""

    def __init__(self, root: object) -> None:
        self.modules: set[ModuleType] = set()  # the user's own, whose content was hashed
        self.functions: list[FunctionType] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._where = [getattr(root, "__name__", type(root).__name__)]
        self.digest = self._of(root)

    def _of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return hashlib.sha256(repr(value).encode()).hexdigest()
        if id(value) in self._seen:
            return f"again {self._seen[id(value)][0]}"
        is_definition = isinstance(value, type | FunctionType | ModuleType)
        self._seen[id(value)] = len(self._seen), value
        text = repr([type(value).__name__, *self._parts(value)])
        if not is_definition:  # whether two equal values are one object decides nothing
            del self._seen[id(value)]
        return hashlib.sha256(text.encode()).hexdigest()

    def _named(self, members: dict[str, Any]) -> Iterator[str]:
        for name in sorted(members):
            self._where.append(name)
            yield f"{name}={self._of(members[name])}"
            self._where.pop()

    def _parts(self, value: Any) -> Iterator[str]:
        kind, torch = type(value), sys.modules.get("torch")
        if kind in (list, tuple):
            yield from map(self._of, value)
        elif kind in (set, frozenset):
            yield from map(self._of, sorted(value, key=repr))
        elif kind in (dict, MappingProxyType):
            yield from map(self._of, list(value.items()))
        elif kind is np.ndarray and not value.dtype.hasobject:
            yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif torch and isinstance(value, torch.Tensor):
            flat = value.detach().to_dense().cpu().contiguous().flatten().view(torch.uint8)
            yield f"{value.dtype} {value.shape} {value.requires_grad} {self._of(flat.numpy())}"
        elif isinstance(value, ModuleType):
            yield from self._module_parts(value)
        elif isinstance(value, type):
            yield from self._class_parts(value)
        elif kind is FunctionType:
            yield from self._function_parts(value)
        elif kind is CodeType:
            facts = ("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_flags")
            yield from (self._of(getattr(value, fact)) for fact in (*facts, "co_exceptiontable"))
        elif kind in (classmethod, staticmethod):
            yield self._of(value.__func__)
        elif kind is property:
            yield self._of((value.fget, value.fset, value.fdel))
        elif kind is cached_property:
            yield self._of(value.func)
        elif kind is not MemberDescriptorType:
            yield from self._reduced_parts(value)

    def _is_users(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        if module is None or module_name == "__main__":
            return True
        file = getattr(module, "__file__", None)
        if not file:  # built in, or part of an extension, unless it was made on the spot
            package = module.__name__.partition(".")[0]
            if package != module.__name__:
                return self._is_users(package)
            root = root_of(package)
            return package not in sys.stdlib_module_names and not (root and is_library_file(root))
        if not is_library_file(file):
            self.modules.add(module)
        return module in self.modules

    def _module_parts(self, module: ModuleType) -> Iterator[str]:
        yield module.__name__
        if module.__name__ == "__main__":
            raise self._refusal("is the whole notebook")
        if module not in sys.modules.values() or not self._is_users(module.__name__):
            return
        yield from self._named({k: v for k, v in vars(module).items() if not k.startswith("__")})

    def _class_parts(self, cls: type) -> Iterator[str]:
        yield cls.__name__
        if not self._is_users(cls.__module__) and (
            _is_importable(cls) or not _is_made_in_python(cls)
        ):
            yield cls.__module__
            return
        yield self._of(cls.__bases__)
        members = self._members(cls)
        if issubclass(cls, BaseModel):
            members |= {
                name: (f.annotation, f.default, f.default_factory, f.metadata, f.validation_alias)
                for name, f in cls.model_fields.items()
            }
            for validators in ("field_validators", "model_validators"):
                found = getattr(cls.__pydantic_decorators__, validators).items()
                members[validators] = [(name, repr(validator.info)) for name, validator in found]
        yield from self._named(members)

    def _members(self, cls: type) -> dict[str, Any]:
        return {k: v for k, v in vars(cls).items() if not k.startswith(_BOOKKEEPING)}

    def _function_parts(self, function: FunctionType) -> Iterator[str]:
        yield function.__name__
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if self._is_users(function.__globals__.get("__name__")):
            self.functions.append(function)
            names = sorted(set(self._global_names(function.__code__)) & function.__globals__.keys())
            yield from self._named({name: function.__globals__[name] for name in names})
            yield self._of((function.__code__, function.__defaults__, function.__kwdefaults__))
            yield from self._named(vars(function))
        elif _is_importable(function) and not self._is_users(function.__module__):
            yield function.__module__
            return
        # A library's decorator holds the user's function in its closure.
        yield from self._named({n: c.cell_contents for n, c in cells.items() if _is_filled(c)})

    def _global_names(self, code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                if step.argval in _HIDE_WHAT_IS_USED:
                    raise self._refusal(f"calls {step.argval}()")
                yield step.argval
            elif step.opname == "IMPORT_NAME" and _is_users_import(step.argval):
                raise self._refusal(f"imports {step.argval or 'a module'} inside a function")
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._global_names(constant)

    def _reduced_parts(self, value: Any) -> Iterator[str]:
        """Describe any other object by what pickling makes of it."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            raise self._refusal(f"is a {type(value).__name__}, which cannot be copied") from None
        if isinstance(reduced, str):
            module = getattr(value, "__module__", None) or type(value).__module__
            if self._is_users(module):
                raise self._refusal(f"is a {type(value).__name__}, which cannot be copied")
            yield f"{module}.{reduced}"
        else:
            yield from (self._of(list(p) if isinstance(p, Iterator) else p) for p in reduced)

    def _refusal(self, problem: str) -> InputError:
        return InputError(
            f"{' -> '.join(self._where)} {problem}, so an edit could go unnoticed and stale "
            "results be shown. Change that, or put the class in a .py file and name it as "
            "module:Class."
        )


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    return (
        reduce(lambda o, name: getattr(o, name, None), value.__qualname__.split("."), module)
        is value
    )


def _is_made_in_python(cls: type) -> bool:
    return "<locals>" in cls.__qualname__ or issubclass(cls, BaseModel)


def _is_users_import(name: str) -> bool:
    package = name.partition(".")[0]
    if package in ("", "__main__"):
        return True
    root = root_of(package)
    return root is not None and not is_library_file(root / package)


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


class Meaning(Fingerprint):
    """Blind to docstrings and to what only a study reads, unless the code may read that too."""

    def __init__(self, root: type, functions: list[FunctionType]) -> None:
        self._read = {word for function in functions for word in _words(function.__code__)}
        super().__init__(root)

    def _members(self, cls: type) -> dict[str, Any]:
        is_model = issubclass(cls, Method) or is_module_class(cls)
        inert = DECLARATIONS - self._read if is_model else ()
        members = {k: v for k, v in super()._members(cls).items() if k not in inert}
        return members | ({"__doc__": cls.__doc__} if self._read & READ_DOCSTRINGS else {})

    def _parts(self, value: Any) -> Iterator[str]:
        if type(value) is not CodeType or self._read & READ_DOCSTRINGS:
            yield from super()._parts(value)
            return
        # A docstring is a constant that no instruction loads, but it moves the others' numbers.
        steps = [
            (
                step.opname,
                value.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval,
            )
            for step in dis.get_instructions(value)
        ]
        shape = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
        yield self._of((steps, shape, value.co_flags & 0xFFFF, value.co_exceptiontable))


class Text(Meaning):
    """With each function's source in place of its bytecode, which differs between Pythons."""

    def _parts(self, value: Any) -> Iterator[str]:
        with suppress(OSError):
            if type(value) is CodeType:
                yield source_digest(textwrap.dedent(inspect.getsource(value)).encode())
                return
        yield from super()._parts(value)


def class_digest(root: object) -> str | None:
    """Hash a class with the globals that its code can reach. None if that cannot be done."""
    with suppress(Exception):  # a user's objects can raise anything
        return Fingerprint(root).digest
    return None


def state_digest(model: Method) -> str | None:
    """Hash all that a model holds, with its class. None if that cannot be done."""
    state = {name: value for name, value in vars(model).items() if name not in _NOT_LEARNED}
    state["params"] = dict(model.params)  # less its note of which fields were given
    return class_digest((type(model), sorted(state.items())))


def _words(code: CodeType) -> Iterator[object]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _words(step.argval)
        elif isinstance(step.argval, str):
            yield step.argval
