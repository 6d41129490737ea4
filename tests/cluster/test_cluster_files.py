"""The shipped cluster files and their scripts. Nothing is launched."""

import shutil
import subprocess
import tomllib

import pytest
import yaml

from orchestrator.remote import layout
from tests.support import ROOT

FILES = ["cluster.yaml", "clusters/aws.yaml"]


def prepared(name):
    """The file with Ray's defaults filled in, as `ray up` sees it before it calls the provider."""
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(yaml.safe_load((ROOT / name).read_text()))


def commands_of(config):
    return [line for key, lines in config.items() if key.endswith("_commands") for line in lines]


def bash(script, home, **variables):
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), **variables}
    return subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)


@pytest.fixture
def home(tmp_path):
    shutil.copytree(ROOT / "clusters", tmp_path / layout.ROOT / "clusters")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / layout.ROOT)
    return tmp_path


@pytest.mark.parametrize("name", FILES)
def test_ray_accepts_the_file(name):
    from ray.autoscaler._private.util import validate_config

    config = prepared(name)
    validate_config(config)
    assert config["auth_mode"] == "token"
    with pytest.raises(Exception, match="misspelt"):
        validate_config(config | {"misspelt": 1})


@pytest.mark.parametrize("name", FILES)
def test_the_mounts_hold_all_that_the_installation_reads(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "constraints.txt", "clusters", project["project"]["readme"]}
    needed |= {*wheel["packages"], *wheel["force-include"]}
    assert prepared(name)["file_mounts"] == {f"~/{layout.ROOT}/{path}": path for path in needed}
    assert all((ROOT / path).exists() for path in needed)


@pytest.mark.parametrize("name", FILES)
def test_no_command_comes_from_rays_defaults(name):
    written = yaml.safe_load((ROOT / name).read_text())
    assert set(commands_of(prepared(name))) == set(commands_of(written))


@pytest.mark.parametrize("name", FILES)
def test_ray_always_starts_in_the_quiet_environment(name):
    starts = [line for line in commands_of(prepared(name)) if "ray start" in line]
    assert len(starts) == 2
    for line in starts:
        assert line.startswith(f"source ~/{layout.ROOT}/clusters/environment.sh && ")
        assert "0.0.0.0" not in line


def test_aws_workers_are_spot_gpu_machines_and_the_head_is_not():
    config = prepared("clusters/aws.yaml")
    head = config["available_node_types"].pop(config["head_node_type"])
    (worker,) = config["available_node_types"].values()
    assert "InstanceMarketOptions" not in head["node_config"]
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert worker["resources"]["GPU"] > 1
    assert worker["min_workers"] == 0 < worker["max_workers"]


def test_the_environment_overrides_what_ray_up_exports(home):
    shown = bash(
        f"source ~/{layout.ROOT}/clusters/environment.sh && export CALLER_IP NODE_IP && env",
        home,
        SSH_CONNECTION="192.0.2.1 40000 192.0.2.2 22",
        RAY_USAGE_STATS_ENABLED="1",
        OMP_NUM_THREADS="1",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )
    variables = dict(line.split("=", 1) for line in shown.stdout.splitlines())
    assert (variables["CALLER_IP"], variables["NODE_IP"]) == ("192.0.2.1", "192.0.2.2")
    assert variables["RAY_USAGE_STATS_ENABLED"] == "0"
    assert variables["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert not {"OMP_NUM_THREADS", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"} & set(variables)


def test_the_path_is_extended_once_and_at_its_end(home):
    (home / ".bashrc").write_text("export EDITOR=vi")  # with no final line end
    script = f"bash ~/{layout.ROOT}/clusters/extend-path.sh"
    shown = bash(f"{script} && {script} && source ~/.bashrc && echo $EDITOR $PATH", home)
    assert shown.stdout == f"vi /usr/bin:/bin:{home}/{layout.ROOT}/.venv/bin\n"


@pytest.mark.skipif(not shutil.which("flock"), reason="nodes run Linux")
def test_the_installation_names_an_unusable_python(home):
    result = bash(f"bash ~/{layout.ROOT}/clusters/install.sh", home, LMVCAT_PYTHON="/bin/false")
    assert result.returncode == 1
    assert "/bin/false is not Python 3.11 or newer" in result.stderr
