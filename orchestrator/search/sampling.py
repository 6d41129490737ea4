"""Proposing and pruning candidates. Optuna's state is rebuilt from the store."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import optuna
from optuna.trial import TrialState

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.digests import digest
from orchestrator.records.formats import Curves, Dimension, Params, Search
from orchestrator.search.initial_points import TPE_INITIAL
from orchestrator.search.translation import (
    STATES,
    decoded,
    directions_of,
    distributions_of,
    encoded_point,
    objectives_of,
)
from orchestrator.search.winners import pareto_front
from orchestrator.study.space import grid_point, position, value_at

BEST_SHOWN, LATEST_SHOWN = 25, 75

# None of these may depend on the budget, or an extended search would differ from a straight one.
COMPLETE_BEFORE_PRUNING = 4
SHARED_COMPLETE_BEFORE_PRUNING = 1  # a shared search has few candidates of its own
WARM_UP_SHARE = 0.2  # of a method's `epochs`
WARM_UP_EPOCHS = 3  # where it has no such parameter
WHOLE_HISTORY, TRIM_EVERY = 200, 50  # results: Optuna sees all up to the first, and then a part

# TPE passes over a failed trial, so a region that diverges would look unexplored.
_TOLD = STATES | {"diverged": TrialState.PRUNED}

_DRAWS = 200


@dataclass
class Attempt:
    point: Params
    curve: dict[int, float] = field(default_factory=dict)  # epoch -> the best value so far
    result: CandidateResult | None = None  # None while it runs


def best_and_latest(search: Search, history: dict[int, Attempt]) -> dict[int, Attempt]:
    """Keep the first, best, latest and running attempts, since a sampler's cost grows with each."""
    ended = [attempt.result for _, attempt in sorted(history.items()) if attempt.result]
    scored = sorted((r for r in ended if r.score is not None), key=lambda r: -(r.score or 0.0))
    front = pareto_front(search, scored) if search.ratios else []
    best = list(dict.fromkeys(result.candidate.number for result in (*front, *scored)))
    kept = {0, *best[:BEST_SHOWN], *(result.candidate.number for result in ended[-LATEST_SHOWN:])}
    return {n: a for n, a in sorted(history.items()) if n in kept or a.result is None}


def watched_curve(search: Search, curves: Curves) -> tuple[str, list[tuple[int, float]]]:
    """Return the search's metric, and its best value so far at each epoch that reported it."""
    points = curves.get(search.metric, [])
    best = accumulate((value for _, value in points), max)
    return search.metric, [(epoch, value) for (epoch, _), value in zip(points, best, strict=True)]


