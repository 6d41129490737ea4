"""Proposing with Optuna's Gaussian process, from a search's results and those of its partners.

Each partner's condition is one more dimension of the model, in which a proposal cannot move. The
model fits a length scale to it, and so learns how far that partner's results hold here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

import optuna
import torch  # now, since Optuna would import it in the thread that proposes
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState

from orchestrator.records.digests import digest
from orchestrator.records.formats import Params, Search
from orchestrator.search.sampling import BEST_SHOWN, LATEST_SHOWN, Attempt
from orchestrator.search.translation import decoded, directions_of, distributions_of, encoded_point
from orchestrator.study.space import value_at

MOST_PARTNERS = 6
_PARTNER_DISTANCE = 0.3  # under Optuna's prior, a correlation of about 0.9
_LOCAL_SEARCHES = 3  # Optuna's 10 are most of a proposal's time, and it has no setting for them


@dataclass(frozen=True)
class Observation:
    number: int
    point: Params
    value: float | None  # None while it runs
    partner: int | None = None


def observations(histories: Sequence[dict[int, Attempt]]) -> list[Observation]:
    """Pool a search's history, the first, with its partners'. Empty while nothing has a score."""
    pooled: list[Observation] = []
    estimates = [list(_estimated(history)) for history in histories]
    # An easier condition scores higher everywhere. All start from one point, which levels them.
    is_anchored = all(
        observed[0].number == 0 and observed[0].value for observed in estimates if observed
    )
    for index, observed in enumerate(estimates):
        values = [o.value for o in observed if o.value is not None]
        level = fmean(values[:1] if is_anchored else values) if values else 0.0
        partner = index - 1 if index else None
        pooled += [
            replace(o, partner=partner, value=None if o.value is None else o.value - level)
            for o in observed
        ]
    ended = sorted((o for o in pooled if o.value is not None), key=lambda o: o.number)
    best = sorted(ended[:-LATEST_SHOWN], key=lambda o: -(o.value or 0.0))[:BEST_SHOWN]
    running = [o for o in pooled if o.value is None]
    return [*best, *ended[-LATEST_SHOWN:], *running] if ended else []


def _estimated(history: dict[int, Attempt]) -> Iterator[Observation]:
    """Estimate scores for pruned and failed points, which Optuna would propose again for ever."""
    scored = [(a.curve, a.result.score) for a in history.values() if a.result]
    complete = [(curve, score) for curve, score in scored if score is not None]
    if not complete:
        yield from (Observation(n, a.point, None) for n, a in history.items() if not a.result)
        return
    values: dict[int, float] = {}
    for number, attempt in history.items():
        if attempt.result and attempt.result.score is not None:
            values[number] = attempt.result.score
        elif attempt.result and attempt.result.status == "pruned" and attempt.curve:
            # As if it had gone on to gain what the complete ones did.
            epoch, value = max(attempt.curve.items())
            if gains := [score - curve[epoch] for curve, score in complete if epoch in curve]:
                values[number] = value + fmean(gains)
    worst, best = min(values.values()), max(values.values())
    seen = set()
    for number, attempt in sorted(history.items()):
        if (point := digest(attempt.point)) not in seen:
            seen.add(point)
            estimate = values.get(number, worst - (best - worst) / 2) if attempt.result else None
            yield Observation(number, attempt.point, estimate)


def initial_point(search: Search, place: int, seed: int) -> Params:
    """Return a point of a scrambled Sobol sequence. Random ones can all lie in a poor region."""
    sequence = torch.quasirandom.SobolEngine(len(search.space), scramble=True, seed=seed)
    shares = sequence.draw(place + 1)[-1].tolist()
    return {
        name: axis.choices[int(share * len(axis.choices))]
        if axis.choices
        else value_at(axis, share)
        for (name, axis), share in zip(search.space.items(), shares, strict=True)
    }


def _by_rank(seen: list[Observation]) -> Iterator[Observation]:
    """Replace scores by their ranks' normal scores, or a very poor one would flatten the rest."""
    values = [o.value for o in seen if o.value is not None]
    for o in seen:
        if o.value is not None:
            below = sum((other < o.value) + (other == o.value) / 2 for other in values)
            o = replace(o, value=NormalDist().inv_cdf(below / len(values)))
        yield o


def most_promising(search: Search, seen: list[Observation], seed: int) -> Params:
    searched = distributions_of(search)
    partners = {f"<partner {o.partner}>": o.partner for o in seen if o.partner is not None}
    stored = searched | dict.fromkeys(partners, FloatDistribution(0, 1))
    study = optuna.create_study(directions=directions_of(search))
    for o in _by_rank(seen):
        place = {name: _PARTNER_DISTANCE * (o.partner == k) for name, k in partners.items()}
        values = None if o.value is None else [o.value, *(o.point[n] for n in search.ratios)]
        trial = optuna.trial.create_trial(
            state=TrialState.COMPLETE if values else TrialState.RUNNING,
            values=values,
            params=encoded_point(search, o.point) | place,
            distributions=stored,
        )
        study.add_trial(trial)
    study.add_trial(optuna.trial.create_trial(state=TrialState.RUNNING))
    space: dict[str, BaseDistribution] = {
        n: axis for n, axis in searched.items() if not axis.single()
    }
    space |= dict.fromkeys(partners, FloatDistribution(0, 0, step=1))
    sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=1)
    sampler._n_local_search = _LOCAL_SEARCHES
    found = sampler.sample_relative(study, study.get_trials(deepcopy=False)[-1], space)
    return {
        name: decoded(axis, found[name]) if name in found else seen[0].point[name]
        for name, axis in search.space.items()
    }
