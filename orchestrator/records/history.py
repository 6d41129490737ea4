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
    def scores(self) -> list[tuple[float, float]]:
        pairs = ([own.record.validation.get(self.metric) for own in pair] for pair in self.folds)
        return [(old, new) for old, new in pairs if old is not None and new is not None]

    @property
    def difference(self) -> float:
        return fmean(new - old for old, new in self.scores)


@dataclass(frozen=True)
class Standing:
    """A version's means over the folds that it shares with the reference, or else over its own."""

    version: Version
    folds: int
    validation: float | None
    test: float | None
    difference: float | None  # in validation scores, from the reference
    is_best: bool


class History:
    """It reads the study's folder alone, and only the records that it shows."""

    def __init__(self, store: Store, plan: Plan, own: Mapping[str, MetricFunction] = {}) -> None:
        self.store, self.metric, self.versions = store, plan.metric, read_versions(store)
        self.current = self.versions.get(plan.main.version or 0)
        self._further = FurtherScores(store, plan, own)
        self._folds: dict[tuple[int, Source], dict[object, ScoredFold]] = {}

    def folds(self, version: Version, source: Source) -> dict[object, ScoredFold]:
        """Its complete trials, each under what identifies its fold."""
        if (version.number, source) not in self._folds:
            found = self._finals(version) if source == "final" else self._winners(version)
            self._folds[version.number, source] = folds = {
                where: ScoredFold(place, fold_digest, record)
                for where, place, fold_digest, key in found
                if (record := self.store.read_record(key)) and record.status == "complete"
            }
            for own in folds.values():
                self._further.add_to(own.record, own.place.dataset)
        return self._folds[version.number, source]

    def pair(self, old: Version, new: Version) -> Pairing:
        source: Source
        for source in ("final", "search"):
            theirs = self.folds(old, source)
            folds = [
                (theirs[where], own)
                for where, own in self.folds(new, source).items()
                if where in theirs and len({theirs[where].fold_digest, own.fold_digest} - {""}) < 2
            ]
            if folds:
                break
        return Pairing(old, new, source, folds, self.metric)

    @property
    def reference(self) -> Version:
        return self.current or self.versions[max(self.versions)]

    def standings(self) -> list[Standing]:
        """The best is so by paired validation scores. A tie goes to the reference."""
        reference = self.reference
        pairings = {number: self.pair(reference, own) for number, own in self.versions.items()}
        gains = {number: own.difference for number, own in pairings.items() if own.scores}
        best = max(gains, key=lambda n: (gains[n], n == reference.number), default=None)
        standings = []
        for number, version in self.versions.items():
            folds = [own for _, own in pairings[number].folds]
            folds = folds or [
                *(self.folds(version, "final") or self.folds(version, "search")).values()
            ]
            validation = self._mean(own.record.validation for own in folds)
            test = self._mean(own.record.test for own in folds)
            difference = None if version is reference else gains.get(number)
            standings.append(
                Standing(version, len(folds), validation, test, difference, number == best)
            )
        return standings

    def news(self, title: str) -> list[str]:
        """How the present version compares with the last and the best. `title` is the metric's."""
        current = self.current
        others = {n: own for n, own in self.versions.items() if own is not current}
        if current is None or not others:
            return []
        last = others.get(current.runs.previous or 0) or others[max(others)]
        pairings = [self.pair(own, current) for own in others.values()]
        best = min(
            (own for own in pairings if own.scores), key=lambda p: p.difference, default=None
        )
        roles = {last.number: ["the last"]}
        if best and len(others) > 1:
            roles.setdefault(best.old.number, []).append("the best other")
        sentences = [
            self.sentence(self.pair(others[number], current), title, " and ".join(role))
            for number, role in roles.items()
        ]
        return [*sentences, *[OPTIMISM] * bool(best)]

    def sentence(self, pairing: Pairing, title: str, role: str = "") -> str:
        old, new, scores = pairing.old.name, pairing.new.name, pairing.scores
        lead = f"{new} against {old}{f', {role} version' * bool(role)}"
        if not scores:
            return (
                f"{lead}: they share no fold. `versions: [{old}]` runs {old} on the present ones."
            )
        before, after = map(fmean, zip(*scores, strict=True))
        whose = " of the searches' winners" * (pairing.source == "search")
        higher = sum(new > old for old, new in scores)
        return (
            f"{lead}: validation {title}{whose} {after:.3f} against {before:.3f} "
            f"({pairing.difference:+.3f}), higher in {higher} of {len(scores)} paired "
            f"fold{'s' * (len(scores) > 1)}.{self._unlike_searches(pairing)}"
        )

    def _mean(self, scores: Iterable[Mapping[str, float]]) -> float | None:
        known = [own[self.metric] for own in scores if self.metric in own]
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
            theirs, own = (self.store.read_candidates(side.id) for side in (one, other))
            numbers = [n for n in range(min(one.budget, other.budget)) if n in own and n in theirs]
            alike += sum(own[n].point == theirs[n].point for n in numbers)
            total += len(numbers)
        budgets = next(((a.budget, b.budget) for a, b in searches if a.budget != b.budget), None)
        text = (
            f" A search had {budgets[1]} candidates in {new}, and {budgets[0]} in {old}."
            if budgets
            else ""
        )
        return text + f" {total - alike} of their {total} candidates differed." * (alike < total)

    def _finals(self, version: Version) -> Iterator[tuple[object, Place, str, str]]:
        for place in version.runs.places:
            for fold, own in enumerate(place.config.fold_plans):
                if own.key:
                    yield (place.where, fold), place, own.fold_digest, own.key

    def _winners(self, version: Version) -> Iterator[tuple[object, Place, str, str]]:
        for place in version.runs.places:
            searches = {search.id: search for search in place.searches}
            for own in place.config.winners.values():
                search = searches[str(own.search)]
                if won := self.store.read_candidate(search.id, own.winner or 0):
                    data, _, *how = place.where
                    for fold, key in zip(search.fold_numbers, won.keys, strict=True):
                        yield (data, won.condition.plain(), *how, fold), place, "", key
