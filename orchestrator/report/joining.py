"""A study's results as its report shows them: with the studies that it includes, and its names."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import cached_property, wraps
from pathlib import Path
from statistics import fmean
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from lmvcat.data.folds import Condition
from lmvcat.errors import InputError
from orchestrator.records.formats import FULL, Configuration, DatasetEntry, Plan, Record, Search
from orchestrator.records.history import History
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.metrics import metric_title
from orchestrator.records.origins import Blended
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE, Store
from orchestrator.report.settings import fits, settings_of
from orchestrator.report.wording import Names, describe, given_name, grouped, listing, place_of
from orchestrator.study.values import listed

T = TypeVar("T")
R = TypeVar("R", bound=Results)


def once(function: Callable[[R], T]) -> Callable[[R], T]:
    """Cache a function of the results. A value that refers to them would never be freed."""
    found: WeakKeyDictionary[R, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(results: R) -> T:
        if results not in found:
            found[results] = function(results)
        return found[results]

    return cached


class _JoinedStore(Store):
    def __init__(self, original: Store) -> None:
        super().__init__(original.out, original.name)
        self.elsewhere: dict[str, Store] = {}  # by key

    def trial_folder(self, key: str) -> Path:
        other = self.elsewhere.get(key)
        return other.trial_folder(key) if other else super().trial_folder(key)


class Report(Results):
    """The results with the studies that they include, under the names that the study gives.

    Included methods are baselines like any other, so Holm's correction counts them.
    """

    def __init__(self, original: Results) -> None:
        plan = original.plan
        lists = {name: list(getattr(plan, name)) for name in ("methods", "searches", "configs")}
        self._store, self._candidates = _JoinedStore(original.store), dict(original.candidates)
        self._records = dict(original.records)
        super().__init__(
            self._store, plan.model_copy(update=lists), self._candidates, self._records
        )
        self.own_metrics = original.own_metrics
        self.history = History(original.store, plan, original.own_metrics)
        self.settings = settings_of(plan)
        self.remarks: list[str] = []  # for the author
        self._included: set[str] = set()  # the labels of other studies' methods
        for name in dict.fromkeys(listed(self.settings.include or [])):
            try:
                if name == original.store.name:
                    raise InputError("a study cannot include itself.")
                self._include(Results.load(Store(original.store.out, name)))
            except InputError as error:
                raise InputError(f"report.include: {error}") from None
        # A data set's name here -> its entry with the name that its files have.
        self.stored_entries = self.pooled.entries = self._rename_datasets()
        self.whole = self  # with what `report.hide` leaves out
        self._hidden = {name.casefold() for name in listed(self.settings.hide or [])}
        if self._hidden:
            self._hide()

    @cached_property
    def names(self) -> Names:
        return Names(self.plan)

    def title(self, metric: str | None = None) -> str:
        """Return a metric's title, by default that of the metric which is tested."""
        return metric_title(metric or self.plan.metric)

    @cached_property
    def fulls(self) -> list[Configuration]:
        """List the final configurations that are no ablation."""
        return [config for config in self.finals if config.variant == FULL]

    @cached_property
    def mains(self) -> list[Configuration]:
        """List the full main method, at each data set and condition."""
        return [config for config in self.fulls if config.method == self.plan.main.label]

    @cached_property
    def section_conditions(self) -> dict[str, Condition]:
        """Choose each data set's condition for the paper's section."""
        sizes = Counter((config.dataset, config.condition) for config in self.finals)
        scored = {(c.dataset, c.condition) for c in self.finals if self.pooled.complete(c)}
        searched = {(search.dataset, search.condition) for search in self.plan.searches}

        def merit(place: tuple[str, Condition]) -> tuple[float, ...]:
            condition = place[1]
            missing = condition.view_missing + condition.label_missing
            is_wanted = fits(self.plan, condition)
            return is_wanted, place in scored, sizes[place], place in searched, missing

        by_dataset = grouped(sizes, lambda place: place[0])
        return dict(max(places, key=merit) for places in by_dataset.values())

    def in_section(self, configs: list[Configuration]) -> list[Configuration]:
        return [c for c in configs if c.condition == self.section_conditions[c.dataset]]

    def mean(self, config: Configuration, metric: str | None = None) -> float | None:
        """Return the mean score over all folds, or None if one lacks it."""
        scores = self.scores(config, metric or self.plan.metric).values()
        return fmean(scores) if len(scores) == config.folds else None

    def records_of(self, config: Configuration) -> list[Record]:
        """Return the first seed's record of each fold that has one."""
        return [self.records[key] for key in config.keys if key in self.records]

    def shows(self, group: Configuration | Search) -> bool:
        if isinstance(group, Configuration) and group.stage != "final":
            return True
        return self._hidden.isdisjoint(self.names_of(group))

    def names_of(self, group: Configuration | Search) -> set[str]:
        """Return the names by which `report.hide` may mean this row."""
        if group.variant != FULL:
            return {group.variant.casefold()}
        method = next(entry for entry in self.plan.methods if entry.label == group.method)
        return {method.label.casefold(), method.title.casefold()}

    def _hide(self) -> None:
        main = self.plan.main
        if self._hidden & {FULL, main.label.casefold(), main.title.casefold()}:
            raise InputError("report.hide: the main method cannot be hidden. Take it off the list.")
        self.whole = whole = copy(self)
        whole.whole, whole._hidden = whole, set()
        self.plan = self.plan.model_copy()
        self.plan.configs = list(filter(self.shows, self.plan.configs))
        self.plan.searches = list(filter(self.shows, self.plan.searches))

    def _include(self, other: Results) -> None:
        name, names = other.store.name, _same_datasets(self.plan, other.plan)
        main, labels = self.plan.main.label, {m.label for m in self.plan.methods}
        places = grouped(self.finals, lambda config: (config.dataset, config.condition.plain()))
        entries = {entry.label: entry for entry in other.plan.methods}
        label_of = {key: f"{key} ({name})" if key in labels else key for key in entries}
        searches = {(s.id, s.method): s for s in other.plan.searches}
        left_out, shares_a_setting = [], False
        for config in other.finals:
            where = describe(place_of(config.dataset, config.condition))
            here = places.get((names.get(config.dataset, ""), config.condition.plain()))
            if not here:
                left_out.append(f"({where})")
                continue
            shares_a_setting = True
            if difference := self._difference(here[0], other, config):
                raise InputError(
                    f"'{name}' has other folds on {config.dataset}: {difference}. Run it with "
                    "this study's folds, or give its scores under report.quoted."
                )
            if config.keys and any(config.keys == ours.keys for ours in here):
                continue
            label = label_of[config.method]
            if config.variant != FULL:
                full = [c.keys for c in other.finals if _is_full_of(c, config)]
                is_ours = full == [c.keys for c in here if (c.method, c.variant) == (main, FULL)]
                if not is_ours or any(ours.variant == config.variant for ours in here):
                    left_out.append(f"{config.variant}, which is no new ablation of this model")
                    continue
                label = main
            elif label not in self._included:
                self._included.add(label)
                entry = entries[config.method]
                title = entry.title if label == entry.label else f"{entry.title} ({name})"
                self.plan.methods.append(entry.model_copy(update={"label": label, "title": title}))
            origin = Blended([]) if isinstance(config.origin, Blended) else config.origin
            moved = {"dataset": here[0].dataset, "method": label}
            self.plan.configs.append(
                config.model_copy(update=moved | {"condition": here[0].condition, "origin": origin})
            )
            for search_id in config.searches:
                search = searches.get((search_id, config.method))
                if search and search.variant == config.variant:
                    del searches[search.id, search.method]
                    self.plan.searches.append(search.model_copy(update=moved))
                    self._candidates.setdefault(search.id, other.candidates[search.id])
        if not shares_a_setting:
            raise InputError(
                f"'{name}' shares no data set and condition with this study. It has "
                f"{listing(left_out, 4)}. Run it at this study's conditions."
            )
        for metric, theirs in other.plan.further_metrics.items():
            if theirs.own_digest != self.plan.further_metrics.get(metric, theirs).own_digest:
                self.remarks.append(f"'{name}' has other code for {metric}, so it is left out.")
                for record in other.records.values():
                    record.test.pop(metric, None)
        for key in other.records.keys() - self._records.keys():
            self._records[key], self._store.elsewhere[key] = other.records[key], other.store
        if left_out:
            self.remarks.append(f"Left out of '{name}': {listing(left_out)}.")

    def _difference(self, ours: Configuration, other: Results, theirs: Configuration) -> str:
        """Say how the two studies' folds differ, or return nothing if they are the same."""
        digests = [[fold.fold_digest for fold in side.fold_plans] for side in (ours, theirs)]
        if (is_known := all(map(all, digests))) and digests[0] == digests[1]:
            return ""
        here, there = entry_of(self.plan, ours.dataset), entry_of(other.plan, theirs.dataset)
        facts = {
            "the number of folds": (theirs.folds, ours.folds),
            "folds.split": (there.split, here.split),
            "stratify": (there.stratify, here.stratify),
            "the data's own test rows": (there.test_rows_digest, here.test_rows_digest),
            "the function for masks": (there.masks, here.masks),
            "the code for masks": (there.masks_digest, here.masks_digest),
        }
        if there.fold_file_digest and here.fold_file_digest:
            facts["the fold file's hash"] = there.fold_file_digest, here.fold_file_digest
        else:
            facts["the fold file"] = there.fold_file, here.fold_file
        if not here.fold_file:
            facts["the seed"] = other.plan.seed, self.plan.seed
        found = [
            f"{what} is {'none' if a is None else a} there and {'none' if b is None else b} here"
            for what, (a, b) in facts.items()
            if a != b
        ]
        keys = zip(ours.keys, theirs.keys, strict=False)
        pairs = enumerate((rows_tested(self, a), rows_tested(other, b)) for a, b in keys)
        by_rows = (f"fold {k} has other test rows" for k, (a, b) in pairs if a and b and a != b)
        if difference := "; ".join(found) or next(by_rows, "its masks differ" if is_known else ""):
            return difference
        if there.masks and all(digests[0]):
            self.remarks.append(
                f"'{other.store.name}' does not record whether {there.masks} gave it the same "
                "masks. Run it again, which trains nothing if they are."
            )
        return ""

    def _rename_datasets(self) -> dict[str, DatasetEntry]:
        """Apply `report.names`, and return the entries as they were, by their new names."""
        plan = self.plan
        names = {d.name: given_name(plan, d.name) or d.name for d in plan.datasets}
        stored = {names[d.name]: d for d in plan.datasets}
        if len(stored) < len(names):
            raise InputError("report.names gives two data sets the same name. Change one.")
        if any(old != new for old, new in names.items()):
            plan.datasets = [d.model_copy(update={"name": names[d.name]}) for d in plan.datasets]
            plan.configs = [
                c.model_copy(update={"dataset": names[c.dataset]}) for c in plan.configs
            ]
            plan.searches = [
                s.model_copy(update={"dataset": names[s.dataset]}) for s in plan.searches
            ]
        return stored


