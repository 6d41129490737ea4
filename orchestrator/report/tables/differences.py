"""The paired differences from the full method."""

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.comparisons import Comparison, family_size
from orchestrator.report.overlap import DEPENDENCE, Overlap, overlap_of
from orchestrator.report.sentences import fixed_rows_caveat, search_caveats
from orchestrator.report.significance import BOOTSTRAP, LEVEL, MIN_FOLDS
from orchestrator.report.tables.table import Cell, Column, Row, Table, fold_mark, fold_notes
from orchestrator.report.wording import (
    Names,
    counted,
    fold_count,
    grouped,
    listing,
    p_value,
    place_of,
    signed,
)


def difference_tables(results: Results, comparisons: list[Comparison]) -> list[Table]:
    if not any(comparison.differences for comparison in comparisons):
        return []
    names, metric = Names(results.plan), METRIC_TITLES[results.plan.metric]
    rows = [
        Row(place_of(*place), [Cell(names.of(c.config)), *_numbers(c), Cell(c.verdict.value)])
        for place, here in grouped(
            comparisons, lambda c: (c.config.dataset, c.config.condition)
        ).items()
        for c in here
    ]
    columns = [
        Column("Method or variant", numeric=False),
        *map(Column, (f"Difference in {metric}", "95% interval", "p", "Holm p")),
        Column("Verdict", numeric=False),
    ]
    about = (
        f"Test {metric} minus that of the full {names.main}, paired by fold, as the mean over "
        f"{fold_count(c.config for c in comparisons)}."
    )
    family = counted(family_size(comparisons), "comparison")
    notes = [
        f"{_how_tested(results, comparisons)} A difference is detected, and bold, where p is "
        f"below {LEVEL} after Holm's correction over all {family}. The intervals have "
        "no such correction, so one may exclude zero without a detection.",
        *fixed_rows_caveat(results, comparisons),
        *search_caveats(results, comparisons),
        *fold_notes(rows),
    ]
    return [Table("differences", f"Differences from {names.main}", about, columns, rows, notes)]


def _how_tested(results: Results, comparisons: list[Comparison]) -> str:
    def is_resampled(c: Comparison) -> bool:
        return (
            c.test.name == BOOTSTRAP if c.test else overlap_of(results, [c.config]) is Overlap.ALL
        )

    kinds, sentences = grouped(comparisons, is_resampled), []
    for by_bootstrap, own in kinds.items():
        where = f" on {listing(c.config.dataset for c in own)}" if len(kinds) > 1 else ""
        how = "Nadeau and Bengio's corrected t-test"
        if by_bootstrap:
            how = (
                f"a paired bootstrap over those rows ({RESAMPLES:,} resamples), with the variance "
                "between folds added"
            )
        sentences.append(
            f"{DEPENDENCE[overlap_of(results, (c.config for c in own))]}{where}, so intervals and "
            f"p-values come from {how}, which needs {MIN_FOLDS} folds or more."
        )
    return " ".join(sentences)


def _numbers(comparison: Comparison) -> list[Cell]:
    if comparison.is_same or not comparison.differences:
        return [Cell()] * 4
    mark = fold_mark(len(comparison.differences), comparison.config.folds)
    mean = Cell(signed(comparison.mean), comparison.is_detected, mark)
    if comparison.test is None or comparison.adjusted_p is None:
        return [mean, Cell(), Cell(), Cell()]
    interval = f"[{signed(comparison.test.low)}, {signed(comparison.test.high)}]"
    p_values = (comparison.test.p, comparison.adjusted_p)
    return [mean, Cell(interval), *(Cell(p_value(p)) for p in p_values)]
