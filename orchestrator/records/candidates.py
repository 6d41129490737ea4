"""Scoring candidates and choosing winners. The order of finishing plays no part."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lmvcat.data.folds import Condition
from orchestrator.records.formats import Candidate, Record, Search, Status


@dataclass(frozen=True)
class Standing:
    candidate: Candidate
    status: Status | None  # None while one of its trials has no record
    score: float | None  # the mean validation score, of a complete candidate only


def standing_of(search: Search, candidate: Candidate, records: Mapping[str, Record]) -> Standing:
    if any(key not in records for key in candidate.keys):
        return Standing(candidate, None, None)
    found = [records[key] for key in candidate.keys]
    worst_first: tuple[Status, ...] = ("diverged", "failed", "pruned")
    for status in worst_first:
        if any(record.status == status for record in found):
            return Standing(candidate, status, None)
    mean = math.fsum(record.validation[search.metric] for record in found) / len(found)
    return Standing(candidate, "complete", mean)


def pareto_front(search: Search, standings: Iterable[Standing]) -> list[Standing]:
    """The complete candidates that no other matches in the score and in every searched ratio.

    They come best score first. With no ratio in the space, that is the winner alone.
    """

    def ratios(standing: Standing) -> list[float]:
        return [getattr(standing.candidate.condition, name) for name in search.ratios]

    scored = sorted(
        (standing for standing in standings if standing.score is not None),
        key=lambda s: (-(s.score or 0.0), [-ratio for ratio in ratios(s)], s.candidate.number),
    )
    front: list[Standing] = []
    for standing in scored:
        own = ratios(standing)
        if not any(all(a >= b for a, b in zip(ratios(o), own, strict=True)) for o in front):
            front.append(standing)
    return front


def winner_at(
    condition: Condition, search: Search, standings: Iterable[Standing]
) -> Standing | None:
    """The point of the front nearest to `condition`; the better score breaks a tie."""
    return min(
        pareto_front(search, standings),
        key=lambda standing: distance(standing.candidate.condition, condition),
        default=None,
    )


def distance(one: Condition, other: Condition) -> float:
    # Rounded, so that float error cannot break a tie.
    return round(math.dist(vars(one).values(), vars(other).values()), 9)
