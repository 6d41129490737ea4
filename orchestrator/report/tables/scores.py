"""Test scores: methods by data sets, ablations with their parts, and the remaining metrics."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration, DatasetEntry, Plan
from orchestrator.records.metrics import headline_metrics, informative, is_constant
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
    text_columns,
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

_ABLATION_LETTERS = (
    "In the quoted rows, V is the VFormer, A adaptive fusion, C the CFormer and G the graph loss."
)
_MISCOPIED = "sic"

Slot = tuple[DatasetEntry, str]  # a column: a data set and a metric


def method_tables(report: Report) -> list[Table]:
    return _ScoreTables(report, report.fulls, is_ablations=False).tables()


def ablation_tables(report: Report) -> list[Table]:
    configs = [config for config in report.finals if config.method == report.plan.main.label]
    ablated = {(config.dataset, config.condition) for config in configs if config.variant != FULL}
    configs = [config for config in configs if (config.dataset, config.condition) in ablated]
    return _ScoreTables(report, configs, is_ablations=True).tables()


def other_metric_tables(report: Report) -> list[Table]:
    names = report.names
    every = informative(report.plan, report.plan.metric_names)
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


class _ScoreTables:
    """Methods, or the main method's variants, down the rows, and data sets and metrics across."""

    def __init__(self, report: Report, configs: list[Configuration], is_ablations: bool) -> None:
        self._report, self._configs, self._is_ablations = report, configs, is_ablations
        self._ticks = _ticks(report.plan, configs) if is_ablations else {}

    def tables(self) -> list[Table]:
        report, metrics = self._report, _metrics(self._report)
        if not any(map(report.pooled.complete, self._configs)):
            return []
        used = {config.dataset for config in self._configs}
        datasets = [dataset for dataset in report.plan.datasets if dataset.name in used]
        if len(datasets) <= MAX_SIDE_BY_SIDE:
            return [self._table(list(product(datasets, metrics)), None)]
        return [self._table([(d, metric) for d in datasets], metric) for metric in metrics]

    def _table(self, slots: list[Slot], metric: str | None) -> Table:
        """Make the table of one metric, or with None of all."""
        report, configs = self._report, self._configs
        rows: list[Row] = []
        quoted: list[tuple[DatasetEntry, Quote]] = []
        for condition, here in sorted(grouped(configs, lambda config: config.condition).items()):
            found = [self._quotes(slot, here) for slot in slots]
            rows += [*self._measured_rows(here, slots), *self._quoted_rows(condition, found)]
            quoted += [(slot[0], q) for slot, some in zip(slots, found, strict=True) for q in some]
        name, title, row_title = "methods", "Methods", "Method"
        if self._is_ablations:
            name, title, row_title = "ablations", f"Ablations of {report.names.main}", "Variant"
        if metric:
            name, title = f"{name}-{metric.replace('_', '-')}", f"{title}: {report.title(metric)}"
        columns = [*text_columns(row_title), *(Column(part, dashes=False) for part in self._ticks)]
        columns += [Column(d.name) if metric else Column(report.title(m), d.name) for d, m in slots]
        built_in = [(dataset, quote) for dataset, quote in quoted if not quote.cited]
        notes = [
            *(["A tick marks each part that is on."] if self._ticks else []),
            *best_notes(rows),
            *score_notes(report, configs, rows, [metric for _, metric in slots]),
            *cited_notes([quote for _, quote in quoted if quote.cited]),
            *_quote_notes(built_in, self._is_ablations),
        ]
        preset = configs[0].params.get("preset") if built_in else None
        remarks = [f"This study starts from the {preset} preset."] if preset else []
        about = about_scores(report, report.title(metric) if metric else "scores", configs)
        return Table(name, title, about, columns, rows, notes, remarks)

    def _measured_rows(self, configs: list[Configuration], slots: list[Slot]) -> Iterator[Row]:
        report, names = self._report, self._report.names
        lines = list(grouped(configs, lambda config: (config.method, config.variant)).values())
        by_dataset = [{config.dataset: config for config in line} for line in lines]
        columns = [
            with_best_marked([score_cell(report, line.get(d.name), metric) for line in by_dataset])
            for d, metric in slots
        ]
        for (config, *_), *cells in zip(lines, *columns, strict=True):
            name = names.variant(config.variant) if self._is_ablations else names.of(config)
            parts = [Cell(column[config.variant]) for column in self._ticks.values()]
            yield Row(place_of(None, config.condition), [Cell(name), *parts, *cells])

    def _quotes(self, slot: Slot, configs: list[Configuration]) -> list[Quote]:
        """Return what is quoted for one column, at the condition of these configs."""
        (dataset, metric), condition = slot, configs[0].condition
        quotes = published(dataset, condition, ablations=self._is_ablations)
        if not self._is_ablations:
            quotes = [*quoted_in(self._report).at(dataset.name, condition), *quotes]
        elif self._report.plan.main.name != "lmvcat":
            return []
        has_run = any(config.dataset == dataset.name for config in configs)
        return [quote for quote in quotes if has_run and quote.metric == metric]

    def _quoted_rows(self, condition: Condition, found: list[list[Quote]]) -> Iterator[Row]:
        gap = [Cell()] * len(self._ticks)
        for name in dict.fromkeys(quote.row_name for some in found for quote in some):
            cells = [Cell(name), *gap, *(quoted_cell(some, name) for some in found)]
            yield Row(place_of(None, condition), cells, part="quoted")


def quoted_cell(quotes: list[Quote], name: str) -> Cell:
    for quote in quotes:
        if quote.row_name == name:
            mark = _MISCOPIED if quote.miscopied else ""
            return Cell(mean_text(quote.mean, quote.std), mark=mark)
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


def _quote_notes(quoted: list[tuple[DatasetEntry, Quote]], is_ablations: bool) -> list[str]:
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
        *([_ABLATION_LETTERS] if is_ablations else []),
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
