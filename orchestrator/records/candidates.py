"""A candidate's result, from the records of its trials."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.records.digests import digest
from orchestrator.records.formats import REPEATS, Candidate, Record, Search, Status, repeat_key


@dataclass(frozen=True)
class CandidateResult:
    candidate: Candidate
    status: Status | None  # None while one of its trials has no record
    score: float | None  # the mean validation score, of a complete candidate only
    repeats: tuple[float | None, ...] = ()  # its scores with other seeds, once all are recorded
    predictions: tuple[str | None, ...] = ()  # a digest for each fold, of a script only

    @property
    def confirmed(self) -> float | None:
        """The mean with other seeds. The first score stays out, since its luck picked this one."""
        scores = [score for score in self.repeats if score is not None]
        return math.fsum(scores) / REPEATS if len(scores) == REPEATS else None


def repeat_keys(candidate: Candidate, repeat: int) -> list[str]:
    """Return a candidate's keys with another seed. Repeat 0 is its first training."""
    return [repeat_key(key, repeat) for key in candidate.keys]


def finalists(search: Search, results: Iterable[CandidateResult]) -> list[CandidateResult]:
    """Return the best distinct points, which `confirm` trains again once the budget is spent."""
    ended = [result for result in results if result.status] if search.confirm else []
    if len(ended) < search.budget or ignored_parameters(search, ended):
        return []
    best: dict[str, CandidateResult] = {}
    for result in sorted(ended, key=lambda r: (-(r.score or 0.0), r.candidate.number)):
        if result.score is not None and len(best) < search.confirm:
            best.setdefault(digest(result.candidate.point), result)
    return list(best.values()) if len(best) > 1 else []


def result_of(
    search: Search, candidate: Candidate, records: Mapping[str, Record]
) -> CandidateResult:
    status, score = _outcome(search, candidate.keys, records)
    if score is None:
        return CandidateResult(candidate, status, score)
    predictions = tuple(records[key].predictions_digest for key in candidate.keys)
    if not search.confirm:
        return CandidateResult(candidate, status, score, predictions=predictions)
    again = [_outcome(search, repeat_keys(candidate, n + 1), records) for n in range(REPEATS)]
    statuses, repeats = zip(*again, strict=True)
    return CandidateResult(candidate, status, score, repeats if all(statuses) else (), predictions)


def ignored_parameters(search: Search, results: Sequence[CandidateResult]) -> list[str]:
    """Name the parameters that a spent search varied, if all its candidates predicted the same."""
    first = results[0].predictions if results else ()
    if len(results) < search.budget or not first or None in first:
        return []
    if any(result.predictions != first for result in results):
        return []
    points = [result.candidate.point for result in results]
    names = (name for name in search.space if name not in search.ratios)
    return [name for name in names if any(point[name] != points[0][name] for point in points)]


def _outcome(
    search: Search, keys: list[str], records: Mapping[str, Record]
) -> tuple[Status | None, float | None]:
    if any(key not in records for key in keys):
        return None, None
    found = [records[key] for key in keys]
    worst_first: tuple[Status, ...] = ("diverged", "failed", "pruned")
    for status in worst_first:
        if any(record.status == status for record in found):
            return status, None
    return "complete", math.fsum(record.validation[search.metric] for record in found) / len(found)
