"""The paired differences from the full method."""

from collections.abc import Sequence

from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.caveats import fixed_rows_caveat, pooled_metrics, same_rows, search_caveats
from orchestrator.report.comparisons import (
    Comparison,
    Judged,
    compare,
    every_comparison,
    family_size,
)
from orchestrator.report.joining import joined
from orchestrator.report.overall import every_overall, overall
from orchestrator.report.overlap import DEPENDENCE, Overlap, overlap_of
from orchestrator.report.settings import settings_of
from orchestrator.report.significance import BOOTSTRAP, LEVEL
from orchestrator.report.tables.table import Cell, Column, Row, Table, fold_notes
from orchestrator.report.wording import (
    Names,
    by_setting,
    counted,
    fold_count,
    grouped,
    listing,
    p_value,
    place_of,
    signed,
)


def overall_tables(results: Results) -> list[Table]:
    if not any(c.used for c in overall(results)):
        return []
    names, metric = Names(results.plan), metric_title(results.plan, results.plan.metric)
    rows = []
    for c in sorted(overall(results), key=lambda c: (c.is_ablation, not c.used, -c.mean)):
        counts = [Cell(str(n) if n else "") for n in (c.datasets, len(c.used))]
        cells = [Cell(names.of(c.config)), *counts, *_judged(c, c.is_partial, 3)]
        rows.append(Row({}, cells, "ablations" if c.is_ablation else "rivals"))
    first, *rest = _columns(metric)
    about = (
        f"Test {metric} minus that of the full {names.main}, over the settings that both have. A "
        "data set's conditions are averaged within each fold, and the data sets weigh equally."
    )
    family = counted(family_size(every_overall(joined(results).whole)), "comparison")
    columns = [first, Column("Data sets"), Column("Settings"), *rest]
    notes = _notes(results, list(same_rows(results)), f"all {family}", rows)
    return [Table("overall", f"Overall differences from {names.main}", about, columns, rows, notes)]


def difference_tables(results: Results) -> list[Table]:
    comparisons = compare(results)
    if not any(comparison.differences for comparison in comparisons):
        return []
    names, metric = Names(results.plan), metric_title(results.plan, results.plan.metric)
    rows = [
        Row(place_of(*place), [Cell(names.of(c.config)), *_judged(c, c.paired < c.config.folds)])
        for place, here in by_setting(results.plan, comparisons, lambda c: c.config).items()
        for c in here
    ]
    about = (
        f"Test {metric} minus that of the full {names.main}, paired by fold, as the mean over "
        f"{fold_count(c.config for c in comparisons)}."
    )
    family = f"all {counted(family_size(every_comparison(joined(results).whole)), 'comparison')}"
    if settings_of(results.plan).family == "setting":
        family = "the comparisons of that data set and condition alone"
    title, notes = f"Differences from {names.main}, by setting", _notes(results, [], family, rows)
    return [Table("differences", title, about, _columns(metric), rows, notes)]


def _columns(metric: str) -> list[Column]:
    return [
        Column("Method or variant", numeric=False),
        Column(f"Difference in {metric}", leads=True),
        *map(Column, ("95% interval", "p", "Holm p")),
        Column("Verdict", numeric=False, leads=True),
    ]


def _notes(results: Results, how: list[str], family: str, rows: Sequence[Row]) -> list[str]:
    return [
        _how_tested(results, compare(results)),
        *pooled_metrics(results),
        *how,
        f"A difference is detected, and bold, where p is below {LEVEL} after Holm's correction "
        f"over {family}. The intervals have no such correction, so a difference whose interval "
        "excludes zero may be lost to it.",
        *fixed_rows_caveat(results),
        *search_caveats(results),
        *fold_notes(rows),
    ]


def _how_tested(results: Results, comparisons: list[Comparison]) -> str:
    def is_resampled(c: Comparison) -> bool:
        return (
            c.test.name == BOOTSTRAP if c.test else overlap_of(results, [c.config]) is Overlap.ALL
        )

    kinds, sentences = grouped(comparisons, is_resampled), []
    for by_bootstrap, alike in kinds.items():
        where = f" on {listing(c.config.dataset for c in alike)}" if len(kinds) > 1 else ""
        how = "Nadeau and Bengio's corrected t-test"
        if by_bootstrap:
            how = (
                f"a paired bootstrap over those rows ({RESAMPLES:,} resamples), with the variance "
                "between folds added"
            )
        dependence = DEPENDENCE[overlap_of(results, (c.config for c in alike))]
        sentences.append(f"{dependence}{where}, so intervals and p-values come from {how}.")
    return " ".join(sentences)


def _judged(judged: Judged, is_partial: bool, decimals: int = 4) -> list[Cell]:
    cells = [Cell()] * 4
    if judged.paired and not judged.is_same:
        cells[0] = Cell(
            signed(judged.mean, decimals),
            judged.is_detected,
            f"n={judged.paired}" if is_partial else "",
        )
        if judged.test and judged.adjusted_p is not None:
            low, high = (signed(end, decimals) for end in (judged.test.low, judged.test.high))
            cells[1] = Cell(f"[{low}, {high}]")
            cells[2:] = [Cell(p_value(p)) for p in (judged.test.p, judged.adjusted_p)]
    return [*cells, Cell(judged.verdict.value)]
