"""Test scores: methods by data sets, ablations with their parts, and the remaining metrics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration, DatasetEntry, Plan
from orchestrator.records.metrics import headline_metrics, informative, is_constant, metrics_of
from orchestrator.report.departures import declared, departure_notes
from orchestrator.report.joining import Report
from orchestrator.report.overlap import overlap_of
from orchestrator.report.quoted import DOUBTS, PAPER, SHAPES, SOURCES, Quote, published, quoted_in
from orchestrator.report.settings import chosen_metrics, threshold_notes
from orchestrator.report.tables.table import (
    TICK,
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
from orchestrator.report.wording import (
    by_setting,
    fold_count,
    given_name,
    grouped,
    listing,
    mask_notes,
    place_of,
)
from orchestrator.study.values import listed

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
    quotes: Callable[[DatasetEntry, Condition], list[Quote]]
    quote_notes: tuple[str, ...] = ()
    ticks: dict[str, dict[str, str]] = field(default_factory=dict)  # by part, then by variant


def method_tables(report: Report) -> list[Table]:
    def quotes(dataset: DatasetEntry, condition: Condition) -> list[Quote]:
        built_in = published(dataset, condition, ablations=False)
        return [*quoted_in(report).at(dataset.name, condition), *built_in]

    kind = _Kind("methods", "Methods", "Method", report.names.of, quotes)
    return _tables(report, kind, report.fulls)


def ablation_tables(report: Report) -> list[Table]:
    main = report.plan.main
    configs = [config for config in report.finals if config.method == main.label]
    ablated = {(config.dataset, config.condition) for config in configs if config.variant != FULL}
    configs = [config for config in configs if (config.dataset, config.condition) in ablated]
    names = report.names
    kind = _Kind(
        "ablations",
        f"Ablations of {names.main}",
        "Variant",
        lambda config: names.variant(config.variant),
        lambda dataset, condition: (
            published(dataset, condition, ablations=True) if main.name == "lmvcat" else []
        ),
        (_LADDER,),
        _ticks(report.plan, configs),
    )
    return _tables(report, kind, configs)


def other_metric_tables(report: Report) -> list[Table]:
    names = report.names
    every = informative(report.plan, metrics_of(report.plan))
    metrics = [metric for metric in every if metric not in _metrics(report)]
    rows = [
        Row(
            place_of(*place),
            [Cell(names.of(config)), *(score_cell(report, config, metric) for metric in metrics)],
        )
        for place, configs in by_setting(report.plan, report.finals).items()
        for config in configs
    ]
    if not any(cell.text for row in rows for cell in row.cells[1:]):
        return []
    columns = [Column("Method or variant", numeric=False)]
    columns += [Column(report.title(metric)) for metric in metrics]
    about = about_scores(report, "scores", report.finals)
    notes = [*threshold_notes(metrics), *fold_notes(rows), *mask_notes(report.plan, report.finals)]
    return [Table("other-metrics", "Other metrics", about, columns, rows, notes)]


def _tables(report: Report, kind: _Kind, configs: list[Configuration]) -> list[Table]:
    if not any(report.pooled.complete(config) for config in configs):
        return []
    used = {config.dataset for config in configs}
    datasets = [dataset for dataset in report.plan.datasets if dataset.name in used]
    metrics = _metrics(report)
    if len(datasets) <= MAX_SIDE_BY_SIDE:
        slots = [(dataset, metric) for dataset in datasets for metric in metrics]
        columns = [Column(report.title(metric), dataset.name) for dataset, metric in slots]
        return [_table(report, kind, configs, slots, columns, None)]
    columns = [Column(dataset.name) for dataset in datasets]
    return [
        _table(report, kind, configs, [(dataset, metric) for dataset in datasets], columns, metric)
        for metric in metrics
    ]


def _table(
    report: Report,
    kind: _Kind,
    configs: list[Configuration],
    slots: list[Slot],
    columns: list[Column],
    metric: str | None,
) -> Table:
    rows: list[Row] = []
    quoted: list[tuple[DatasetEntry, Quote]] = []
    for condition, here in sorted(grouped(configs, lambda config: config.condition).items()):
        rows += _measured_rows(report, kind, here, slots)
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
        f"{kind.title}: {report.title(metric)}" if metric else kind.title,
        about_scores(report, report.title(metric) if metric else "scores", configs),
        [Column(kind.row_title, numeric=False), *parts, *columns],
        rows,
        [
            *(["A tick marks each part that is on."] if parts else []),
            *best_notes(rows),
            *score_notes(report, configs, rows, [metric for _, metric in slots]),
            *cited_notes([quote for _, quote in quoted if quote.cited]),
            *_quote_notes(kind, built_in),
        ],
        [f"This study starts from the {preset} preset."] if preset else [],
    )


def _measured_rows(
    report: Report, kind: _Kind, configs: list[Configuration], slots: list[Slot]
) -> list[Row]:
    """Make the rows of one condition."""
    lines = list(grouped(configs, lambda config: (config.method, config.variant)).values())
    by_dataset = [{config.dataset: config for config in line} for line in lines]
    columns = [
        with_best_marked([score_cell(report, line.get(entry.name), metric) for line in by_dataset])
        for entry, metric in slots
    ]
    rows = []
    for (config, *_), *cells in zip(lines, *columns, strict=True):
        parts = [Cell(column[config.variant]) for column in kind.ticks.values()]
        rows.append(
            Row(place_of(None, config.condition), [Cell(kind.label(config)), *parts, *cells])
        )
    return rows


def _quoted_rows(condition: Condition, found: list[list[Quote]], gap: int) -> list[Row]:
    rows = []
    for name in dict.fromkeys(quote.row_name for some in found for quote in some):
        cells = [Cell(name), *[Cell()] * gap, *(quoted_cell(some, name) for some in found)]
        rows.append(Row(place_of(None, condition), cells, part="quoted"))
    return rows


def quoted_cell(quotes: list[Quote], name: str) -> Cell:
    for quote in quotes:
        if quote.row_name == name:
            return Cell(
                mean_text(quote.mean, quote.std), mark=_MISCOPIED if quote.miscopied else ""
            )
    return Cell()


def cited_notes(quotes: list[Quote]) -> list[str]:
    note = (
        "A figure marked as quoted is copied from the source in brackets. It does not come from "
        "these folds, and is neither ranked nor tested."
    )
    return [note] if quotes else []


def score_notes(
    report: Report, configs: list[Configuration], rows: list[Row], metrics: list[str]
) -> Iterator[str]:
    """Yield the notes that every table of methods' test scores needs."""
    yield from (*threshold_notes(metrics), *fold_notes(rows), *mask_notes(report.plan, configs))
    yield from departure_notes(report.plan, {config.method for config in configs})
    if who := listing(report.names.of(config) for config in configs if config.predictions):
        yield f"The predictions of {who} were made by other code, and scored here."


