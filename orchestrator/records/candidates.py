"""A candidate's result, from the records of its trials."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.records.formats import Candidate, Record, Search, Status


@dataclass(frozen=True)
class CandidateResult:
    candidate: Candidate
    status: Status | None  # None while one of its trials has no record
    score: float | None  # the mean validation score, of a complete candidate only


def result_of(
    search: Search, candidate: Candidate, records: Mapping[str, Record]
) -> CandidateResult:
    if any(key not in records for key in candidate.keys):
        return CandidateResult(candidate, None, None)
    found = [records[key] for key in candidate.keys]
    worst_first: tuple[Status, ...] = ("diverged", "failed", "pruned")
    for status in worst_first:
        if any(record.status == status for record in found):
            return CandidateResult(candidate, status, None)
    mean = math.fsum(record.validation[search.metric] for record in found) / len(found)
    return CandidateResult(candidate, "complete", mean)
