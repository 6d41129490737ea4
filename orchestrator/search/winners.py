"""Choosing winners. The order of finishing plays no part."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from lmvcat.data.folds import Condition
from orchestrator.records.candidates import CandidateResult, finalists, ignored_parameters
from orchestrator.records.formats import Record, Search

if TYPE_CHECKING:
    from orchestrator.search.surrogate import Surrogate

MIN_FOR_SURROGATE = 10  # candidates with a score


def pareto_front(
    search: Search, candidate_results: Iterable[CandidateResult]
) -> list[CandidateResult]:
    """Return the complete candidates that no other matches in the score and in every ratio.

    They come best score first. With no ratio in the space, that is the winner alone: under
    `confirm`, the finalist with the best mean over other seeds. A search whose parameters had no
    effect has none.
    """
    candidate_results = list(candidate_results)
    if ignored_parameters(search, candidate_results):
        return []
    rivals = finalists(search, candidate_results)
    confirmed = [result for result in rivals if result.confirmed is not None]
    if confirmed and all(result.repeats for result in rivals):
        return [max(confirmed, key=lambda r: (r.confirmed, -r.candidate.number))]

    def ratios(result: CandidateResult) -> list[float]:
        return [getattr(result.candidate.condition, name) for name in search.ratios]

    scored = sorted(
        (result for result in candidate_results if result.score is not None),
        key=lambda s: (-(s.score or 0.0), [-ratio for ratio in ratios(s)], s.candidate.number),
    )
    front: list[CandidateResult] = []
    for result in scored:
        missing = ratios(result)
        if not any(all(a >= b for a, b in zip(ratios(o), missing, strict=True)) for o in front):
            front.append(result)
    return front


def winner_at(
    condition: Condition,
    search: Search,
    candidate_results: Sequence[CandidateResult],
    records: Mapping[str, Record],
) -> CandidateResult | None:
    """Choose the candidate whose parameters a condition gets."""
    if chooses_by_surrogate(search, candidate_results, records):
        surrogate = surrogate_of(search, candidate_results)
        assert surrogate
        return surrogate.best_at({name: condition.value(name) for name in search.ratios})[0]
    return nearest_on_front(condition, search, candidate_results)


def chooses_by_surrogate(
    search: Search, candidate_results: Sequence[CandidateResult], records: Mapping[str, Record]
) -> bool:
    scored = _fitted(search, candidate_results)
    return not all(records[result.candidate.keys[0]].chooses_nearest for result in scored)


def surrogate_of(
    search: Search, candidate_results: Sequence[CandidateResult]
) -> "Surrogate | None":
    """Fit a model to a search over missing ratios, if it has enough scores for that."""
    if not (scored := _fitted(search, candidate_results)):
        return None
    from orchestrator.search.surrogate import Surrogate  # it loads torch

    return Surrogate(search, scored)


def _fitted(search: Search, candidate_results: Sequence[CandidateResult]) -> list[CandidateResult]:
    scored = [result for result in candidate_results if result.score is not None]
    return scored if search.ratios and len(scored) >= MIN_FOR_SURROGATE else []


def nearest_on_front(
    condition: Condition, search: Search, candidate_results: Iterable[CandidateResult]
) -> CandidateResult | None:
    """Return the point of the front nearest to `condition`. The better score breaks a tie."""
    return min(
        pareto_front(search, candidate_results),
        key=lambda result: distance(result.candidate.condition, condition),
        default=None,
    )


def distance(one: Condition, other: Condition) -> float:
    """Measure how far apart two conditions are. `test_view_missing` does not count."""
    names = (one.before_testing().ratios() | other.before_testing().ratios()).keys()
    # Rounded, so that float error cannot break a tie.
    return round(math.dist(map(one.value, names), map(other.value, names)), 9)
