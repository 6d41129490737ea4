"""The paragraphs that state a study's data, methods, searches and tests to a paper's reader."""

from collections import Counter
from collections.abc import Iterator

from lmvcat.data.folds import Condition
from lmvcat.metrics import CLASS_METRICS
from orchestrator.records.formats import FULL, REPEATS, Configuration, DatasetEntry, Search
from orchestrator.records.origins import Blended, Outside
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.caveats import (
    fixed_rows_caveat,
    hidden,
    pooled_metrics,
    same_rows,
    unlabelled_rows,
)
from orchestrator.report.citing import (
    Cite,
    Piece,
    cite,
    every,
    reference_of,
    references,
    series,
    to_latex,
)
from orchestrator.report.comparisons import compare, every_overall, family_size, overall
from orchestrator.report.departures import fixed_settings
from orchestrator.report.joining import Report, joined
from orchestrator.report.overlap import overlap_of, searches_saw_test_rows
from orchestrator.report.ranking import rankings
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import BOOTSTRAP, LEVEL, SHARED_LUCK, T_TEST
from orchestrator.report.wording import (
    RATIO_TITLES,
    Place,
    chosen_by,
    counted,
    describe,
    grouped,
    listing,
    percent,
    place_of,
    shared,
    without,
)
from orchestrator.search.initial_points import recorded_initial
from orchestrator.search.winners import chooses_by_surrogate

_SPELLED = {
    "ap": "average precision (AP)",
    "one_minus_hl": "1 minus Hamming loss (1-HL)",
    "one_minus_rl": "1 minus ranking loss (1-RL)",
    "auc": "the adapted area under the ROC curve (AUC)",
    "one_minus_oe": "1 minus one-error (1-OE)",
    "one_minus_cov": "1 minus coverage (1-Cov)",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "class_f1": "the classes' mean F1 (Class F1)",
}
_OF_THE_SPLIT = [RATIO_TITLES["train_ratio"], RATIO_TITLES["validation_ratio"]]
_GUIDES: dict[str, list[Piece]] = {
    "tpe": ["the tree-structured Parzen estimator", Cite("tpe")],
    "gp": ["a Gaussian process"],
}


class Protocol:
    def __init__(self, results: Results) -> None:
        self._report = report = joined(results)
        parts = (_data, _methods, _searches, _tests)
        self._paragraphs = [list(part(report)) for part in parts]

    @property
    def cited(self) -> list[str]:
        pieces = (piece for paragraph in self._paragraphs for piece in paragraph)
        return list(dict.fromkeys(piece.key for piece in pieces if isinstance(piece, Cite)))

    def paragraphs(self) -> list[str]:
        return [
            "".join(p for p in pieces if isinstance(p, str)).strip() for pieces in self._paragraphs
        ]

    def latex(self) -> str:
        return to_latex(self._paragraphs)

    def remarks(self) -> list[str]:
        uncited = [d.name for d in self._report.plan.datasets if not reference_of(d)]
        remarks = [f"Add your own references for {every(uncited)}."] if uncited else []
        if keys := [key for key in self.cited if key not in references()]:
            remarks.append(f"Your own bibliography must have {every(keys)}.")
        return remarks


def _data(report: Report) -> Iterator[Piece]:
    datasets = report.plan.datasets
    yield "We evaluate on "
    yield from series([d.name, *cite(d), f" ({_sizes(d)})"] for d in datasets)
    yield ". "
    yield from (f"{note} " for note in (*same_rows(report), *unlabelled_rows(report)))
    if gaps := [f"{d.name} lacks {text}" for d in datasets if (text := _gaps(d))]:
        yield f"Before anything is hidden, {'; '.join(gaps)}. "
        yield "The missing ratios are fractions of what remains. "
    configs = grouped(report.finals, lambda config: config.dataset)
    used = [entry for entry in datasets if entry.name in configs]
    alike = grouped(used, lambda entry: _folds(report, entry, configs[entry.name]))
    for text, entries in alike.items():
        yield f"On {every(e.name for e in entries)}, we {text}" if len(alike) > 1 else f"We {text}"


def _folds(report: Report, entry: DatasetEntry, configs: list[Configuration]) -> str:
    folds, conditions = configs[0].folds, sorted({config.condition for config in configs})
    text = {
        "random": f"draw {counted(folds, 'random split')} (folds)",
        "holdout": f"set one validation part aside, and draw {counted(folds, 'random split')} "
        "(folds) of the other rows",
        "kfold": f"use {folds}-fold cross-validation",
        "given": f"test on the given test rows, with {counted(folds, 'draw')} (folds) of "
        "the validation rows and masks",
    }[entry.split]
    if entry.fold_file:
        overlap = f", which are {overlap_of(report, configs).value}" if folds > 1 else ""
        text = f"use {counted(folds, 'fixed fold')}{overlap}"
    text += f", with {_split(conditions)}, and with {_settings(conditions)}. "
    return text + "".join(f"{sentence} " for sentence in _details(entry, configs))


