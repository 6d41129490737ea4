"""Naming the stored results that were wrong, and so run again. Their records stay."""

from collections.abc import Iterator

from orchestrator.planning.keys import ALIAS_MARK, Keys
from orchestrator.planning.overlap import Splits, overlap
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, Plan, Search
from orchestrator.study.schema import ConditionGrid


def reruns(stored: Plan, plan: Plan, keys: Keys) -> list[str]:
    """One line for each method and condition of `stored` whose trials `plan` replaces."""
    if stored.seed != plan.seed:
        return []
    # Where the user has changed the data or the code, that is why trials run again.
    digests = {entry.name: entry.digest for entry in stored.datasets}
    same_data = {e.name for e in plan.datasets if e.digest and digests.get(e.name) == e.digest}
    same_code = {entry.label for entry in plan.methods if entry in stored.methods}
    before = {_place(config): config for config in stored.configs if config.trains}
    searches_before = {search.id: search for search in stored.searches}
    searches = {search.id: search for search in plan.searches}
    variants: dict[tuple[str, str], dict[str, None]] = {}
    for config in (config for config in plan.configs if config.trains):
        old = before.get(_place(config))
        if old is None or config.dataset not in same_data or config.method not in same_code:
            continue
        old_search, search = (
            searches_before.get(old.search or ""),
            searches.get(config.search or ""),
        )
        reason = _unread_alias(old, config, keys)
        if old_search and search and old_search.id != search.id:
            reason = next(_faults(old_search, search, config, keys), reason)
        if reason:
            where = f"{config.method} on {config.dataset} at {config.condition}"
            variants.setdefault((where, reason), {})[config.variant] = None
    return [
        f"{where} runs again ({', '.join(names)}): {reason}. The earlier records stay."
        for (where, reason), names in variants.items()
    ]


def _place(config: Configuration) -> tuple[object, ...]:
    labels = config.stage, config.dataset, config.method, config.variant
    return (*labels, config.condition, digest(config.overrides))


def _faults(old: Search, new: Search, config: Configuration, keys: Keys) -> Iterator[str]:
    source, spec = keys.sources[config.dataset], keys.specs[config.method]
    if source.maker and not source.fold_file:
        searched = Splits(source.maker, old.condition, old.folds)
        if seen := overlap(searched, Splits(source.maker, config.condition, source.folds)):
            yield f"its search at {old.condition} had seen {seen}"
    if spec.tuning and spec.tuning.at is not None and old.condition != new.condition:
        with_defaults = vars(ConditionGrid().expand()[0]) | spec.tuning.at
        if all(
            with_defaults[k] == v for k, v in vars(old.condition).items() if k not in old.ratios
        ):
            yield (
                f"its search ran at {old.condition}, but what search.at leaves out comes from "
                f"`conditions`, which gives {new.condition}"
            )
    is_same = (old.params, set(old.space), old.folds) == (new.params, set(new.space), new.folds)
    was_read = is_same and keys.searches_an_alias(old) and keys.of_search(old) == old.id
    if is_same and keys.searches_an_alias(new) and not was_read:
        yield "a parameter with an alias never got its value in the search"


def _unread_alias(old: Configuration, new: Configuration, keys: Keys) -> str | None:
    if not old.keys or old.base != new.base:
        return None
    _, deciding = keys.resolve(old.method, old.base | old.point | old.overrides)
    place = (old.stage, old.dataset, old.method, old.condition)
    if ALIAS_MARK in deciding and old.keys[:1] != keys.of_trials(*place, [0], deciding):
        return "a parameter with an alias never got its value"
    return None
