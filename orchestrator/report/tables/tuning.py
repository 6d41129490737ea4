"""What was chosen on validation rows: searches, fronts, grids, versions and ensembles."""

from collections import Counter

from orchestrator.records.ensembles import fold_weights
from orchestrator.records.formats import Dimension, Search
from orchestrator.records.history import OPTIMISM
from orchestrator.records.metrics import headline_metrics, metric_title
from orchestrator.records.results import Results
from orchestrator.report.departures import fixed_settings, paper_settings
from orchestrator.report.grids import Grid, position, scored_grids
from orchestrator.report.joining import joined
from orchestrator.report.search_warnings import is_all_random
from orchestrator.report.tables.table import (
    Cell,
    Column,
    Row,
    Table,
    fold_notes,
    mean_cell,
    with_best_marked,
)
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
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
    value_text,
    without,
)
from orchestrator.search.winners import pareto_front

_OPTIMISTIC = (
    "These scores were picked as the best on their own validation rows, so they are optimistic."
)
_NOT_TEST_SCORES = "Do not report these as test scores."
_SAMPLERS = {"tpe": "TPE"}


def search_tables(results: Results) -> list[Table]:
    names, searches = Names(results.plan), results.plan.searches
    if not searches:
        return []
    by_place = grouped(searches, lambda search: tuple(place_of_search(search).items()))
    rows = [
        Row(
            dict(place),
            [Cell(names.of(search)), *_search_cells(results, search)],
        )
        for place, here in by_place.items()
        for search in here
    ]
    columns = [
        *(Column(title, numeric=False) for title in ("Method or variant", "Sampler", "Pruner")),
        Column("Folds"),
        *(Column(title, "Candidates") for title in ("Budget", "Complete", "Pruned", "Failed")),
        Column(f"Best validation {chosen_by(results.plan)}"),
    ]
    about = "Each search's budget, and what became of its candidates. Failed includes diverged."
    notes = [_OPTIMISTIC] if any(row.cells[-1].text for row in rows) else []
    if any(search.ratios for search in searches):
        notes.append("A search over missing ratios has a Pareto front in place of one best score.")
    return [Table("searches", "Searches", about, columns, rows, notes, [_NOT_TEST_SCORES])]


def setting_tables(results: Results) -> list[Table]:
    """List the ranges that were searched, and the fixed settings that are not the usual ones."""
    plan, names = joined(results).whole.plan, Names(results.plan)
    used = {config.method for config in results.finals}
    used |= {method for config in results.finals for method, _ in config.members}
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
    columns = [Column(title, numeric=False) for title in ("Parameter", "Value", "In its paper")]
    about = (
        "Searched ranges, and fixed settings. All others are those of the method's paper where "
        "the last column is filled in, and else its defaults."
    )
    return [Table("settings", "Settings", about, columns, rows)] if rows else []


def _range(axis: Dimension) -> str:
    if axis.choices:
        return f"one of {', '.join(map(value_text, axis.choices))}"
    steps = f", in steps of {axis.step:g}" if axis.step else ""
    return f"{axis.low:g} to {axis.high:g}{', log scale' if axis.log else steps}"


def winner_tables(results: Results) -> list[Table]:
    """What each fold's own search chose."""
    names = Names(results.plan)
    searched = {(search.id, search.method, search.variant) for search in results.plan.searches}
    configs = {  # once for the conditions that differ only in their test rows
        (c.dataset, c.condition.before_testing(), c.method, c.variant): c
        for c in results.finals
        if (c.search, c.method, c.variant) in searched
    }
    rows = [
        Row(
            place_of(dataset, condition) | {"Method or variant": names.of(config)},
            [Cell(str(fold)), Cell(str(won.winner)), Cell(point_text(results.plan, won.point))],
        )
        for (dataset, condition, *_), config in configs.items()
        for fold, won in config.winners.items()
        if fold is not None
    ]
    columns = [Column("Fold"), Column("Candidate"), Column("Parameters, rounded", numeric=False)]
    about = "The winner of each fold's own search, chosen on that fold's validation rows."
    return [Table("winners", "Winners by fold", about, columns, rows)] if rows else []