_joined_once = once(Report)


def joined(results: Results) -> Report:
    return results if isinstance(results, Report) else _joined_once(results)


def _same_datasets(ours: Plan, other: Plan) -> dict[str, str]:
    """Map the other study's names for its data sets to ours."""
    by_digest = {entry.digest: entry.name for entry in ours.datasets}
    by_name = {entry.name: entry for entry in ours.datasets}
    names = {}
    for entry in other.datasets:
        if namesake := by_name.get(entry.name):
            if namesake.digest and namesake.digest != entry.digest:
                raise InputError(
                    f"'{other.name}' has other folds, since its {entry.name} is other data: "
                    f"{_shape(entry)} there, and {_shape(namesake)} here. Run it on the same file."
                )
            names[entry.name] = entry.name
        elif entry.digest in by_digest:
            names[entry.name] = by_digest[entry.digest]
    return names


def _shape(entry: DatasetEntry) -> str:
    return f"{entry.rows:,} rows, {entry.n_labels} labels and the hash {entry.digest[:8]}"


def entry_of(plan: Plan, dataset: str) -> DatasetEntry:
    return next(entry for entry in plan.datasets if entry.name == dataset)


def _is_full_of(full: Configuration, ablation: Configuration) -> bool:
    same = all(getattr(full, k) == getattr(ablation, k) for k in ("dataset", "method", "condition"))
    return same and full.variant == FULL


def rows_tested(results: Results, key: str) -> set[int]:
    """Read the rows that a trial was tested on. Empty where its predictions are gone."""
    try:
        with np.load(results.store.trial_folder(key) / PREDICTIONS_FILE) as arrays:
            return set(arrays["rows"].tolist())
    except UNREADABLE:
        return set()
