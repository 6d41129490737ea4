"""Versions side by side. Only validation rows choose among them, so test scores stay unspoilt."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from orchestrator.records.formats import Plan, Record
from orchestrator.records.further import FurtherScores, MetricFunction
from orchestrator.records.store import Store
from orchestrator.records.versions import Place, Version, read_versions

OPTIMISM = (
    "These validation rows also chose each version's epoch and winner, so its scores are "
    "optimistic, and nothing is tested."
)

_FEWEST_FOLDS = 2

Source = Literal["final", "search"]  # a version's final trials, or its winners' search trials


@dataclass(frozen=True)
class ScoredFold:
    place: Place
    fold_digest: str  # empty where it is not known
    record: Record


@dataclass(frozen=True)
class Pairing:
    """The folds that two versions both have. Differences are `new` less `old`."""

    old: Version
    new: Version
    source: Source
    folds: list[tuple[ScoredFold, ScoredFold]]
    metric: str

    @cached_property
    def _scores(self) -> dict[str, tuple[float, float]]:
        records = ((old.record, new.record) for old, new in self.folds)
        return {
            old.key: (old.validation[self.metric], new.validation[self.metric])
            for old, new in records
            if self.metric in old.validation and self.metric in new.validation
        }

    @property
    def scores(self) -> list[tuple[float, float]]:
        return list(self._scores.values())

    @property
    def gains(self) -> dict[str, float]:
        """By the key of the old version's trial."""
        return {key: new - old for key, (old, new) in self._scores.items()}

    @property
    def difference(self) -> float:
        return fmean(new - old for old, new in self.scores)


@dataclass(frozen=True)
class Standing:
    """A version's means over the folds that it shares with the reference, or else over its own."""

    version: Version
    source: Source
    folds: int
    validation: float | None
    test: float | None
    difference: float | None  # in validation scores, from the reference
    is_best: bool


