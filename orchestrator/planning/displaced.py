"""The notice on records that the last run used and this one does not, with the reason."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.planning.keys import ALIAS_MARK, Keys
from orchestrator.records.digests import digest
from orchestrator.records.formats import Configuration, DatasetEntry, MethodEntry, Plan, Search
from orchestrator.records.results import Results, Trial
from orchestrator.study.code.command import FOLDER

Group = Search | Configuration

_FOLD_SETTINGS = {
    "split": "folds.split",
    "kfold_count": "folds.count",
    "stratify": "folds.stratify",
    "fold_file_digest": "the fold file",
    "masks_digest": "the code for masks",
    "test_rows_digest": "the data's test rows",
}
_SEARCH_SETTINGS = ("metric", "sampler", "pruner", "folds", "share", "condition")


def displaced_records(before: Results, now: Results, keys: Keys) -> Iterator[str]:
    """Give a line for each method, data set and reason."""
    used = {trial.key for trial in now.planned}
    planned: list[Group] = [*now.plan.searches, *now.plan.configs]
    groups = {_place(group): group for group in planned}
    reasons: dict[int, str | None] = {}  # by the identity of a group, since it has many trials
    found: dict[tuple[str, str, str], dict[str, Trial]] = defaultdict(dict)
    for trial, record in before.recorded:
        old = trial.group
        if trial.key in used or record.status == "failed":
            continue
        if id(old) not in reasons:
            reasons[id(old)] = _reason(before.plan, old, now.plan, groups.get(_place(old)), keys)
        if reason := reasons[id(old)]:
            found[old.method, old.dataset, reason][trial.key] = trial
    for (method, dataset, reason), trials in found.items():
        parts = dict.fromkeys(
            "the search" if trial.candidate else trial.group.variant for trial in trials.values()
        )
        yield (
            f"{method} on {dataset} no longer uses {len(trials)} recorded trial(s) "
            f"({', '.join(parts)}): {reason}. Those records stay."
        )


def protocol_change(before: Plan, now: Plan) -> Iterator[str]:
    """Say why the folds or searches differ, where the last run chose parameters on test rows."""
    settings = []
    earlier = {entry.name: entry for entry in before.datasets}
    shared = {(s.dataset, s.method) for s in before.searches if s.fold is None}
    for number, (entry, written) in enumerate(zip(now.datasets, now.study.datasets, strict=False)):
        methods = {method for dataset, method in shared if dataset == entry.name}
        if entry.name not in earlier or not (methods or before.study.params_from):
            continue
        was_moved = (earlier[entry.name].split, entry.split) == ("random", "holdout")
        apart = {s.method for s in now.searches if s.dataset == entry.name and s.fold is not None}
        if was_moved:
            start = f"dataset.{number}." if len(now.datasets) > 1 else "dataset."
            settings.append(f"{start if written.get('folds') else ''}folds.split=random")
        if was_moved or (methods & apart and entry.split not in ("holdout", "given")):
            is_common = now.study.search is not None or now.study.params_from
            starts = [""] if is_common else [f"baselines.{label}." for label in sorted(methods)]
            settings += [f"{start}search.per_fold=false" for start in starts]
    if settings:
        yield (
            "The last run chose parameters on validation rows that other folds were tested on, "
            "which flatters tuned methods. This run does not, so some trials train again. To keep "
            f"the earlier protocol and its results, add: {shlex.join(dict.fromkeys(settings))}"
        )


def _place(group: Group) -> tuple[object, ...]:
    names = group.dataset, group.method, group.variant
    if isinstance(group, Search):
        return *names, group.condition, group.fold
    point = digest(group.overrides) if group.stage == "sensitivity" else None
    return *names, group.stage, group.condition, point


def _reason(before: Plan, old: Group, now: Plan, new: Group | None, keys: Keys) -> str | None:
    """Say what has changed. None where the records may yet serve, once a search has ended."""
    datasets = [next((d for d in p.datasets if d.name == old.dataset), None) for p in (before, now)]
    methods = [next((m for m in p.methods if m.label == old.method), None) for p in (before, now)]
    if not (datasets[0] and datasets[1] and methods[0] and methods[1]):
        return "the study no longer has them"
    if not datasets[1].digest:  # a dry run that has not read the data
        return None
    if before.seed != now.seed:
        return f"the seed was {before.seed}, and is {now.seed}"
    if reason := _of_data(datasets[0], datasets[1]) or _of_code(methods[0], methods[1], keys):
        return reason
    if isinstance(old, Search):
        return _of_search(old, new if isinstance(new, Search) else _moved(old, now), keys)
    if not isinstance(new, Configuration):
        return "the study no longer has them"
    if new.members and (metric := before.metric_of(old.dataset)) != now.metric_of(old.dataset):
        return f"its weights were chosen by {metric}, and are now by {now.metric_of(old.dataset)}"
    return _of_configuration(old, new, keys)


def _of_data(old: DatasetEntry, new: DatasetEntry) -> str | None:
    if old.digest != new.digest:
        return "the data has changed"
    hid_entries, hides_entries = (any(c.deducible for c in e.hidden_classes) for e in (old, new))
    if hid_entries and new.hidden_classes and not hides_entries and not old.masks:
        return "label_missing hid single entries, which gave classes away, and now hides rows"
    for field, name in _FOLD_SETTINGS.items():
        was, now = getattr(old, field), getattr(new, field)
        if was != now and None not in (was, now):
            return f"{name} has changed" if "digest" in field else f"{name} was {was}, and is {now}"
    return None


def _of_code(old: MethodEntry, new: MethodEntry, keys: Keys) -> str | None:
    if old.name != new.name:
        return f"its method was {old.name}"
    if old.revision != new.revision:
        return f"its revision was {old.revision}, and is {new.revision}"
    if old.source_digest == new.source_digest:
        return None
    files = [name.removeprefix(FOLDER) for name in keys.specs[new.label].code.changed]
    return f"{', '.join(files[:5]) or 'its code'} changed"


def _moved(old: Search, now: Plan) -> Search | None:
    """Find the search that takes this one's place, at another condition or for each fold."""
    names = old.dataset, old.method, old.variant
    return next((s for s in now.searches if (s.dataset, s.method, s.variant) == names), None)


