"""--cluster against a folder that stands in for the head. test_ray_up.py has the real thing."""

import hashlib
import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest
import yaml

from lmvcat import InputError
from orchestrator.records.store import Store
from orchestrator.remote import layout
from orchestrator.remote.cluster_file import read_login
from orchestrator.remote.commands import ask_cluster, run_on_cluster
from orchestrator.remote.fetching import fetch
from orchestrator.study.loading import load_study
from tests.support import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("ssh") and shutil.which("rsync")), reason="needs ssh and rsync"
)

HEAD = "head.invalid"


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def cluster_file(tmp_path):
    """Writes the shipped file, filled in, with changes. Its proxy keeps ssh off the network."""

    def make(**changes):
        config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
        config["provider"] |= {"head_ip": HEAD, "worker_ips": []}
        key = str(write(tmp_path / "a user's key", "", 0o600))
        config["auth"] = {"ssh_user": "ann", "ssh_private_key": key, "ssh_proxy_command": "false"}
        for section, value in changes.items():
            config[section] = config.get(section, {}) | value if value else value
        return write(tmp_path / "cluster.yaml", yaml.safe_dump(config))

    return make


@pytest.fixture
def head(tmp_path, monkeypatch):
    """The project's folder on the head. `ssh` runs its command here, with another home folder."""
    home = tmp_path / "head"
    home.mkdir()
    ssh = f"""#!/bin/sh
        while [ "$1" != {HEAD} ]; do shift; done; shift
        export HOME={shlex.quote(str(home))}; cd; RAY_TMPDIR=$HOME exec sh -c "$*"
    """
    write(tmp_path / "bin/ssh", ssh, 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    project = home / layout.ROOT
    shutil.copytree(ROOT / "clusters", project / "clusters")
    python = (
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.quote(sys.executable)} "$@"'
    )
    write(project / ".venv/bin/python", python, 0o755)
    write(project / ".venv/bin/lmvcat-sweep", "#!/bin/sh\necho Refused.; exit 2", 0o755)
    return project


