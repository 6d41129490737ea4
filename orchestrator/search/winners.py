"""Choosing winners. The order of finishing plays no part."""

import math
from collections.abc import Iterable

from lmvcat.data.folds import Condition
from orchestrator.records.candidates import Standing
from orchestrator.records.formats import Search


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
