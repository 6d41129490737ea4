"""What each method costs."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from orchestrator.records.formats import Configuration, Cost, Record
from orchestrator.records.origins import Trained
from orchestrator.report.joining import Report
from orchestrator.report.tables.table import Cell, Column, Row, Table
from orchestrator.report.wording import by_setting, listing, place_of

SHORTEST = 0.001  # seconds


def trained_records(report: Report, config: Configuration) -> list[Record]:
    records = report.records_of(config) if isinstance(config.origin, Trained) else []
    return [record for record in records if record.test]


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


def cost_tables(report: Report) -> list[Table]:
    configs = [config for config in report.fulls if trained_records(report, config)]
    every = [record for config in configs for record in trained_records(report, config)]
    devices = list(dict.fromkeys(record.device for record in every))
    measures = {title: measure for title, measure in _MEASURES.items() if measure.cell(every).text}
    columns = [Column("Method", numeric=False), *map(Column, measures)]
    columns += [Column("Device", numeric=False)] if devices[1:] else []
    rows = []
    for place, here in by_setting(report.plan, configs).items():
        for config in here:
            trained = trained_records(report, config)
            cells = [Cell(report.names.of(config)), *(m.cell(trained) for m in measures.values())]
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
