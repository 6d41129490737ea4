"""What the other studies under the same --out have recorded. Their folders are only read.

Any of them may be running, damaged, of a newer format or half deleted. It then has less to give.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lmvcat.errors import InputError
from orchestrator.records.formats import Candidate, Record
from orchestrator.records.store import MODEL_FOLDER, PREDICTIONS_FILE, Store


@dataclass(frozen=True)
class SharedTrial:
    record: Record  # it lists only the files that are wanted
    folder: Path

    def read_files(self) -> dict[str, bytes] | None:
        """Read the content itself: with links, an edit in one study would reach the other."""
        with suppress(OSError):
            files = {name: (self.folder / name).read_bytes() for name in self.record.files}
            if self.record.files == {name: len(content) for name, content in files.items()}:
                return files
        return None


class OtherStudies:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.lacking_models: set[str] = set()  # keys that were found, but with no model to take

    def trials(self, key: str, model_of: str | None, *, now: bool = False) -> Iterator[SharedTrial]:
        """Yield the usable copies of a trial. `model_of` asks for a model with that names digest.

        The folders are listed once. With `now`, what has been recorded since is found too.
        """
        for name in self._names() if now else _holders(self._trials, key):
            other, record = Store(self._store.out, name), None
            with suppress(OSError, InputError):
                record = other.read_record(key)
            if record is None or record.status == "failed":
                continue
            if record.shared_from == self._store.name:  # this study had it, and the user deleted it
                continue
            is_tested = (record.stage, record.status) == ("final", "complete")
            if is_tested and PREDICTIONS_FILE not in record.files:
                continue
            if model_of is None:
                files = record.files.items()
                record.files = {f: n for f, n in files if not f.startswith(f"{MODEL_FOLDER}/")}
            elif is_tested and _lacks_model(record, model_of):
                self.lacking_models.add(key)
                continue
            record.shared_from = record.shared_from or name
            yield SharedTrial(record, other.trial_folder(key))

    def candidates(self, search_id: str) -> Iterator[dict[int, Candidate]]:
        """Yield each study's candidates for this search."""
        for name in _holders(self._searches, search_id):
            with suppress(OSError, InputError):
                yield Store(self._store.out, name).read_candidates(search_id)

    @cached_property
    def _trials(self) -> dict[str, set[str]]:
        return self._entries("trials")

    @cached_property
    def _searches(self) -> dict[str, set[str]]:
        return self._entries("searches")

    def _entries(self, folder: str) -> dict[str, set[str]]:
        return {name: set(_listing(self._store.out / name / folder)) for name in self._names()}

    def _names(self) -> list[str]:
        return sorted(name for name in _listing(self._store.out) if name != self._store.name)


def _holders(entries: dict[str, set[str]], entry: str) -> list[str]:
    return [name for name, in_study in entries.items() if entry in in_study]


def _lacks_model(record: Record, names_digest: str) -> bool:
    if record.error:  # it says that the model cannot be saved, so training again would not help
        return False
    return not record.has_model or record.names_digest not in (None, names_digest)


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # with no Path made for each of what may be 100,000 entries
    except OSError:
        return []
