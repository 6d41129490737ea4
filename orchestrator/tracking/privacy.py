"""What stays in the study's folder when the tracker is remote, by the rules of an export."""

import re
from pathlib import Path

from orchestrator.records.formats import Plan, Record
from orchestrator.records.store import EMBEDDING_FILE, RECORD_FILE

FEWEST_TESTED = 5  # rows or subjects in a fold. With fewer, its scores tell of each one's labels
SCRIPT_OUTPUT = re.compile(r" Its output ends: .*", re.DOTALL)  # a script may print its data

_PRIVATE_PART = re.compile(rb"<!--private-->.*?<!--/private-->", re.DOTALL)  # see report/page.html
_STAND_IN = b"[This may quote the data, so only the report in the study's folder has it.]"


def has_tiny_folds(plan: Plan) -> bool:
    """Tell whether a fold tests so few rows or subjects that its scores give their labels away."""
    units_per_row = {d.name: (d.n_groups or d.rows) / d.rows for d in plan.datasets}
    return any(c.n_test * units_per_row.get(c.dataset, 1) < FEWEST_TESTED for c in plan.finals)


def public_record(record: Record, hides_tests: bool) -> Record:
    """Return the record without a script's output and, if asked, without its test scores."""
    error = record.error and SCRIPT_OUTPUT.sub("", record.error)
    return record.model_copy(update={"error": error, "test": {} if hides_tests else record.test})


def public_files(record: Record, hides_tests: bool) -> list[str]:
    """Name the trial's files that hold no data. A log may, and row scores give the labels away."""
    is_public = public_record(record, hides_tests) == record
    return [EMBEDDING_FILE, RECORD_FILE] if is_public else [EMBEDDING_FILE]


def copy_public_report(folder: Path, target: Path, hides_tests: bool) -> None:
    """Copy a report without its logs and quoted cells. Of tiny folds, copy only the means."""
    for path in filter(Path.is_file, folder.rglob("summary.csv" if hides_tests else "*")):
        copy, content = target / path.relative_to(folder), path.read_bytes()
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".html":
            content = _PRIVATE_PART.sub(_STAND_IN, content)
        copy.write_bytes(content)
