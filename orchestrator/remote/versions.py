"""Bringing the versions that a study has on this machine to the head."""

from lmvcat.errors import InputError
from orchestrator.records.inputs import note_files
from orchestrator.records.store import CODE_FOLDER, VERSIONS_FOLDER, Store
from orchestrator.records.versions import DEFINITION_FILE, RUNS_FILE, read_versions


def kept_files(store: Store) -> dict[str, bytes]:
    """Read each version's files, code and notes on inputs, by their paths in the study's folder."""
    files = note_files(store)
    for version in read_versions(store).values():
        folder, digest = (
            f"{VERSIONS_FOLDER}/{version.name}",
            version.definition.method.source_digest,
        )
        files[f"{folder}/{DEFINITION_FILE}"] = version.definition.model_dump_json(indent=1).encode()
        files[f"{folder}/{RUNS_FILE}"] = version.runs.model_dump_json().encode()
        code = store.read_code(digest).items()
        files |= {f"{CODE_FOLDER}/{digest}/{name}": source for name, source in code}
    return files


def take_versions(sent: Store, local: Store, listed: list[str]) -> None:
    """Add the sender's versions. Where both sides have used a number, the head's version stays."""
    if local.folder.exists():
        with local.lock():
            local.write_present_format()
    for name, content in note_files(sent).items():
        local.write_file(name, content)
    versions, names = read_versions(local), [name.lower() for name in listed]
    for number, version in read_versions(sent).items():
        digest = version.definition.method.source_digest
        if number not in versions:
            for name, source in sent.read_code(digest).items():
                local.write_file(f"{CODE_FOLDER}/{digest}/{name}", source)
            version.write(local)
        elif versions[number].definition != version.definition and version.name in names:
            raise InputError(
                f"{version.name} is another version on the head than here, since the study has run "
                "in both places. Fetch the head's with `report --cluster`, and see `history`."
            )
