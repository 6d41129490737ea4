"""Commands, files and a tunnel between this machine and the head."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError, LmvcatError
from orchestrator.remote.layout import ROOT

_SSH_FAILED = 255
_NOT_INSTALLED = 254
_FILES_VANISHED = 24  # rsync's code when a running driver renames a file under it

_OPTIONS = {
    "BatchMode": "yes",
    "ConnectTimeout": "15",
    "ExitOnForwardFailure": "yes",
    "LogLevel": "ERROR",
    "ServerAliveInterval": "15",
    "StrictHostKeyChecking": "accept-new",
}
_ENTER = (
    f"cd ~/{ROOT} 2>/dev/null && test -x .venv/bin/lmvcat-sweep || exit {_NOT_INSTALLED}; "
    "source clusters/environment.sh; "
)


@dataclass(frozen=True)
class Login:
    """The account on the head. Paths on the head are relative to the project's folder there."""

    address: str
    user: str
    key: Path | None
    proxy: str | None
    cluster_file: Path

    def __post_init__(self) -> None:
        for program in ("ssh", "rsync"):
            if not shutil.which(program):
                raise InputError(f"--cluster needs the program `{program}`. Install it here.")

    def ask(self, verb: str, *, secret: str = "", **arguments: Any) -> Any:
        """Call the function `verb` of the module `head` on the head, and return its answer.

        `secret` is its standard input, since a command line is logged and shown to other users.
        """
        answer = subprocess.run(
            self._on_head(head_command(verb, **arguments)),
            input=secret,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if answer.returncode:
            raise self._explain(answer.returncode, answer.stderr.strip())
        return json.loads(answer.stdout.splitlines()[-1])

    def show(self, command: Sequence[str], *, terminal: bool = False) -> int:
        """Run a command with its output shown here, and return its exit code."""
        terminal = terminal and sys.stdin.isatty() and sys.stdout.isatty()
        sys.stdout.flush()
        code = subprocess.call(
            self._on_head(command, "-t" if terminal else "-T"),
            stdin=None if terminal else subprocess.DEVNULL,
        )
        if code == _SSH_FAILED:
            raise self._lost("ssh ended")
        return code

    def upload(self, folder: Path) -> None:
        """Add the content of `folder` to the project's folder."""
        self._rsync(Path(), "--links", f"{folder.absolute()}/", self._rsync_folder)

    def download(self, source: Path, folder: Path, *options: str) -> None:
        self._rsync(source, *options, self._rsync_folder, f"{folder.absolute()}/")

    @contextmanager
    def tunnel(self, port: int, head_port: int) -> Iterator["subprocess.Popen[bytes]"]:
        """Join a port on this machine's loopback to one on the head's, while ssh runs."""
        forward = f"127.0.0.1:{port}:127.0.0.1:{head_port}"
        # `cat` ends with its input, so the tunnel closes even if this process is killed.
        command = [*self._ssh(), "-T", "-L", forward, "--", self.address, "echo open; cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
            try:
                if b"open\n" not in (ssh.stdout or ()):
                    raise self._lost("the tunnel did not open")
                yield ssh
            finally:
                ssh.terminate()

    @property
    def _rsync_folder(self) -> str:
        return f"[{self.address}]:./" if ":" in self.address else f"{self.address}:./"

    def _ssh(self) -> list[str]:
        command = ["ssh", "-l", self.user, *(f"-o{k}={v}" for k, v in _OPTIONS.items())]
        if self.key:
            command += ["-i", str(self.key), "-oIdentitiesOnly=yes"]
        if self.proxy:
            command.append(f"-oProxyCommand={self.proxy}")
        return command

    def _on_head(self, command: Sequence[str], *options: str) -> list[str]:
        script = shlex.join(["bash", "-c", _ENTER + 'exec "$@"', "bash", *command])
        return [*self._ssh(), *options, "--", self.address, script]

    def _rsync(self, head_folder: Path, *arguments: str) -> None:
        # Versions of rsync differ in how they quote a remote path, so the name goes through `cd`.
        enter = f"cd ~/{shlex.quote((ROOT / head_folder).as_posix())} && rsync"
        options = ["--recursive", "--times", "--rsh", shlex.join(self._ssh())]
        copy = subprocess.run(
            ["rsync", *options, "--rsync-path", enter, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if copy.returncode not in (0, _FILES_VANISHED):
            reason = copy.stderr.strip().partition("\n")[0]
            raise LmvcatError(
                f"Copying to or from the head, {self.address}, failed ({reason}). Check the "
                "connection and the free space at both ends, then run the same command again."
            )

    def _explain(self, code: int, complaint: str) -> LmvcatError:
        file, last_line = self.cluster_file, complaint.rpartition("\n")[2]
        if code == _SSH_FAILED:
            if "Host key" in complaint:
                fix = f"If that machine was reinstalled, run: ssh-keygen -R {self.address}"
            elif "Permission denied" in complaint:
                fix = f"Check auth in {file}, and give the head that key with ssh-copy-id."
            else:
                fix = f"Check the head's address in {file}, and that you can reach its network."
            return InputError(f"Cannot log in to {self.user}@{self.address}: {last_line}\n{fix}")
        if code == _NOT_INSTALLED:
            return InputError(f"The head, {self.address}, is not set up yet. Run: ray up {file}")
        if code == 2:
            return InputError(f"On the head, {self.address}: {complaint}")
        return LmvcatError(
            f"A command failed on the head, {self.address}. `ray up {file}` sets it up again.\n"
            + complaint
        )

    def _lost(self, reason: str) -> LmvcatError:
        return LmvcatError(
            f"Lost the connection to the head, {self.address} ({reason}). What runs there goes "
            "on: run the same command again."
        )


def head_command(verb: str, **arguments: Any) -> list[str]:
    return ["python", "-m", "orchestrator.remote.head", verb, json.dumps(arguments)]
