"""The methods' ranks across data sets."""

from collections import Counter

from orchestrator.records.formats import FULL
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.caveats import same_rows
from orchestrator.report.comparisons import Verdict, compare
from orchestrator.report.departures import departure_notes
from orchestrator.report.ranking import Ranking, rankings
from orchestrator.report.significance import LEVEL
from orchestrator.report.tables.table import Cell, Column, Row, Table, with_best_marked
from orchestrator.report.wording import (
    Names,
    counted,
    describe,
    listing,
    p_text,
    place_of,
    shared,
    without,
)

FEW_DATASETS = 10
_VERDICTS = (
    [Verdict.HIGHER],
    [Verdict.TOO_WIDE, Verdict.CORRECTED, Verdict.EQUAL],
    [Verdict.LOWER],
)


def rank_tables(results: Results) -> list[Table]:
    if not (ranked := rankings(results)):
        return []
    names, rows, notes = Names(results.plan), [], []
    verdicts = Counter(
        (c.config.method, c.config.condition, c.verdict)
        for c in compare(results)
        if c.config.variant == FULL
    )
    common = shared([place_of(None, ranking.condition) for ranking in ranked])
    for ranking in ranked:
        place = place_of(None, ranking.condition)
        order = sorted(ranking.ranks, key=ranking.ranks.__getitem__)
        ranks = with_best_marked([Cell(f"{ranking.ranks[m]:.2f}") for m in order], lowest=True)
        cells = {
            method: [rank, *(Cell(str(n)) for n in ranking.record(method))]
            for method, rank in zip(order, ranks, strict=True)
        }
        for method in (*order, *ranking.lacking):
            counts = [
                sum(verdicts[method, ranking.condition, v] for v in outcomes)
                for outcomes in _VERDICTS
            ]
            tested = Cell(" / ".join(map(str, counts)) if any(counts) else "")
            ranked_cells = cells.get(method, [Cell()] * 4)
            rows.append(Row(place, [Cell(names.titles[method]), *ranked_cells, tested]))
        where = describe(without(place, common))
        notes.append((f"At {where}: " if where else "") + verdict_text(ranking))
        notes += [
            f"{names.titles[method]} lacks {listing(datasets)}, so it is not ranked or counted."
            for method, datasets in ranking.lacking.items()
        ]
    columns = [Column("Method", numeric=False)]
    columns += map(Column, ("Mean rank", "Wins", "Ties", "Losses", f"Against {names.main}"))
    about = (
        f"Mean rank by test {metric_title(results.plan, results.plan.metric)} over "
        f"{listing(d for ranking in ranked for d in ranking.datasets)}; lower is better, and "
        "means that agree to three decimals tie. Wins, ties and losses are against every other "
        "method on every data set. The last column counts the data sets on which the paired test "
        "finds a method higher / cannot tell / finds it lower."
    )
    methods = {method for ranking in ranked for method in (*ranking.ranks, *ranking.lacking)}
    notes += [f"{note} The first stands for them." for note in same_rows(results)]
    notes += departure_notes(results.plan, methods)
    return [Table("ranks", "Ranks", about, columns, rows, list(dict.fromkeys(notes)))]


def verdict_text(ranking: Ranking) -> str:
    test, n, k = ranking.test, len(ranking.datasets), len(ranking.ranks)
    basis = "exact " if test.is_exact else f"{counted(k - 1, 'degree')} of freedom, "
    figures = (
        f"Friedman's test over {counted(n, 'data set')} and {k} methods gives a chi-square of "
        f"{test.statistic:.2f} ({basis}{p_text(test.p)}), and "
        f"Nemenyi's critical difference at the level {LEVEL} is {test.critical_difference:.2f}."
    )
    if test.is_detected:
        verdict = "The methods' ranks differ."
    else:
        verdict = "No difference in rank is detected."
    if n < FEW_DATASETS:
        verdict += " With so few data sets, only large differences can show."
    return f"{figures} {verdict}"
