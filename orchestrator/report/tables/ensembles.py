"""The weights that each ensemble gave its members."""

from orchestrator.records.ensembles import fold_weights
from orchestrator.records.results import Results
from orchestrator.report.tables.table import Cell, Column, Row, Table, fold_notes, mean_cell
from orchestrator.report.wording import Names, chosen_by, place_of


def weight_tables(results: Results) -> list[Table]:
    names, rows = Names(results.plan), []
    for config in results.finals:
        weights = fold_weights(results, config).values()
        for (method, variant), own in zip(config.members, weights, strict=False):
            member = names.member(method, variant)
            cells = [Cell(names.of(config)), Cell(member), mean_cell(own, config.folds)]
            rows.append(Row(place_of(config.dataset, config.condition), cells, config.method))
    if not rows:
        return []
    about = (
        "Each member's weight, as mean (standard deviation) over the folds. A fold's weights are "
        f"chosen greedily, for the {chosen_by(results.plan)} of its validation rows."
    )
    columns = [Column("Ensemble", numeric=False), Column("Member", numeric=False), Column("Weight")]
    return [Table("ensembles", "Ensemble weights", about, columns, rows, fold_notes(rows))]
