"""A simulated CUDA GPU on torch's CPU build: `with simulated_gpu() as gpu: ...`.

Its tensors say that they are on cuda:N and keep real values in a hidden CPU tensor. So whole fits
run, every `is_cuda` branch is taken, and torch applies its own CUDA autocast rules. It raises on
mixed devices, `.numpy()`, a CPU generator and a fused step with unlike strides, and it counts what
would make the host wait. Kernels are the CPU's: it shows nothing of speed, memory or rounding.

A CUDA graph holds the operations that were recorded, with their numbers, and replays them on the
same memory. So a frozen number or a rebound buffer gives a wrong result, as on a real GPU. A wait
during a recording fails it, and then no random number can be drawn on the GPU.

It uses private parts of torch, and its device guard cannot be undone, so a test that uses it is
marked `@in_gpu_process`. Devices are not checked inside `backward`, and `Module.to` unties
tied weights.
"""

import ctypes
import multiprocessing
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial, wraps
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch._dynamo  # before any patch, since it inspects what is patched
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    return_and_correct_aliasing,
)
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from lmvcat.allocator import collect_rarely

aten = torch.ops.aten
CPU = torch.device("cpu")
KINDS = torch._C._autograd.DeviceType
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
READS_BACK = {
    *(aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.allclose),
    *(aten._unique2, aten.unique_dim, aten.bincount, aten._linalg_svd, aten._linalg_check_errors),
}
FUSED_STEPS = {aten._fused_adam_: 4, aten._fused_adamw_: 4, aten._fused_sgd_: 3}


class OnCard(torch.Tensor):
    in_backward = False

    @staticmethod
    def __new__(cls, values, device):
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=device,
            dispatch_device=True,
        )
        self.held, self.place = values, device
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        if function is torch.ops.prim.device.default:
            # Autograd wants real streams of a CUDA gradient, so it is told of none.
            return CPU if cls.in_backward else arguments[0].place
        raise RuntimeError("This tensor was used outside `simulated_gpu()`.")

    def __repr__(self):
        return f"OnCard({self.held}, {self.device})"

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        if isinstance(self, torch.nn.Parameter):
            twin = torch.nn.Parameter(twin, self.requires_grad)
        return memo.setdefault(id(self), twin)

    def untyped_storage(self):
        return self.held.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"A tensor on {self.device} has no NumPy form. Call .cpu() first.")
        return self.detach().cpu().numpy()


class Graph:
    def __init__(self, gpu):
        self._gpu, self._operations, self._overwritten = gpu, [], []

    def add(self, function, inner, named, run):
        """Run an operation for the shapes of its results, and note how to undo and repeat it."""
        if function.is_view or torch.Tag.inplace_view in function.tags:
            return run(function, inner, named)
        given = dict(zip((a.name for a in function._schema.arguments), inner, strict=False)) | named
        for argument in function._schema.arguments:
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written or argument.name.startswith("running_"):  # batch norm does not say so
                self._overwritten += [(t, t.clone()) for t in _tensors(given.get(argument.name))]
        inputs = tree_map(_alias, (inner, named))
        result = run(function, inner, named)
        self._operations.append((function, inputs, list(map(_alias, _tensors(result))), run))
        return result

    def undo(self):
        """A recording computes nothing."""
        with _disable_current_modes(), torch.no_grad():
            for tensor, values in reversed(self._overwritten):
                tensor.data.copy_(values)
        self._overwritten.clear()

    def replay(self):
        self._gpu.calls += 1
        self._gpu.replays += 1
        with _disable_current_modes(), torch.no_grad():
            for function, (inner, named), outputs, run in self._operations:
                for old, new in zip(outputs, _tensors(run(function, inner, named)), strict=True):
                    if not old.is_set_to(new):
                        old.copy_(new)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _alias(value):
    """The same memory, whatever later becomes of the tensor's shape or version."""
    return value.data if isinstance(value, torch.Tensor) else value