def _of_search(old: Search, new: Search | None, keys: Keys) -> str:
    if new is None:
        return "the study no longer has that search"
    if old.id in new.narrower:
        change = "has more folds" if new.folds > old.folds else "is no longer pruned"
        return f"the search {change}, and has copies of those that ran to their end"
    if old.id == new.id:
        return "the search has a smaller budget"
    if (old.fold is None) != (new.fold is None):
        return f"search.per_fold was {str(old.fold is not None).lower()}"
    for name in _SEARCH_SETTINGS:
        if (was := getattr(old, name)) != (now := getattr(new, name)):
            return f"the search's {name} was {was}, and is {now}"
    if old.metric_digest != new.metric_digest:
        return f"the code of its metric {new.metric} has changed"
    if old.params == new.params and keys.searches_an_alias(new):
        return "a parameter with an alias never got its value in the search"
    return "its parameters or its space have changed"


def _of_configuration(old: Configuration, new: Configuration, keys: Keys) -> str | None:
    pairs = list(zip(old.fold_plans, new.fold_plans, strict=False))
    if any(a.fold_digest not in ("", b.fold_digest) for a, b in pairs):
        return "its folds have changed"
    if old.origin != new.origin:
        return "its settings have changed"
    if not (changed := [(a, b) for a, b in pairs if b.key and a.key != b.key]):
        if new.seeds < old.seeds:
            return f"folds.repeats was {old.seeds}, and is {new.seeds}"
        return "the study has fewer folds" if len(new.keys) == new.folds < old.folds else None
    if new.members or new.predictions:
        return "the scores that it is made from have changed"
    was, now = changed[0]
    if was.point != now.point:
        return "its search has another winner"
    _, deciding = keys.resolve(new.method, now.params)
    if ALIAS_MARK in deciding:
        return "a parameter with an alias never got its value"
    if keys.chose_by_a_constant(new.dataset, new.method, deciding):
        return "it chose its best round by AP, which is a constant where there is one label"
    return "its parameters or its folds have changed"