def _details(entry: DatasetEntry, configs: list[Configuration]) -> Iterator[str]:
    seeds = max(config.seeds for config in configs)
    if seeds > 1:
        yield f"Each fold is trained with {seeds} seeds, and its score is their mean."
        if any(config.members for config in configs):
            yield "Ensembles blend the first seed."
    if entry.stratify:
        yield "The splits are stratified by label."
    if entry.n_groups:
        yield f"The rows form {counted(entry.n_groups, 'group')}, and each split keeps them whole."
    if entry.masks:
        yield f"The gaps are drawn by {entry.masks}, which is asked for these ratios."
    elif not entry.fold_file:
        if any(config.condition.view_missing for config in configs):
            yield "Views are hidden at random, and every row keeps at least one."
        if any(config.condition.label_missing for config in configs):
            by_row = any(classes.deducible is None for classes in entry.hidden_classes)
            how = "as whole rows of each class" if by_row else "among positives and negatives alike"
            yield f"Labels are hidden in training rows only, {how}."
    for classes in entry.hidden_classes:
        text = f"With {percent(classes.label_missing)} of the labels missing, "
        text += f"{classes.unlabelled:.0%} of the training rows are left unlabelled"
        if classes.deducible is not None:
            text += f", and the class of {classes.deducible:.0%} can still be deduced"
        yield f"{text}."


def _split(conditions: list[Condition]) -> str:
    pairs = list(dict.fromkeys((c.train_ratio, c.value("validation_ratio")) for c in conditions))
    validation = [percent(share) for _, share in pairs]
    shares = _either(validation[:1] if len(set(validation)) == 1 else validation)
    if not pairs[0][0]:
        return f"{shares} of all rows for validation"
    training = _either([percent(share or 0) for share, _ in pairs])
    return f"{training} of the rows for training, {shares} for validation and the rest for testing"


def _settings(conditions: list[Condition]) -> str:
    every_place = [without(place_of(None, condition), _OF_THE_SPLIT) for condition in conditions]
    places: list[Place] = [
        dict(items) for items in dict.fromkeys(tuple(p.items()) for p in every_place)
    ]
    common = shared(places)
    rests = [without(place, common) for place in places]
    if len({tuple(rest) for rest in rests}) > 1 or len(rests[0]) > 1:
        return f"each of the settings {every(f'({describe(place)})' for place in places)}"
    varied = {title: _either([rest[title] for rest in rests]) for title in rests[0]}
    return every(describe({title: value}) for title, value in (places[0] | varied).items())


def _either(values: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(values[:-1]), values[-1]]))


def _tests(report: Report) -> Iterator[Piece]:
    plan, metrics = report.plan, paper_metrics(report.plan)
    spelled = every(_SPELLED.get(metric) or report.title(metric) for metric in metrics)
    yield f"We report {spelled} on test rows. "
    yield from (f"{note} " for note in pooled_metrics(report))
    if not {*CLASS_METRICS}.isdisjoint(metrics):
        is_binary = all(entry.task == "binary" for entry in plan.datasets)
        yield f"A row's predicted class is {'cut at 0.5' if is_binary else 'its highest score'}. "
    used = {c.test.name for c in compare(report) if c.test}
    how = ", which keep groups whole" if any(entry.n_groups for entry in plan.datasets) else ""
    tests: dict[str, list[Piece]] = {
        T_TEST: ["Nadeau and Bengio's corrected paired t-test", Cite("nadeau-bengio")],
        BOOTSTRAP: [f"a paired bootstrap ({RESAMPLES:,} resamples{how}) where test rows are fixed"],
    }
    if used:
        yield f"Differences in {report.title()} from {report.names.main} are tested by "
        yield from series(pieces for name, pieces in tests.items() if name in used)
        yield from (f", two-sided at the level {LEVEL}, with Holm's correction", Cite("holm"))
        yield f" over {family_size(every_overall(report.whole))}. "
        if T_TEST in used and any(entry.split == "holdout" for entry in plan.datasets):
            yield "As the folds share their validation rows, the correction also has the term "
            yield f"{SHARED_LUCK:.2f} times the ratio of test rows to validation rows. "
        if any(comparison.datasets > 1 for comparison in overall(report)):
            yield "The tests pool the data sets, with Satterthwaite's degrees of freedom, and "
            yield "speak of these data sets only. "
        yield from (f"{note} " for note in fixed_rows_caveat(report))
    yield from (f"{note} " for note in hidden(report))
    if rankings(report):
        yield from ("Ranks are compared by Friedman's and Nemenyi's tests", Cite("demsar"), ".")


