"""The files that all trials under one digest have read. They must agree on each file's content."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.records.inputs import FilesRead, read_notes, studies_with_notes, write_note
from orchestrator.records.store import Store
from orchestrator.study.code.reads import CHANGING, WRITTEN, Reads, changed_files, shown


class Ledger:
    def __init__(self, store: Store, code_digest: str, home: Path | None) -> None:
        self._store, self._digest, self._home = store, code_digest, home
        self.reads: Reads = {}
        self.may_write = False
        self._last: tuple[Reads, str] = {}, ""
        for study in studies_with_notes(store):
            for _, note in read_notes(study, FilesRead, code_digest):
                self._add(note.reads)

    def changed(self) -> Reads:
        """Return the files that now hold something else, each with its present digest."""
        return changed_files(self.reads, self._home)

    def keep(self) -> None:
        """Store what other studies noted too, since their trials may be copied to this one."""
        self.may_write = True
        if self.reads:
            write_note(self._store, self._digest, FilesRead(reads=dict(sorted(self.reads.items()))))

    def conflict(self, reads: Mapping[str, str], *, is_remote: bool = False) -> str | None:
        """Name a file whose content differs from what earlier trials read, or from the driver's."""
        inputs = {n: d for n, d in reads.items() if WRITTEN not in (d, self.reads.get(n))}
        found = [n for n, d in inputs.items() if d == CHANGING or self.reads.get(n, d) != d]
        if is_remote:
            unknown = {name: digest for name, digest in inputs.items() if name not in self.reads}
            found += changed_files(unknown, self._home)
        return shown(found[0]) if found else None

    def note(self, reads: Reads) -> str | None:
        """Add a trial's reads, and return the id of the note that holds them."""
        if reads and reads != self._last[0] and self.may_write:
            note = FilesRead(reads=dict(sorted(reads.items())))
            self._last = reads, write_note(self._store, self._digest, note)
            self._add(reads)
        return self._last[1] if reads else None

    def _add(self, reads: Mapping[str, str]) -> None:
        for name, digest in reads.items():
            if digest == WRITTEN or name not in self.reads:
                self.reads[name] = digest
            elif self.reads[name] not in (digest, WRITTEN):  # two drivers ran beside an edit
                self.reads[name] = CHANGING
