"""Test hosts made of Linux namespaces.

Each has its own disk, processes, name and address. They share one switch, which leads nowhere
else, so `ray stop` reaches no other process and nothing reaches another machine.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

USER, USER_ID = "researcher", 2000
HOME = f"/home/{USER}"
KEY = "~/.ssh/cluster_key"
PACKAGES = "/opt/packages"  # where a host sees the packages of the environment that runs the tests
NETWORK = "10.77.0."
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_NAMESPACES = ["--net", "--pid", "--mount", "--uts", "--ipc"]
_PROGRAMS = {
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
    "rsync": "rsync",
    "uptime": "procps",
}


def why_unavailable():
    """The reason that this machine cannot make test hosts, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "test hosts need root on Linux"
    for program, package in _PROGRAMS.items():
        if not shutil.which(program, path=SYSTEM_PATH):
            return f"test hosts need `{program}`, from the package {package}"
    links = "ip link add switch type bridge && ip link add near type veth peer name far"
    probe = _system("unshare", *_NAMESPACES, "--fork", "--mount-proc", "sh", "-c", links)
    return f"namespaces cannot be made here: {probe.stderr.strip()}" if probe.returncode else None


def wait_until(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return result


def _system(*command, check=False):
    result = subprocess.run(
        list(map(str, command)), env={"PATH": SYSTEM_PATH}, capture_output=True, text=True
    )
    assert not (check and result.returncode), result.stderr
    return result


def _hold(*command):
    """Start a process that says when it is ready, and lives until its input closes."""
    process = subprocess.Popen(
        list(map(str, command)),
        env={"PATH": SYSTEM_PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        umask=0o022,
    )
    with process.stdout:
        assert process.stdout.readline() == b"ready\n", f"could not start {command}"
    return process


class Host:
    def __init__(self, name, address, root):
        self.name, self.address, self.root = name, address, root
        self.home = root / HOME.lstrip("/")  # as the tests see it
        self._boot = None
        self._started = []

    def write(self, path, text, mode=0o644):
        target = self.root / path.replace("~", HOME).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
        target.chmod(mode)

    def give_home_to_user(self):
        _system("chown", "-hR", f"{USER_ID}:{USER_ID}", self.home, check=True)

    def boot(self):
        taken = {"/usr": "/usr", sys.base_prefix: sys.base_prefix}
        taken[sysconfig.get_path("purelib")] = PACKAGES
        for folder in map(Path, ["/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"]):
            if folder.is_symlink():
                (self.root / folder.name).symlink_to(folder.readlink())
            elif folder.exists():
                taken[folder] = folder
        script = Path(__file__).with_name("boot.sh")
        mounts = [path for pair in taken.items() for path in pair]
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child"]
        self._boot = _hold(*unshare, "bash", script, self.root, self.name, *mounts)
        (self.first_process,) = psutil.Process(self._boot.pid).children()

    def _enter(self):
        return ["nsenter", "--target", str(self.first_process.pid), *_NAMESPACES]

    def as_root(self, command):
        _system(*self._enter(), "sh", "-c", command, check=True)

    def start_sshd(self, **environment):
        """Let the user log in, with these variables set."""
        settings = ["HostKey /etc/ssh/host_key", "UsePAM no", "PasswordAuthentication no"]
        settings.append("SetEnv " + " ".join(f"'{k}={v}'" for k, v in environment.items()))
        self.write("/etc/ssh/sshd_config", "\n".join(settings) + "\n")
        self.as_root(f"{shutil.which('sshd', path=SYSTEM_PATH)} -E /tmp/sshd.log")

    def start(self, command):
        """Start a shell command as the user. Nothing of the tests' environment gets in."""
        log = self.root / "tmp" / f"command-{time.time_ns()}.log"
        user = [f"--setuid={USER_ID}", f"--setgid={USER_ID}"]
        variables = {"PATH": SYSTEM_PATH, "HOME": HOME, "USER": USER, "LANG": "C.UTF-8"}
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*self._enter(), *user, "bash", "-c", f"cd && source .bashrc && {command}"],
                env=variables | {"COLUMNS": "200"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._started.append(process)
        return Command(process, log)

    def run(self, command, expect=0):
        return self.start(command).finish(expect)

    def process_names(self):
        processes = self.first_process.children(recursive=True)
        return {name for name in map(_name_of, processes) if name}

    def cut_power(self):
        """The link goes first, so that no other host is told."""
        self.as_root("ip link set eth0 down")
        self.shut_down()

    def shut_down(self):
        if self._boot:
            self._boot.stdin.close()
            for process in [*self._started, self._boot]:
                process.wait(120)
            self._boot = None


def _name_of(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


class Command:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_until(self, condition, what):
        """As `wait_until`, but fail at once if this command ends first."""

        def check():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"ended before {what}:\n{self.output}"
            return result

        return wait_until(check, what)

    def signal(self, number):
        """Signal the command and its children, as a terminal does."""
        for process in psutil.Process(self.process.pid).children(recursive=True):
            process.send_signal(number)

    def finish(self, expect=0):
        try:
            code = self.process.wait(900)
        except subprocess.TimeoutExpired:
            code = "no end"
        assert code == expect, f"expected exit code {expect}, got {code}:\n{self.output[-6000:]}"
        return self.output


class Rig:
    """Hosts on one switch. The user's key opens every host that runs sshd."""

    def __init__(self, folder):
        self.folder = folder
        self.hosts = []
        for key in ("user_key", "host_key"):
            _system("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key, check=True)
        bridge = "ip link add switch type bridge && ip link set switch up"
        self._switch = _hold("unshare", "--net", "sh", "-c", f"{bridge} && echo ready && cat")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            host.shut_down()
        self._switch.stdin.close()
        self._switch.wait(120)

    def add_host(self, name):
        number = len(self.hosts) + 10
        host = Host(name, f"{NETWORK}{number}", self.folder / name)
        self.hosts.append(host)
        self._install_system(host)
        host.boot()
        cable = (
            f"ip link add port{number} type veth peer name eth0 netns {host.first_process.pid} && "
            f"ip link set port{number} master switch up"
        )
        _system("nsenter", "--target", self._switch.pid, "--net", "sh", "-c", cable, check=True)
        host.as_root(f"ip address add {host.address}/24 dev eth0 && ip link set eth0 up")
        return host

    def _install_system(self, host):
        accounts = [
            "root:*:0:0::/root:/bin/bash",
            "sshd:*:100:65534::/run/sshd:/usr/sbin/nologin",
            f"{USER}:*:{USER_ID}:{USER_ID}::{HOME}:/bin/bash",
        ]
        host.write("/etc/passwd", "\n".join(accounts) + "\n")
        host.write("/etc/group", f"root:*:0:\ntty:*:5:\n{USER}:*:{USER_ID}:\n")
        # As Debian writes it: a host's own name does not lead to its real address.
        host.write("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {host.name}\n")
        host.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        host.write("/etc/ssh/host_key", (self.folder / "host_key").read_text(), 0o600)
        host.write("~/.ssh/authorized_keys", (self.folder / "user_key.pub").read_text(), 0o600)
        host.write("~/.bashrc", "")
        if Path("/etc/ld.so.cache").exists():
            shutil.copy("/etc/ld.so.cache", host.root / "etc")
        (host.root / "run/sshd").mkdir(parents=True)
        (host.root / "tmp").mkdir()
        (host.root / "tmp").chmod(0o1777)
        host.give_home_to_user()

    def give_key_to(self, host):
        host.write(KEY, (self.folder / "user_key").read_text(), 0o600)
        host.give_home_to_user()
