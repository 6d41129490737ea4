"""What was chosen on validation rows: searches, fronts, grids, versions and ensembles."""

from collections import Counter
from dataclasses import dataclass

from lmvcat.data.folds import Condition
from orchestrator.records.ensembles import fold_weights
from orchestrator.records.formats import FULL, Configuration, Dimension, Params, Search
from orchestrator.records.history import OPTIMISM
from orchestrator.records.metrics import headline_metrics
from orchestrator.report.departures import fixed_settings, paper_settings
from orchestrator.report.joining import Report
from orchestrator.report.search_warnings import is_all_random
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    fold_notes,
    mean_cell,
    text_columns,
    with_best_marked,
)
from orchestrator.report.wording import (
    RATIO_TITLES,
    chosen_by,
    counted,
    fold_count,
    given_name,
    grouped,
    parameter_name,
    percent,
    place_of,
    place_of_search,
    point_text,
    slugs,
    value_text,
    without,
)
from orchestrator.search.winners import pareto_front

_OPTIMISTIC = (
    "These scores were picked as the best on their own validation rows, so they are optimistic."
)
_NOT_TEST_SCORES = "Do not report these as test scores."


@dataclass(frozen=True)
class Grid:
    title: str
    file_name: str
    axes: dict[str, list[str]]  # parameter -> its values as text; numbers ascend
    settings: list[list[Configuration]]  # the points of each setting that has scores


def scored_grids(report: Report) -> list[Grid]:
    configs = [config for config in report.plan.configs if config.stage == "sensitivity"]
    slug = slugs(config.variant for config in configs)
    grids = []
    for name, grid in grouped(configs, lambda config: config.variant).items():
        settings = [
            points
            for points in grouped(grid, lambda config: (config.dataset, config.condition)).values()
            if any(report.scores(config, report.plan.metric) for config in points)
        ]
        if settings:
            axes = {parameter: _values(grid, parameter) for parameter in grid[0].overrides}
            title = f"Sensitivity: {given_name(report.plan, name) or name}"
            grids.append(Grid(title, f"sensitivity-{slug[name]}", axes, settings))
    return grids


def position(config: Configuration, parameter: str) -> str:
    return value_text(config.overrides[parameter])


def _values(configs: list[Configuration], parameter: str) -> list[str]:
    values = [config.overrides[parameter] for config in configs]
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    return list(dict.fromkeys(map(value_text, values)))


def search_tables(report: Report) -> list[Table]:
    names, searches = report.names, report.plan.searches
    by_place = grouped(searches, lambda search: tuple(place_of_search(search).items()))
    rows = [
        Row(dict(place), [Cell(names.of(search)), *_search_cells(report, search)])
        for place, here in by_place.items()
        for search in here
    ]
    columns = [
        *text_columns("Method or variant", "Sampler", "Pruner"),
        Column("Folds"),
        *(Column(title, "Candidates") for title in ("Budget", "Complete", "Pruned", "Failed")),
        Column(f"Best validation {chosen_by(report.plan)}"),
    ]
    about = "Each search's budget, and what became of its candidates. Failed includes diverged."
    notes = [_OPTIMISTIC] if any(row.cells[-1].text for row in rows) else []
    if any(search.ratios for search in searches):
        notes.append("A search over missing ratios has a Pareto front in place of one best score.")
    return [Table("searches", "Searches", about, columns, rows, notes, [_NOT_TEST_SCORES])]


def setting_tables(report: Report) -> list[Table]:
    """List the ranges that were searched, and the fixed settings that are not the usual ones."""
    plan, names = report.whole.plan, report.names
    used = {config.method for config in report.finals}
    used |= {method for config in report.finals for method, _ in config.members}
    rows = []
    for method in (method for method in plan.methods if method.label in used):
        values: dict[str, list[str]] = {}
        for search in (search for search in plan.searches if search.method == method.label):
            for name, axis in search.space.items():
                values.setdefault(name, []).append(_range(axis))
        for name, fixed in fixed_settings(plan, method).items():
            values[name] = [value_text(value, 3) for value in fixed]
        for name, texts in values.items():
            paper = paper_settings(method.name) if fixed_settings(plan, method) else {}
            cells = [parameter_name(plan, name), " or ".join(dict.fromkeys(texts))]
            cells.append(value_text(paper[name], 3) if name in paper else "")
            rows.append(Row({"Method": names.titles[method.label]}, list(map(Cell, cells))))
    columns = text_columns("Parameter", "Value", "In its paper")
    about = (
        "Searched ranges, and fixed settings. All others are those of the method's paper where "
        "the last column is filled in, and else its defaults."
    )
    return [Table("settings", "Settings", about, columns, rows)]


