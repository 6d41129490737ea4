"""Each command, as it goes with --cluster. Both functions return the command's exit code."""

import json
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lmvcat.errors import InputError, LmvcatError
from orchestrator.engine.interrupts import Interrupted, Interrupts
from orchestrator.engine.machine import source_fingerprints
from orchestrator.remote.cluster_file import read_login
from orchestrator.remote.ssh import Login, head_command
from orchestrator.tracking.ports import LOOPBACK, free_port

if TYPE_CHECKING:
    from orchestrator.study.loading import Study


def run_on_cluster(study: "Study", cluster: Path, out: Path, options: Sequence[str] = ()) -> int:
    """Start the study on the head, or find it running there. Follow it, and fetch its folder."""
    remote, started = _RemoteStudy(read_login(cluster), study.name, out), False
    try:
        with Interrupts():
            remote.start(study, options)
            started = True
            code = remote.login.show(head_command("follow", name=study.name))
            if code != 2 and remote.look()["has_run"]:
                remote.fetch()
                _say(f"MLflow: {remote.command('ui')}")
            return code
    except Interrupted as interrupt:
        if started:
            _say(
                "\nThe study goes on on the head. Run the same command to follow it again, or end "
                f"it with: {remote.command('stop')}"
            )
        return interrupt.exit_code


def ask_cluster(
    verb: str, name: str, cluster: Path, out: Path, *, port: int | None = None, follow: bool = False
) -> int:
    """Do status, report, sync, stop or ui for a study on the head."""
    remote = _RemoteStudy(read_login(cluster), name, out)
    try:
        with Interrupts():
            state = remote.look()
            if not state["has_run"] and not state["running"]:
                raise InputError(
                    f"No study named '{name}' has run on the head, {remote.login.address}. Run it "
                    "with --cluster first."
                )
            if verb == "stop":
                return remote.stop()
            if not state["has_run"]:
                _say(f"Study '{name}' is starting. Try again in a moment.")
                return 1
            if verb == "report":
                return remote.report()
            if verb == "ui":
                return remote.ui(port)
            options = ["--follow"] if follow else []
            return remote.login.show(["lmvcat-sweep", verb, *options, "--", name], terminal=True)
    except Interrupted as interrupt:
        return interrupt.exit_code


class _RemoteStudy:
    def __init__(self, login: Login, name: str, out: Path) -> None:
        self.login, self._name, self._out = login, name, out

    def command(self, verb: str) -> str:
        cluster = str(self.login.cluster_file)
        return shlex.join(["lmvcat-sweep", verb, self._name, "--cluster", cluster])

    def look(self, data_files: list[str] | None = None) -> dict[str, Any]:
        return self.login.ask("look", name=self._name, data_files=data_files)

    def start(self, study: "Study", options: Sequence[str]) -> None:
        from orchestrator.records.store import Store
        from orchestrator.remote.bundle import Bundle

        state = self.look()  # before the data is read, which can take minutes
        if not state["running"]:
            self._check_head(state)
        bundle = Bundle(study, Store(self._out, self._name))
        with Store(self._out, self._name).lock():
            pass  # refuse now, not hours later, a folder that cannot take the results
        request = {"bundle": bundle.id, "options": list(options)}
        if state["running"]:
            running = state["request"]
        else:
            missing = self.look(bundle.data_files)["missing"] if bundle.data_files else []
            what = f"the study and {len(missing)} data file(s)" if missing else "the study"
            _say(f"Sending {what} to {self.login.address}.")
            with tempfile.TemporaryDirectory(prefix="lmvcat-bundle-") as folder:
                bundle.write(Path(folder), missing)
                self.login.upload(Path(folder))
            secret = json.dumps(bundle.variables)
            running = self.login.ask("start", secret=secret, name=self._name, request=request)
        if running != request:
            how = "with other settings, data or code" if running else "where it was started by hand"
            raise InputError(
                f"'{self._name}' is already running on the head, {how}. Watch it with "
                f"`{self.command('status')}`, or end it with `{self.command('stop')}`."
            )
        verb = "is already running" if state["running"] else "runs"
        _say(f"'{self._name}' {verb} on {self.login.address}. Ctrl-C leaves it running.")

    def _check_head(self, state: dict[str, Any]) -> None:
        ray_up = shlex.join(["ray", "up", str(self.login.cluster_file)])
        if not state["ray_is_up"]:
            raise InputError(f"Ray is not running on the head, {self.login.address}. Run: {ray_up}")
        # Only this machine's files count: `ray up` never deletes one from the head.
        ours = source_fingerprints()
        differing = [name for name in ours if state["code"].get(name) != ours[name]]
        if differing:
            more = f" and {len(differing) - 1} more" if differing[1:] else ""
            raise InputError(
                f"The head has other code than this machine ({differing[0]}{more}). Send yours "
                f"with `{ray_up}`, which restarts the cluster. If it was edited on the head, run "
                "`ray down` first."
            )

    def fetch(self) -> None:
        from orchestrator.records.store import Store
        from orchestrator.remote.fetching import fetch

        if aside := fetch(self.login, Store(self._out, self._name)):
            _say(f"The head's records replaced some in this folder. The earlier files: {aside}")
        if (page := self._out / self._name / "report" / "index.html").exists():
            _say(f"Report: {page}")

    def report(self) -> int:
        quietly = ["sh", "-c", 'lmvcat-sweep report -- "$0" >/dev/null', self._name]
        if (code := self.login.show(quietly)) == 0:
            self.fetch()
        return code

    def stop(self) -> int:
        if self.login.ask("stop", name=self._name):
            _say(f"Stopped '{self._name}'. Run the study again to go on.")
        else:
            _say(f"'{self._name}' is not running.")
        return 0

    def ui(self, port: int | None) -> int:
        from orchestrator.tracking.ui import experiment_link

        answer = self.login.ask("tracker", name=self._name)
        if isinstance(answer, str):
            raise InputError(
                "The head has an earlier release, whose MLflow answers anyone who can log in "
                f"there. Send this one with `ray up {self.login.cluster_file}`, which restarts the "
                "cluster and MLflow."
            )
        uri, token = answer
        server, experiment = urlsplit(uri), self.login.ask("experiment", name=self._name)
        if server.hostname not in (LOOPBACK, "localhost"):
            if port:
                _say("Warning: --port has no effect, since the tracking server has its own pages.")
            _say(experiment_link(uri, experiment))
            return 0
        port = free_port(port)
        head_port = server.port or (443 if server.scheme == "https" else 80)
        try:
            with self.login.tunnel(port, head_port) as ssh:
                base_url = server._replace(netloc=f"{LOOPBACK}:{port}").geturl()
                _say(experiment_link(base_url, experiment, token))
                _say("Press Ctrl-C to close the tunnel.")
                ssh.wait()
        except Interrupted:
            return 0
        raise LmvcatError(f"The tunnel to {self.login.address} closed. Run the command again.")


def _say(message: str) -> None:
    print(message, flush=True)
