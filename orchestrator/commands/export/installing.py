"""What pip needs to install an exported study: a wheel of this package, and pinned requirements."""

import base64
import hashlib
import io
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import lmvcat
import orchestrator
from lmvcat.methods.estimator.libraries import package_of, versions_of
from orchestrator.records.results import Results
from orchestrator.study.code.sources import OURS, imports
from orchestrator.study.source_text import shipped_studies

_WHEEL = b"Wheel-Version: 1.0\nGenerator: lmvcat\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_OPTIONAL_READERS = {".h5ad": ["anndata"], ".h5mu": ["anndata", "mudata"]}


def wheel() -> tuple[str, bytes]:
    """Pack the code that runs, since an index may hold another's package of our name."""
    installed, files = metadata.distribution("lmvcat"), {}
    for package in (lmvcat, orchestrator):
        folder = Path(str(package.__file__)).parent
        for path in sorted(folder.rglob("[!.]*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[path.relative_to(folder.parent).as_posix()] = path.read_bytes()
    for path in shipped_studies().values():
        files[f"orchestrator/studies/{path.name}"] = path.read_bytes()
    stem = f"lmvcat-{installed.version}"
    headers = str(installed.read_text("METADATA")).partition("\n\n")[0]
    files[f"{stem}.dist-info/METADATA"] = f"{headers}\n".encode()
    files[f"{stem}.dist-info/entry_points.txt"] = str(
        installed.read_text("entry_points.txt")
    ).encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    lines = [f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in files.items()]
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    return f"{stem}-py3-none-any.whl", zipped(files)


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Pack files with no dates or owners."""
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            member = ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, ZIP_DEFLATED)
    return buffer.getvalue()


def requirements(results: Results, modules: Mapping[str, bytes], wheel_name: str) -> str:
    """Pin what the trials recorded, and our other libraries and the user's as installed."""
    recorded: dict[str, dict[str, None]] = {}
    for _, record in results.recorded:
        for name, version in record.versions.items():
            recorded.setdefault(canonicalize_name(name), {})[version] = None
    used = {name: [version] for name, version in _installed_libraries(results, modules).items()}
    used |= {name: list(versions) for name, versions in recorded.items()}
    facts = results.plan.provenance.items()
    lines = [f"# {name}: {value}" for name, value in facts if name != "host"]
    lines.append(f"./{wheel_name}")
    for name in sorted(used.keys() - {"python", "lmvcat"}):
        first, *others = used[name]
        remark = f"  # some trials had {', '.join(others)}" if others else ""
        lines.append(f"{name}=={first.partition('+')[0]}{remark}")  # only its own index has +cpu
    return "\n".join(lines) + "\n"


def _installed_libraries(results: Results, modules: Mapping[str, bytes]) -> dict[str, str]:
    ours = map(Requirement, metadata.requires("lmvcat") or ())
    versions = {need.name: metadata.version(need.name) for need in ours if need.marker is None}
    packages = {package_of(module) for name in modules for module in imports(name, modules[name])}
    for entry in results.plan.datasets:
        packages.update(_OPTIONAL_READERS.get(Path(entry.source).suffix, ()))
    packages -= {*OURS, *sys.stdlib_module_names, *(Path(name).parts[0] for name in modules)}
    versions |= versions_of(packages - {name.removesuffix(".py") for name in modules})
    return {canonicalize_name(name): version for name, version in versions.items()}


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