def _range(axis: Dimension) -> str:
    if axis.choices:
        return f"one of {', '.join(map(value_text, axis.choices))}"
    steps = f", in steps of {axis.step:g}" if axis.step else ""
    return f"{axis.low:g} to {axis.high:g}{', log scale' if axis.log else steps}"


def parameter_tables(report: Report) -> list[Table]:
    """List the final parameters. With a search for each fold, `winners` has them instead."""
    plan, names = report.plan, report.names
    searched = {(search.id, search.variant): search for search in plan.searches}

    def chosen(config: Configuration) -> Params:
        if (config.search, config.variant) in searched and None in config.winners:
            return config.winners[None].point
        return config.base if plan.study.params_from and config.variant == FULL else {}

    def chosen_at(config: Configuration) -> Condition:
        search = searched.get((config.search or "", config.variant))
        if search and not search.ratios:
            return search.condition
        return config.condition.before_testing()

    configs = sorted(filter(chosen, report.finals), key=chosen_at)
    datasets = [d.name for d in plan.datasets if any(c.dataset == d.name for c in configs)]
    rows = []
    for alike in grouped(configs, lambda c: (chosen_at(c), c.method, c.variant)).values():
        points = {config.dataset: chosen(config) for config in alike}
        place = place_of(None, chosen_at(alike[0])) | {"Method": names.of(alike[0])}
        for parameter in dict.fromkeys(name for point in points.values() for name in point):
            values = [
                value_text(points[d][parameter], 3) if parameter in points.get(d, {}) else ""
                for d in datasets
            ]
            title = parameter_name(plan, parameter)
            rows.append(Row(place, [Cell(title), *map(Cell, values)]))
    columns = text_columns("Parameter", *datasets)
    about = "The values chosen on validation rows, to three digits, where each search ran."
    if any(search.ratios for search in plan.searches):
        about += " A search over missing ratios chose for each condition from candidates at any."
    return [Table("parameters", "Chosen parameters", about, columns, rows)]


def winner_tables(report: Report) -> list[Table]:
    """List what each fold's own search chose."""
    names = report.names
    searched = {(search.id, search.method, search.variant) for search in report.plan.searches}
    configs = {  # once for the conditions that differ only in their test rows
        (c.dataset, c.condition.before_testing(), c.method, c.variant): c
        for c in report.finals
        if (c.search, c.method, c.variant) in searched
    }
    rows = [
        Row(
            place_of(dataset, condition) | {"Method or variant": names.of(config)},
            [Cell(str(fold)), Cell(str(won.winner)), Cell(point_text(report.plan, won.point))],
        )
        for (dataset, condition, *_), config in configs.items()
        for fold, won in config.winners.items()
        if fold is not None
    ]
    columns = [Column("Fold"), Column("Candidate"), Column("Parameters, rounded", numeric=False)]
    about = "The winner of each fold's own search, chosen on that fold's validation rows."
    return [Table("winners", "Winners by fold", about, columns, rows)]


def front_tables(report: Report) -> list[Table]:
    names = report.names
    searches = [search for search in report.plan.searches if search.ratios]
    ratios = [name for name in RATIO_TITLES if any(name in search.ratios for search in searches)]
    titles = [RATIO_TITLES[name] for name in ratios]
    rows = [
        Row(
            {"Method": names.of(search), **without(place_of_search(search), titles)},
            [
                *(Cell(percent(getattr(point.candidate.condition, name))) for name in ratios),
                Cell(f"{point.score:.3f}"),
                Cell(str(point.candidate.number)),
                Cell(point_text(report.plan, without(point.candidate.point, search.ratios))),
            ],
        )
        for search in searches
        for point in pareto_front(search, report.candidate_results(search))
    ]
    if not rows:
        return []
    columns = [
        *map(Column, (*titles, f"Validation {chosen_by(report.plan)}", "Candidate")),
        Column("Parameters, rounded", numeric=False),
    ]
    about = (
        "The candidates whose validation score no other reaches with as much or more missing. "
        f"Each is scored on {counted(searches[0].folds, 'fold')}."
    )
    notes, remarks = [_OPTIMISTIC], [_NOT_TEST_SCORES]
    return [Table("pareto-front", "Pareto front", about, columns, rows, notes, remarks)]


