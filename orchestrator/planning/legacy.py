"""All that exists only for older records: those that were wrong, and those that lack a file.

Such a trial runs again under another key, so that its record stays.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from orchestrator.planning.keys import ALIAS_MARK, Keys
from orchestrator.planning.overlap import Splits, overlap
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, MethodEntry, Plan, Record, Search
from orchestrator.records.metrics import is_constant
from orchestrator.records.origins import Blended, Trained
from orchestrator.records.results import Trial, trials_of
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE
from orchestrator.study.data_keys import ConditionGrid


class Repeats:
    """The members of ensembles that train again, since their trials hold no predictions.

    Those of one member form a configuration that no table shows. Members go by their index in
    `plan.configs`.
    """

    def __init__(self, plan: Plan, records: Mapping[str, Record]) -> None:
        self._plan, self._records = plan, records
        plan.configs[:] = [config for config in plan.configs if not config.is_repeat]
        self._keys: dict[int, dict[int, str]] = defaultdict(dict)  # by member and fold
        self._index_of: dict[int, int] = {}
        self._untold: Counter[int] = Counter()

    def source(self, member: int, fold: int, is_blended: bool) -> str:
        """The key of the trial that has, or will have, a member's predictions. Empty if unknown."""
        key = first = self._plan.configs[member].fold_plans[fold].key or ""
        while key in self._records and _lacks_predictions(self._records[key]):
            again = digest({"repeat": key})
            if is_blended and again not in self._records:
                break
            key = again
        if key != first and self._keys[member].get(fold) != key:
            self._keys[member][fold] = key
            self._untold[member] += key not in self._records
        return key

    def trials(self, members: set[int]) -> Iterator[Trial]:
        """Put these members' repeats into the plan."""
        configs = self._plan.configs
        for member in sorted(members & self._keys.keys()):
            changes = {"variant": f"{configs[member].variant} (again)", "is_repeat": True}
            repeat = configs[member].with_keys(self._keys[member]).model_copy(update=changes)
            index = self._index_of.setdefault(member, len(configs))
            configs[index : index + 1] = [repeat]
            yield from trials_of(repeat)

    def news(self) -> Iterator[str]:
        """Those that have not been announced yet."""
        untold, self._untold = +self._untold, Counter()
        for member, count in untold.items():
            config = self._plan.configs[member]
            yield (
                f"{config.method} on {config.dataset} at {config.condition} runs again for the "
                f"ensembles ({config.variant}, {count} fold(s)): its trials hold no validation "
                "predictions. The recorded scores stay."
            )


def _lacks_predictions(record: Record) -> bool:
    has_both = {PREDICTIONS_FILE, VALIDATION_FILE} <= record.files.keys()
    return record.status == "complete" and not has_both


def reruns(stored: Plan, plan: Plan, keys: Keys) -> list[str]:
    """One line for each method and condition of `stored` whose trials `plan` replaces."""
    if stored.seed != plan.seed:
        return []
    # Where the user has changed the data or the code, that is why trials run again.
    digests = {entry.name: entry.digest for entry in stored.datasets}
    same_data = {e.name for e in plan.datasets if e.digest and digests.get(e.name) == e.digest}
    same_code = {m.label for m in plan.methods if _code(m) in map(_code, stored.methods)}
    before = {_place(config): config for config in stored.configs}
    searches_before = {search.id: search for search in stored.searches}
    searches = {search.id: search for search in plan.searches}
    variants: dict[tuple[str, str], dict[str, None]] = {}
    for config in plan.configs:
        old = before.get(_place(config))
        if old is None or config.dataset not in same_data or config.method not in same_code:
            continue
        old_search, search = (
            searches_before.get(old.search or ""),
            searches.get(config.search or ""),
        )
        reason = _constant(stored, old, plan, config, keys) or _unread_alias(old, config, keys)
        if old_search and search and old_search.id != search.id:
            reason = next(_faults(old_search, search, config, keys), reason)
        if reason:
            where = f"{config.method} on {config.dataset} at {config.condition}"
            variants.setdefault((where, reason), {})[config.variant] = None
    return [
        f"{where} runs again ({', '.join(names)}): {reason}. The earlier records stay."
        for (where, reason), names in variants.items()
    ]


def _code(entry: MethodEntry) -> tuple[object, ...]:
    return entry.label, entry.name, entry.revision, entry.source_digest


def _constant(
    stored: Plan, old: Configuration, plan: Plan, new: Configuration, keys: Keys
) -> str | None:
    why = "AP, which is the same for every model where there is one label"
    was_by_default = "metric" not in (stored.study.get("search") or {})
    if was_by_default and is_constant(plan, old.dataset, stored.metric_of(old.dataset)):
        if new.searches and old.searches:
            return f"its search chose by {why}"
        if isinstance(new.origin, Blended):
            return f"its weights were chosen by {why}"
    if old.keys and isinstance(new.origin, Trained) and old.origin == new.origin:
        _, deciding = keys.resolve(old.method, old.base | old.point | old.overrides)
        place = (old.stage, old.dataset, old.method, old.condition)
        is_marked = keys.chose_by_a_constant(old.dataset, old.method, deciding)
        if is_marked and old.keys[:1] != keys.of_trials(*place, [0], deciding):
            return f"it chose its best round by {why}"
    return None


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
    if not old.keys or old.base != new.base or old.method not in keys.specs:
        return None
    _, deciding = keys.resolve(old.method, old.base | old.point | old.overrides)
    place = (old.stage, old.dataset, old.method, old.condition)
    if ALIAS_MARK in deciding and old.keys[:1] != keys.of_trials(*place, [0], deciding):
        return "a parameter with an alias never got its value"
    return None