class Gpu(TorchDispatchMode):
    """`waits` counts by (operation, the caller's file:line). `faults` has errors, by GPU.

    `calls` counts the kernels, copies and graphs that the host launched. `operations` names them.
    """

    def __init__(self, count):
        super().__init__()
        self.generators = tuple(torch.Generator() for _ in range(count))
        self.waits, self.faults, self.used = Counter(), {}, set()
        self.calls, self.replays, self.operations = 0, 0, Counter()
        self.capability, self.sync_debug_mode = (9, 0), 0
        self.recording, self.is_spoiled = None, False

    @contextmanager
    def record(self, graph, stream=None, capture_error_mode="global"):
        states, self.recording = [g.get_state() for g in self.generators], graph
        try:
            yield
        finally:
            self.recording = None
            graph.undo()
            for generator, state in zip(self.generators, states, strict=True):
                generator.set_state(state)

    def _wait(self, cause):
        self.waits[cause, _caller()] += 1
        if self.recording:
            self.is_spoiled = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        if self.sync_debug_mode == "warn":
            frame = _callers_frame()
            where = UserWarning, frame.f_code.co_filename, frame.f_lineno
            warnings.warn_explicit("called a synchronizing CUDA operation", *where)

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function is torch.ops.prim.device.default:
            return NotImplemented
        keywords = dict(keywords or {})
        op = function.overloadpacket
        tensors = [t for t in tree_leaves((arguments, keywords)) if isinstance(t, torch.Tensor)]
        on_gpu = [t for t in tensors if isinstance(t, OnCard)]
        target = keywords.get("device") or (on_gpu[0].place if on_gpu else CPU)
        if OnCard.in_backward and on_gpu:
            target = on_gpu[0].place
        if not on_gpu and target.type != "cuda":
            if self.recording and OnCard.in_backward:  # where the GPU's new tensors seem the CPU's
                return self.recording.add(function, arguments, keywords, partial(self._run, 0))
            return function(*arguments, **keywords)
        if target.type == "cuda":
            target = torch.device("cuda", target.index or 0)
            self.used.add(target.index)
            if target.index in self.faults:
                raise RuntimeError(self.faults[target.index])
        self._check(op, arguments, keywords, tensors, on_gpu, target)

        inner, named = tree_map(self._values, (arguments, keywords))
        if "device" in named:
            named["device"] = CPU
        if not function.is_view:
            self.calls += 1
            accumulates = op in INDEXING and True in (*arguments[3:4], keywords.get("accumulate"))
            self.operations["index_put_accumulate" if accumulates else op.__name__] += 1
        run = partial(self._run, target.index)
        if self.recording:
            result = self.recording.add(function, inner, named, run)
        else:
            result = run(function, inner, named)
        if target.type != "cuda":
            return result
        wrapped = tree_map(lambda v: OnCard(v, target) if type(v) is torch.Tensor else v, result)
        if op is aten.copy_:
            return arguments[0]
        return return_and_correct_aliasing(function, arguments, keywords, wrapped)

    def _values(self, value):
        if isinstance(value, OnCard):
            return value.held
        is_frozen = self.recording and isinstance(value, torch.Tensor) and not OnCard.in_backward
        return value.clone() if is_frozen else value  # a kernel takes a CPU's number by value

    def _run(self, index, function, inner, named):
        if torch.Tag.nondeterministic_seeded not in function.tags:
            return function(*inner, **named)
        if self.is_spoiled:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        with self._own_draws(index):
            return function(*inner, **named)

    def _check(self, op, arguments, keywords, tensors, on_gpu, target):
        if OnCard.in_backward:
            return
        if keywords.get("generator") is not None:
            raise RuntimeError(f"{op}: a CPU generator cannot draw on {target}.")
        if op in (aten._to_copy, aten.copy_):
            is_copy = op is aten.copy_
            source = arguments[is_copy].device
            destination = arguments[0].device if is_copy else target
            is_async = arguments[2:3] == (True,) or keywords.get("non_blocking")
            if source.type != destination.type and not is_async:
                self._wait(f"copy to {destination.type}")
            return
        strays = [t for t in tensors if t.ndim and not isinstance(t, OnCard)]
        if op in INDEXING and isinstance(arguments[0], OnCard):
            indices = [i for i in arguments[1] if i is not None]
            strays = [t for t in strays if not any(t is i for i in indices)]
            if any(i.is_cpu or i.dtype == torch.bool for i in indices):
                self._wait("index by a mask or a CPU tensor")
        written = arguments[0] if op.__name__.endswith("_") else keywords.get("out")
        if isinstance(written, torch.Tensor) and not isinstance(written, OnCard):
            strays.append(written)
        is_factory = "device" in keywords
        if not is_factory and (strays or len({t.device for t in on_gpu}) > 1):
            places = sorted({str(t.device) for t in tensors})
            raise RuntimeError(f"{op} was given tensors on different devices: {places}.")
        if op in FUSED_STEPS:  # CUDA's kernels check this, and the CPU's do not
            for group in zip(*filter(None, arguments[: FUSED_STEPS[op]]), strict=True):
                if len({(t.dtype, _strides(t)) for t in group}) > 1:
                    raise RuntimeError(f"{op}: a weight and its state differ in type or strides.")
        if op in READS_BACK:
            self._wait(op.__name__)

    @contextmanager
    def _own_draws(self, index):
        """A draw on a GPU moves that GPU's generator, and not the CPU's."""
        cpus, own = torch.get_rng_state(), self.generators[index]
        torch.set_rng_state(own.get_state())
        try:
            yield
        finally:
            own.set_state(torch.get_rng_state())
            torch.set_rng_state(cpus)


