"""Reading a cluster file: how to reach its head."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError
from lmvcat.yaml_text import Document, YamlError
from orchestrator.remote.layout import ROOT
from orchestrator.remote.ssh import Login

PLACEHOLDER = "YOUR_"


def read_login(path: Path) -> Login:
    config = _read(path)
    provider, auth = _section(config, "provider", path), _section(config, "auth", path)
    if left := sorted({text for text in _texts(config) if text.startswith(PLACEHOLDER)}):
        raise InputError(f"{path} still holds {', '.join(left)}. Fill in your own values.")
    if not any(str(mount).startswith(f"~/{ROOT}/") for mount in config.get("file_mounts") or ()):
        raise InputError(
            f"{path} does not put the project in ~/{ROOT}. Start from the project's cluster.yaml, "
            "or log in to that cluster and use --address."
        )
    if config.get("docker"):
        raise InputError(
            f"{path} runs Ray in Docker, where --cluster cannot reach it. Remove the docker "
            "section, or use `ray attach` and type the study there."
        )
    user = _text(auth, "auth", "ssh_user", path)
    key = _key_file(auth, path)
    proxy = auth.get("ssh_proxy_command")
    return Login(_head_address(provider, path), user, key, proxy, path)


def _read(path: Path) -> dict[str, Any]:
    try:
        config = Document(path.read_text("utf-8", "replace"), last_key_wins=True).value
    except OSError as error:
        raise InputError(
            f"Cannot read the cluster file {path} ({error.strerror}). Name the file that you gave "
            "to `ray up`."
        ) from None
    except YamlError as error:
        raise InputError(f"{path}, {error}") from None
    return config if isinstance(config, dict) else {}


def _section(config: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    if not isinstance(config.get(name), dict):
        raise InputError(
            f"{path} is not a cluster file: it has no `{name}` section. Name the file that you "
            "gave to `ray up`."
        )
    return config[name]


def _text(section: dict[str, Any], section_name: str, key: str, path: Path) -> str:
    value = section.get(key)
    if not isinstance(value, str) or not value:
        raise InputError(f"{path} needs one value for {section_name}.{key}. Fill it in.")
    return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _key_file(auth: dict[str, Any], path: Path) -> Path | None:
    if "ssh_private_key" not in auth:
        return None
    key = Path(_text(auth, "auth", "ssh_private_key", path)).expanduser().absolute()
    if not key.is_file():
        raise InputError(f"There is no key file {key}. Fix auth.ssh_private_key in {path}.")
    return key


def _head_address(provider: dict[str, Any], path: Path) -> str:
    if provider.get("type") != "local" or "coordinator_address" in provider:
        return _ask_ray_for_head(path)
    # Read from the file, because Ray knows a local head only on the machine that ran `ray up`.
    head = _text(provider, "provider", "head_ip", path)
    if head in _texts(provider.get("worker_ips")):
        raise InputError(
            f"{path} lists the head, {head}, under worker_ips too. Remove it there: the head's "
            "GPUs are used anyway."
        )
    return str(provider.get("external_head_ip") or head)


def _ask_ray_for_head(path: Path) -> str:
    ray = shutil.which("ray", path=Path(sys.executable).parent) or "ray"
    answer = subprocess.run(
        [ray, "get-head-ip", path.absolute()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if answer.returncode or not answer.stdout.strip():
        reason = (answer.stderr.strip() or answer.stdout.strip()).rpartition("\n")[2]
        raise InputError(f"Ray found no head for {path} ({reason}). Start one: ray up {path}")
    return answer.stdout.split()[-1]
