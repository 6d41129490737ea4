"""All that a fit needs to go on from the end of an epoch as if it had never stopped."""

import logging
import random
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from lmvcat.contract.method import deciding_params, name_of
from lmvcat.contract.supervision import Supervision
from lmvcat.training.batch import TrainingRows
from lmvcat.training.hooks import Hooks
from lmvcat.training.optimizers import load_state
from lmvcat.training.packed_state import is_storable, pack, unpack
from lmvcat.training.weights import load_weights, set_buffer

logger = logging.getLogger("lmvcat")

_FORMAT = 1  # a checkpoint of another format is passed over, as a torn one is
_NOT_STATE = {*vars(nn.Module()), "device_name", "ran_with"}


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
        on_card = state.get("on_card", False)
        _restore_attributes(method, state["method"], on_card)
        _restore_network(method.network, state["network"], on_card)
        if state["average"]:
            _restore_network(result, state["average"], on_card)
        load_state(optimizer, state["optimizer"])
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


def _restore_network(network: nn.Module, state: dict[str, Any], on_card: bool) -> None:
    for name, attributes in state["modules"].items():
        _restore_attributes(network.get_submodule(name), attributes, on_card)
    # A buffer may have been None until the first step.
    for name in state["weights"].keys() - network.state_dict().keys():
        set_buffer(network, name, state["weights"][name])
    load_weights(network, state["weights"])
    for name, buffer in state["buffers"].items():
        set_buffer(network, name, buffer)
    for name, weight in network.named_parameters():
        weight.requires_grad_(name not in state["frozen"])


def _attributes(owner: object) -> dict[str, dict[str, Any]]:
    """Counters, queues and generators, which no `state_dict` holds."""
    values: dict[str, Any] = {}
    generators: dict[str, Any] = {}
    for name, value in vars(owner).items():
        if isinstance(value, np.random.Generator):
            generators[name] = value.bit_generator.state
        elif isinstance(value, np.random.BitGenerator):
            generators[name] = value.state
        elif isinstance(value, np.random.RandomState | torch.Generator):
            generators[name] = value.get_state()
        elif isinstance(value, random.Random):
            generators[name] = value.getstate()
        elif name not in _NOT_STATE and is_storable(value):
            values[name] = value
    return {"values": values, "generators": generators}


def _restore_attributes(owner: object, saved: dict[str, dict[str, Any]], on_card: bool) -> None:
    """Restore attributes. Only a checkpoint from a GPU knows which tensors belong on the CPU."""
    for name, value in saved["values"].items():
        present = getattr(owner, name, None)
        if not on_card and isinstance(present, torch.Tensor) and isinstance(value, torch.Tensor):
            value = value.to(present.device)
        vars(owner)[name] = value
    for name, state in saved["generators"].items():
        generator: Any = getattr(owner, name)
        if isinstance(generator, torch.Generator):
            generator.set_state(state.cpu())
        elif isinstance(generator, np.random.RandomState):
            generator.set_state(state)
        elif isinstance(generator, random.Random):
            generator.setstate(state)
        else:
            getattr(generator, "bit_generator", generator).state = state
