"""What a search has tried, and the part of it that a sampler is shown."""

from dataclasses import dataclass, field

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Params, Search
from orchestrator.search.winners import pareto_front

BEST_SHOWN, LATEST_SHOWN = 25, 75


@dataclass
class Attempt:
    point: Params
    curve: dict[int, float] = field(default_factory=dict)  # epoch -> the best value so far
    result: CandidateResult | None = None  # None while it runs


def best_and_latest(search: Search, history: dict[int, Attempt]) -> dict[int, Attempt]:
    """With the first and the running ones. A sampler's cost grows with all that it is shown."""
    ended = [attempt.result for _, attempt in sorted(history.items()) if attempt.result]
    scored = sorted((r for r in ended if r.score is not None), key=lambda r: -(r.score or 0.0))
    front = pareto_front(search, scored) if search.ratios else []
    best = list(dict.fromkeys(result.candidate.number for result in (*front, *scored)))
    kept = {0, *best[:BEST_SHOWN], *(result.candidate.number for result in ended[-LATEST_SHOWN:])}
    return {n: a for n, a in sorted(history.items()) if n in kept or a.result is None}