@pytest.fixture
def ray_port(head):
    """Something that answers where the head's note says that Ray is."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        write(head.parent / "ray/ray_current_cluster", f"127.0.0.1:{server.getsockname()[1]}")
        yield


@pytest.fixture
def study(tmp_path):
    return load_study(write(tmp_path / "s.yaml", "{dataset: digit_scenes, method: prior}"), {})


@pytest.mark.parametrize("name", ["cluster.yaml", "clusters/aws.yaml"])
def test_placeholders_are_named(name):
    with pytest.raises(InputError, match=r"still holds .*YOUR_KEY_FILE"):
        read_login(ROOT / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"provider": None}, "not a cluster file"),
        ({"provider": {"head_ip": None}}, "provider.head_ip"),
        ({"provider": {"worker_ips": [HEAD]}}, "under worker_ips too"),
        ({"auth": {"ssh_user": ""}}, "auth.ssh_user"),
        ({"auth": {"ssh_private_key": "/no/key"}}, "no key file /no/key"),
        ({"file_mounts": None}, "does not put the project"),
        ({"docker": {"image": "ray"}}, "Docker"),
    ],
)
def test_a_faulty_cluster_file_is_refused(cluster_file, changes, message):
    with pytest.raises(InputError, match=message):
        read_login(cluster_file(**changes))


def test_an_unreadable_cluster_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot read the cluster file"):
        read_login(tmp_path / "absent.yaml")
    with pytest.raises(InputError, match=r"line 1: not valid YAML"):
        read_login(write(tmp_path / "bad.yaml", "provider: [a"))


def test_the_heads_outside_address_is_preferred(cluster_file):
    file = cluster_file(provider={"external_head_ip": "outside.invalid"})
    assert read_login(file).address == "outside.invalid"


def test_ray_is_asked_for_a_cloud_head(cluster_file, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    file = cluster_file(provider={"type": "aws"})
    write(tmp_path / "ray", f"#!/bin/sh\necho A warning; echo {HEAD}", 0o755)
    assert read_login(file).address == HEAD
    write(tmp_path / "ray", "#!/bin/sh\necho Head node not found >&2; exit 1", 0o755)
    with pytest.raises(InputError, match=r"Head node not found.*ray up"):
        read_login(file)


def test_an_unreachable_head_is_named(cluster_file, tmp_path):
    with pytest.raises(InputError, match=f"Cannot log in to ann@{HEAD}"):
        ask_cluster("status", "s", cluster_file(), tmp_path)


def test_a_head_that_is_not_set_up_asks_for_ray_up(cluster_file, head, tmp_path):
    shutil.rmtree(head)
    with pytest.raises(InputError, match=r"not set up yet\. Run: ray up"):
        ask_cluster("status", "s", cluster_file(), tmp_path)


@pytest.mark.slow
def test_an_unknown_study_is_named(cluster_file, head, tmp_path):
    with pytest.raises(InputError, match="No study named 's' has run on the head"):
        ask_cluster("ui", "s", cluster_file(), tmp_path)


@pytest.mark.slow
def test_a_head_with_other_code_is_refused(cluster_file, ray_port, study, tmp_path, monkeypatch):
    edited = {"lmvcat/metrics.py": "edited"}
    monkeypatch.setattr("orchestrator.remote.commands.source_fingerprints", lambda: edited)
    with pytest.raises(InputError, match=r"other code than this machine \(lmvcat/metrics.py\)"):
        run_on_cluster(study, cluster_file(), tmp_path / "runs")


@pytest.mark.slow
def test_the_drivers_words_and_exit_code_come_back(cluster_file, ray_port, study, tmp_path, capfd):
    assert run_on_cluster(study, cluster_file(), tmp_path / "runs") == 2
    assert capfd.readouterr().out.endswith("Refused.\n")


@pytest.mark.slow
def test_a_password_reaches_the_driver_and_no_file(cluster_file, head, ray_port, tmp_path, capfd):
    uri = "http://user:secret@127.0.0.1:9"
    text = f"{{dataset: digit_scenes, method: prior, tracking: {{uri: '{uri}'}}}}"
    driver = f"""#!{head}/.venv/bin/python
import hashlib, pathlib, sys, yaml
from orchestrator.tracking.uris import resolve_uri
written = yaml.safe_load(open(sys.argv[2]))["tracking"]["uri"]
print(hashlib.sha256(resolve_uri(written, pathlib.Path()).encode()).hexdigest())
sys.exit(2)
"""
    write(head / ".venv/bin/lmvcat-sweep", driver, 0o755)
    study = load_study(write(tmp_path / "s.yaml", text), {})
    run_on_cluster(study, cluster_file(), tmp_path / "runs")
    assert hashlib.sha256(uri.encode()).hexdigest() in capfd.readouterr().out
    files = [path for path in head.parent.rglob("*") if path.is_file()]
    assert [path for path in files if b"secret" in path.read_bytes()] == []


def test_fetching_loses_no_record_and_brings_no_running_state(cluster_file, head, tmp_path):
    store = Store(tmp_path / "runs", "Ann's *: $(study)")
    there = head / layout.RUNS / store.name
    wanted = ["outline.json", "report/index.html", "trials/a/record.json", "trials/b/model/m"]
    for name in [*wanted, "activity.json", "trials/.key.1.partial/record.json"]:
        write(there / name, "the head's")
    for name in ["report/old.png", "trials/a/record.json", "trials/c/record.json"]:
        write(store.folder / name, "mine")

    login = read_login(cluster_file())
    aside = fetch(login, store)

    files = [path for path in store.folder.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path: path.read_text() for path in files} == {
        **{store.folder / name: "the head's" for name in wanted},
        store.folder / "trials/c/record.json": "mine",
        Path(aside, "trials/a/record.json"): "mine",
    }
    shutil.rmtree(aside)
    assert fetch(login, store) is None