def _strides(tensor):
    return tuple(step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1)


def _caller():
    frame = _callers_frame()
    return f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}"


def _callers_frame():
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ or "site-packages" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame


def _backward(*arguments, run=torch.autograd._engine_run_backward, **keywords):
    with mock.patch.object(OnCard, "in_backward", True):
        return run(*arguments, **keywords)


def _are_alike(one, other):
    return not isinstance(one, OnCard) and not isinstance(other, OnCard)


def _type(value):
    if isinstance(value, OnCard):
        return torch.nn.Parameter if isinstance(value, torch.nn.Parameter) else torch.Tensor
    return type(value)


def _index(device):
    return device if isinstance(device, int) else torch.device(device or "cuda").index or 0


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return KINDS.CUDA


@cache
def _install_device_guard():
    """The CPU build has no guard for CUDA, so indexing fails. One in Python takes its slot."""
    _setup_privateuseone_for_python_backend("simulated", device_guard=(guard := _Guard()))
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    slots = (ctypes.c_void_p * 32).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    slots[int(KINDS.CUDA)] = slots[int(KINDS.PrivateUse1)]
    return guard


@contextmanager
def simulated_gpu(count=1):
    gpu = Gpu(count)
    answers = {
        "_lazy_init": lambda: None,
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: gpu.recording is not None,
        "get_device_capability": lambda device=None: gpu.capability,
        "get_sync_debug_mode": lambda: gpu.sync_debug_mode,
        "set_sync_debug_mode": partial(setattr, gpu, "sync_debug_mode"),
        "CUDAGraph": partial(Graph, gpu),
        "graph": gpu.record,
        "Stream": lambda device: None,
        "device": lambda device: nullcontext(),
        "device_count": lambda: count,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: f"simulated {_index(device)}",
        "synchronize": lambda device=None: None,
        "default_generators": gpu.generators,
        "get_rng_state": lambda device=None: gpu.generators[_index(device)].get_state(),
        "set_rng_state": lambda state, device=None: gpu.generators[_index(device)].set_state(state),
        "manual_seed_all": lambda seed: [g.manual_seed(seed) for g in gpu.generators],
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **answers))
        stack.enter_context(
            mock.patch.object(torch.Tensor, "pin_memory", lambda self: self.clone())
        )
        # Else Module.to would set `.data`, which drops the hidden values.
        stack.enter_context(mock.patch("torch._has_compatible_shallow_copy_type", _are_alike))
        # Checkpoints take only tensors of the exact type, as those on a real GPU are.
        stack.enter_context(mock.patch("lmvcat.training.checkpoints.type", _type, create=True))
        stack.enter_context(mock.patch("torch.autograd._engine_run_backward", _backward))
        _install_device_guard()
        torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(device=...) is seen
        stack.callback(torch._C._set_only_lift_cpu_tensors, False)
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield stack.enter_context(gpu)


def in_gpu_process(test):
    """Run a test in one other process, which all such tests share. Its arguments are pickled."""

    @wraps(test)
    def sent(**arguments):
        _process().submit(_call, test.__module__, test.__name__, arguments).result()

    is_known = sys.platform == "linux" and torch.__version__ == "2.13.0+cpu"
    skip = pytest.mark.skipif(not is_known, reason="needs torch 2.13.0's CPU build on Linux")
    return pytest.mark.slow(skip(sent))


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), collect_rarely)


def _call(module, name, arguments):
    try:
        getattr(import_module(module), name).__wrapped__(**arguments)
    except pytest.fail.Exception as failure:  # which cannot be pickled
        raise AssertionError(failure.msg) from None