def _search_cells(report: Report, search: Search) -> list[Cell]:
    candidate_results = report.candidate_results(search)
    sampler = "TPE" if search.sampler == "tpe" else search.sampler
    statuses = Counter(result.status for result in candidate_results)
    lost = statuses["failed"] + statuses["diverged"]
    counts = (search.folds, search.budget, statuses["complete"], statuses["pruned"], lost)
    scores = [result.score for result in candidate_results if result.score is not None]
    return [
        Cell("random starts only" if is_all_random(report, search) else sampler),
        Cell(search.pruner),
        *(Cell(str(count)) for count in counts),
        Cell(f"{max(scores):.3f}" if scores and not search.ratios else ""),
    ]


def sensitivity_tables(report: Report) -> list[Table]:
    return [_grid_table(report, grid) for grid in scored_grids(report)]


def _grid_table(report: Report, grid: Grid) -> Table:
    metrics = headline_metrics(report.plan)
    rows = []
    for configs in grid.settings:
        means = [
            [mean_cell([*report.scores(c, m).values()], c.folds) for c in configs] for m in metrics
        ]
        marked = [with_best_marked(column, second=False) for column in means]
        for config, *cells in zip(configs, *marked, strict=True):
            point = [Cell(position(config, parameter)) for parameter in grid.axes]
            rows.append(Row(place_of(config.dataset, config.condition), [*point, *cells]))
    columns = [Column(parameter_name(report.plan, p), numeric=False) for p in grid.axes]
    columns += [Column(f"Validation {report.title(metric)}") for metric in metrics]
    every_config = [config for configs in grid.settings for config in configs]
    how = "as mean (standard deviation) over" if any(c.folds > 1 for c in every_config) else "on"
    about = (
        f"Validation scores of {report.names.main} {how} {fold_count(every_config)}, with "
        "the other parameters as in the full model. Bold marks the highest; nothing is tested."
    )
    return Table(grid.file_name, grid.title, about, columns, rows, fold_notes(rows))


def version_tables(report: Report) -> list[Table]:
    history, title = report.history, report.title()
    if len(history.versions) < 2:
        return []
    rows, reference = [], history.reference.name
    for standing in history.standings():
        score = "" if standing.validation is None else f"{standing.validation:.3f}"
        difference = "" if standing.difference is None else f"{standing.difference:+.3f}"
        cells = [Cell(standing.version.name), Cell(str(standing.folds))]
        rows.append(Row({}, [*cells, Cell(score, bold=standing.is_best), Cell(difference)]))
    titles = ("Folds", f"Validation {title}", f"Against {reference}")
    columns = [Column("Version", numeric=False), *map(Column, titles)]
    about = (
        f"The versions of {report.names.main}, with their mean over the folds that each "
        f"shares with {reference}, or else over its own. Bold marks the best of those that have "
        "the same folds."
    )
    notes = [
        f"{version.name}: {version.runs.note.removesuffix('.')}."
        for version in history.versions.values()
        if version.runs.note
    ]
    return [Table("versions", "Versions", about, columns, rows, [OPTIMISM], notes)]


def weight_tables(report: Report) -> list[Table]:
    names, rows = report.names, []
    for config in report.finals:
        weights = fold_weights(report, config).values()
        for (method, variant), by_fold in zip(config.members, weights, strict=False):
            member = names.member(method, variant)
            cells = [Cell(names.of(config)), Cell(member), mean_cell(by_fold, config.folds)]
            rows.append(Row(place_of(config.dataset, config.condition), cells, config.method))
    about = (
        "Each member's weight, as mean (standard deviation) over the folds. A fold's weights are "
        f"chosen greedily, for the {chosen_by(report.plan)} of its validation rows."
    )
    columns = [*text_columns("Ensemble", "Member"), Column("Weight")]
    return [Table("ensembles", "Ensemble weights", about, columns, rows, fold_notes(rows))]
