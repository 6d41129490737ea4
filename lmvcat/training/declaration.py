"""Testing a user's `fixed_step`: a replayed step silently freezes whatever Python changes."""

import random
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lmvcat.errors import InputError, explained, line_among, users_line
from lmvcat.training.batch import Batch, NotFixed, TrainingRows, drop_views
from lmvcat.training.devices import seeded, to_device
from lmvcat.training.held import is_dense, put_back, python_state
from lmvcat.training.hooks import Hooks
from lmvcat.training.mistakes import Inspector
from lmvcat.training.replay import StepInputs, check_optimizer
from lmvcat.training.step import draw, take_step, with_draws

_READS_BACK = {"item", "tolist", "numpy", "cpu", "equal", "allclose", "__array__", "__repr__"}
_READS_BACK |= {"__bool__", "__int__", "__float__", "__index__", "__format__", "__contains__"}
_SHAPED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "bincount", "unique"}
_UPLOADS = {"tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1}  # where the data stands
_CONSTANTS = (bool, int, float, str, np.number, torch.dtype, torch.device)


def why_not_fixed(
    method: Hooks,
    train: TrainingRows,
    optimizer: torch.optim.Optimizer,
    inspector: Inspector | None = None,
) -> str | None:
    """Take four padded steps, undo them, and say why they could not be replayed, if so."""
    with ExitStack() as stack:
        stack.enter_context(put_back(method))
        stack.enter_context(seeded(0, train.device))
        stack.enter_context(torch.enable_grad())
        stack.callback(setattr, train, "rng", train.rng)
        stack.callback(method.network.zero_grad)
        train.rng = np.random.default_rng(0)
        try:
            check_optimizer(optimizer)
            _compare_steps(method, train, inspector)
        except NotFixed as reason:
            return f"{reason}{users_line(reason)}"
        except (InputError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            batch = next(train.batches(1, method.smallest_batch))
            take_step(method, None, with_draws(method, batch))  # raises if the layout is not why
            return f"fails on a padded batch: {explained(error)}"
    return None


def _compare_steps(method: Hooks, train: TrainingRows, inspector: Inspector | None) -> None:
    method.setup_fixed_step(train)
    size, inputs = train.batch_sizes(method.smallest_batch)[0], None
    expected, is_recorded_again = None, False
    for number, epoch in enumerate((1, 1, 2, max(method.params.epochs, 3))):
        rows = train.rng.permutation(len(train))[:size]
        batch = Batch(train, rows, drop_views(train.present[rows], 0.3, train.rng), epoch, train)
        drawn = draw(method, batch)
        inputs = inputs or StepInputs(train, size, drawn)
        inputs.fill(to_device(batch.indices(), train.device), drawn)
        method.network.train()
        if number == 0:  # a fit's first step is never recorded, so it may set things up
            take_step(method, None, inputs.batch(), inspector)
            continue
        before = _host_state(method, train)
        with _Trace(train.device, None if is_recorded_again else expected) as trace:
            take_step(method, None, inputs.batch())
        after = _host_state(method, train)
        if changed := [name for name in before | after if before.get(name) != after.get(name)]:
            raise NotFixed(
                f"changes {changed[0]}, which a replay would not. Keep such state in a tensor and "
                "write it in place, or move that work to `draw`"
            )
        trace.require_fixed()
        expected = trace.calls
        if number == 2:
            before = python_state(method)
            with torch.no_grad():
                method.after_epoch(train)
            is_recorded_again = python_state(method) != before


def _host_state(method: Hooks, train: TrainingRows) -> dict[str, Any]:
    _, words, *position = np.random.get_state()
    return python_state(method) | {
        "Python's random generator": random.getstate(),
        "NumPy's random generator": (np.asarray(words).tobytes(), position),
        "batch.train.rng": train.rng.bit_generator.state,
    }


class _Trace(TorchFunctionMode):
    """Notes each call to torch as a graph would hold it, and compares it with an earlier step's."""

    def __init__(self, device: torch.device, expected: list[Any] | None) -> None:
        super().__init__()
        self.calls: list[Any] = []
        self._device, self._expected = device, expected
        self._is_made_here: dict[torch.UntypedStorage, bool] = {}
        self._problem: str | None = None  # kept, since the user's code might swallow an error

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        call = name, [self._described(value) for value in _leaves((args, kwargs))]
        number = len(self.calls)
        problem = self._unrecordable(name, args, kwargs)
        if not problem and self._expected and self._expected[number : number + 1] != [call]:
            problem = (
                f"calls {name} with other numbers, shapes or tensors each time. Return what "
                "changes from `draw`, or keep it in a tensor and write that in place"
            )
        if problem and not self._problem:
            self._problem = problem + line_among(traceback.extract_stack())
        self.calls.append(call)
        result = func(*args, **kwargs)
        for tensor in filter(is_dense, _leaves(result)):
            self._is_made_here.setdefault(tensor.untyped_storage(), True)
        return result

    def require_fixed(self) -> None:
        self._is_made_here.clear()
        if self._problem:
            raise NotFixed(self._problem)
        if self._expected and len(self._expected) != len(self.calls):
            raise NotFixed("does other work each time")

    def _described(self, value: Any) -> Any:
        if not is_dense(value):
            return repr(value) if isinstance(value, _CONSTANTS) else type(value)
        storage = value.untyped_storage()
        is_made_here = self._is_made_here.setdefault(storage, False)
        return value.shape, value.dtype, is_made_here or storage

    def _unrecordable(self, name: str, args: Any, kwargs: dict[str, Any]) -> str | None:
        if name in _READS_BACK and args[0].device == self._device:
            return f"reads a tensor's value in Python, with {name}. Keep it a tensor"
        indices = []
        if name in ("__getitem__", "__setitem__"):
            indices = list(args[1]) if isinstance(args[1], tuple) else [args[1]]
        is_masked = any(isinstance(i, Tensor) and i.dtype == torch.bool for i in indices)
        fills_mask = name == "__setitem__" and len(indices) == 1 and np.isscalar(args[2])
        finds_rows = name == "where" and len(args) + len(kwargs) == 1
        if name in _SHAPED_BY_VALUES or finds_rows or (is_masked and not fills_mask):
            return "selects by a mask, so its shapes change. Multiply by the mask instead"
        data = args[_UPLOADS[name]] if name in _UPLOADS and len(args) > _UPLOADS[name] else None
        is_upload = isinstance(data, list | tuple | np.ndarray) or (
            np.isscalar(data) and ("device" in kwargs or name == "new_tensor")
        )
        if is_upload or any(isinstance(index, list | np.ndarray) for index in indices):
            return (
                "makes a tensor or an index from Python's values. Use a slice, torch.full or a "
                "buffer, or return the values from `draw`"
            )
        return None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value
