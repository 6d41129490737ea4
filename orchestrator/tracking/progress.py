"""The study's progress. It is a run's name, since an open UI refreshes only its runs."""

from collections import Counter
from collections.abc import Iterable

from orchestrator.records.results import Results, count_trials

PROGRESS = "Progress: "


def count_text(statuses: Iterable[str | None], total: int, unit: str = "") -> str:
    """What failed will run again, so it is not done."""
    counts = Counter(statuses)
    done = counts.total() - counts["failed"]
    troubles = [f"{counts[name]:,} {name}" for name in ("failed", "diverged") if counts[name]]
    return ", ".join([f"{done:,} of {total:,} {unit}".strip(), *troubles])


def progress_of(results: Results, is_running: bool) -> tuple[str, str]:
    """Return the name and status of the run that shows the study's progress."""
    statuses = [record.status for _, record in results.recorded]
    total = count_trials(results.plan)
    if results.complete:
        state, status = "complete", "FINISHED"
    elif is_running:
        state, status = "running", "RUNNING"
    elif len(statuses) == total:
        state, status = "incomplete", "FAILED"
    else:
        state, status = "stopped", "KILLED"
    return f"{PROGRESS}{count_text(statuses, total, 'trials done')}, {state}", status
