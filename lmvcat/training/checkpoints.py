"""Checkpoints, from which a fit goes on as if it had never stopped. Nothing is pickled."""

import json
import logging
import random
import time
import zlib
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from lmvcat.contract.method import deciding_params, name_of
from lmvcat.contract.supervision import Supervision
from lmvcat.training.batch import TrainingRows
from lmvcat.training.held import generator_state, set_generator_state
from lmvcat.training.hooks import Hooks
from lmvcat.training.weights import load_optimizer_state, load_weights, set_buffer

logger = logging.getLogger("lmvcat")

_FORMAT = 1  # a checkpoint of another format is passed over, as a torn one is
_NOT_STATE = {*vars(nn.Module()), "device_name", "ran_with"}

_TREE = "tree"
_KEPT_ON_CPU = "kept_on_cpu"
_CHECK_BYTES = 4
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


class Checkpoints:
    def __init__(self, method: Hooks, train: TrainingRows) -> None:
        self._method, self._train = method, train
        self._supervision = supervision = method.supervision or Supervision()
        supervision.fits += 1
        self._identity = [_FORMAT, len(train), repr(sorted(deciding_params(method.params).items()))]
        self._saved_at = time.monotonic()
        self._state: dict[str, Any] | None = None
        if supervision.checkpoint is None:
            return
        state = unpack(supervision.checkpoint, train.device)
        if not state or state["identity"] != self._identity:
            logger.warning(
                "%s: a checkpoint is damaged, so its trial starts over.", name_of(type(method))
            )
            supervision.checkpoint = None
        elif state["fit"] == supervision.fits:
            self._state, supervision.checkpoint = state, None
            supervision.earlier_seconds = state["seconds"]

    @property
    def is_past_pretraining(self) -> bool:
        return self._state is not None and not self._state["pretraining"]

    def save_if_due(
        self, optimizer: torch.optim.Optimizer, result: nn.Module, progress: dict[str, Any]
    ) -> None:
        method, supervision = self._method, self._supervision
        is_due = time.monotonic() - self._saved_at >= supervision.checkpoint_seconds
        # While one waits for a later fit, it is ahead of this one.
        if not (is_due and supervision.save_checkpoint and supervision.checkpoint is None):
            return
        state = {
            "identity": self._identity,
            "fit": supervision.fits,
            "seconds": supervision.earlier_seconds + supervision.clock(),
            "pretraining": method.pretraining,
            "progress": progress,
            "optimizer": optimizer.state_dict(),
            "method": _attributes(method),
            "network": _network_state(method.network),
            "average": None if result is method.network else _network_state(result),
            "generators": self._generators(),
            "on_card": self._train.device.type != "cpu",
        }
        if is_storable(state):
            supervision.save_checkpoint(pack(state, self._train.device))
        else:
            logger.warning(
                "%s: its optimiser or extra state holds more than tensors and plain values, so it "
                "gets no checkpoints.",
                name_of(type(method)),
            )
            supervision.save_checkpoint = None
        self._saved_at = time.monotonic()

    def resume(self, optimizer: torch.optim.Optimizer, result: nn.Module) -> dict[str, Any] | None:
        """Put everything back, and return the progress that was saved with it, if there is any."""
        state, self._state, method = self._state, None, self._method
        if state is None:
            return None
        from_gpu = state.get("on_card", False)
        _restore_attributes(method, state["method"], from_gpu)
        _restore_network(method.network, state["network"], from_gpu)
        if state["average"]:
            _restore_network(result, state["average"], from_gpu)
        load_optimizer_state(optimizer, state["optimizer"])
        of_rows, python, numpy, on_cpu, on_gpu = state["generators"]
        self._train.rng.bit_generator.state = of_rows
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(on_cpu.cpu())
        if on_gpu is not None and self._train.device.type == "cuda":
            torch.cuda.set_rng_state(on_gpu.cpu(), self._train.device)
        return state["progress"]

    def _generators(self) -> list[Any]:
        device = self._train.device
        on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
        shared = random.getstate(), np.random.get_state(), torch.get_rng_state()
        return [self._train.rng.bit_generator.state, *shared, on_gpu]


def _network_state(network: nn.Module) -> dict[str, Any]:
    weights = network.state_dict()
    return {
        "weights": weights,
        "buffers": {name: b for name, b in network.named_buffers() if name not in weights},
        "modules": {name: _attributes(module) for name, module in network.named_modules()},
        "frozen": [name for name, w in network.named_parameters() if not w.requires_grad],
    }


