"""Where a study's numbers come from: versions, hardware and time."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import UTC

from orchestrator.records.formats import Record
from orchestrator.records.results import Results, count_trials
from orchestrator.report.wording import counted, listing


def provenance(results: Results) -> dict[str, str]:
    """A title -> its text."""
    plan = results.plan
    methods = [
        f"{m.name} revision {m.revision}"
        + (f", source {m.source_digest}" if m.source_digest else "")
        for m in plan.methods
    ]
    facts = {
        "Trials recorded": f"{len(results.recorded):,} of {count_trials(plan):,}",
        "Seed": str(plan.seed),
        "Methods": "; ".join(dict.fromkeys(methods)),
        "Driver": "; ".join(f"{name} {value}" for name, value in plan.provenance.items()),
    }
    # A record that variants share, or that copies another's score, cost its time only once.
    trained = {record.key: record for trial, record in results.recorded if trial.trains}
    records = [record for record in trained.values() if not record.copied_from]
    if others := len(results.recorded) - len(records):
        facts["Trials recorded"] += (
            f": {counted(len(records), 'training run')}, and {others:,} that reuse or blend scores"
        )
    if records:
        starts = sorted(record.started.astimezone(UTC) for record in records)
        hours = math.fsum(record.seconds for record in records) / 3600
        versions = sorted({pair for record in records for pair in record.versions.items()})
        facts |= {
            "Versions in trials": "; ".join(f"{name} {version}" for name, version in versions),
            "Devices": _tally(record.device for record in records),
            "Training steps": _tally(map(_steps, records)),
            "Hosts": _tally(record.host for record in records),
            "Hours used": f"{hours:,.3f}, summed over {counted(len(records), 'training run')}",
            "Taken from other studies": _tally(record.shared_from or "" for record in records),
            "Trials started": f"{starts[0]:%Y-%m-%d %H:%M} to {starts[-1]:%Y-%m-%d %H:%M} UTC",
        }
    return {title: text for title, text in facts.items() if text}


def _steps(record: Record) -> str:
    words = {"replay": "replayed", "compile": "compiled"}
    used = [word for name, word in words.items() if record.ran_with.get(name)]
    return " ".join([*used, str(record.ran_with.get("precision", ""))])


def _tally(names: Iterable[str]) -> str:
    counts = Counter(filter(None, names))
    return listing(f"{name} ({counted(n, 'run')})" for name, n in counts.most_common())
