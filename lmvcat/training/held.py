"""Walking a method's attributes, to inspect its state or to restore it."""

import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.overrides import TorchFunctionMode

from lmvcat.errors import is_library_file
from lmvcat.training.hooks import Hooks

_PLAIN = (bool, int, float, str, bytes, type, type(None))
_TORCH_TABLES = ("_modules", "_parameters", "_buffers")


def held(method: Hooks) -> Iterator[tuple[str, Any]]:
    """Yield each object that the method holds, once. Other libraries' objects are not opened."""
    waiting, seen = deque([("self", method)]), {id(method)}
    while waiting:
        name, value = waiting.popleft()
        yield name, value
        for step, part in _parts(value):
            if not isinstance(part, _PLAIN) and id(part) not in seen:
                seen.add(id(part))
                waiting.append((name + step, part))


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if _is_open(value):
        for table in _TORCH_TABLES if isinstance(value, nn.Module) else ():
            yield from ((f".{name}", part) for name, part in vars(value)[table].items())
        yield from ((f".{name}", part) for name, part in vars(value).items())
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple | deque | set):
        yield from ((f"[{index}]", part) for index, part in enumerate(value))


def _is_open(value: Any) -> bool:
    is_ours = isinstance(value, Hooks | nn.Module | SimpleNamespace | Optimizer | LRScheduler)
    return is_ours or (hasattr(value, "__dict__") and _is_users(type(value).__module__))


@cache
def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not is_library_file(file) if file else module not in sys.stdlib_module_names


def weights_outside(method: Hooks) -> list[str]:
    """Name the modules and parameters that the method holds, and its network does not."""
    inside = {*map(id, method.network.parameters()), *map(id, method.network.buffers())}
    found: list[str] = []
    for name, value in held(method):
        if isinstance(value, nn.Module):
            is_loss = isinstance(value, nn.modules.loss._Loss)  # its buffers are its settings
            weights = [*value.parameters(), *(() if is_loss else value.buffers())]
        else:
            weights = [value] if isinstance(value, nn.Parameter) else []
        is_named = name.startswith(("self.network.", *(f"{outer}." for outer in found)))
        if not is_named and any(id(weight) not in inside for weight in weights):
            found.append(name)
    return found


def loose_tensors(method: Hooks) -> dict[str, Tensor]:
    """Find the tensors that are in no `state_dict`."""
    everything = list(held(method))
    kept = {
        id(weight)
        for _, module in everything
        if isinstance(module, nn.Module)
        for weight in module.state_dict(keep_vars=True).values()
    }
    return {n: value for n, value in everything if is_dense(value) and id(value) not in kept}


def python_state(method: Hooks) -> dict[str, Any]:
    """Return, by name, all that a graph would freeze: plain values, and where tensors lie."""
    state: dict[str, Any] = {}
    for name, value in held(method):
        for step, part in _parts(value):
            is_rate = step == "['lr']"  # an optimiser's is read anew for each epoch
            if not (is_rate or step == ".training"):
                state[name + step] = _frozen_part(part)
    return state


def _frozen_part(value: Any) -> Any:
    if isinstance(value, (*_PLAIN, np.generic)):
        return repr(value)
    if is_dense(value):  # the storage itself, so that no later tensor can take its address
        return value.untyped_storage(), value.storage_offset(), value.shape, value.requires_grad
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return [np.asarray(part).tobytes() for part in value.get_state()]
    return value.getstate() if type(value) is random.Random else type(value)


def generator_state(value: Any) -> Any:
    """Return the state of a random generator, or None for any other value."""
    if isinstance(value, np.random.Generator | np.random.BitGenerator):
        return (value.bit_generator if isinstance(value, np.random.Generator) else value).state
    if isinstance(value, np.random.RandomState | torch.Generator):
        return value.get_state()
    has_state = isinstance(value, random.Random) and not isinstance(value, random.SystemRandom)
    return value.getstate() if has_state else None


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(state.cpu())
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        getattr(generator, "bit_generator", generator).state = state


class Reads(TorchFunctionMode):
    """Notes the tensors that torch's functions are given."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            self.ids.update(map(id, given if isinstance(given, list | tuple) else [given]))
        return func(*args, **(kwargs or {}))


@contextmanager
def put_back(method: Hooks) -> Iterator[None]:
    """Undo whatever the block does to the method's weights, attributes and generators."""
    with torch.no_grad(), ExitStack() as stack:
        for _, value in held(method):
            if undo := _undoing(vars(value) if _is_open(value) else value):
                stack.callback(undo)
        yield


def _undoing(value: Any) -> Callable[[], Any] | None:
    if is_dense(value):
        return partial(_refill_tensor, value, value.clone())
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return partial(np.copyto, value, value.copy())
    if isinstance(value, dict):
        return partial(_refill_dict, value, dict(value))
    if isinstance(value, list | deque | set):
        return partial(_refill, value, "update" if isinstance(value, set) else "extend", [*value])
    state = generator_state(value)
    return None if state is None else partial(set_generator_state, value, state)


def _refill(container: Any, adder: str, content: Any) -> None:
    container.clear()
    getattr(container, adder)(content)


def _refill_dict(table: dict[Any, Any], content: dict[Any, Any]) -> None:
    for key in table.keys() - content.keys():
        del table[key]
    for key, value in content.items():
        if key not in table or table[key] is not value:
            table[key] = value


def _refill_tensor(tensor: Tensor, content: Tensor) -> None:
    if tensor.shape != content.shape:
        tensor.data = content
    elif not torch.equal(tensor, content):
        tensor.data.copy_(content)


def is_dense(value: Any) -> bool:
    is_tensor = isinstance(value, Tensor) and not nn.parameter.is_lazy(value)
    return is_tensor and value.layout == torch.strided and not (value.is_meta or value.is_quantized)
