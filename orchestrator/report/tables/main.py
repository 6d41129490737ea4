"""The field's main table, with metrics down and methods across, and the means over settings."""

from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.departures import departure_notes
from orchestrator.report.published import Quote
from orchestrator.report.quoted import quoted_in
from orchestrator.report.ranking import mean_ranks, printed_mean
from orchestrator.report.settings import paper_metrics, threshold_notes
from orchestrator.report.standings import best_rival, scope, standings
from orchestrator.report.tables.scores import about_scores, cited_notes, outside_notes, score_cell
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    best_notes,
    fold_notes,
    mean_text,
    with_best_marked,
)
from orchestrator.report.wording import Names, by_setting, mask_notes, place_of


def main_tables(results: Results) -> list[Table]:
    configs = [config for config in results.finals if config.variant == FULL]
    if not any(results.statistics(config)["n"] for config in configs):
        return []
    plan, names, quoted = results.plan, Names(results.plan), quoted_in(results)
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
            cells = with_best_marked([score_cell(results, config, metric) for config in in_order])
            theirs = [_quoted_cell(quotes[place], name, metric) for name in cited]
            rows.append(
                Row(place_of(*place), [Cell(metric_title(results.plan, metric)), *theirs, *cells])
            )
        if ranks := _ranks(results, here, metrics):
            cells = [Cell(f"{ranks[m]:.2f}" if m in ranks else "") for m in methods]
            cells = [*[Cell()] * len(cited), *with_best_marked(cells, lowest=True)]
            rows.append(Row(place_of(*place), [Cell("Mean rank"), *cells]))
            is_ranked = True
    columns = [Column("Metric", numeric=False), *map(Column, cited)]
    leaders = {main, best_rival(results)}
    columns += [Column(names.titles[method], leads=method in leaders) for method in methods]
    ranked = "Mean rank averages a method's ranks over the metrics above it; lower is better."
    notes = [
        *best_notes(rows),
        *([ranked] if is_ranked else []),
        *threshold_notes(metrics),
        *fold_notes(rows),
        *mask_notes(plan, configs),
        *departure_notes(plan, used),
        *outside_notes(results, configs),
        *cited_notes(every_quote),
    ]
    about = about_scores(results, "scores", configs)
    return [Table("main", "Comparison of methods", about, columns, rows, notes)]


def mean_tables(results: Results) -> list[Table]:
    names, title = Names(results.plan), metric_title(results.plan, results.plan.metric)
    rows = []
    for number, standing in enumerate(standings(results) if results.finals[1:] else []):
        place, best = {"Settings": scope(results, standing.settings)}, max(standing.scores.values())
        for method, score in standing.scores.items():
            is_best = score == best and len(standing.scores) > 1
            cells = [
                Cell(f"{score:.3f}", is_best),
                Cell(f"{best - score:.3f}" if score < best else ""),
            ]
            rows.append(Row(place, [Cell(names.titles[method]), *cells], str(number)))
    about = (
        f"Test {title} of the methods that completed the same settings. Data sets weigh equally. "
        "Behind is the gap to the highest."
    )
    columns = [Column("Method", numeric=False), Column(title), Column("Behind")]
    return [Table("mean-scores", "Mean scores", about, columns, rows)] if rows else []


def _quoted_cell(quotes: list[Quote], name: str, metric: str) -> Cell:
    found = (q for q in quotes if (q.row_name, q.metric) == (name, metric))
    return next((Cell(mean_text(quote.mean, quote.std)) for quote in found), Cell())


def _ranks(results: Results, configs: list[Configuration], metrics: list[str]) -> dict[str, float]:
    """Rank the methods that have every fold, on the metrics that all of them have."""
    means = {
        config.method: [printed_mean(results, config, metric) for metric in metrics]
        for config in configs
        if results.statistics(config)["n"] == config.folds
    }
    blocks = [block for block in zip(*means.values(), strict=True) if None not in block]
    if len(means) < 2 or not blocks:
        return {}
    return dict(zip(means, mean_ranks(blocks), strict=True))