def _quote_notes(kind: _Kind, quoted: list[tuple[DatasetEntry, Quote]]) -> list[str]:
    if not quoted:
        return []
    numbers = sorted({str(quote.table) for _, quote in quoted if quote.table})
    sources = dict.fromkeys(quote.source for _, quote in quoted if quote.source)
    notes = [
        f"Quoted rows come from Table{'s' if numbers[1:] else ''} {listing(numbers)} of "
        f"{PAPER}{', unless they name a source in brackets' if sources else ''}. They "
        "are not paired with these folds, and are not tested. The other rows were run here, "
        "where built-in methods are reimplementations.",
        *(f"Source [{source}]: {SOURCES[source]}." for source in sources),
        *kind.quote_notes,
    ]
    if doubted := sorted({quote.table for _, quote in quoted if quote.table and quote.miscopied}):
        reasons = "; ".join(DOUBTS[table] for table in doubted)
        notes.append(f"Figures marked {_MISCOPIED} are as printed, but look miscopied: {reasons}.")
    for dataset, quote in quoted:
        rows, labels = SHAPES[quote.dataset]
        if (dataset.rows, dataset.n_labels) != (rows, labels):
            notes.append(
                f"Here {dataset.name} has {dataset.rows:,} rows and {dataset.n_labels} labels, and "
                f"there {rows:,} and {labels}, so the figures are not comparable."
            )
    return list(dict.fromkeys(notes))


def _metrics(report: Report) -> list[str]:
    return chosen_metrics(report.plan, headline_metrics(report.plan))


def score_cell(report: Report, config: Configuration | None, metric: str) -> Cell:
    plan = report.plan
    is_named = metric in (plan.metric, *listed(report.settings.metrics or []))
    if config is None or (is_constant(plan, config.dataset, metric) and not is_named):
        return Cell()
    scores = list(report.scores(config, metric).values())
    if scores and report.pooled.applies(config, metric):  # one score, with no spread
        return Cell(mean_text(scores[0], None), mark=fold_mark(len(scores), config.folds))
    return mean_cell(scores, config.folds)


def about_scores(report: Report, what: str, configs: list[Configuration]) -> str:
    if all(config.folds == 1 for config in configs):
        return f"Test {what} on one fold; higher is better."
    about = (
        f"Test {what} as mean (standard deviation) over {fold_count(configs)}, which are "
        f"{overlap_of(report, configs).value}; higher is better."
    )
    if any(map(report.pooled.applies, configs)):
        about += " A score with no standard deviation is that of all folds' test rows together."
    return about


def _ticks(plan: Plan, configs: list[Configuration]) -> dict[str, dict[str, str]]:
    """Return each part's cells, by variant. A part is what some variant's parameter takes away."""
    variants = grouped(configs, lambda config: config.variant)
    found: dict[str, dict[str, str]] = {}
    for parameter in dict.fromkeys(name for config in configs for name in config.overrides):
        states: dict[str, dict[str, set[bool]]] = {}
        for config in configs:
            # Until a search has its winner, only what the study writes is known.
            for params in [won.params for won in config.winners.values()] or [config.params]:
                value = (config.base | params | config.overrides).get(parameter, True)
                for part, is_on in _parts_on(plan, parameter, value).items():
                    states.setdefault(part, {}).setdefault(config.variant, set()).add(is_on)
        for part, by_variant in states.items():
            column = {variant: _tick(by_variant[variant]) for variant in variants}
            if any(cell != column.get(FULL) for cell in column.values()):
                found[part] = column
    return found


def _parts_on(plan: Plan, parameter: str, value: Any) -> dict[str, bool]:
    """Name the parts that this parameter switches, and tell whether this value leaves each on."""
    parts = declared(plan.main).parts.get(parameter)
    if isinstance(parts, dict):
        return {part: value not in off for part, off in parts.items()}
    words = parameter.removesuffix("_weight").replace("_", " ")
    part = given_name(plan, parameter) or parts or words[:1].upper() + words[1:]
    return {part: value not in (0, None)}


def _tick(states: set[bool]) -> str:
    return "varies" if len(states) > 1 else TICK if True in states else ""
