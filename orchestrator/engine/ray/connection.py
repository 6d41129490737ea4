"""Joining a Ray cluster, or starting a private one that stays on loopback."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from lmvcat.errors import InputError, LmvcatError
from orchestrator.records.store import collector_paused

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would abort on SIGTERM
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the old output can be switched off; the new cannot
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is our checkpoint
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the real limit
}
_PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects loopback, on Linux too
    "RAY_ENABLE_MAC_LARGE_OBJECT_STORE": "1",
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_enable_metrics_collection": "0",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "10",
}
_FOLDER_PREFIX = "lmvcat-ray-"
_FOLDER_NOTE = "ray-folder.txt"
_MODEL_ROOM = 2**30  # object store space for results on their way back


@dataclass(frozen=True)
class Connection:
    private: bool  # we started this Ray
    owned: bool  # we connected, so leaving frees all that we reserved


def is_connected() -> bool:
    """Say whether the calling program has started or joined a Ray. Does not import Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def find_cluster(address: str | None) -> str | None:
    """Return the cluster to join, or None to start a private Ray. Does not import Ray."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    if address in (None, "", "auto"):
        found = _cluster_on_this_machine()
        if address == "auto" and found is None:
            raise InputError("No Ray cluster runs on this machine. Start one, or drop the address.")
        return found
    assert address
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal():
        raise InputError(
            f"'{address}' is not a Ray head's HOST:PORT. Run this on a node of the cluster with "
            "an address such as head:6379, or from elsewhere with --cluster."
        )
    if not _answers(address):
        raise InputError(
            f"Nothing answers at the Ray address {address}. Check it with `ray status`, or use "
            "--address local to run on this machine."
        )
    if not _is_a_node():
        raise InputError(
            f"This machine is not a node of the cluster at {address}, and a study needs to run on "
            "one. Log in to a node, or give the `ray up` file with --cluster."
        )
    return address


def _is_a_node() -> bool:
    """Say whether Ray runs on this machine. If not, joining fails after a minute, with no cause."""
    names = (process.info["name"] for process in psutil.process_iter(["name"]))
    return _cluster_on_this_machine() is not None or not {"raylet", "raylet.exe"}.isdisjoint(names)


def _cluster_on_this_machine() -> str | None:
    temporary = os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.getenv("TMPDIR"))
    try:
        address = Path(temporary or "/tmp", "ray", "ray_current_cluster").read_text().strip()
    except OSError:
        return None
    return address if _answers(address) else None  # the file outlives a killed cluster


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


@contextlib.contextmanager
def connect(cluster: str | None, study_folder: Path, data_bytes: int) -> Iterator[Connection]:
    with contextlib.ExitStack() as stack:
        settings = _SETTINGS | ({} if cluster else _PRIVATE_SETTINGS | _token_setting())
        was_imported = "ray" in sys.modules
        stack.enter_context(mock.patch.dict(os.environ, settings))
        import joblib
        import ray

        if is_connected():
            yield Connection(private=False, owned=False)
            return
        if cluster:
            arguments: dict[str, Any] = {"address": cluster}
        else:
            folder = stack.enter_context(_private_folder(study_folder))
            arguments = {
                "address": "local",
                "include_dashboard": False,
                "num_cpus": joblib.cpu_count(),  # Ray's own count ignores taskset and Slurm
                "num_gpus": 0 if sys.platform == "darwin" else None,  # Apple's is no CUDA GPU
                "object_store_memory": min(
                    2 * data_bytes + _MODEL_ROOM, psutil.virtual_memory().total // 2
                ),
                "_temp_dir": str(folder),
            }
        stack.callback(_shut_down)
        with (
            _keeping_our_sigterm_handler(),
            contextlib.nullcontext() if cluster else _lean_start(was_imported),
        ):
            try:
                ray.init(**arguments)
            except Exception as error:
                action = f"join the Ray cluster at {cluster}" if cluster else "start Ray"
                raise LmvcatError(
                    f"Could not {action}: {error} Nothing is lost; {study_folder / 'ray.log'} has "
                    "Ray's output."
                ) from error
        yield Connection(private=not cluster, owned=True)


@cache
def _token_setting() -> dict[str, str]:
    """Give Ray a token, or it would write one into the home folder, which may be read-only.

    It is the same for the life of the process, since Ray reads it only once.
    """
    is_set = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()
    if is_set or os.path.exists(os.path.expanduser("~/.ray/auth_token")):
        return {}
    return {"RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextlib.contextmanager
def _keeping_our_sigterm_handler() -> Iterator[None]:
    """Put our SIGTERM handler back after `ray.init`, which sets one that exits at once."""
    ours = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit:
        if callable(ours):
            ours(signal.SIGTERM, None)
        raise LmvcatError("Ray was stopped as it started.") from None
    finally:
        if ours is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)


@collector_paused()
def _shut_down() -> None:
    """Leave Ray. It ends the process if a garbage collection frees one of its objects meanwhile."""
    import ray

    ray.shutdown()


@contextlib.contextmanager
def _lean_start(was_imported: bool) -> Iterator[None]:
    """Change what `ray.init` has no setting for. Ray's version is pinned for these internals."""
    from ray._private.parameter import RayParams

    from orchestrator.engine.ray.start_node import passing_on

    # Left to pick their own ports, the agents get 15 s to start, or the node dies.
    names = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {f"{name}_port": s.getsockname()[1] for name, s in zip(names, sockets, strict=True)}

    ours: dict[str, Any] = ports | {"no_monitor": True}  # one machine needs no autoscaler
    # Ray reads its variable for this on import, which a calling program may have done already.
    loopback = mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    with (
        mock.patch("ray._private.parameter.RayParams", lambda **given: RayParams(**given | ours)),
        passing_on(ports["dashboard_agent_listen_port"]),
        _outliving_sigterm("start_gcs_server"),
        _outliving_sigterm("start_raylet"),
        loopback if was_imported else contextlib.nullcontext(),
        # Even with no dashboard and no usage statistics, Ray starts a process whose only job is
        # to ask cloud metadata addresses where it is.
        mock.patch("ray._private.node.Node.start_api_server"),
        # One machine needs only the minimal agent.
        mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield


def _outliving_sigterm(starter: str) -> contextlib.AbstractContextManager[Any]:
    """Start one of Ray's servers so that a scheduler's SIGTERM to all processes does not end it.

    Ray ends a driver that has lost a server, before that driver can stop cleanly.
    """
    from ray._private import services

    plain_start = getattr(services, starter)

    def start(*arguments: Any, **options: Any) -> Any:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # which a child inherits
        try:
            server = plain_start(*arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        server.process.terminate = server.process.kill  # for `ray.shutdown`
        return server

    return mock.patch.object(services, starter, start if os.name == "posix" else plain_start)


@contextlib.contextmanager
def _private_folder(study_folder: Path) -> Iterator[Path]:
    # Ray's sockets lie in here, and a socket's path may have only about 100 characters.
    is_short = len(tempfile.gettempdir()) <= 18 or os.name != "posix"
    parent = os.environ.get("RAY_TMPDIR") or (None if is_short else "/tmp")
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent))
    with contextlib.suppress(OSError):
        (study_folder / _FOLDER_NOTE).write_text(str(folder))
    try:
        yield folder
    finally:
        _clear(folder)
        (study_folder / _FOLDER_NOTE).unlink(missing_ok=True)


