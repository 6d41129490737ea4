"""The protocol's paragraphs on what each method was given: its settings, and its search."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.records.formats import FULL, REPEATS, Search
from orchestrator.records.origins import Blended, Outside
from orchestrator.records.results import Results
from orchestrator.report.citing import Cite, Piece, cite, every, reference_of, series
from orchestrator.report.departures import fixed_settings
from orchestrator.report.joining import joined
from orchestrator.report.overlap import searches_saw_test_rows
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    chosen_by,
    counted,
    describe,
    grouped,
    place_of,
)
from orchestrator.search.initial_points import recorded_initial
from orchestrator.search.winners import chooses_by_surrogate

_GUIDES: dict[str, list[Piece]] = {
    "tpe": ["the tree-structured Parzen estimator", Cite("tpe")],
    "gp": ["a Gaussian process"],
}


def methods_paragraph(results: Results) -> Iterator[Piece]:
    plan, names = results.plan, Names(results.plan)
    configs = grouped(results.finals, lambda config: config.method)
    origins = {label: rows[0].origin for label, rows in configs.items()}
    main, *others = plan.methods
    others = [method for method in others if method.label in configs]
    yield from ("We compare " if others else "The method is ", names.main, *cite(main))
    if others:
        yield " with "
        yield from series([names.titles[method.label], *cite(method)] for method in others)
    yield ", all on the same folds. " if others else ". "
    ours = [names.titles[method.label] for method in (main, *others) if reference_of(method)]
    if ours and any(method.cite and not reference_of(method) for method in others):
        yield f"We reimplemented {every(ours)}. "
    elif ours:
        yield "The cited methods are reimplementations. "
    if outside := [names.titles[m.label] for m in others if isinstance(origins[m.label], Outside)]:
        yield f"The predictions of {every(outside)} were made by other code, and scored here. "
    if scripts := [names.titles[m.label] for m in (main, *others) if m.needs_test_features]:
        yield (
            f"The code of {every(scripts)} runs as a script. In final trials it gets the features "
            "of the test rows, but never their labels. "
        )
    if (tried := max(1, len(joined(results).history.versions)) + plan.versions_elsewhere) > 1:
        where = "on this data" if plan.versions_elsewhere else "in this study"
        yield f"We tried {tried} versions of {names.main} {where}"
        yield f", and report version {main.version}. " if main.version else ". "
    blends = {label: origin for label, origin in origins.items() if isinstance(origin, Blended)}
    for label, blend in blends.items():
        members = every(names.member(*member) for member in blend.members)
        yield f"The row {names.titles[label]} is an ensemble{f' of {members}' if members else ''}, "
        yield from ("weighted on each fold's validation rows", Cite("ensemble-selection"), ". ")
    if any(fixed_settings(joined(results).whole.plan, method) for method in plan.methods):
        yield "The appendix lists each method's settings. "


def searches_paragraph(results: Results) -> Iterator[Piece]:
    plan = results.plan
    if plan.study.params_from:
        yield f"The parameters of {Names(plan).main} come from an earlier search. "
    elif not plan.searches:
        yield "No parameter was searched. "
    if plan.searches:
        yield from _budgets(results)
        yield from _over_ratios(results)
        yield from _reuse(results)
    if searches_saw_test_rows(results):
        yield (
            "A search serves all folds, so rows that it used can be test rows in other folds, "
            "which may favour tuned methods. "
        )


def _budgets(results: Results) -> Iterator[Piece]:
    plan, names = results.plan, Names(results.plan)
    yield f"We tune {every(map(names.of, plan.searches))} by validation {chosen_by(plan)}"
    yield from (" with Optuna", Cite("optuna"), ", over the ranges in the appendix. ")
    pools = Counter(search.pool for search in plan.searches)
    budgets = grouped(plan.searches, lambda s: tuple(_budget(results, s, pools[s.pool])))
    for budget, searches in budgets.items():
        who = "" if len(budgets) == 1 else f" for {every(map(names.of, searches))}"
        yield from (f"Each search{who} has ", *budget, ". ")


def _budget(results: Results, search: Search, pooled: int) -> Iterator[Piece]:
    yield counted(search.budget, "candidate")
    preset = int(search.start is not None)
    drawn = min(search.budget, recorded_initial(results, search, pooled)) - preset
    guided = search.budget - drawn - preset
    if search.sampler == "grid":
        yield " from a grid"
    elif drawn == search.budget:
        yield ", all drawn at random" if drawn > 1 else ", drawn at random"
    else:
        # TPE goes on drawing until that many have a score, which trials side by side delay.
        least = "at least " if search.sampler == "tpe" else ""
        parts: list[list[Piece]] = [["the method's own setting"]] if preset else []
        parts += [[f"{least}{drawn} drawn at random"]] if drawn else []
        parts += [["the rest from ", *_GUIDES[search.sampler]]] if guided else []
        yield from (" (", *series(parts), ")")
    yield f", scored on {'one fold' if search.folds == 1 else counted(search.folds, 'fold')}"
    yield "" if search.pruner == "none" else f", with {search.pruner} pruning"
    if search.share and pooled > 1:
        yield ", and learns from the searches at the other ratios"
    if search.confirm:
        yield f"; its best {search.confirm} train again with {REPEATS} other seeds, which decide"


def _over_ratios(results: Results) -> Iterator[str]:
    def rule(search: Search) -> tuple[str, bool]:
        ratios = every(RATIO_TITLES[name].lower() for name in search.ratios)
        found = results.candidate_results(search)
        return ratios, chooses_by_surrogate(search, found, results.records)

    searches = grouped((search for search in results.plan.searches if search.ratios), rule)
    for (ratios, is_modelled), alike in searches.items():
        yield (
            f"The search for {every(map(Names(results.plan).of, alike))} also varies the fraction "
            f"of {ratios}, and maximises the score and the missing fractions as separate "
            "objectives. Each condition takes the parameters of the candidate that "
        )
        if is_modelled:
            yield "a Gaussian process, fitted to the candidates' scores, rates highest there. "
        else:
            yield "lies nearest to it on the Pareto front. "


def _reuse(results: Results) -> Iterator[str]:
    plan, names = results.plan, Names(results.plan)
    searches = {(search.id, search.method, search.variant): search for search in plan.searches}
    elsewhere = [
        search
        for config in results.finals
        if (search := searches.get((config.search or "", config.method, config.variant)))
        and not search.ratios
        and search.condition.plain() != config.condition.before_testing().plain()
    ]
    for condition, alike in grouped(elsewhere, lambda search: search.condition).items():
        yield (
            f"The search for {every(map(names.of, alike))} runs at "
            f"{describe(place_of(None, condition))}, and its winner also serves other conditions. "
        )
    searched = {(method, variant) for _, method, variant in searches}
    fixed = [c for c in results.finals if (c.method, c.variant) not in searched and c.params]
    if reused := [names.of(c) for c in fixed if c.variant != FULL and c.search]:
        yield f"Ablations that keep the full model's parameters: {every(reused)}. "
    if untuned := [names.of(c) for c in fixed if c.variant == FULL]:
        yield f"No search was run for {every(untuned)}. "
    if any(search.fold is not None for search in plan.searches):
        yield "A fold's own search sees none of its test rows. "
