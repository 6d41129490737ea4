"""Choosing a device, and borrowing torch's global settings for the length of a fit."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from lmvcat.contract.seeding import random_state_kept
from lmvcat.errors import InputError
from lmvcat.training import gpus

logger = logging.getLogger("lmvcat")

_FIRST_WITH_TF32_AND_BF16 = 8  # compute capability: Ampere


def is_available(name: str) -> bool:
    if not name.startswith("cuda"):
        return True
    return torch.cuda.is_available() and (torch.device(name).index or 0) < torch.cuda.device_count()


def choose_device(name: str) -> torch.device:
    """Return the named device, after trying it: a GPU may be too old for this torch."""
    device = _named(name)
    if device.type == "cuda" and (problem := gpus.why_unusable(device.index)):
        raise InputError(f"Torch cannot use {device}: {problem}\nOr set device to cpu.")
    return device


def device_for_saved(name: str) -> torch.device:
    """Choose where a model that was trained on `name` opens, which must work on any machine."""
    device = _named(name if is_available(name) else "auto")
    if device.type == "cuda" and (failure := gpus.failure_on(device.index)):
        logger.warning(
            "The model opens on the CPU, since %s fails: %s. `lmvcat doctor` says more.",
            *(device, failure),
        )
        return torch.device("cpu")
    return device


def _named(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not is_available(name):
        raise InputError(
            f"device is '{name}', but torch finds no such GPU here. Set device to auto or cpu."
        )
    if name == "cuda":
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device(name)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Send a writable array without waiting for it to arrive."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return pinned(tensor, device).to(device, non_blocking=True)


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """Put a CPU tensor into memory from which `device` can fetch it while the host goes on."""
    return tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor


def precision_on(device: torch.device, asked: str) -> str:
    """Return the precision that steps will really have. A CPU has bf16, but no TF32."""
    if device.type == "cuda":
        is_offered = torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_TF32_AND_BF16
    else:
        is_offered = asked == "bf16"
    if is_offered:
        return "tf32" if asked == "auto" else asked
    if asked not in ("auto", "float32"):
        logger.warning(
            "precision is %s, which %s lacks, so it is float32.", asked, describe(device)
        )
    return "float32"


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"), random_state_kept():
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    # The older switch sets the newer one too. Where the two disagree, reading the older raises.
    switches = enabled and before != "tf32"
    if switches:
        matmul.allow_tf32 = True
    try:
        yield
    finally:
        if switches:
            matmul.allow_tf32 = False
            matmul.fp32_precision = before