class SamplerAndPruner:
    """One search's sampler and pruner. A replay of its history leaves it as a live run would."""

    def __init__(self, search: Search, epochs: object) -> None:
        self._search, self._epochs = search, epochs
        self._seed = search.draws or search.seed or search.id
        self._distributions = distributions_of(search)
        self.history: dict[int, Attempt] = {}
        self.shown: dict[int, Attempt] = {}  # what Optuna's study holds
        self._trials: dict[int, optuna.Trial] = {}  # the running ones
        self._verdicts: dict[int, dict[int, bool]] = {}
        self._ended = 0
        self._rebuild()

    def seed_of(self, number: int) -> int:
        """Return a candidate's own seed, since a sampler's random state is stored nowhere."""
        place = [str(self._search.condition)] if self._search.share else []
        return int(digest([self._seed, number, *place])[:8], 16)

    def propose(
        self, number: int, is_valid: Callable[[Params], bool], point: Params | None = None
    ) -> Params:
        """Return a candidate's point. A `gp` search is given its `point`, or draws at random."""
        search, seed = self._search, self.seed_of(number)
        if search.sampler == "grid":
            return self._add(number, grid_point(search.space, number))
        if search.sampler == "gp":
            point = point or self._drawn(seed)
            tried = [attempt.point for attempt in self.history.values()]
            new = nearest_allowed(
                search.space, point, lambda p: p not in tried and is_valid(p), seed
            )
            return self._add(
                number, new or nearest_allowed(search.space, point, is_valid, seed) or point
            )
        self._study.sampler = (
            optuna.samplers.RandomSampler(seed)
            if search.sampler == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=TPE_INITIAL)
        )
        self._trials[number] = trial = self._study.ask(self._distributions)
        asked = self._decoded(trial.params)
        point = nearest_allowed(search.space, asked, is_valid, seed) or asked
        self.history[number] = self.shown[number] = Attempt(point)
        if point != asked:  # Optuna cannot change a trial's parameters
            self._rebuild()
        return point

    def replay(self, result: CandidateResult, curves: Curves) -> None:
        number = result.candidate.number
        self._add(number, result.candidate.point)
        if result.status is None:
            return
        self.observe(number, curves)
        self.tell(result)

    def observe(self, number: int, curves: Curves) -> None:
        """Show the pruner the curves of a candidate whose fate is recorded already."""
        if self._search.pruner != "none":
            self.history[number].curve |= dict(watched_curve(self._search, curves)[1])
            self._report(number)

    def pruning_epoch(self, number: int, curves: Curves) -> int | None:
        """Return the first epoch of these curves at which the candidate should stop, if any."""
        if self._search.pruner == "none":
            return None
        trial, verdicts = self._trials[number], self._verdicts.setdefault(number, {})
        is_own_setting = number == 0 and self._search.start is not None  # the score to beat
        for epoch, value in watched_curve(self._search, curves)[1]:
            if epoch not in verdicts:
                trial.report(value, epoch)
                self.history[number].curve[epoch] = value
                verdicts[epoch] = trial.should_prune() and not is_own_setting
            if verdicts[epoch]:
                return epoch
        return None

    def tell(self, result: CandidateResult) -> None:
        number = result.candidate.number
        self._verdicts.pop(number, None)
        self.history[number].result = result
        self._tell(result)
        self._ended += 1
        if self._ended > WHOLE_HISTORY and (self._ended - WHOLE_HISTORY) % TRIM_EVERY == 1:
            self.shown = best_and_latest(self._search, self.shown)
            self._rebuild()

    def _rebuild(self) -> None:
        self._study = optuna.create_study(
            study_name=self._seed,  # Hyperband picks brackets by this name
            directions=directions_of(self._search),
            pruner=_pruner(self._search, self._epochs),
        )
        for number, attempt in self.shown.items():
            result = attempt.result
            if result and result.status and self._search.pruner != "hyperband":
                ended = optuna.trial.create_trial(
                    state=_TOLD[result.status],
                    values=objectives_of(self._search, result),
                    params=encoded_point(self._search, attempt.point),
                    distributions=self._distributions,
                    intermediate_values=attempt.curve,
                )
                self._study.add_trial(ended)
                continue
            self._ask(number)
            self._report(number)
            if result:
                self._tell(result)

    def _add(self, number: int, point: Params) -> Params:
        self.history[number] = self.shown[number] = Attempt(point)
        self._ask(number)
        return point

    def _ask(self, number: int) -> None:
        self._study.enqueue_trial(encoded_point(self._search, self.history[number].point))
        self._trials[number] = self._study.ask(self._distributions)

    def _report(self, number: int) -> None:
        for epoch, value in self.history[number].curve.items():
            self._trials[number].report(value, epoch)
            if self._search.pruner == "hyperband":  # it notes its rungs as it is asked
                self._trials[number].should_prune()

    def _tell(self, result: CandidateResult) -> None:
        assert result.status
        trial = self._trials.pop(result.candidate.number)
        self._study.tell(trial, objectives_of(self._search, result), _TOLD[result.status])

    def _drawn(self, seed: int) -> Params:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        return self._decoded(study.ask(self._distributions).params)

    def _decoded(self, params: Params) -> Params:
        return {name: decoded(axis, params[name]) for name, axis in self._search.space.items()}


def _pruner(search: Search, epochs: object) -> optuna.pruners.BasePruner:
    if search.pruner == "none":
        return optuna.pruners.NopPruner()
    total = epochs if isinstance(epochs, int) else None
    if search.pruner == "hyperband":
        first_rung = max(1, total // 9) if total else WARM_UP_EPOCHS
        return optuna.pruners.HyperbandPruner(first_rung, total or "auto")
    warm_up = max(2, round(WARM_UP_SHARE * total)) if total else WARM_UP_EPOCHS
    complete = SHARED_COMPLETE_BEFORE_PRUNING if search.share else COMPLETE_BEFORE_PRUNING
    return optuna.pruners.MedianPruner(complete, warm_up)


def nearest_allowed(
    space: Mapping[str, Dimension], point: Params, is_allowed: Callable[[Params], bool], seed: int
) -> Params | None:
    """Return `point` if it is allowed, or the first allowed draw from ever farther around it."""
    if is_allowed(point):
        return point
    rng = random.Random(seed)
    for draw in range(1, _DRAWS + 1):
        reach = draw / _DRAWS
        moved = {name: _moved(axis, point[name], reach, rng) for name, axis in space.items()}
        if is_allowed(moved):
            return moved
    return None


def _moved(axis: Dimension, value: Any, reach: float, rng: random.Random) -> Any:
    if axis.choices:
        return rng.choice(axis.choices) if rng.random() < reach else value
    return value_at(axis, position(axis, value) + rng.uniform(-reach, reach))
