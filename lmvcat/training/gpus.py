"""Whether torch can train on this machine's GPUs, and if not, what to install."""

import csv
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

INDEX = "https://download.pytorch.org/whl"
_FULL = r"out of memory|_STATUS_ALLOC_FAILED"
_TAKEN = "busy or unavailable"


@dataclass(frozen=True)
class Gpu:
    """As NVIDIA's driver sees it, whatever torch can do."""

    number: int
    name: str
    driver: str
    capability: float | None  # drivers before 510 do not say
    megabytes: float | None

    @property
    def driver_release(self) -> int:
        return int(self.driver.partition(".")[0])


@dataclass(frozen=True)
class Build:
    name: str
    cuda: int
    oldest_driver: int
    capabilities: tuple[float, float]
    last_torch: tuple[int, int] | None = None  # where its index has ended

    def requirement(self, torch_version: str) -> str:
        """Return pip's requirement for this torch, or for the build's last one."""
        version = torch_version.partition("+")[0]
        if self.last_torch and tuple(map(int, version.split(".")[:2])) > self.last_torch:
            return "torch=={}.{}.*".format(*self.last_torch)
        return f"torch=={version}"

    def suits(self, gpu: Gpu) -> bool:
        low, high = self.capabilities
        return gpu.driver_release >= self.oldest_driver and low <= (gpu.capability or low) <= high


BUILDS = (Build("cu130", 13, 580, (7.5, 99)), Build("cu126", 12, 525, (5.0, 9.0), (2, 14)))


def find_gpus() -> list[Gpu]:
    for capability in ("compute_cap", "name"):
        query = f"--query-gpu=index,name,driver_version,{capability},memory.total"
        with suppress(OSError, subprocess.SubprocessError, ValueError):
            command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
            text = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
            rows = csv.reader(text.stdout.splitlines(), skipinitialspace=True)
            return [Gpu(int(n), name, d, _number(c), _number(mb)) for n, name, d, c, mb in rows]
    return []


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def failure_on(index: int) -> str | None:
    """Run a real operation on the GPU that torch numbers so. Returns what went wrong, if any."""
    import torch

    try:
        ones = torch.ones(8, 8, device=f"cuda:{index}")
        return None if (ones @ ones).sum().item() == 512 else "a matrix product came out wrong"
    except (RuntimeError, AssertionError) as error:  # the second from a build without CUDA
        return str(error).strip().partition("\n")[0].rstrip(".")


def advice(gpus: list[Gpu], torch_version: str, torch_cuda: str | None) -> str:
    """Say why this torch cannot use these GPUs, with the command that fixes it."""
    if not gpus:
        return "No NVIDIA driver answers (nvidia-smi). Install one, if this machine has a GPU."
    suitable = [build for build in BUILDS if all(map(build.suits, gpus))]
    oldest = min(gpus, key=lambda gpu: gpu.capability or 99)
    found = f"The driver is {oldest.driver}, and {oldest.name} has compute capability "
    found += f"{oldest.capability or 'unknown'}."
    if not suitable:
        for build in reversed(BUILDS):
            low, high = build.capabilities
            if all(low <= (gpu.capability or low) <= high for gpu in gpus):
                return f"{found} Install NVIDIA's driver {build.oldest_driver} or later."
        return f"{found} No one build of torch serves these GPUs: set CUDA_VISIBLE_DEVICES to some."
    if torch_cuda and int(torch_cuda.partition(".")[0]) in [build.cuda for build in suitable]:
        return (
            f"{found} This torch should suit them. Check CUDA_VISIBLE_DEVICES, and in nvidia-smi, "
            "whether another program holds the GPU."
        )
    wanted = suitable[0].requirement(torch_version)
    command = [sys.executable, "-m", "pip", "install", "--force-reinstall", wanted]
    command += ["--index-url", f"{INDEX}/{suitable[0].name}"]
    has = f"is built for CUDA {torch_cuda}" if torch_cuda else "is built without CUDA"
    return f"{found} This torch {has}. Run: {shlex.join(command)}"


def why_unusable(index: int = 0) -> str | None:
    """Say why torch cannot train on this GPU, and the fix. None if it can, now or with room."""
    import torch

    failure = failure_on(index)
    if not failure or re.search(_FULL, failure):
        return None
    if _TAKEN in failure:
        return (
            f"{failure}. The GPU serves one process at a time, and another has it. In a study, "
            "resources.gpus=1 gives each trial a whole GPU. CUDA_VISIBLE_DEVICES chooses others."
        )
    return f"{failure}. {advice(find_gpus(), torch.__version__, torch.version.cuda)}"
