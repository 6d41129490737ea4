"""Facts about this process and its machine, for records and provenance."""

import contextlib
import gc
import hashlib
import json
import platform
import shutil
import socket
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

import lmvcat


@cache
def versions(*packages: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def provenance() -> dict[str, str]:
    facts = versions("lmvcat", "torch", "ray", "optuna", "mlflow", "numpy") | {
        "host": socket.gethostname(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": f"{_processor()}, {psutil.cpu_count()} cores",
    }
    return facts | ({"commit": commit} if (commit := _commit()) else {})


def has_nvidia_driver() -> bool:
    """Guess whether there is a GPU, before Ray has looked."""
    return shutil.which("nvidia-smi") is not None


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _commit() -> str | None:
    """Find the commit that this package runs from, in a checkout or in pip's record."""
    root = Path(__file__).parents[2]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if (root / ".git").exists():
            command = ["git", "--no-optional-locks", "describe", "--always", "--dirty"]
            return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError, KeyError):
        origin = json.loads(metadata.distribution("lmvcat").read_text("direct_url.json") or "")
        return str(origin["vcs_info"]["commit_id"])
    return None


def _cuda() -> Any:
    """Return torch.cuda, if a method in this process has used it. Never imports torch."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # Another thread may be half way through importing it.
    return (
        cuda if hasattr(cuda, "max_memory_allocated") and cuda and cuda.is_initialized() else None
    )


def count_gpus() -> int:
    """Count the GPUs that this process sees, once a method has used one."""
    cuda = _cuda()
    return cuda.device_count() if cuda else 0


def reset_peak_memory() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    if cuda := _cuda():
        for gpu in range(cuda.device_count()):
            cuda.reset_peak_memory_stats(gpu)


def release_gpu_memory() -> None:
    """Hand back what torch has cached, since other workers share the GPU."""
    if cuda := _cuda():
        gc.collect()
        with contextlib.suppress(RuntimeError):  # after a CUDA error, which its trial has reported
            cuda.empty_cache()


def free_gpu_memory_mb() -> float | None:
    """Ask the driver what is free on this process's GPU. Call it only between two trials."""
    if cuda := _cuda():
        with contextlib.suppress(RuntimeError):
            return cuda.mem_get_info()[0] / 2**20
    return None


def peak_memory_mb() -> float:
    """Return the peak since the last reset on Linux; elsewhere, the present size."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return round(int(line.split()[1]) / 1024, 1)
    return round(psutil.Process().memory_info().rss / 2**20, 1)


def peak_gpu_memory_mb() -> float | None:
    """Sum the trial's peaks on whichever GPUs it used."""
    if cuda := _cuda():
        return round(sum(map(cuda.max_memory_allocated, range(cuda.device_count()))) / 2**20, 1)
    return None


def source_fingerprints() -> dict[str, str]:
    """Hash each source file of both packages, to tell whether two machines have the same code."""
    fingerprints = {}
    for folder in (Path(lmvcat.__file__).parent, Path(__file__).parents[1]):
        for path in sorted(folder.rglob("[!.]*.py")):
            source = path.read_bytes().replace(b"\r\n", b"\n")
            name = path.relative_to(folder.parent).as_posix()
            fingerprints[name] = hashlib.sha256(source).hexdigest()[:16]
    return fingerprints