def _restore_network(network: nn.Module, state: dict[str, Any], from_gpu: bool) -> None:
    for name, attributes in state["modules"].items():
        _restore_attributes(network.get_submodule(name), attributes, from_gpu)
    # A buffer may have been None until the first step.
    for name in state["weights"].keys() - network.state_dict().keys():
        set_buffer(network, name, state["weights"][name])
    load_weights(network, state["weights"])
    for name, buffer in state["buffers"].items():
        set_buffer(network, name, buffer)
    for name, weight in network.named_parameters():
        weight.requires_grad_(name not in state["frozen"])


def _attributes(owner: object) -> dict[str, dict[str, Any]]:
    """Collect the counters, queues and generators, which no `state_dict` holds."""
    values: dict[str, Any] = {}
    generators: dict[str, Any] = {}
    for name, value in vars(owner).items():
        if (state := generator_state(value)) is not None:
            generators[name] = state
        elif name not in _NOT_STATE and is_storable(value):
            values[name] = value
    return {"values": values, "generators": generators}


def _restore_attributes(owner: object, saved: dict[str, dict[str, Any]], from_gpu: bool) -> None:
    """Restore attributes. Only a checkpoint from a GPU knows which tensors belong on the CPU."""
    for name, value in saved["values"].items():
        present = getattr(owner, name, None)
        if not from_gpu and isinstance(present, torch.Tensor) and isinstance(value, torch.Tensor):
            value = value.to(present.device)
        vars(owner)[name] = value
    for name, state in saved["generators"].items():
        set_generator_state(getattr(owner, name), state)


class Unstorable(TypeError):
    """Anything else: a module, a parameter, a function or an object of a user's class."""


def is_storable(value: Any) -> bool:
    try:
        _flatten(value, [])
    except (Unstorable, RecursionError):
        return False
    return True


def pack(state: Any, device: torch.device) -> bytes:
    """Write nested values as checked bytes, noting the CPU tensors of a fit on a GPU."""
    leaves: list[Tensor] = []
    tree = json.dumps(_flatten(state, leaves)).encode()
    # safetensors refuses tensors that share memory. Copying all would cost a gigabyte for `paper`.
    users = Counter(leaf.untyped_storage().data_ptr() for leaf in leaves)
    tensors = {
        str(n): leaf.to("cpu", copy=users[leaf.untyped_storage().data_ptr()] > 1).contiguous()
        for n, leaf in enumerate(leaves)
    }
    tensors[_KEPT_ON_CPU] = torch.tensor([leaf.is_cpu and device.type != "cpu" for leaf in leaves])
    content = save(tensors | {_TREE: torch.frombuffer(bytearray(tree), dtype=torch.uint8)})
    del tensors
    return content + zlib.crc32(content).to_bytes(_CHECK_BYTES)


def unpack(packed: bytes, device: torch.device) -> Any:
    """Read them back, on `device` unless they were kept on the CPU. Return None if damaged."""
    content = packed[:-_CHECK_BYTES]
    if not content or zlib.crc32(content).to_bytes(_CHECK_BYTES) != packed[-_CHECK_BYTES:]:
        return None
    tensors = load(content)
    return _unflatten(json.loads(tensors[_TREE].numpy().tobytes()), tensors, device)


def _flatten(value: Any, leaves: list[Tensor]) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is Tensor and value.layout == torch.strided:
        leaves.append(value.detach())
        return ["tensor", len(leaves) - 1]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        leaves.append(torch.tensor(np.frombuffer(value.tobytes(), np.uint8)))
        shape = value.shape if isinstance(value, np.ndarray) else None
        return ["array", len(leaves) - 1, value.dtype.str, shape]
    if kind in (dict, OrderedDict):
        return ["dict", [[_flatten(k, leaves), _flatten(v, leaves)] for k, v in value.items()]]
    if kind is deque:
        return ["deque", [_flatten(item, leaves) for item in value], value.maxlen]
    if kind in _SEQUENCES.values():
        return [kind.__name__, [_flatten(item, leaves) for item in value]]
    raise Unstorable(kind.__name__)


def _unflatten(node: Any, tensors: dict[str, Tensor], device: torch.device) -> Any:
    if not isinstance(node, list):
        return node
    kind, content, *details = node
    if kind == "tensor":
        stays = _KEPT_ON_CPU in tensors and tensors[_KEPT_ON_CPU][content]
        return tensors[str(content)].to("cpu" if stays else device, copy=True)
    if kind == "array":
        array = np.frombuffer(tensors[str(content)].numpy().tobytes(), details[0])
        return array[0] if details[1] is None else array.reshape(details[1]).copy()
    if kind == "dict":
        return {_unflatten(k, tensors, device): _unflatten(v, tensors, device) for k, v in content}
    items = [_unflatten(item, tensors, device) for item in content]
    return deque(items, details[0]) if kind == "deque" else _SEQUENCES[kind](items)
