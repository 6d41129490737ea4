"""Test scores: methods by data sets, ablations, and the remaining metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration, DatasetEntry
from orchestrator.records.metrics import (
    headline_metrics,
    informative,
    is_constant,
    metric_title,
    metrics_of,
)
from orchestrator.records.results import Results
from orchestrator.report import published
from orchestrator.report.departures import departure_notes
from orchestrator.report.overlap import overlap_of
from orchestrator.report.quoted import quoted_in
from orchestrator.report.settings import chosen_metrics, threshold_notes
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    best_notes,
    fold_mark,
    fold_notes,
    mean_cell,
    mean_text,
    with_best_marked,
)
from orchestrator.report.tables.ticks import ticks
from orchestrator.report.wording import (
    Names,
    by_setting,
    fold_count,
    grouped,
    listing,
    mask_notes,
    place_of,
)

MAX_SIDE_BY_SIDE = 2  # with more data sets, each metric gets a table of its own

_LADDER = (
    "In the quoted rows, V is the VFormer, A adaptive fusion, C the CFormer and G the graph loss."
)
_MISCOPIED = "sic"

Slot = tuple[DatasetEntry, str]  # a column: a data set and a metric


@dataclass(frozen=True)
class _Kind:
    name: str
    title: str
    row_title: str
    label: Callable[[Configuration], str]
    quotes: Callable[[DatasetEntry, Condition], list[published.Quote]]
    quote_notes: tuple[str, ...] = ()
    ticks: dict[str, dict[str, str]] = field(default_factory=dict)  # by part, then by variant


def method_tables(results: Results) -> list[Table]:
    def quotes(dataset: DatasetEntry, condition: Condition) -> list[published.Quote]:
        built_in = published.quotes(dataset, condition, ablations=False)
        return [*quoted_in(results).at(dataset.name, condition), *built_in]

    kind = _Kind(
        "methods",
        "Methods",
        "Method",
        Names(results.plan).of,
        quotes,
    )
    return _tables(results, kind, [config for config in results.finals if config.variant == FULL])


def ablation_tables(results: Results) -> list[Table]:
    main = results.plan.main
    configs = [config for config in results.finals if config.method == main.label]
    ablated = {(config.dataset, config.condition) for config in configs if config.variant != FULL}
    configs = [config for config in configs if (config.dataset, config.condition) in ablated]
    names = Names(results.plan)
    kind = _Kind(
        "ablations",
        f"Ablations of {names.main}",
        "Variant",
        lambda config: names.variant(config.variant),
        lambda dataset, condition: (
            published.quotes(dataset, condition, ablations=True) if main.name == "lmvcat" else []
        ),
        (_LADDER,),
        ticks(results.plan, configs),
    )
    return _tables(results, kind, configs)


def other_metric_tables(results: Results) -> list[Table]:
    names = Names(results.plan)
    every = informative(results.plan, metrics_of(results.plan))
    metrics = [metric for metric in every if metric not in _metrics(results)]
    rows = [
        Row(
            place_of(*place),
            [Cell(names.of(config)), *(score_cell(results, config, metric) for metric in metrics)],
        )
        for place, configs in by_setting(results.plan, results.finals).items()
        for config in configs
    ]
    if not any(cell.text for row in rows for cell in row.cells[1:]):
        return []
    columns = [Column("Method or variant", numeric=False)]
    columns += [Column(metric_title(results.plan, metric)) for metric in metrics]
    about = about_scores(results, "scores", results.finals)
    notes = [
        *threshold_notes(metrics),
        *fold_notes(rows),
        *mask_notes(results.plan, results.finals),
    ]
    return [Table("other-metrics", "Other metrics", about, columns, rows, notes)]


def _tables(results: Results, kind: _Kind, configs: list[Configuration]) -> list[Table]:
    if not any(results.statistics(config)["n"] for config in configs):
        return []
    used = {config.dataset for config in configs}
    datasets = [dataset for dataset in results.plan.datasets if dataset.name in used]
    metrics = _metrics(results)
    if len(datasets) <= MAX_SIDE_BY_SIDE:
        slots = [(dataset, metric) for dataset in datasets for metric in metrics]
        columns = [
            Column(metric_title(results.plan, metric), dataset.name) for dataset, metric in slots
        ]
        return [_table(results, kind, configs, slots, columns, None)]
    columns = [Column(dataset.name) for dataset in datasets]
    return [
        _table(results, kind, configs, [(dataset, metric) for dataset in datasets], columns, metric)
        for metric in metrics
    ]


def _table(
    results: Results,
    kind: _Kind,
    configs: list[Configuration],
    slots: list[Slot],
    columns: list[Column],
    metric: str | None,
) -> Table:
    rows: list[Row] = []
    quoted: list[tuple[DatasetEntry, published.Quote]] = []
    for condition, here in sorted(grouped(configs, lambda config: config.condition).items()):
        rows += _measured_rows(results, kind, here, slots)
        studied = {config.dataset for config in here}
        found = [
            [q for q in kind.quotes(dataset, condition) if q.metric == wanted]
            if dataset.name in studied
            else []
            for dataset, wanted in slots
        ]
        rows += _quoted_rows(condition, found, len(kind.ticks))
        quoted += [(slot[0], q) for slot, some in zip(slots, found, strict=True) for q in some]
    parts = [Column(part, dashes=False) for part in kind.ticks]
    built_in = [(dataset, quote) for dataset, quote in quoted if not quote.cited]
    preset = configs[0].params.get("preset") if built_in else None
    return Table(
        f"{kind.name}-{metric.replace('_', '-')}" if metric else kind.name,
        f"{kind.title}: {metric_title(results.plan, metric)}" if metric else kind.title,
        about_scores(results, metric_title(results.plan, metric) if metric else "scores", configs),
        [Column(kind.row_title, numeric=False), *parts, *columns],
        rows,
        [
            *(["A tick marks each part that is on."] if parts else []),
            *best_notes(rows),
            *threshold_notes([metric for _, metric in slots]),
            *fold_notes(rows),
            *mask_notes(results.plan, configs),
            *departure_notes(results.plan, {config.method for config in configs}),
            *outside_notes(results, configs),
            *cited_notes([quote for _, quote in quoted if quote.cited]),
            *_quote_notes(kind, built_in),
        ],
        [f"This study starts from the {preset} preset."] if preset else [],
    )


def _measured_rows(
    results: Results, kind: _Kind, configs: list[Configuration], slots: list[Slot]
) -> list[Row]:
    """One condition's rows."""
    lines = [
        (_naming(kind, same[0]), {config.dataset: config for config in same})
        for same in grouped(configs, lambda config: (config.method, config.variant)).values()
    ]
    columns = [
        with_best_marked(
            [score_cell(results, by_dataset.get(dataset.name), metric) for _, by_dataset in lines]
        )
        for dataset, metric in slots
    ]
    return [
        Row(place_of(None, configs[0].condition), [*label, *cells])
        for (label, _), *cells in zip(lines, *columns, strict=True)
    ]


