"""One test for each rival and ablation over the whole study. The findings rest on these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from orchestrator.records.formats import Configuration
from orchestrator.records.results import Results
from orchestrator.report.caching import once
from orchestrator.report.comparisons import (
    Comparison,
    Judged,
    estimate_of,
    every_comparison,
    with_holm,
)
from orchestrator.report.joining import joined
from orchestrator.report.labels import row_groups
from orchestrator.report.significance import MIN_FOLDS, Estimate, of_independent, of_related
from orchestrator.report.wording import grouped


@dataclass(frozen=True, kw_only=True)
class Overall(Judged):
    """`config` and `full` are those of its first setting."""

    main_score: float = 0.0  # weighted as `mean` is
    used: Sequence[Comparison] = ()  # the settings behind both
    datasets: int = 0  # entries that share rows count once
    is_partial: bool = False  # it lacks a fold of one of those settings

    @property
    def score(self) -> float:
        return self.main_score + self.mean


@dataclass(frozen=True)
class _Part:
    """Settings that have the same splits of the same rows, on the folds that all of them have."""

    settings: list[Comparison]
    folds: list[int]


def overall(results: Results) -> list[Overall]:
    """Of the rivals and ablations that are shown."""
    shown = joined(results)
    return [c for c in every_overall(shown.whole) if shown.shows(c.config)]


@once
def every_overall(results: Results) -> list[Overall]:
    rivals = grouped(every_comparison(results), lambda c: (c.config.method, c.config.variant))
    return with_holm([_overall(results, comparisons) for comparisons in rivals.values()])


def _overall(results: Results, comparisons: list[Comparison]) -> Overall:
    first = Overall(config=comparisons[0].config, full=comparisons[0].full)
    if not any(c.differences and not c.is_same for c in comparisons):
        return replace(first, is_same=all(c.is_same for c in comparisons))
    paired = [c for c in comparisons if c.differences]
    # Misordered rows spoil every setting, although luck may lift one of many above chance.
    is_at_chance = 2 * sum(c.is_at_chance for c in paired) >= len(paired)
    sound = [] if is_at_chance else [c for c in paired if not (c.lacks_rows or c.is_at_chance)]
    testable = _parts(results, [c for c in sound if c.paired >= MIN_FOLDS])
    testable = [part for part in testable if len(part.folds) >= MIN_FOLDS]
    parts = testable or [_Part([c], c.folds) for c in paired]
    groups = row_groups(results)
    datasets = grouped(parts, lambda part: groups[part.settings[0].config.dataset]).values()

    def mean_score(side: Callable[[Comparison], Configuration]) -> float:
        def score(c: Comparison, folds: list[int]) -> float:
            scores = results.scores(side(c), results.plan.metric)
            return fmean(scores[fold] for fold in folds)

        return fmean(
            fmean(score(c, p.folds) for p in dataset for c in p.settings) for dataset in datasets
        )

    main_score = mean_score(lambda c: c.full)
    estimates = [_of_dataset(results, dataset) for dataset in datasets] if testable else []
    return replace(
        first,
        mean=mean_score(lambda c: c.config) - main_score,
        main_score=main_score,
        test=of_independent(estimates).test() if estimates else None,
        used=[c for part in parts for c in part.settings],
        datasets=len(datasets),
        paired=min(len(part.folds) for part in parts),
        is_partial=any(len(p.folds) < c.config.folds for p in parts for c in p.settings),
        is_equal=all(c.is_equal for c in paired),
        is_at_chance=is_at_chance,
        lacks_rows=not testable and any(c.lacks_rows for c in paired),
    )


def _parts(results: Results, comparisons: list[Comparison]) -> list[_Part]:
    entries, groups = {entry.name: entry for entry in results.plan.datasets}, row_groups(results)

    def splits(c: Comparison) -> tuple[object, ...]:
        entry = entries[c.config.dataset]
        given = entry.fold_file_digest or entry.fold_file, entry.test_rows_digest
        drawn = entry.split, entry.stratify, entry.n_groups, c.config.folds
        return groups[entry.name], entry.rows, drawn, given, c.is_resampled

    return [
        _Part(alike, sorted(set.intersection(*(set(c.folds) for c in alike))))
        for alike in grouped(comparisons, splits).values()
    ]


def _of_dataset(results: Results, parts: list[_Part]) -> Estimate:
    estimates = [estimate_of(results, part.settings, part.folds) for part in parts]
    return of_related(estimates, [len(part.settings) for part in parts])
