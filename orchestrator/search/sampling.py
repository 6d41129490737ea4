"""Proposing and pruning candidates. Optuna's state is rebuilt from the store."""

from itertools import accumulate

import optuna

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.digests import digest
from orchestrator.records.formats import Curves, Params, Search
from orchestrator.search.translation import (
    STATES,
    decoded,
    directions_of,
    distributions_of,
    encoded_point,
    objectives_of,
)
from orchestrator.study.space import grid_point

# None of these may depend on the budget, or an extended search would differ from a straight one.
RANDOM_STARTS = 8
COMPLETE_BEFORE_PRUNING = 4
WARM_UP_SHARE = 0.2  # of a method's `epochs`
WARM_UP_EPOCHS = 3  # where it has no such parameter


def watched_curve(search: Search, curves: Curves) -> tuple[str, list[tuple[int, float]]]:
    """The metric that pruning follows, and its best value so far at each epoch."""
    name = search.metric if search.metric in curves else "ap"
    points = curves.get(name, [])
    best = accumulate((value for _, value in points), max)
    return name, [(epoch, value) for (epoch, _), value in zip(points, best, strict=True)]


class SamplerAndPruner:
    """One search's sampler and pruner. A replay of its history leaves it as a live run would."""

    def __init__(self, search: Search, epochs: object) -> None:
        self._search = search
        self._seed = search.seed or search.id
        self._distributions = distributions_of(search)
        self._study = optuna.create_study(
            study_name=self._seed,  # Hyperband picks brackets by this name
            directions=directions_of(search),
            pruner=_pruner(search, epochs),
        )
        self._trials: dict[int, optuna.Trial] = {}
        self._verdicts: dict[int, dict[int, bool]] = {}

    def propose(self, number: int) -> Params:
        if self._search.sampler == "grid":
            point = grid_point(self._search.space, number)
            self._add(number, point)
            return point
        # A sampler's random state is stored nowhere, so each candidate gets a seed of its own.
        seed = int(digest([self._seed, number])[:8], 16)
        self._study.sampler = (
            optuna.samplers.RandomSampler(seed)
            if self._search.sampler == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_STARTS)
        )
        self._trials[number] = trial = self._study.ask(self._distributions)
        return {
            name: decoded(axis, trial.params[name]) for name, axis in self._search.space.items()
        }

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
            for epoch, value in watched_curve(self._search, curves)[1]:
                self._trials[number].report(value, epoch)
                if self._search.pruner == "hyperband":  # it notes its rungs as it is asked
                    self._trials[number].should_prune()

    def pruning_epoch(self, number: int, curves: Curves) -> int | None:
        """The first epoch of these curves at which the candidate should stop, if any."""
        if self._search.pruner == "none":
            return None
        trial, verdicts = self._trials[number], self._verdicts.setdefault(number, {})
        for epoch, value in watched_curve(self._search, curves)[1]:
            if epoch not in verdicts:
                trial.report(value, epoch)
                verdicts[epoch] = trial.should_prune()
            if verdicts[epoch]:
                return epoch
        return None

    def tell(self, result: CandidateResult) -> None:
        assert result.status
        self._verdicts.pop(result.candidate.number, None)
        trial = self._trials.pop(result.candidate.number)
        self._study.tell(trial, objectives_of(self._search, result), STATES[result.status])

    def _add(self, number: int, point: Params) -> None:
        self._study.enqueue_trial(encoded_point(self._search, point))
        self._trials[number] = self._study.ask(self._distributions)


def _pruner(search: Search, epochs: object) -> optuna.pruners.BasePruner:
    if search.pruner == "none":
        return optuna.pruners.NopPruner()
    total = epochs if isinstance(epochs, int) else None
    if search.pruner == "hyperband":
        first_rung = max(1, total // 9) if total else WARM_UP_EPOCHS
        return optuna.pruners.HyperbandPruner(first_rung, total or "auto")
    warm_up = max(2, round(WARM_UP_SHARE * total)) if total else WARM_UP_EPOCHS
    return optuna.pruners.MedianPruner(COMPLETE_BEFORE_PRUNING, warm_up)
