"""lmvcat doctor, with a script that answers in nvidia-smi's place."""

import os

import pytest
import torch

from lmvcat.cli import main
from lmvcat.training.gpus import Gpu, advice

V100, A100, B200 = ("Tesla V100", 7.0), ("A100", 8.0), ("B200", 10.0)


@pytest.mark.parametrize(
    ("driver", "gpus", "torch_cuda", "fix"),
    [
        (
            "550.54",
            [A100],
            "13.0",
            "torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126",
        ),
        ("580.65", [V100, A100], "13.0", "whl/cu126"),
        ("580.65", [B200], "12.6", "whl/cu130"),
        ("580.65", [A100], None, "whl/cu130"),
        ("470.10", [A100], "13.0", "driver 525 or later"),
        ("570.10", [B200], "13.0", "driver 580 or later"),
        ("580.65", [V100, B200], "13.0", "No one build"),
        ("580.65", [A100], "13.0", "should suit them"),
    ],
)
def test_the_fix_fits_the_driver_and_the_gpus(driver, gpus, torch_cuda, fix):
    found = [Gpu(0, name, driver, capability, 16000) for name, capability in gpus]
    assert fix in advice(found, "2.13.0+any", torch_cuda)


@pytest.mark.parametrize(
    ("installed", "advised"), [("2.14.1+cu130", "torch==2.14.1 "), ("2.16.0", "'torch==2.14.*' ")]
)
def test_the_advised_build_exists(installed, advised):
    assert advised in advice([Gpu(0, "Tesla V100", "580.65", 7.0, 16000)], installed, "13.0")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("answer", "code", "said"),
    [
        ("exit 9", 0, ["no NVIDIA driver answers", "trains on its CPU"]),
        (
            "echo '0, Tesla V100, 550.54, 7.0, 16384'",
            1,
            ["Tesla V100, compute capability 7.0, 16 GB", "cuda:0  fails", "whl/cu126"],
        ),
    ],
)
def test_the_command(tmp_path, monkeypatch, capsys, answer, code, said):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(SystemExit) as ended:
        main(["doctor"])
    output = capsys.readouterr().out
    assert ended.value.code == code
    assert [
        text for text in [*said, "cores", "memory", torch.__version__] if text not in output
    ] == []
