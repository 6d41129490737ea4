"""The paired differences from the full method."""

from collections.abc import Sequence

from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.caveats import fixed_rows_caveat, pooled_metrics, same_rows, search_caveats
from orchestrator.report.comparisons import (
    Comparison,
    Difference,
    compare,
    every_comparison,
    every_overall,
    family_size,
    overall,
)
from orchestrator.report.joining import Report
from orchestrator.report.overlap import DEPENDENCE, Overlap, overlap_of
from orchestrator.report.significance import BOOTSTRAP, LEVEL
from orchestrator.report.tables.table import Cell, Column, Row, Table, fold_notes
from orchestrator.report.wording import (
    by_setting,
    fold_count,
    grouped,
    listing,
    p_value,
    place_of,
    signed,
)


def overall_tables(report: Report) -> list[Table]:
    if not any(c.used for c in overall(report)):
        return []
    names, metric = report.names, report.title()
    rows = []
    for c in sorted(overall(report), key=lambda c: (c.is_ablation, not c.used, -c.mean)):
        counts = [Cell(str(n) if n else "") for n in (c.datasets, len(c.used))]
        cells = [Cell(names.of(c.config)), *counts, *_cells(c, c.is_partial, 3)]
        rows.append(Row({}, cells, "ablations" if c.is_ablation else "rivals"))
    first, *rest = _columns(metric)
    about = (
        f"Test {metric} minus that of the full {names.main}, over the settings that both have. A "
        "data set's conditions are averaged within each fold, and the data sets weigh equally."
    )
    family = family_size(every_overall(report.whole))
    columns = [first, Column("Data sets"), Column("Settings"), *rest]
    notes = _notes(report, list(same_rows(report)), f"all {family}", rows)
    return [Table("overall", f"Overall differences from {names.main}", about, columns, rows, notes)]


def difference_tables(report: Report) -> list[Table]:
    comparisons = compare(report)
    if not any(comparison.differences for comparison in comparisons):
        return []
    names, metric = report.names, report.title()
    rows = [
        Row(place_of(*place), [Cell(names.of(c.config)), *_cells(c, c.paired < c.config.folds)])
        for place, here in by_setting(report.plan, comparisons, lambda c: c.config).items()
        for c in here
    ]
    about = (
        f"Test {metric} minus that of the full {names.main}, paired by fold, as the mean over "
        f"{fold_count(c.config for c in comparisons)}."
    )
    family = f"all {family_size(every_comparison(report.whole))}"
    if report.settings.family == "setting":
        family = "the comparisons of that data set and condition alone"
    title, notes = f"Differences from {names.main}, by setting", _notes(report, [], family, rows)
    return [Table("differences", title, about, _columns(metric), rows, notes)]


def _columns(metric: str) -> list[Column]:
    return [
        Column("Method or variant", numeric=False),
        Column(f"Difference in {metric}", leads=True),
        *map(Column, ("95% interval", "p", "Holm p")),
        Column("Verdict", numeric=False, leads=True),
    ]


def _notes(report: Report, how: list[str], family: str, rows: Sequence[Row]) -> list[str]:
    return [
        _how_tested(report, compare(report)),
        *pooled_metrics(report),
        *how,
        f"A difference is detected, and bold, where p is below {LEVEL} after Holm's correction "
        f"over {family}. The intervals have no such correction, so a difference whose interval "
        "excludes zero may be lost to it.",
        *fixed_rows_caveat(report),
        *search_caveats(report),
        *fold_notes(rows),
    ]


def _how_tested(report: Report, comparisons: list[Comparison]) -> str:
    def is_resampled(c: Comparison) -> bool:
        return c.test.name == BOOTSTRAP if c.test else overlap_of(report, [c.config]) is Overlap.ALL

    kinds, sentences = grouped(comparisons, is_resampled), []
    for by_bootstrap, alike in kinds.items():
        where = f" on {listing(c.config.dataset for c in alike)}" if len(kinds) > 1 else ""
        how = "Nadeau and Bengio's corrected t-test"
        if by_bootstrap:
            how = (
                f"a paired bootstrap over those rows ({RESAMPLES:,} resamples), with the variance "
                "between folds added"
            )
        dependence = DEPENDENCE[overlap_of(report, (c.config for c in alike))]
        sentences.append(f"{dependence}{where}, so intervals and p-values come from {how}.")
    return " ".join(sentences)


def _cells(difference: Difference, is_partial: bool, decimals: int = 4) -> list[Cell]:
    cells, test = [Cell()] * 4, difference.test
    if difference.paired and not difference.is_same:
        mark = f"n={difference.paired}" if is_partial else ""
        cells[0] = Cell(signed(difference.mean, decimals), difference.is_detected, mark)
        if test and difference.adjusted_p is not None:
            cells[1] = Cell(f"[{signed(test.low, decimals)}, {signed(test.high, decimals)}]")
            cells[2:] = [Cell(p_value(p)) for p in (test.p, difference.adjusted_p)]
    return [*cells, Cell(difference.verdict.value)]
