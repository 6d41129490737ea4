"""The Makefile's choice of a torch build, with the real pip and folders in place of indexes."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def publish(index, name, version):
    folder = index / name
    folder.mkdir(parents=True)
    wheel, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", f"{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")
    (folder / "index.html").write_text(f'<a href="{wheel}">{wheel}</a>')


@pytest.fixture
def install(tmp_path):
    """`make install`, of a project that needs only torch. Returns the build and the output."""
    for index, version in (("pypi", "2.13.0"), ("cpu", "2.13.0+cpu"), ("cu126", "2.13.0+cu126")):
        publish(tmp_path / "indexes" / index, "torch", version)
    (tmp_path / "clusters").mkdir()
    shutil.copy(ROOT / "clusters" / "torch.sh", tmp_path / "clusters")
    usual = f"--index-url {(tmp_path / 'indexes' / 'pypi').as_uri()} torch"
    makefile = (ROOT / "Makefile").read_text()
    assert "--editable '.[dev]'" in makefile
    (tmp_path / "Makefile").write_text(makefile.replace("--editable '.[dev]'", usual))
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "constraints.txt").write_text("torch==2.13.0\n")
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cat", "grep", "rm", "touch", "uname"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def make(**variables):
        environment = {
            "PATH": str(tmp_path / "bin"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "LMVCAT_TORCH_INDEX": (tmp_path / "indexes").as_uri(),
        }
        command = [shutil.which("make"), "install", f"PYTHON={sys.executable}"]
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )
        found = [path.name for path in tmp_path.glob(".venv/lib/*/site-packages/torch-*")]
        return "".join(found).removeprefix("torch-").removesuffix(".dist-info"), ended

    return make


def test_a_machine_with_no_gpu_gets_the_cpu_build_and_a_setting_changes_it(install):
    assert install()[0] == "2.13.0+cpu"
    assert install(LMVCAT_TORCH="cu126")[0] == "2.13.0+cu126"
    build, again = install()
    assert (build, "pip install" in again.stdout) == ("2.13.0+cu126", False)
    assert "Set it to pypi, cu126 or cpu" in install(LMVCAT_TORCH="gpu")[1].stderr
    assert install(LMVCAT_TORCH="pypi")[0] == "2.13.0"


def test_another_build_leaves_none_of_nvidias_packages(install, tmp_path):
    publish(tmp_path / "wheels", "nvidia_nccl_cu13", "2.0")
    (wheel,) = tmp_path.glob("wheels/*/*.whl")
    install(LMVCAT_TORCH="pypi")
    for build in ("cu126", "pypi"):
        subprocess.run([tmp_path / ".venv/bin/pip", "install", "--no-index", wheel], check=True)
        assert install(LMVCAT_TORCH=build)[1].returncode == 0
        assert list(tmp_path.glob(".venv/lib/*/site-packages/nvidia*")) == []


@pytest.mark.parametrize("cause", ["gpu", "own index", "closed index"])
def test_otherwise_the_usual_build_is_installed(install, tmp_path, cause):
    variables = {}
    if cause == "gpu":
        (tmp_path / "bin" / "nvidia-smi").symlink_to(shutil.which("true"))
    elif cause == "own index":
        variables["PIP_INDEX_URL"] = (tmp_path / "indexes" / "pypi").as_uri()
    else:
        shutil.rmtree(tmp_path / "indexes" / "cpu")
    build, ended = install(**variables)
    assert build == "2.13.0"
    assert ("could not be had" in ended.stderr) == (cause == "closed index")