def _naming(kind: _Kind, config: Configuration) -> list[Cell]:
    return [
        Cell(kind.label(config)),
        *(Cell(column[config.variant]) for column in kind.ticks.values()),
    ]


def _quoted_rows(condition: Condition, found: list[list[published.Quote]], gap: int) -> list[Row]:
    columns = [
        {
            q.row_name: Cell(mean_text(q.mean, q.std), mark=_MISCOPIED if q.miscopied else "")
            for q in some
        }
        for some in found
    ]
    return [
        Row(
            place_of(None, condition),
            [Cell(name), *[Cell()] * gap, *(column.get(name, Cell()) for column in columns)],
            part="quoted",
        )
        for name in dict.fromkeys(name for column in columns for name in column)
    ]


def cited_notes(quotes: list[published.Quote]) -> list[str]:
    note = (
        "A figure marked as quoted is copied from the source in brackets. It does not come from "
        "these folds, and is neither ranked nor tested."
    )
    return [note] if quotes else []


def outside_notes(results: Results, configs: list[Configuration]) -> list[str]:
    names = Names(results.plan)
    who = listing(names.of(config) for config in configs if config.predictions)
    return [f"The predictions of {who} were made by other code, and scored here."] if who else []


def _quote_notes(kind: _Kind, quoted: list[tuple[DatasetEntry, published.Quote]]) -> list[str]:
    if not quoted:
        return []
    numbers = sorted({str(quote.table) for _, quote in quoted if quote.table})
    sources = dict.fromkeys(quote.source for _, quote in quoted if quote.source)
    notes = [
        f"Quoted rows come from Table{'s' if numbers[1:] else ''} {listing(numbers)} of "
        f"{published.SOURCE}{', unless they name a source in brackets' if sources else ''}. They "
        "are not paired with these folds, and are not tested. The other rows were run here, "
        "where built-in methods are reimplementations.",
        *(f"Source [{source.name}]: {source.described}." for source in sources),
        *kind.quote_notes,
    ]
    if doubted := sorted({quote.table for _, quote in quoted if quote.table and quote.miscopied}):
        reasons = "; ".join(published.DOUBTS[table] for table in doubted)
        notes.append(f"Figures marked {_MISCOPIED} are as printed, but look miscopied: {reasons}.")
    for dataset, quote in quoted:
        rows, labels = published.SHAPES[quote.dataset]
        if (dataset.rows, dataset.n_labels) != (rows, labels):
            notes.append(
                f"Here {dataset.name} has {dataset.rows:,} rows and {dataset.n_labels} labels, and "
                f"there {rows:,} and {labels}, so the figures are not comparable."
            )
    return list(dict.fromkeys(notes))


def _metrics(results: Results) -> list[str]:
    return chosen_metrics(results.plan, headline_metrics(results.plan))


def score_cell(results: Results, config: Configuration | None, metric: str) -> Cell:
    plan = results.plan
    is_named = metric in chosen_metrics(plan, [plan.metric]) or metric == plan.metric
    if config is None or (is_constant(plan, config.dataset, metric) and not is_named):
        return Cell()
    scores = list(results.scores(config, metric).values())
    if scores and results.pooled.applies(config, metric):  # one score, with no spread
        return Cell(mean_text(scores[0], None), mark=fold_mark(len(scores), config.folds))
    return mean_cell(scores, config.folds)


def about_scores(results: Results, what: str, configs: list[Configuration]) -> str:
    if all(config.folds == 1 for config in configs):
        return f"Test {what} on one fold; higher is better."
    about = (
        f"Test {what} as mean (standard deviation) over {fold_count(configs)}, which are "
        f"{overlap_of(results, configs).value}; higher is better."
    )
    if any(map(results.pooled.applies, configs)):
        about += " A score with no standard deviation is that of all folds' test rows together."
    return about
