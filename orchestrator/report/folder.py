"""The report's files on disk: whether they are up to date, and replacing them."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from orchestrator.records.importance import importance_files
from orchestrator.records.results import Results
from orchestrator.records.store import StoreError
from orchestrator.report.joining import joined
from orchestrator.report.quoted import quoted_file

PAGE = "index.html"
_MANIFEST = ".manifest.json"
_ALSO_READ = ("*labels/*.npz", "versions/*/*.json")
_GENERATED = {"tables": (".md", ".csv", ".tex"), "figures": (".csv", ".pdf", ".png", ".tex")}


class ReportFolder:
    def __init__(self, results: Results) -> None:
        self.store = results.store
        self.path = results.store.folder / "report"
        self.fingerprint = _fingerprint(joined(results).whole)

    def is_current(self, figures: bool) -> bool:
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            sizes = manifest["sizes"]
            return (
                manifest["fingerprint"] == self.fingerprint
                and (manifest["figures"] or not figures)
                and all((self.path / name).stat().st_size == sizes[name] for name in sizes)
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the report. This is not the driver's lock, so a running study can be reported."""
        try:
            with FileLock(self.store.folder / "report.lock"):
                yield
        except OSError as error:
            raise StoreError(
                f"Cannot write the report in {self.path} ({error.strerror}). Every recorded trial "
                "is safe: make the folder writable, then run `lmvcat-sweep report`."
            ) from error

    def replace(self, files: Iterable[tuple[str, bytes]], figures: bool) -> None:
        # The manifest goes first and comes back last, so that a report cut short is rebuilt.
        (self.path / _MANIFEST).unlink(missing_ok=True)
        sizes = {}
        for name, content in files:
            self.store.write_file(f"report/{name}", content)
            sizes[name] = len(content)
        for folder, suffixes in _GENERATED.items():
            for path in self.path.glob(f"{folder}/*"):
                if path.suffix in suffixes and f"{folder}/{path.name}" not in sizes:
                    path.unlink()
        manifest = {"fingerprint": self.fingerprint, "figures": figures, "sizes": sizes}
        self.store.write_file(f"report/{_MANIFEST}", json.dumps(manifest).encode())


def _fingerprint(results: Results) -> str:
    """Hash all that decides the report: the study, its records, and this package's files."""
    digest = hashlib.sha256(results.plan.model_dump_json().encode())
    for trial in results.planned:
        record = results.records.get(trial.key)
        digest.update((record.model_dump_json() if record else trial.key).encode())
    if (quoted := quoted_file(results)) and quoted.is_file():
        digest.update(quoted.read_bytes())
    for path in sorted(p for pattern in _ALSO_READ for p in results.store.folder.glob(pattern)):
        digest.update(path.read_bytes())
    for content in importance_files(results).values():
        digest.update(content)
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".html", ".js", ".csv", ".bib"):
            digest.update(path.read_bytes())
    return digest.hexdigest()
