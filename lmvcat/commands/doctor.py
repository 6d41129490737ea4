"""`lmvcat doctor`."""

import os
import platform
import warnings

import joblib
import psutil
import torch

from lmvcat.training.gpus import advice, failure_on, find_gpus


def examine() -> bool:
    """Print what this machine can train on. Returns whether torch can use every visible GPU."""
    gpus, memory = find_gpus(), psutil.virtual_memory()
    cuda, visible = torch.version.cuda, os.environ.get("CUDA_VISIBLE_DEVICES")
    print(f"python  {platform.python_version()}, on {platform.system()} {platform.machine()}")
    print(f"torch   {torch.__version__}, built {f'for CUDA {cuda}' if cuda else 'without CUDA'}")
    print(f"cores   {joblib.cpu_count()} allowed, of {os.cpu_count()}")
    print(f"memory  {memory.available / 2**30:.1f} GB free, of {memory.total / 2**30:.1f} GB")
    print(f"driver  {f'NVIDIA {gpus[0].driver}' if gpus else 'no NVIDIA driver answers'}")
    for gpu in gpus:
        size = f", {gpu.megabytes / 1024:.0f} GB" if gpu.megabytes else ""
        print(f"GPU {gpu.number}  {gpu.name}, compute capability {gpu.capability or '?'}{size}")
    with warnings.catch_warnings(action="ignore"):  # torch's own advice names no command
        count = torch.cuda.device_count() or int(bool(gpus) and visible not in ("", "-1"))
        failures = [failure_on(index) for index in range(count)]
    for index, failure in enumerate(failures):
        print(f"cuda:{index}  {f'fails: {failure}' if failure else 'ran a matrix product'}")
    if any(failures):
        print(f"\nTorch cannot train on every GPU. {advice(gpus, torch.__version__, cuda)}")
        print("Until then, resources.gpus=0 runs a study on the CPU.")
    elif failures:
        print(f"\nThis machine can train on {count} GPU(s).")
    else:
        why = " CUDA_VISIBLE_DEVICES hides its GPUs." if gpus else ""
        print(f"\nThis machine trains on its CPU.{why} The `compact` presets suit that.")
    return not any(failures)
