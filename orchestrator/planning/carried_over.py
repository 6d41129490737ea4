"""The records that `--same-as` checks, and those that it has not."""

from collections.abc import Iterator

from lmvcat.errors import InputError
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import Record
from orchestrator.records.results import Results, Trial

_PREFERRED = ("final", "sensitivity", "search")


def recorded_places(results: Results, method: str) -> dict[str, tuple[Trial, Record]]:
    """Choose a complete trial for each variant, data set and condition of a method."""
    places: dict[str, tuple[Trial, Record]] = {}
    for trial, record in sorted(_trained(results, method), key=_preference):
        places.setdefault(_place(trial), (trial, record))
    return places


def require_checked(results: Results, keys: Keys) -> None:
    """Refuse a version's records of a variant that the study did not have when it was checked."""
    for label, spec in keys.specs.items():
        if not (note := spec.code.same_as):
            continue
        for trial, record in _trained(results, label):
            if record.started < note.time and _place(trial) not in note.checked:
                raise InputError(
                    f"The present code was checked against v{note.version}, but not on "
                    f"{_place(trial)}, which has records of that version. Add --same-as "
                    f"v{note.version} to check those too."
                )


def _trained(results: Results, method: str) -> Iterator[tuple[Trial, Record]]:
    for trial, record in results.recorded:
        if trial.group.method == method and record.status == "complete" and not trial.repeat:
            yield trial, record


def _preference(recorded: tuple[Trial, Record]) -> tuple[int, int]:
    return _PREFERRED.index(recorded[0].stage), recorded[0].fold


def _place(trial: Trial) -> str:
    group = trial.group
    return f"{group.variant} on {group.dataset} at {group.condition}"