def front_tables(results: Results) -> list[Table]:
    names = Names(results.plan)
    searches = [search for search in results.plan.searches if search.ratios]
    ratios = [name for name in RATIO_TITLES if any(name in search.ratios for search in searches)]
    titles = [RATIO_TITLES[name] for name in ratios]
    rows = [
        Row(
            {"Method": names.of(search), **without(place_of_search(search), titles)},
            [
                *(Cell(percent(getattr(point.candidate.condition, name))) for name in ratios),
                Cell(f"{point.score:.3f}"),
                Cell(str(point.candidate.number)),
                Cell(point_text(results.plan, without(point.candidate.point, search.ratios))),
            ],
        )
        for search in searches
        for point in pareto_front(search, results.candidate_results(search))
    ]
    if not rows:
        return []
    columns = [
        *map(Column, (*titles, f"Validation {chosen_by(results.plan)}", "Candidate")),
        Column("Parameters, rounded", numeric=False),
    ]
    about = (
        "The candidates whose validation score no other reaches with as much or more missing. "
        f"Each is scored on {counted(searches[0].folds, 'fold')}."
    )
    notes, remarks = [_OPTIMISTIC], [_NOT_TEST_SCORES]
    return [Table("pareto-front", "Pareto front", about, columns, rows, notes, remarks)]


def sensitivity_tables(results: Results) -> list[Table]:
    return [_grid_table(results, grid) for grid in scored_grids(results)]


def _search_cells(results: Results, search: Search) -> list[Cell]:
    candidate_results = results.candidate_results(search)
    sampler = _SAMPLERS.get(search.sampler, search.sampler)
    statuses = Counter(result.status for result in candidate_results)
    lost = statuses["failed"] + statuses["diverged"]
    counts = (search.folds, search.budget, statuses["complete"], statuses["pruned"], lost)
    scores = [result.score for result in candidate_results if result.score is not None]
    return [
        Cell("random starts only" if is_all_random(results, search) else sampler),
        Cell(search.pruner),
        *(Cell(str(count)) for count in counts),
        Cell(f"{max(scores):.3f}" if scores and not search.ratios else ""),
    ]


def _grid_table(results: Results, grid: Grid) -> Table:
    metrics = headline_metrics(results.plan)
    rows = []
    for configs in grid.settings:
        means = [
            with_best_marked(
                [mean_cell([*results.scores(c, m).values()], c.folds) for c in configs],
                second=False,
            )
            for m in metrics
        ]
        rows += [
            Row(
                place_of(config.dataset, config.condition),
                [*(Cell(position(config, parameter)) for parameter in grid.axes), *cells],
            )
            for config, *cells in zip(configs, *means, strict=True)
        ]
    columns = [Column(parameter_name(results.plan, p), numeric=False) for p in grid.axes]
    columns += [Column(f"Validation {metric_title(results.plan, metric)}") for metric in metrics]
    every_config = [config for configs in grid.settings for config in configs]
    how = "as mean (standard deviation) over" if any(c.folds > 1 for c in every_config) else "on"
    about = (
        f"Validation scores of {Names(results.plan).main} {how} {fold_count(every_config)}, with "
        "the other parameters as in the full model. Bold marks the highest; nothing is tested."
    )
    title = f"Sensitivity: {given_name(results.plan, grid.name) or grid.name}"
    return Table(grid.file_name, title, about, columns, rows, fold_notes(rows))


def version_tables(results: Results) -> list[Table]:
    history, title = joined(results).history, metric_title(results.plan, results.plan.metric)
    if len(history.versions) < 2:
        return []
    standings, reference = history.standings(), history.reference.name
    rows = [
        Row(
            {},
            [
                Cell(standing.version.name),
                Cell(str(standing.folds)),
                Cell(
                    "" if standing.validation is None else f"{standing.validation:.3f}",
                    bold=standing.is_best,
                ),
                Cell("" if standing.difference is None else f"{standing.difference:+.3f}"),
            ],
        )
        for standing in standings
    ]
    titles = ("Folds", f"Validation {title}", f"Against {reference}")
    columns = [Column("Version", numeric=False), *map(Column, titles)]
    about = (
        f"The versions of {Names(results.plan).main}, with their mean over the folds that each "
        f"shares with {reference}, or else over its own. Bold marks the best of those that have "
        "the same folds."
    )
    notes = [
        f"{version.name}: {version.runs.note.removesuffix('.')}."
        for version in history.versions.values()
        if version.runs.note
    ]
    return [Table("versions", "Versions", about, columns, rows, [OPTIMISM], notes)]


def weight_tables(results: Results) -> list[Table]:
    names, rows = Names(results.plan), []
    for config in results.finals:
        weights = fold_weights(results, config).values()
        for (method, variant), by_fold in zip(config.members, weights, strict=False):
            member = names.member(method, variant)
            cells = [Cell(names.of(config)), Cell(member), mean_cell(by_fold, config.folds)]
            rows.append(Row(place_of(config.dataset, config.condition), cells, config.method))
    if not rows:
        return []
    about = (
        "Each member's weight, as mean (standard deviation) over the folds. A fold's weights are "
        f"chosen greedily, for the {chosen_by(results.plan)} of its validation rows."
    )
    columns = [Column("Ensemble", numeric=False), Column("Member", numeric=False), Column("Weight")]
    return [Table("ensembles", "Ensemble weights", about, columns, rows, fold_notes(rows))]
