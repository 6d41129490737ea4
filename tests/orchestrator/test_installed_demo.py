"""The demo as a new user meets it: from a wheel, in an empty folder, with a bare environment."""

import ipaddress
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lmvcat
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from tests.support import ROOT

pytestmark = pytest.mark.slow

# A routable address and a default route tempt Ray to use them. The link leads nowhere.
NETWORK = (
    "ip link set lo up && ip link add lan type veth peer name nowhere && "
    "ip address add 192.0.2.2/24 dev lan && ip link set lan up && ip route add default dev lan"
)


def can_trace():
    if not (shutil.which("strace") and shutil.which("unshare")):
        return False
    return (
        subprocess.run(["unshare", "--net", "sh", "-c", NETWORK], capture_output=True).returncode
        == 0
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    python = folder / "venv" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*install, *folder.glob("*.whl")], check=True, capture_output=True)
    # The libraries are borrowed. The checkout is not, since their own .pth files are not read.
    packages = next((folder / "venv").glob("lib/*/site-packages"))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    for name in ("home", "empty"):
        (folder / name).mkdir()
    command = [python.with_name("lmvcat-sweep"), "demo"]
    if can_trace():
        calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
        trace = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", folder / "trace"]
        command = [
            "unshare",
            "--net",
            "sh",
            "-c",
            f'{NETWORK} && exec "$@"',
            "sh",
            *trace,
            *command,
        ]
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(folder / "home")}
    done = subprocess.run(
        command, cwd=folder / "empty", env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (folder / "output").write_text(done.stdout + done.stderr)
    return folder


def test_lmvcat_clearly_beats_prior(demo):
    summary = pd.read_csv(demo / "empty/runs/demo/report/summary.csv")
    ap = summary.set_index(["method", "variant"])["ap.mean"]
    assert ap["lmvcat", "full"] > ap["prior", "full"] + 0.2
    assert list(summary["n"]) == [3] * 5


def test_the_terminal_shows_the_table_and_none_of_rays_output(demo):
    output = (demo / "output").read_text()
    assert re.search(r"lmvcat +full +3 +0\.\d{3} \(0\.\d{3}\)", output)
    assert "lmvcat-sweep ui demo" in output
    assert not re.search("INFO|WARN|Warning|pid=", output)
    assert [path.name for path in (demo / "empty").iterdir()] == ["runs"]


def test_fault_15_scores_and_weights_come_from_the_epoch_kept(demo):
    store = Store(demo / "empty/runs", "demo")
    results = Results.load(store)
    for _, record in results.recorded:
        if record.method == "lmvcat" and record.status == "complete":
            epoch, best = max(store.read_curves(record.key)["ap"], key=lambda point: point[1])
            assert (record.diagnostics["epoch_kept"], record.validation["ap"]) == (epoch, best)

    key = results.finals[0].keys[0]
    fold = lmvcat.make_fold(lmvcat.load_dataset("digit_scenes"), 0.5, 0.5, 0.7, index=0, seed=0)
    scores = lmvcat.load_model(store.trial_folder(key) / "model").predict_scores(fold.test)
    with np.load(store.trial_folder(key) / "predictions.npz") as recorded:
        np.testing.assert_allclose(scores, recorded["scores"], atol=1e-5)
        assert lmvcat.evaluate(recorded["scores"], fold.test.labels) == results.records[key].test


def test_fault_18_no_address_but_loopback_is_named(demo):
    trace = Path(demo, "trace")
    if not trace.exists():
        pytest.skip("needs root, strace and iproute2")
    named = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in named}
    assert addresses
    assert {address for address in addresses if not address.is_loopback} == set()
    assert "htons(53)" not in trace.read_text()