def _sizes(entry: DatasetEntry) -> str:
    views = counted(len(entry.view_dims), "view")
    return f"{counted(entry.rows, 'row')}, {views}, {counted(entry.n_labels, 'label')}"


def _gaps(entry: DatasetEntry) -> str:
    shares = {"views": entry.views_absent, "labels": entry.labels_unknown}
    return listing(f"{100 * part:.3g}% of its {what}" for what, part in shares.items() if part)


def _methods(report: Report) -> Iterator[Piece]:
    plan, names = report.plan, report.names
    configs = grouped(report.finals, lambda config: config.method)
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
    tried = max(1, len(report.history.versions)) + plan.versions_elsewhere
    if tried > 1:
        where = "on this data" if plan.versions_elsewhere else "in this study"
        yield f"We tried {tried} versions of {names.main} {where}"
        yield f", and report version {main.version}. " if main.version else ". "
    blends = {label: origin for label, origin in origins.items() if isinstance(origin, Blended)}
    for label, blend in blends.items():
        members = every(names.member(*member) for member in blend.members)
        yield f"The row {names.titles[label]} is an ensemble{f' of {members}' if members else ''}, "
        yield from ("weighted on each fold's validation rows", Cite("ensemble-selection"), ". ")
    if any(fixed_settings(report.whole.plan, method) for method in plan.methods):
        yield "The appendix lists each method's settings. "


def _searches(report: Report) -> Iterator[Piece]:
    plan = report.plan
    if plan.study.params_from:
        yield f"The parameters of {report.names.main} come from an earlier search. "
    elif not plan.searches:
        yield "No parameter was searched. "
    if plan.searches:
        yield from _budgets(report)
        yield from _over_ratios(report)
        yield from _reuse(report)
    if searches_saw_test_rows(report):
        yield (
            "A search serves all folds, so rows that it used can be test rows in other folds, "
            "which may favour tuned methods. "
        )


def _budgets(report: Report) -> Iterator[Piece]:
    plan, names = report.plan, report.names
    yield f"We tune {every(map(names.of, plan.searches))} by validation {chosen_by(plan)}"
    yield from (" with Optuna", Cite("optuna"), ", over the ranges in the appendix. ")
    pools = Counter(search.pool for search in plan.searches)
    budgets = grouped(plan.searches, lambda s: tuple(_budget(report, s, pools[s.pool])))
    for budget, searches in budgets.items():
        who = "" if len(budgets) == 1 else f" for {every(map(names.of, searches))}"
        yield from (f"Each search{who} has ", *budget, ". ")


def _budget(report: Report, search: Search, pooled: int) -> Iterator[Piece]:
    yield counted(search.budget, "candidate")
    preset = int(search.start is not None)
    drawn = min(search.budget, recorded_initial(report, search, pooled)) - preset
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


def _over_ratios(report: Report) -> Iterator[str]:
    def rule(search: Search) -> tuple[str, bool]:
        ratios = every(RATIO_TITLES[name].lower() for name in search.ratios)
        found = report.candidate_results(search)
        return ratios, chooses_by_surrogate(search, found, report.records)

    searches = grouped((search for search in report.plan.searches if search.ratios), rule)
    for (ratios, is_modelled), alike in searches.items():
        yield (
            f"The search for {every(map(report.names.of, alike))} also varies the fraction "
            f"of {ratios}, and maximises the score and the missing fractions as separate "
            "objectives. Each condition takes the parameters of the candidate that "
        )
        if is_modelled:
            yield "a Gaussian process, fitted to the candidates' scores, rates highest there. "
        else:
            yield "lies nearest to it on the Pareto front. "


def _reuse(report: Report) -> Iterator[str]:
    plan, names = report.plan, report.names
    searches = {(search.id, search.method, search.variant): search for search in plan.searches}
    elsewhere = [
        search
        for config in report.finals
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
    fixed = [c for c in report.finals if (c.method, c.variant) not in searched and c.params]
    if reused := [names.of(c) for c in fixed if c.variant != FULL and c.search]:
        yield f"Ablations that keep the full model's parameters: {every(reused)}. "
    if untuned := [names.of(c) for c in fixed if c.variant == FULL]:
        yield f"No search was run for {every(untuned)}. "
    if any(search.fold is not None for search in plan.searches):
        yield "A fold's own search sees none of its test rows. "
