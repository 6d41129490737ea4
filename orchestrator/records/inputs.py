"""What is known of each digest of users' code: the files that it read, and what equals it.

Each note is a file of its own under inputs/<digest>/, named by its content, so notes only add up.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from lmvcat.errors import InputError
from orchestrator.records.digests import digest
from orchestrator.records.formats import Params, Stored
from orchestrator.records.store import INPUTS_FOLDER, Store


class FilesRead(Stored):
    """All that the code had read when a trial ended. That trial's record names this note."""

    reads: dict[str, str]  # a file's name -> the digest of its content


class MetricCode(Stored):
    """Code for which a user's metric has had this digest."""

    function: str
    copy_digest: str
    fingerprint: str | None  # of the imported function and all that it reaches, in one Python


class SameAs(Stored):
    """This code was checked to compute what a version did, so that version's records serve it."""

    method: str
    version: int
    source_digest: str  # the version's
    new_params: Params  # those that the version lacked, at the values that were checked
    owners: dict[str, str]  # for each of them, the code that first gave it a meaning
    checked: list[str]  # each variant, data set and condition
    carried_over: list[str]  # the keys of the version's records
    time: datetime


Note = TypeVar("Note", FilesRead, MetricCode, SameAs)


def write_note(store: Store, code_digest: str, note: Stored) -> str:
    """Store a note, and return its id."""
    content = note.model_dump_json(indent=1)
    name = f"{type(note).__name__}-{digest(content)}"
    store.write_file(f"{INPUTS_FOLDER}/{code_digest}/{name}.json", content.encode())
    return name


def read_notes(
    store: Store, kind: type[Note], code_digest: str = "*"
) -> Iterator[tuple[str, Note]]:
    """Yield each note of this kind, with the digest that it is about."""
    for name in store.files.glob(f"{INPUTS_FOLDER}/{code_digest}/{kind.__name__}-*.json"):
        with suppress(InputError):  # another study may be of a newer format
            if note := store.read_file(kind, name):
                yield name.split("/")[1], note


def latest_same_as(store: Store, code_digest: str, method: str) -> SameAs | None:
    notes = (note for _, note in read_notes(store, SameAs, code_digest) if note.method == method)
    return max(notes, key=lambda note: note.time, default=None)


def studies_with_notes(store: Store) -> list[Store]:
    """Return this study, and then the others under the same --out that have notes."""
    names = {path.parent.name for path in store.out.glob(f"*/{INPUTS_FOLDER}")} - {store.name}
    return [store, *(Store(store.out, name) for name in sorted(names))]


def note_files(store: Store) -> dict[str, bytes]:
    names = store.files.glob(f"{INPUTS_FOLDER}/*/[!.]*.json")
    return {name: (store.folder / name).read_bytes() for name in names}