def clear_leftovers(study_folder: Path) -> None:
    """End what a killed driver's private Ray left behind. Call it with the study's lock held."""
    note = study_folder / _FOLDER_NOTE
    with contextlib.suppress(OSError, ValueError):
        folder = Path(note.read_text())
        # A copy of a running study's folder has the note too; that Ray still has its driver.
        if folder.name.startswith(_FOLDER_PREFIX) and not _has_driver(folder):
            _clear(folder)
        note.unlink()


def _has_driver(folder: Path) -> bool:
    # Ray ends a session's name with the id of the process that started it.
    ids = [session.name.rpartition("_")[2] for session in folder.glob("session_2*")]
    for pid in (int(text) for text in ids if text.isdecimal()):
        with contextlib.suppress(psutil.Error):
            if _writes_into(psutil.Process(pid), folder):
                return True
    return False


def _clear(folder: Path) -> None:
    """Remove a private Ray's folder, and kill the processes that still have its logs open."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline())
            is_ray = command.startswith("ray::") or (
                f"{os.sep}ray{os.sep}" in command and "--" in command
            )
            ours = is_ray and (f"={folder}" in command or _writes_into(process, folder))
            if ours and process.pid != os.getpid():
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def _writes_into(process: psutil.Process, folder: Path) -> bool:
    inside = folder.resolve()
    return any(
        getattr(file, "mode", "w") != "r" and Path(file.path).is_relative_to(inside)
        for file in process.open_files()
    )
