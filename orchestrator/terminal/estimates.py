"""How long the rest of a study will take."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

from orchestrator.records.activity import Activity
from orchestrator.records.formats import Configuration, Search
from orchestrator.records.origins import Trained
from orchestrator.records.results import Results


class Kind(NamedTuple):
    """Trials that take about equally long."""

    dataset: str
    method: str
    variant: str
    is_search: bool  # and so may be pruned


def kind_of(group: Search | Configuration) -> Kind:
    return Kind(group.dataset, group.method, group.variant, isinstance(group, Search))


def trials_left(results: Results) -> Counter[Kind]:
    left: Counter[Kind] = Counter()
    for search in results.plan.searches:
        left[kind_of(search)] += search.trial_count
    for config in results.plan.configs:
        left[kind_of(config)] += config.trial_count if isinstance(config.origin, Trained) else 0
    left.subtract(kind_of(trial.group) for trial, r in results.recorded if r.status != "failed")
    return +left


def time_left(results: Results, activity: Activity) -> tuple[float | None, list[str]]:
    """Estimate the seconds left, and name the methods with no measured trial on their data."""
    times: dict[tuple, list[float]] = defaultdict(list)
    for trial, record in results.recorded:
        kind = kind_of(trial.group)
        if record.status in ("complete", "pruned") and record.seconds:
            times[kind].append(record.seconds)
            if record.status == "complete":
                times[kind.dataset, kind.method].append(record.seconds)
    work, count, unknown = {}, 0, []
    for kind, number in trials_left(results).items():
        if measured := times.get(kind) or times.get((kind.dataset, kind.method)):
            work[kind], count = number * fmean(measured), count + number
        else:
            unknown.append(kind.method)
    if not work:
        return None, list(dict.fromkeys(unknown))
    known = {kind.method for kind in work}
    spent = sum(trial.seconds for trial in activity.running if trial.method in known)
    at_once = min(max(activity.most_at_once, 1), count)
    return max(0.0, sum(work.values()) - spent) / at_once, list(dict.fromkeys(unknown))
