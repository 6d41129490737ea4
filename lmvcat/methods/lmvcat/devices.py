"""Choosing a device, and borrowing torch's global settings for the length of a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lmvcat.errors import InputError


def is_available(name: str) -> bool:
    if not name.startswith("cuda"):
        return True
    return torch.cuda.is_available() and (torch.device(name).index or 0) < torch.cuda.device_count()


def choose_device(name: str) -> torch.device:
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


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and put them back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    if enabled:
        matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        if enabled:
            matmul.fp32_precision = before
