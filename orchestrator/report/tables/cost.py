"""What each method costs, and the parameters that won on each data set."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from lmvcat.data.folds import Condition
from orchestrator.records.cost import Cost
from orchestrator.records.formats import FULL, Configuration, Params, Record
from orchestrator.records.origins import Trained
from orchestrator.records.results import Results
from orchestrator.report.tables.table import Cell, Column, Row, Table
from orchestrator.report.wording import (
    Names,
    by_setting,
    grouped,
    listing,
    parameter_name,
    place_of,
    value_text,
)

SHORTEST = 0.001  # seconds


def trained_records(results: Results, config: Configuration) -> list[Record]:
    keys = config.keys if isinstance(config.origin, Trained) else []
    return [record for key in keys if (record := results.records.get(key)) and record.test]


def training_seconds(record: Record) -> float:
    return record.seconds if record.training_seconds is None else record.training_seconds


def _cost(record: Record) -> Cost:
    return record.cost or Cost()


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _digits(seconds: float) -> str:
    if seconds < SHORTEST:
        return f"<{SHORTEST}"
    return f"{seconds:,.{3 if seconds < 1 else 1 if seconds < 100 else 0}f}"


class _Measure(NamedTuple):
    of: Callable[[Record], float | None]
    note: str = ""
    text: Callable[[float], str] = _whole
    summary: Callable[[list[float]], float] = fmean

    def cell(self, records: list[Record]) -> Cell:
        known = [value for value in map(self.of, records) if value is not None]
        return Cell(self.text(self.summary(known))) if known else Cell()


_MEASURES = {
    "Parameters": _Measure(lambda r: r.parameters if _cost(r).is_network else None),
    "Trainable": _Measure(lambda r: _cost(r).trainable_parameters),
    "Numbers stored": _Measure(
        lambda r: None if _cost(r).is_network else r.parameters,
        "Numbers stored are all that a method without a network keeps, training rows included.",
    ),
    "FLOPs a row": _Measure(
        lambda r: _cost(r).flops_per_row,
        "FLOPs are those of a network's forward pass, by torch's counter, which counts matrix "
        "products, convolutions and attention.",
    ),
    "Training (s)": _Measure(training_seconds, "Times exclude any search.", _digits),
    "Prediction (s)": _Measure(lambda r: r.prediction_seconds, text=_digits),
    "Peak memory (MB)": _Measure(
        lambda r: _cost(r).peak_memory_mb,
        "Peak memory is that of the whole process, with its libraries and data, and is given only "
        "where that process had run no other trial.",
        summary=max,
    ),
    "Peak GPU memory (MB)": _Measure(lambda r: r.peak_gpu_memory_mb or None, summary=max),
}


def cost_tables(results: Results) -> list[Table]:
    names, found = Names(results.plan), []
    for config in results.finals:
        if config.variant == FULL and (trained := trained_records(results, config)):
            found.append((config, trained))
    if not found:
        return []
    every = [record for _, records in found for record in records]
    devices = list(dict.fromkeys(record.device for record in every))
    measures = {title: measure for title, measure in _MEASURES.items() if measure.cell(every).text}
    columns = [Column("Method", numeric=False), *map(Column, measures)]
    columns += [Column("Device", numeric=False)] if devices[1:] else []
    rows = []
    for place, here in by_setting(results.plan, found, lambda pair: pair[0]).items():
        for config, trained in here:
            cells = [
                Cell(names.of(config)),
                *(measure.cell(trained) for measure in measures.values()),
            ]
            cells += [Cell(listing(record.device for record in trained))] if devices[1:] else []
            rows.append(Row(place_of(*place), cells))
    about = "Size, and the mean time for one fold: to train, and to predict its test rows."
    about += f" Device: {devices[0]}." if len(devices) == 1 else ""
    notes = [measure.note for measure in measures.values() if measure.note]
    remarks = [
        "Trials that ran side by side slow each other: see resources.max_concurrent.",
        "For a method's peak memory, run it alone with no search, under another --out.",
    ]
    if any(record.unmeasured and record.prediction_seconds is None for record in every):
        notes.append("Where no prediction time is given, the training time includes it.")
    return [Table("cost", "Cost", about, columns, rows, notes, remarks)]


def parameter_tables(results: Results) -> list[Table]:
    """List the final parameters. With a search for each fold, `winners` has them instead."""
    plan, names = results.plan, Names(results.plan)
    searched = {(search.id, search.variant): search for search in plan.searches}

    def chosen(config: Configuration) -> Params:
        if (config.search, config.variant) in searched and None in config.winners:
            return config.winners[None].point
        return config.base if plan.study.params_from and config.variant == FULL else {}

    def chosen_at(config: Configuration) -> Condition:
        search = searched.get((config.search or "", config.variant))
        return (
            search.condition if search and not search.ratios else config.condition.before_testing()
        )

    configs = sorted(filter(chosen, results.finals), key=chosen_at)
    datasets = [d.name for d in plan.datasets if any(c.dataset == d.name for c in configs)]
    rows = []
    for (condition, *_), alike in grouped(
        configs, lambda c: (chosen_at(c), c.method, c.variant)
    ).items():
        points = {config.dataset: chosen(config) for config in alike}
        place = place_of(None, condition) | {"Method": names.of(alike[0])}
        for parameter in dict.fromkeys(name for point in points.values() for name in point):
            values = [
                value_text(points[d][parameter], 3) if parameter in points.get(d, {}) else ""
                for d in datasets
            ]
            title = parameter_name(plan, parameter)
            rows.append(Row(place, [Cell(title), *map(Cell, values)]))
    columns = [Column("Parameter", numeric=False), *(Column(d, numeric=False) for d in datasets)]
    about = "The values chosen on validation rows, to three digits, where each search ran."
    if any(search.ratios for search in plan.searches):
        about += " A search over missing ratios chose for each condition from candidates at any."
    return [Table("parameters", "Chosen parameters", about, columns, rows)] if rows else []
