"""Each label's own test scores."""

import numpy as np

from orchestrator.records.formats import Configuration
from orchestrator.report.joining import Report
from orchestrator.report.labels import label_facts, label_scores
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    best_notes,
    fold_mark,
    with_best_marked,
)
from orchestrator.report.wording import by_setting, listing, place_of

_WORST = 3


def label_tables(report: Report) -> list[Table]:
    names, main = report.names, report.plan.main.label
    configs = report.in_section(report.fulls)
    methods = list(dict.fromkeys(config.method for config in configs))
    rows, worst = [], []
    for (dataset, condition), here in by_setting(report.plan, configs).items():
        if not (facts := label_facts(report, dataset)):
            continue
        cells = {config.method: _cells(report, config) for config in here}
        for label, name in enumerate(facts.names if any(cells.values()) else []):
            aucs = [cells[m][0][label] if cells.get(m) else Cell() for m in methods]
            ap = cells[main][-1][label] if cells.get(main) else Cell()
            naming = [Cell(name), Cell(f"{facts.positives[label]:,}")]
            rows.append(Row(place_of(dataset, condition), [*naming, ap, *with_best_marked(aucs)]))
        scored = {
            name: float(cell.text)
            for name, cell in zip(facts.names, (cells.get(main) or [[]])[0], strict=False)
            if cell.text
        }
        if len(scored) > _WORST:
            lowest = sorted(scored, key=scored.__getitem__)[:_WORST]
            labels = listing(f"{name} ({scored[name]:.3f})" for name in lowest)
            worst.append(f"On {dataset}, {names.main} has its lowest AUC for {labels}.")
    columns = [Column("Label", numeric=False), Column("Positives"), Column(names.main, "AP")]
    columns += [Column(names.titles[method], "AUC") for method in methods]
    about = (
        "Each label's positives among all rows, and its test scores as the mean over folds. Here "
        "AP and AUC rank the rows by their scores for that label."
    )
    if any(map(report.pooled.applies, configs)):
        about += " Folds that are too small for these scores are taken together."
    about = " ".join([about, *worst[:_WORST]])
    notes = [*worst[_WORST:], *best_notes(rows)]
    if any(cell.mark for row in rows for cell in row.cells):
        notes.append(
            "A mark such as n=2 counts the folds behind a value, where some are lacking or have "
            "no positive or no negative test row."
        )
    return [Table("by-label", "Scores by label", about, columns, rows, notes)]


def _cells(report: Report, config: Configuration) -> list[list[Cell]]:
    """Make a cell for each label, for each metric that this method has."""
    if not (folds := list(label_scores(report, config).values())):
        return []
    counts, sums = np.isfinite(folds).sum(axis=0), np.nansum(folds, axis=0)
    return [
        [
            Cell(f"{total / n:.3f}", mark=fold_mark(n, config.folds)) if n else Cell()
            for total, n in zip(*metric, strict=True)
        ]
        for metric in zip(sums, counts, strict=True)
    ]
