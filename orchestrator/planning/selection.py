"""The part of a study that one run is asked for, with `--only` and `--search-only`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from lmvcat.data.condition import OPTIONAL_RATIOS, USUAL_RATIOS
from lmvcat.errors import InputError
from orchestrator.records.formats import Configuration, Plan, Search
from orchestrator.records.results import Results, Trial, trials_of

_NAMES = ("method", "variant", "dataset")
_KEYS = (*_NAMES, "fold", *USUAL_RATIOS, *OPTIONAL_RATIOS)

Place = tuple[object, ...]


class Selection:
    """The trials that match `only`, and the members and searches that those trials need.

    `only` has KEY=VALUE pairs. A trial must match every key, in any of that key's values.
    """

    def __init__(self, plan: Plan, only: Sequence[str] = (), search_only: bool = False) -> None:
        self.only, self.search_only = only, search_only
        self.is_whole = not (only or search_only)
        self._places: set[Place] | None = _places(plan, only) if only else None
        needed = {
            fold_plan.search
            for config in plan.configs
            for fold, fold_plan in enumerate(config.fold_plans)
            if self._places and _place(config, fold) in self._places
        }
        # Searches that share their results would propose other points without each other.
        pools = {search.pool for search in plan.searches if not only or search.id in needed}
        self._searches = {search.id for search in plan.searches if search.pool in pools}

    def has_search(self, search: Search) -> bool:
        return search.id in self._searches

    def has_trial(self, trial: Trial) -> bool:
        group = trial.group
        if isinstance(group, Search):
            return self.has_search(group)
        # A member trains again only when a blend asks for its predictions.
        return self._has_fold(group, trial.fold) or (group.is_repeat and not self.search_only)

    def is_complete(self, results: Results) -> bool:
        """Say whether every selected trial is recorded, and none of them failed."""
        if self.is_whole:
            return results.complete
        searches = list(filter(self.has_search, results.plan.searches))
        plan = results.plan.model_copy(update={"searches": searches})
        if not Results(results.store, plan, results.candidates, results.records).searches_complete:
            return False
        for config in plan.configs:
            records = {(t.fold, t.repeat): results.records.get(t.key) for t in trials_of(config)}
            allowed = ("complete",) if config.stage == "final" else ("complete", "diverged")
            for fold, repeat in product(range(config.folds), range(config.seeds)):
                record = records.get((fold, repeat))
                if self._has_fold(config, fold) and not (record and record.status in allowed):
                    return False
        return True

    def _has_fold(self, config: Configuration, fold: int) -> bool:
        is_named = self._places is None or _place(config, fold) in self._places
        return is_named and not self.search_only


def _places(plan: Plan, only: Sequence[str]) -> set[Place]:
    folds = [
        (config, fold)
        for config in plan.configs
        if not config.is_repeat
        for fold in range(config.folds)
    ]
    wanted: dict[str, set[str | float]] = defaultdict(set)
    for pair in only:
        key, has_value, text = pair.partition("=")
        if key not in _KEYS or not has_value:
            raise InputError(f"--only {pair}: give KEY=VALUE, with one of {', '.join(_KEYS)}.")
        value: str | float = text
        if key not in _NAMES:
            with suppress(ValueError):
                value = float(text)
        values = dict.fromkeys(_value(config, fold, key) for config, fold in folds)
        if value not in values:
            raise InputError(
                f"--only {pair}: the study has no such {key}. It has "
                f"{', '.join(map(str, values))}. Give each value an --only of its own."
            )
        wanted[key].add(value)
    places = set()
    for config, fold in folds:
        if all(_value(config, fold, key) in values for key, values in wanted.items()):
            places.add(_place(config, fold))
            places.update(
                (config.stage, config.dataset, *member, config.condition, fold)
                for member in config.members
            )
    if not places:
        raise InputError(
            f"No trial matches all of --only {', '.join(only)}. --dry-run shows the study's plan."
        )
    return places


def _value(config: Configuration, fold: int, key: str) -> str | float:
    if key in _NAMES:
        return getattr(config, key)
    return fold if key == "fold" else config.condition.value(key)


def _place(config: Configuration, fold: int) -> Place:
    return config.stage, config.dataset, config.method, config.variant, config.condition, fold
