"""Test scores: methods by data sets, ablations, and the remaining metrics."""

from collections.abc import Callable
from dataclasses import dataclass

from lmvcat.data.folds import Condition
from lmvcat.metrics import METRIC_TITLES, METRICS
from orchestrator.records.formats import FULL, Configuration, DatasetEntry
from orchestrator.records.results import Results
from orchestrator.report import published
from orchestrator.report.departures import departure_notes
from orchestrator.report.overlap import overlap_of
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    fold_notes,
    mean_cell,
    mean_text,
    with_best_in_bold,
)
from orchestrator.report.wording import (
    Names,
    fold_count,
    grouped,
    headline_metrics,
    listing,
    own_gaps,
    place_of,
)

MAX_SIDE_BY_SIDE = 2  # with more data sets, each metric gets a table of its own

_BOLD = "Bold marks this study's highest mean, whether or not its lead is detectable."
_LADDER = (
    "In the quoted rows, V is vformer_only, V+A is vformer_fusion, V+A+C is no_graph_loss, and "
    "V+A+C+G is full."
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


def method_tables(results: Results) -> list[Table]:
    kind = _Kind(
        "methods",
        "Methods",
        "Method",
        Names(results.plan).of,
        lambda dataset, condition: published.quotes(dataset, condition, ablations=False),
    )
    return _tables(results, kind, [config for config in results.finals if config.variant == FULL])


def ablation_tables(results: Results) -> list[Table]:
    main = results.plan.methods[0]
    configs = [config for config in results.finals if config.method == main.label]
    ablated = {(config.dataset, config.condition) for config in configs if config.variant != FULL}
    kind = _Kind(
        "ablations",
        f"Ablations of {Names(results.plan).main}",
        "Variant",
        lambda config: config.variant,
        lambda dataset, condition: (
            published.quotes(dataset, condition, ablations=True) if main.name == "lmvcat" else []
        ),
        (_LADDER,),
    )
    return _tables(
        results,
        kind,
        [config for config in configs if (config.dataset, config.condition) in ablated],
    )


def other_metric_tables(results: Results) -> list[Table]:
    names = Names(results.plan)
    metrics = [metric for metric in METRICS if metric not in headline_metrics(results.plan)]
    rows = [
        Row(
            place_of(*place),
            [Cell(names.of(config)), *(_mean(results, config, metric) for metric in metrics)],
        )
        for place, configs in grouped(results.finals, lambda a: (a.dataset, a.condition)).items()
        for config in configs
    ]
    if not any(cell.text for row in rows for cell in row.cells[1:]):
        return []
    columns = [Column("Method or variant", numeric=False)]
    columns += [Column(METRIC_TITLES[metric]) for metric in metrics]
    about = _about(results, "scores", results.finals)
    notes = [*fold_notes(rows), *own_gaps(results.plan, results.finals)]
    return [Table("other-metrics", "Other metrics", about, columns, rows, notes)]


def _tables(results: Results, kind: _Kind, configs: list[Configuration]) -> list[Table]:
    if not any(results.statistics(config)["n"] for config in configs):
        return []
    used = {config.dataset for config in configs}
    datasets = [dataset for dataset in results.plan.datasets if dataset.name in used]
    metrics = headline_metrics(results.plan)
    if len(datasets) <= MAX_SIDE_BY_SIDE:
        slots = [(dataset, metric) for dataset in datasets for metric in metrics]
        columns = [Column(METRIC_TITLES[metric], dataset.name) for dataset, metric in slots]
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
        rows += _own_rows(results, kind, here, slots)
        studied = {config.dataset for config in here}
        found = [
            [q for q in kind.quotes(dataset, condition.plain()) if q.metric == wanted]
            if dataset.name in studied and not dataset.masks
            else []
            for dataset, wanted in slots
        ]
        rows += _quoted_rows(condition, found)
        quoted += [(slot[0], q) for slot, some in zip(slots, found, strict=True) for q in some]
    notes = [_BOLD] if any(cell.bold for row in rows for cell in row.cells) else []
    return Table(
        f"{kind.name}-{metric.replace('_', '-')}" if metric else kind.name,
        f"{kind.title}: {METRIC_TITLES[metric]}" if metric else kind.title,
        _about(results, METRIC_TITLES[metric] if metric else "scores", configs),
        [Column(kind.row_title, numeric=False), *columns],
        rows,
        [
            *notes,
            *fold_notes(rows),
            *own_gaps(results.plan, configs),
            *departure_notes(results.plan, {config.method for config in configs}),
            *_quote_notes(kind, quoted, configs),
        ],
    )


def _own_rows(
    results: Results, kind: _Kind, configs: list[Configuration], slots: list[Slot]
) -> list[Row]:
    """One condition's rows."""
    lines = [
        (kind.label(same[0]), {config.dataset: config for config in same})
        for same in grouped(configs, lambda config: (config.method, config.variant)).values()
    ]
    columns = [
        with_best_in_bold([_mean(results, own.get(dataset.name), metric) for _, own in lines])
        for dataset, metric in slots
    ]
    return [
        Row(place_of(None, configs[0].condition), [Cell(label), *cells])
        for (label, _), *cells in zip(lines, *columns, strict=True)
    ]


def _quoted_rows(condition: Condition, found: list[list[published.Quote]]) -> list[Row]:
    columns = [
        {q.row_name: Cell(mean_text(q.mean, q.std), mark=_MISCOPIED * q.miscopied) for q in some}
        for some in found
    ]
    return [
        Row(
            place_of(None, condition),
            [Cell(name), *(column.get(name, Cell()) for column in columns)],
            part="quoted",
        )
        for name in dict.fromkeys(name for column in columns for name in column)
    ]


def _quote_notes(
    kind: _Kind, quoted: list[tuple[DatasetEntry, published.Quote]], configs: list[Configuration]
) -> list[str]:
    if not quoted:
        return []
    numbers = sorted({str(quote.table) for _, quote in quoted if quote.table})
    sources = dict.fromkeys(quote.source for _, quote in quoted if quote.source)
    notes = [
        f"Quoted rows come from Table{'s' * (len(numbers) > 1)} {listing(numbers)} of "
        f"{published.SOURCE}{', unless they name a source in brackets' * bool(sources)}. They "
        "are not paired with these folds, and are not tested. The other rows were run here, "
        "where built-in methods are reimplementations.",
        *(f"Source [{source.name}]: {source.described}." for source in sources),
        *kind.quote_notes,
    ]
    if preset := configs[0].params.get("preset"):
        notes.append(f"This study starts from the {preset} preset.")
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


def _mean(results: Results, config: Configuration | None, metric: str) -> Cell:
    return (
        mean_cell(list(results.scores(config, metric).values()), config.folds) if config else Cell()
    )


def _about(results: Results, what: str, configs: list[Configuration]) -> str:
    if all(config.folds == 1 for config in configs):
        return f"Test {what} on one fold; higher is better."
    return (
        f"Test {what} as mean (standard deviation) over {fold_count(configs)}, which are "
        f"{overlap_of(results, configs).value}; higher is better."
    )