class History:
    """It reads the study's folder alone, and only the records that it shows."""

    def __init__(
        self, store: Store, plan: Plan, functions: Mapping[str, MetricFunction] = {}
    ) -> None:
        self.store, self.metric, self.versions = store, plan.metric, read_versions(store)
        self.current = self.versions.get(plan.main.version or 0)
        self._further = FurtherScores(store, plan, functions)
        self._folds: dict[tuple[int, Source], dict[object, ScoredFold]] = {}

    def folds(self, version: Version, source: Source) -> dict[object, ScoredFold]:
        """Return a version's complete trials, each under what identifies its fold."""
        if (version.number, source) not in self._folds:
            found = self._finals(version) if source == "final" else self._winners(version)
            self._folds[version.number, source] = folds = {
                where: ScoredFold(place, fold_digest or record.fold_digest, record)
                for where, place, fold_digest, key in found
                if (record := self.store.read_record(key)) and record.status == "complete"
            }
            for fold in folds.values():
                self._further.add_to(fold.record, fold.place.dataset)
        return self._folds[version.number, source]

    def pair(self, old: Version, new: Version) -> Pairing:
        """Pair final trials, or the searches' winners where a version has no final trial."""
        has_finals = self.folds(old, "final") and self.folds(new, "final")
        source: Source = "final" if has_finals else "search"
        theirs = self.folds(old, source)
        folds = [
            (theirs[where], fold)
            for where, fold in self.folds(new, source).items()
            if where in theirs and _has_same_rows(theirs[where], fold)
        ]
        return Pairing(old, new, source, folds, self.metric)

    @cached_property
    def reference(self) -> Version:
        """The present version, or if it has no final trial, the latest one that has."""
        versions = [*filter(None, [self.current]), *reversed(self.versions.values())]
        return next((v for v in versions if self.folds(v, "final")), versions[0])

    def best_of(self, versions: Iterable[Version]) -> Version | None:
        """Choose by the final trials of folds that all have. One fold is too little to go by."""
        gains: dict[int, dict[str, float]] = {}  # by version, and by the reference's trial
        for version in versions:
            pairing = self.pair(self.reference, version)
            if pairing.source == "final" and len(pairing.gains) >= _FEWEST_FOLDS:
                gains[version.number] = pairing.gains
        shared = set.intersection(*map(set, gains.values())) if gains else set()
        if len(shared) < _FEWEST_FOLDS:
            return None
        means = {number: fmean(by_fold[key] for key in shared) for number, by_fold in gains.items()}
        return self.versions[max(means, key=lambda n: (means[n], n == self.reference.number))]

    def standings(self) -> list[Standing]:
        reference, best, standings = self.reference, self.best_of(self.versions.values()), []
        for version in self.versions.values():
            pairing = self.pair(reference, version)
            source: Source = "final" if self.folds(version, "final") else "search"
            folds = [fold for _, fold in pairing.folds] or [*self.folds(version, source).values()]
            validation = self._mean(fold.record.validation for fold in folds)
            test = self._mean(fold.record.test for fold in folds)
            difference = pairing.difference if pairing.scores and version is not reference else None
            standings.append(
                Standing(version, source, len(folds), validation, test, difference, version is best)
            )
        return standings

    def warnings(self, version: Version) -> list[str]:
        """Return what the version's trials were warned of."""
        folds = [*self.folds(version, "final").values(), *self.folds(version, "search").values()]
        return list(dict.fromkeys(text for fold in folds for text in fold.record.warnings))

    def news(self, title: str) -> list[str]:
        """Compare the present version with the previous and the best. `title` names the metric."""
        current = self.current
        others = {n: version for n, version in self.versions.items() if version is not current}
        if current is None or not others:
            return []
        last = others.get(current.runs.previous or 0) or others[max(others)]
        roles = {last.number: ["the previous"]}
        if len(others) > 1 and (best := self.best_of(others.values())):
            roles.setdefault(best.number, []).append("the best other")
        pairings = [self.pair(others[number], current) for number in roles]
        sentences = [self.sentence(p, title, " and ".join(roles[p.old.number])) for p in pairings]
        return [*sentences, OPTIMISM] if any(p.scores for p in pairings) else sentences

    def sentence(self, pairing: Pairing, title: str, role: str = "") -> str:
        old, new, scores = pairing.old.name, pairing.new.name, pairing.scores
        lead = f"{new} against {old}, {role} version" if role else f"{new} against {old}"
        if not scores:
            return (
                f"{lead}: they share no fold, or their searches had other metrics. "
                f"`versions: [{old}]` runs {old} as the study is now."
            )
        before, after = map(fmean, zip(*scores, strict=True))
        whose = " of the searches' winners" if pairing.source == "search" else ""
        higher = sum(new > old for old, new in scores)
        gain = round(after, 3) - round(before, 3)  # so that the printed numbers agree
        return (
            f"{lead}: validation {title}{whose} {after:.3f} against {before:.3f} "
            f"({gain:+.3f}), higher in {higher} of {len(scores)} paired "
            f"{'folds' if len(scores) > 1 else 'fold'}.{self._unlike_searches(pairing)}"
        )

    def _mean(self, scores: Iterable[Mapping[str, float]]) -> float | None:
        known = [part[self.metric] for part in scores if self.metric in part]
        return fmean(known) if known else None

    def _unlike_searches(self, pairing: Pairing) -> str:
        old, new = pairing.old.name, pairing.new.name
        places = {id(a.place): (a.place, b.place) for a, b in pairing.folds}.values()
        if any(bool(a.searches) != bool(b.searches) for a, b in places):
            return f" Only {old if pairing.old.definition.space else new} was searched."
        searches = {
            (one.id, other.id): (one, other)
            for a, b in places
            for one, other in zip(a.searches, b.searches, strict=False)
        }.values()
        alike = total = 0
        for one, other in searches:
            theirs, later = (self.store.read_candidates(side.id) for side in (one, other))
            numbers = [
                n for n in range(min(one.budget, other.budget)) if n in later and n in theirs
            ]
            alike += sum(later[n].point == theirs[n].point for n in numbers)
            total += len(numbers)
        budgets = next(((a.budget, b.budget) for a, b in searches if a.budget != b.budget), None)
        text = (
            f" A search had {budgets[1]} candidates in {new}, and {budgets[0]} in {old}."
            if budgets
            else ""
        )
        if alike < total:
            text += f" {total - alike} of their {total} candidates differed."
        return text

    def _finals(self, version: Version) -> Iterator[tuple[object, Place, str, str]]:
        for place in version.runs.places:
            for fold, fold_plan in enumerate(place.config.fold_plans):
                if fold_plan.key:
                    yield (place.where, fold), place, fold_plan.fold_digest, fold_plan.key

    def _winners(self, version: Version) -> Iterator[tuple[object, Place, str, str]]:
        for place in version.runs.places:
            searches = {search.id: search for search in place.searches}
            for fold_plan in place.config.winners.values():
                search = searches[str(fold_plan.search)]
                if won := self.store.read_candidate(search.id, fold_plan.winner or 0):
                    data, _, *how = place.where
                    for fold, key in zip(search.fold_numbers, won.keys, strict=True):
                        # A search's scores stay as its metric's code gave them.
                        metric = search.metric_digest if search.metric == self.metric else None
                        yield (data, won.condition.plain(), *how, metric, fold), place, "", key


def _has_same_rows(one: ScoredFold, other: ScoredFold) -> bool:
    if one.fold_digest and other.fold_digest:
        return one.fold_digest == other.fold_digest
    return one.place.dataset.masks_digest == other.place.dataset.masks_digest
