"""A laptop, a head and two workers, ready for `ray up` of the shipped cluster.yaml."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.cluster.rig import HOME, KEY, PACKAGES, USER
from tests.support import ROOT

PROJECT = "lmvcat-cluster"  # in a node's home folder
CLONE = "clone"  # in the laptop's
LOGICAL_GPUS = {"head": ["0"], "worker-1": ["0", "1"], "worker-2": ["2", "3"]}

_INSTALLATION = "setup_commands:\n  - bash ~/lmvcat-cluster/clusters/install.sh\n"
_COMMANDS = {"ray": "ray.scripts.scripts", "lmvcat-sweep": "orchestrator.cli"}


class Lab:
    def __init__(self, rig):
        self.laptop = rig.add_host("laptop")
        self.nodes = [rig.add_host(name) for name in LOGICAL_GPUS]
        self.head, self.first_worker, self.second_worker = self.nodes
        self.clone = self.laptop.home / CLONE

        self.copy_project()
        self.laptop.write("~/.bashrc", f"PATH=~/{CLONE}/.venv/bin:$PATH\ncd {CLONE}\n")
        _stand_in_for_installation(self.laptop, CLONE)
        for node in self.nodes:
            _stand_in_for_installation(node, PROJECT)
        rig.give_key_to(self.laptop)

    def copy_project(self):
        ignore = shutil.ignore_patterns("__pycache__")
        for name in ("lmvcat", "orchestrator", "clusters", "studies"):
            shutil.copytree(ROOT / name, self.clone / name, ignore=ignore, dirs_exist_ok=True)
        for name in ("cluster.yaml", "pyproject.toml", "constraints.txt", "README.md"):
            shutil.copy(ROOT / name, self.clone)
        _edit(
            self.clone / "cluster.yaml",
            {
                "YOUR_HEAD_IP": self.head.address,
                "YOUR_FIRST_WORKER_IP": self.first_worker.address,
                "YOUR_SECOND_WORKER_IP": self.second_worker.address,
                "YOUR_USER": USER,
                "YOUR_KEY_FILE": KEY,
                _INSTALLATION: "",
            },
        )
        limit = "worker-2) export CUDA_VISIBLE_DEVICES=2,3 ;;\nesac"
        _edit(self.clone / "clusters/hosts.sh", {"esac": limit})

    def open(self, node):
        """Let Ray log in to a node, and declare its logical GPUs and CPUs."""
        gpus = len(LOGICAL_GPUS[node.name])
        node.start_sshd(RAY_OVERRIDE_RESOURCES=json.dumps({"GPU": gpus, "CPU": 2 * gpus}))

    def contacts(self):
        """Every address that a Python process on any host has looked up or connected to."""
        logs = [host.root / "tmp/contacts.log" for host in (self.laptop, *self.nodes)]
        return {line for log in logs if log.exists() for line in log.read_text().splitlines()}


def _edit(path, replacements):
    text = path.read_text()
    for old, new in replacements.items():
        assert text.count(old) == 1, f"{path.name} should hold {old!r} once"
        text = text.replace(old, new)
    path.write_text(text)


def _stand_in_for_installation(host, project):
    """An environment that borrows the tests' packages, but runs the host's own copy of the code."""
    environment = host.home / project / ".venv"
    python = Path(sys.executable).resolve()
    subprocess.run([python, "-m", "venv", "--without-pip", environment], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (packages / "borrowed.pth").write_text(f"{HOME}/{project}\n{PACKAGES}\nimport contact_log\n")
    shutil.copy(Path(__file__).with_name("contact_log.py"), packages)
    for command, module in _COMMANDS.items():
        script = f"#!{HOME}/{project}/.venv/bin/python\nfrom {module} import main\nmain()\n"
        host.write(f"~/{project}/.venv/bin/{command}", script, 0o755)
    host.give_home_to_user()
