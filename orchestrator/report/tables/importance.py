"""What `explain` found: the scores without each view and with it alone, and the top features."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from rich.console import JustifyMethod, RenderableType
from rich.table import Table as Grid

from lmvcat.importance import MAX_ROWS
from orchestrator.records.formats import Configuration
from orchestrator.records.importance import Importance, importances
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.joining import entry_of
from orchestrator.report.significance import LEVEL
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    fold_mark,
    fold_notes,
    mean_cell,
    text_columns,
)
from orchestrator.report.wording import Names, Place, listing, p_value, place_of

Found = Sequence[tuple[Configuration, Importance]]
_PRINTED_FEATURES, _SECTION_FEATURES = 20, 8


def view_tables(results: Results) -> list[Table]:
    return _views(results, importances(results))


def feature_tables(results: Results) -> list[Table]:
    return _features(results, importances(results))


def printed(
    results: Results, config: Configuration, importance: Importance
) -> Iterator[RenderableType]:
    """Lay out one configuration's two tables for the terminal."""
    importance = importance.model_copy(update={"features": importance.features[:_PRINTED_FEATURES]})
    found = [(config, importance)]
    for table in (*_views(results, found), *_features(results, found)):
        grid = Grid(box=None, pad_edge=False)
        for column in table.columns:
            side: JustifyMethod = "right" if column.numeric else "left"
            grid.add_column(column.title, justify=side, overflow="fold")
        for row in table.rows:
            grid.add_row(*(f"{cell.text or '-'} {cell.mark}".strip() for cell in row.cells))
        yield from (f"\n{table.title}", grid, " ".join([table.about, *table.notes]))
    if not importance.features:
        yield "\nNo feature changes this model's scores."


def _views(results: Results, found: Found) -> list[Table]:
    metrics = {one.metric: metric_title(one.metric) for _, one in found}
    rows = []
    for config, importance in found:
        for name, view in zip(
            entry_of(results.plan, config.dataset).view_names, importance.views, strict=True
        ):
            scores = (view.together, view.without, view.alone)
            together, without, alone = ([s for s in some if s is not None] for some in scores)
            means = [mean_cell(s, config.folds) for s in (together, without, view.drops, alone)]
            cells = [Cell(name), Cell(f"{fmean(view.rows):,.0f}"), *means]
            score = {"Score": metrics[importance.metric]} if len(metrics) > 1 else {}
            rows.append(Row(_place(results, config) | score, cells))
    about = (
        f"Test {listing(metrics.values())} with all views, without each view, and with it alone, "
        "as mean (standard deviation) over the folds."
    )
    titles = ("Rows", "All views", "Without", "Drop", "Alone")
    notes = [
        "A view is scored on each fold's test rows that have it and, if any do, another view. No "
        "model is trained anew for it, and views that tell the same each show a small drop.",
        *fold_notes(rows),
        *_unmatched(results, found),
    ]
    columns = [Column("View", numeric=False), *map(Column, titles)]
    table = Table("view-importance", "View importance", about, columns, rows, notes)
    return [table] if rows else []


def _features(results: Results, found: Found) -> list[Table]:
    rows = []
    for config, importance in found:
        views, mark = (
            entry_of(results.plan, config.dataset).view_names,
            fold_mark(len(importance.trials), config.folds),
        )
        for number, feature in enumerate(importance.features):
            spread = f" ({100 * stdev(feature.rises):.3f})" if feature.rises[1:] else ""
            cells = [
                Cell(feature.name),
                Cell(views[feature.view]),
                Cell(f"{100 * feature.rise:.3f}{spread}", bold=feature.p < LEVEL, mark=mark),
                Cell(p_value(feature.p)),
            ]
            is_minor = number >= _SECTION_FEATURES and feature.p >= LEVEL
            rows.append(Row(_place(results, config), cells, is_minor=is_minor))
    about = (
        "The features that matter most: the rise of the test Brier score when one is shuffled "
        "among the rows, in percent, as mean (standard deviation) over the folds."
    )
    counts = listing(f"{importance.n_features:,}" for _, importance in found)
    notes = [
        "Correlated features share their importance, so each may show little, and none is shown to "
        "be a cause. The rises are optimistic, since the same rows chose the features. "
        f"Bonferroni's correction over all features ({counts}) allows for that: a rise whose "
        f"adjusted p is below {LEVEL} is bold, and any other may be chance."
    ]
    if any(config.n_test > MAX_ROWS // len(importance.trials) for config, importance in found):
        notes.append(f"At most {MAX_ROWS:,} test rows of all folds are used, drawn at random.")
    notes += [*fold_notes(rows), *_unmatched(results, found)]
    columns = [*text_columns("Feature", "View"), Column("Rise (%)"), Column("Adjusted p")]
    table = Table("feature-importance", "Feature importance", about, columns, rows, notes)
    return [table] if rows else []


def _place(results: Results, config: Configuration) -> Place:
    return place_of(config.dataset, config.condition) | {"Method": Names(results.plan).of(config)}


def _unmatched(results: Results, found: Found) -> Iterator[str]:
    names = Names(results.plan)
    if who := listing(names.of(config) for config, importance in found if importance.unmatched):
        yield f"Some folds' models of {who} did not give their recorded scores again."
