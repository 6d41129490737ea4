"""The main method's versions, by their validation scores."""

from orchestrator.records.history import OPTIMISM
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.joining import joined
from orchestrator.report.tables.table import Cell, Column, Row, Table
from orchestrator.report.wording import Names


def version_tables(results: Results) -> list[Table]:
    history, title = joined(results).history, metric_title(results.plan, results.plan.metric)
    if len(history.versions) < 2:
        return []
    standings, reference = history.standings(), history.reference.name
    rows = [
        Row(
            {},
            [
                Cell(own.version.name),
                Cell(str(own.folds)),
                Cell("" if own.validation is None else f"{own.validation:.3f}", bold=own.is_best),
                Cell("" if own.difference is None else f"{own.difference:+.3f}"),
            ],
        )
        for own in standings
    ]
    titles = ("Folds", f"Validation {title}", f"Against {reference}")
    columns = [Column("Version", numeric=False), *map(Column, titles)]
    about = (
        f"The versions of {Names(results.plan).main}, with their mean over the folds that each "
        f"shares with {reference}, or else over its own. Bold marks the best."
    )
    notes = [
        f"{own.name}: {own.runs.note.removesuffix('.')}."
        for own in history.versions.values()
        if own.runs.note
    ]
    return [Table("versions", "Versions", about, columns, rows, [OPTIMISM], notes)]
