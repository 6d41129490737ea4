"""Nested tensors, arrays and plain values as checked bytes, with no pickling."""

import json
import zlib
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

_TREE = "tree"
_KEPT_ON_CPU = "kept_on_cpu"
_CHECK_BYTES = 4
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


class Unstorable(TypeError):
    """Anything else: a module, a parameter, a function or an object of a user's class."""


def is_storable(value: Any) -> bool:
    try:
        _flatten(value, [])
    except (Unstorable, RecursionError):
        return False
    return True


def pack(state: Any, device: torch.device) -> bytes:
    """`device` is the fit's. Beside a GPU, a tensor that is on the CPU is there on purpose."""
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
    """What was packed, on `device` but for what was kept on the CPU. None if the bytes are torn."""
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
