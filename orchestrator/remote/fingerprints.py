"""Telling whether two machines have the same code."""

import hashlib
from pathlib import Path

import lmvcat
import orchestrator


def source_fingerprints() -> dict[str, str]:
    """A hash of each source file of both packages on this machine."""
    fingerprints = {}
    for package in (lmvcat, orchestrator):
        folder = Path(package.__path__[0])
        for path in sorted(folder.rglob("[!.]*.py")):
            source = path.read_bytes().replace(b"\r\n", b"\n")
            name = path.relative_to(folder.parent).as_posix()
            fingerprints[name] = hashlib.sha256(source).hexdigest()[:16]
    return fingerprints
