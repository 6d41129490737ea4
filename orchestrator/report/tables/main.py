"""The methods side by side: the field's main table, their mean scores, and their ranks."""

from collections import Counter

from orchestrator.records.formats import FULL, Configuration
from orchestrator.report.caveats import same_rows
from orchestrator.report.comparisons import Verdict, compare
from orchestrator.report.departures import departure_notes
from orchestrator.report.joining import Report
from orchestrator.report.quoted import quoted_in
from orchestrator.report.ranking import (
    Ranking,
    best_rival,
    mean_ranks,
    printed_mean,
    rankings,
    scope,
    standings,
)
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import LEVEL
from orchestrator.report.tables.scores import (
    about_scores,
    cited_notes,
    quoted_cell,
    score_cell,
    score_notes,
)
from orchestrator.report.tables.table import Cell, Column, Row, Table, best_notes, with_best_marked
from orchestrator.report.wording import (
    by_setting,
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


def main_tables(report: Report) -> list[Table]:
    configs = report.fulls
    if not any(report.pooled.complete(config) for config in configs):
        return []
    plan, names, quoted = report.plan, report.names, quoted_in(report)
    metrics, used = paper_metrics(plan), {config.method for config in configs}
    main, *others = [method.label for method in plan.methods]
    methods = [method for method in (*others, main) if method in used]  # ours goes last
    places = by_setting(plan, configs)
    quotes = {place: [q for q in quoted.at(*place) if q.metric in metrics] for place in places}
    every_quote = [quote for some in quotes.values() for quote in some]
    cited = list(dict.fromkeys(quote.row_name for quote in every_quote))
    rows, is_ranked = [], False
    for place, here in places.items():
        by_method = {config.method: config for config in here}
        in_order = [by_method.get(method) for method in methods]
        for metric in metrics:
            cells = with_best_marked([score_cell(report, config, metric) for config in in_order])
            of_metric = [quote for quote in quotes[place] if quote.metric == metric]
            theirs = [quoted_cell(of_metric, name) for name in cited]
            rows.append(Row(place_of(*place), [Cell(report.title(metric)), *theirs, *cells]))
        if ranks := _ranks(report, here, metrics):
            cells = [Cell(f"{ranks[m]:.2f}" if m in ranks else "") for m in methods]
            cells = [*[Cell()] * len(cited), *with_best_marked(cells, lowest=True)]
            rows.append(Row(place_of(*place), [Cell("Mean rank"), *cells]))
            is_ranked = True
    columns = [Column("Metric", numeric=False), *map(Column, cited)]
    leaders = {main, best_rival(report)}
    columns += [Column(names.titles[method], leads=method in leaders) for method in methods]
    ranked = "Mean rank averages a method's ranks over the metrics above it; lower is better."
    notes = [
        *best_notes(rows),
        *([ranked] if is_ranked else []),
        *score_notes(report, configs, rows, metrics),
        *cited_notes(every_quote),
    ]
    about = about_scores(report, "scores", configs)
    return [Table("main", "Comparison of methods", about, columns, rows, notes)]


def mean_tables(report: Report) -> list[Table]:
    names, title = report.names, report.title()
    rows = []
    for number, standing in enumerate(standings(report) if report.finals[1:] else []):
        place, best = {"Settings": scope(report, standing.settings)}, max(standing.scores.values())
        for method, score in standing.scores.items():
            is_best = score == best and len(standing.scores) > 1
            behind = f"{best - score:.3f}" if score < best else ""
            cells = [Cell(f"{score:.3f}", is_best), Cell(behind)]
            rows.append(Row(place, [Cell(names.titles[method]), *cells], str(number)))
    about = (
        f"Test {title} of the methods that completed the same settings. Data sets weigh equally. "
        "Behind is the gap to the highest."
    )
    columns = [Column("Method", numeric=False), Column(title), Column("Behind")]
    return [Table("mean-scores", "Mean scores", about, columns, rows)]


def _ranks(report: Report, configs: list[Configuration], metrics: list[str]) -> dict[str, float]:
    """Rank the methods that have every fold, on the metrics that all of them have."""
    means = {
        config.method: [printed_mean(report, config, metric) for metric in metrics]
        for config in configs
        if len(report.pooled.complete(config)) == config.folds
    }
    blocks = [block for block in zip(*means.values(), strict=True) if None not in block]
    if len(means) < 2 or not blocks:
        return {}
    return dict(zip(means, mean_ranks(blocks), strict=True))


def rank_tables(report: Report) -> list[Table]:
    ranked, names, rows, notes = rankings(report), report.names, [], []
    verdicts = Counter(
        (c.config.method, c.config.condition, c.verdict)
        for c in compare(report)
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
        f"Mean rank by test {report.title()} over "
        f"{listing(d for ranking in ranked for d in ranking.datasets)}; lower is better, and "
        "means that agree to three decimals tie. Wins, ties and losses are against every other "
        "method on every data set. The last column counts the data sets on which the paired test "
        "finds a method higher / cannot tell / finds it lower."
    )
    methods = {method for ranking in ranked for method in (*ranking.ranks, *ranking.lacking)}
    notes += [f"{note} The first stands for them." for note in same_rows(report)]
    notes += departure_notes(report.plan, methods)
    return [Table("ranks", "Ranks", about, columns, rows, list(dict.fromkeys(notes)))]


def verdict_text(ranking: Ranking) -> str:
    test, n, k = ranking.test, len(ranking.datasets), len(ranking.ranks)
    basis = "exact " if test.is_exact else f"{counted(k - 1, 'degree')} of freedom, "
    figures = (
        f"Friedman's test over {counted(n, 'data set')} and {k} methods gives a chi-square of "
        f"{test.statistic:.2f} ({basis}{p_text(test.p)}), and "
        f"Nemenyi's critical difference at the level {LEVEL} is {test.critical_difference:.2f}."
    )
    verdict = "The methods' ranks differ."
    if not test.is_detected:
        verdict = "No difference in rank is detected."
    if n < FEW_DATASETS:
        verdict += " With so few data sets, only large differences can show."
    return f"{figures} {verdict}"
