"""What each method costs, and the parameters that won on each data set."""

from collections.abc import Callable, Iterable
from statistics import fmean

from orchestrator.records.formats import FULL, Configuration, Params, Record
from orchestrator.records.origins import Trained
from orchestrator.records.results import Results
from orchestrator.report.tables.table import Cell, Column, Row, Table
from orchestrator.report.wording import (
    Names,
    grouped,
    listing,
    parameter_name,
    place_of,
    value_text,
)


def trained_records(results: Results, config: Configuration) -> list[Record]:
    keys = config.keys if isinstance(config.origin, Trained) else []
    return [record for key in keys if (record := results.records.get(key)) and record.test]


def training_seconds(record: Record) -> float:
    return record.seconds if record.training_seconds is None else record.training_seconds


def cost_tables(results: Results) -> list[Table]:
    names, found = Names(results.plan), []
    for config in results.finals:
        if config.variant == FULL and (own := trained_records(results, config)):
            found.append((config, own))
    if not found:
        return []
    every = [record for _, records in found for record in records]
    devices = list(dict.fromkeys(record.device for record in every))
    measures: dict[str, Callable[[list[Record]], Cell]] = {
        "Parameters": lambda own: _cell((r.parameters for r in own), fmean, _whole),
        "Training (s)": lambda own: _cell(map(training_seconds, own), fmean, _digits),
        "Prediction (s)": lambda own: _cell((r.prediction_seconds for r in own), fmean, _digits),
        "Peak memory (MB)": lambda own: _cell((r.peak_memory_mb for r in own), max, _whole),
    }
    if any(record.peak_gpu_memory_mb for record in every):
        measures["Peak GPU memory (MB)"] = lambda own: _cell(
            (r.peak_gpu_memory_mb for r in own), max, _whole
        )
    columns = [Column("Method", numeric=False), *map(Column, measures)]
    if len(devices) > 1:
        columns.append(Column("Device", numeric=False))
        measures["Device"] = lambda own: Cell(listing(record.device for record in own))
    rows = [
        Row(place_of(*place), [Cell(names.of(config)), *(cell(own) for cell in measures.values())])
        for place, here in grouped(found, lambda p: (p[0].dataset, p[0].condition)).items()
        for config, own in here
    ]
    about = "Size, and the mean time for one fold: to train, and to predict its test rows."
    about += f" Device: {devices[0]}." if len(devices) == 1 else ""
    notes = [
        "Parameters are a network's weights, or else the numbers that a model stores. Peak memory "
        "is that of the whole process, with its libraries and data. Times exclude any search."
    ]
    remarks = ["Trials that ran side by side slow each other: see resources.max_concurrent."]
    if any(record.training_seconds is None for record in every):
        notes.append("Where no prediction time is given, the training time includes it.")
        remarks.append("The first release stored no parameter count and no prediction time.")
    return [Table("cost", "Cost", about, columns, rows, notes, remarks)]


def parameter_tables(results: Results) -> list[Table]:
    """With a search for each fold, `winners` has them instead."""
    plan, names = results.plan, Names(results.plan)
    searched = {(search.id, search.variant) for search in plan.searches}

    def chosen(config: Configuration) -> Params:
        if (config.search, config.variant) in searched and None in config.winners:
            return config.winners[None].point
        return config.base if plan.study.get("params_from") and config.variant == FULL else {}

    configs = [config for config in results.finals if chosen(config)]
    datasets = list(dict.fromkeys(config.dataset for config in configs))
    rows = []
    for (condition, *_), own in grouped(
        configs, lambda c: (c.condition.before_testing(), c.method, c.variant)
    ).items():
        points = {config.dataset: chosen(config) for config in own}
        place = place_of(None, condition) | {"Method": names.of(own[0])}
        for parameter in dict.fromkeys(name for point in points.values() for name in point):
            values = [
                value_text(points[d][parameter], 3) if parameter in points.get(d, {}) else ""
                for d in datasets
            ]
            title = parameter_name(plan, parameter)
            rows.append(Row(place, [Cell(title), *map(Cell, values)]))
    columns = [Column("Parameter", numeric=False), *(Column(d, numeric=False) for d in datasets)]
    about = "The values chosen on validation rows for each data set, to three digits."
    return [Table("parameters", "Chosen parameters", about, columns, rows)] if rows else []


def _cell(
    values: Iterable[float | None],
    summary: Callable[[list[float]], float],
    text: Callable[[float], str],
) -> Cell:
    known = [value for value in values if value is not None]
    return Cell(text(summary(known))) if known else Cell()


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _digits(seconds: float) -> str:
    if seconds < 0.001:
        return "<0.001"
    return f"{seconds:,.{3 if seconds < 1 else 1 if seconds < 100 else 0}f}"
