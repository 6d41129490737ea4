"""What a reader should know before trusting a search's winner."""

import math
from collections.abc import Iterator
from itertools import product
from statistics import fmean, stdev, variance
from typing import Any

from orchestrator.records.candidates import CandidateResult, ignored_parameters
from orchestrator.records.formats import Dimension, Search
from orchestrator.records.results import Results
from orchestrator.report.joining import Report
from orchestrator.report.wording import chosen_by, grouped, listing
from orchestrator.search.initial_points import recorded_initial
from orchestrator.search.winners import pareto_front
from orchestrator.study.space import grid_size, is_number, position

EDGE = 0.05  # of a continuous range, at each end

_Ended = list[tuple[Search, list[CandidateResult]]]


def search_warnings(report: Report) -> Iterator[str]:
    for name, searches in grouped(report.plan.searches, report.names.of).items():
        found = [(search, report.candidate_results(search)) for search in searches]
        ended = [(s, tried) for s, tried in found if sum(bool(r.status) for r in tried) == s.budget]
        yield from _ignored(name, ended)
        yield from _shared(name, searches)
        yield from _edges(report, name, ended)
        yield from _small_gains(report, name, ended)


def is_all_random(results: Results, search: Search) -> bool:
    """Tell whether a search's budget ends before its sampler starts to follow the results."""
    pooled = sum(other.pool == search.pool for other in results.plan.searches)
    initial = recorded_initial(results, search, pooled if search.share else 1)
    return search.sampler in ("tpe", "gp") and initial >= search.budget


def _ignored(name: str, ended: _Ended) -> Iterator[str]:
    if failed := [names for pair in ended if (names := ignored_parameters(*pair))]:
        parameters = listing(dict.fromkeys(parameter for names in failed for parameter in names))
        yield (
            f"The search of {name}{_how_many(len(failed), ended)} failed, since {parameters} had "
            "no effect: all candidates gave the same predictions."
        )


def _shared(name: str, searches: list[Search]) -> Iterator[str]:
    if sharing := [search for search in searches if search.share]:
        # A lone one may hold candidates from a run that had more conditions.
        is_lone = len({search.pool for search in sharing}) == len(sharing)
        yield (
            f"The search of {name} {'may have been' if is_lone else 'was'} shared between "
            "conditions. Each winner was scored at its own condition, but easier ones, which see "
            "views and labels that it hides, helped to propose it."
        )


def _edges(report: Report, name: str, ended: _Ended) -> Iterator[str]:
    used = {(config.search, config.winner) for config in report.plan.configs}
    hits: dict[str, set[str]] = {}
    for search, candidates in ended:
        winners = pareto_front(search, candidates)
        if search.ratios:
            winners = [one for one in candidates if (search.id, one.candidate.number) in used]
        for winner, (parameter, axis) in product(winners, search.space.items()):
            end = _end(axis, winner.candidate.point[parameter])
            if end and parameter not in search.ratios:
                hits.setdefault(f"{parameter} at {end}", set()).add(search.id)
    if hits:
        places = listing(f"{where}{_how_many(len(ids), ended)}" for where, ids in hits.items())
        yield (
            f"The winner of {name} lies at the edge of its range, so a wider search.space may "
            f"score higher: {places}."
        )


def _end(axis: Dimension, value: Any) -> str | None:
    values = axis.choices or [axis.low, axis.high]
    if not all(map(is_number, values)):
        return None
    low, high = min(values), max(values)
    is_listed = axis.choices or axis.step or axis.integer
    if is_listed and grid_size({"": axis}) < 3:  # each value is an edge
        return None
    place = {low: 0.0, high: 1.0}.get(value, 0.5) if axis.choices else position(axis, value)
    if place <= EDGE and low != 0:  # nothing lies below no weight or no dropout
        return f"the lower end, {low:g}"
    return f"the upper end, {high:g}" if place >= 1 - EDGE else None


def _small_gains(report: Report, name: str, ended: _Ended) -> Iterator[str]:
    """Compare the winner with the defaults, where the search started from those."""
    gains, noises, kept = [], [], 0
    for search, candidates in ended:
        first, front = candidates[0], pareto_front(search, candidates)
        if search.start is None or search.ratios or first.score is None:
            continue
        gain = (front[0].score or 0.0) - first.score
        if front[0].candidate.number == 0:
            kept += 1
        elif (noise := _noise(report, search, candidates)) is not None and gain < noise:
            gains.append(gain)
            noises.append(noise)
    if kept:
        count = _how_many(kept, ended)
        yield f"The search of {name}{count} found nothing better than the defaults."
    if gains:
        yield (
            f"The search of {name}{_how_many(len(gains), ended)} gained less than its noise over "
            f"the defaults: {_span(gains)} in validation {chosen_by(report.plan)}, "
            f"where one setting's score has a standard deviation of {_span(noises)}."
        )


def _noise(report: Report, search: Search, candidates: list[CandidateResult]) -> float | None:
    """Estimate a score's deviation: over seeds under `confirm`, else over the winner's folds."""
    repeats = [[s or 0.0 for s in r.repeats] for r in candidates if r.confirmed is not None]
    if repeats:
        return math.sqrt(fmean(map(variance, repeats)))
    for config in report.finals:
        if config.variant == search.variant and search.id in config.searches:
            parts = [record.validation for record in report.records_of(config)]
            scores = [part[search.metric] for part in parts if search.metric in part]
            if len(scores) > 1:
                return stdev(scores) / math.sqrt(search.folds)
    return None


def _how_many(count: int, ended: _Ended) -> str:
    return f" (in {count} of {len(ended)} searches)" if len(ended) > 1 else ""


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3f}" for value in (min(values), max(values))))
