"""The paragraph that states a study's data, protocol, budgets and tests to a paper's reader."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lmvcat.data.folds import Condition
from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.formats import (
    FULL,
    REPEATS,
    Configuration,
    DatasetEntry,
    MethodEntry,
    Search,
)
from orchestrator.records.origins import Blended, Outside
from orchestrator.records.results import Results
from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.comparisons import Comparison, family_size
from orchestrator.report.departures import departure_notes
from orchestrator.report.overlap import overlap_of, searches_saw_test_rows
from orchestrator.report.ranking import Ranking
from orchestrator.report.references import CORRECTED_TEST, REFERENCES, reference_of
from orchestrator.report.sentences import fixed_rows_caveat
from orchestrator.report.settings import paper_metrics, threshold_notes
from orchestrator.report.significance import BOOTSTRAP, LEVEL, T_TEST
from orchestrator.report.tables import latex
from orchestrator.report.wording import (
    Names,
    chosen_by,
    counted,
    describe,
    grouped,
    listing,
    percent,
    place_of,
)

_SPELLED = {
    "ap": "average precision (AP)",
    "one_minus_hl": "1 minus Hamming loss (1-HL)",
    "one_minus_rl": "1 minus ranking loss (1-RL)",
    "auc": "the adapted area under the ROC curve (AUC)",
    "one_minus_oe": "1 minus one-error (1-OE)",
    "one_minus_cov": "1 minus coverage (1-Cov)",
}
_SAMPLERS = {
    "tpe": "the tree-structured Parzen estimator",
    "gp": "a Gaussian process",
    "random": "random search",
    "grid": "grid search",
}


@dataclass(frozen=True)
class Cite:
    key: str


Piece = str | Cite


class Protocol:
    def __init__(
        self, results: Results, comparisons: list[Comparison], rankings: list[Ranking]
    ) -> None:
        self._results, self._names = results, Names(results.plan)
        self._pieces = [
            *self._data(),
            *self._methods(),
            *self._searches(),
            *self._tests(comparisons, bool(rankings)),
        ]

    @property
    def cited(self) -> list[str]:
        return list(dict.fromkeys(piece.key for piece in self._pieces if isinstance(piece, Cite)))

    def text(self) -> str:
        return "".join(piece for piece in self._pieces if isinstance(piece, str)).strip()

    def latex(self) -> str:
        runs: list[str] = []
        text = ""
        for piece in self._pieces:
            if isinstance(piece, Cite):
                runs, text = [*runs, _spaced(text), rf"~\cite{{{piece.key}}}"], ""
            else:
                text += piece
        body = "".join([*runs, _spaced(text)]).strip()
        return f"\\begin{{sloppypar}}\n{body}\n\\end{{sloppypar}}\n"

    def remarks(self) -> list[str]:
        plan, untitled = self._results.plan, [k for k in self.cited if not REFERENCES[k].title]
        uncited = [d.name for d in plan.datasets if not reference_of(d)]
        return [
            "references.bib gives surnames only, and no detail that could not be checked.",
            *[f"Add the titles of {_every(untitled)}."] * bool(untitled),
            *[f"Add your own references for {_every(uncited)}."] * bool(uncited),
        ]

    def _data(self) -> Iterator[Piece]:
        datasets = self._results.plan.datasets
        yield "We evaluate on "
        yield from _series([d.name, *_cite(d), f" ({_sizes(d)})"] for d in datasets)
        yield ". "
        if gaps := [f"{d.name} lacks {text}" for d in datasets if (text := _gaps(d))]:
            yield f"Before anything is hidden, {'; '.join(gaps)}. "
            yield "The missing ratios are fractions of what remains. "
        configs = grouped(self._results.finals, lambda config: config.dataset)
        used = [entry for entry in datasets if entry.name in configs]
        alike = grouped(used, lambda entry: self._folds(entry, configs[entry.name]))
        for text, entries in alike.items():
            yield f"On {_every(e.name for e in entries)}, w" if len(alike) > 1 else "W"
            yield text

    def _folds(self, entry: DatasetEntry, configs: list[Configuration]) -> str:
        folds, conditions = configs[0].folds, list(dict.fromkeys(c.condition for c in configs))
        text = {
            "random": f"e draw {counted(folds, 'random split')} (folds)",
            "kfold": f"e use {folds}-fold cross-validation",
            "given": f"e test on the given test rows, with {counted(folds, 'draw')} (folds) of "
            "the validation rows and masks",
        }[entry.split]
        if entry.fold_file:
            overlap = f", which are {overlap_of(self._results, configs).value}" * (folds > 1)
            text = f"e use {counted(folds, 'fixed fold')}{overlap}"
        settings = _every(f"({describe(place_of(None, c))})" for c in conditions)
        if len(conditions) == 1:
            text += f", with {_condition(conditions[0])}. "
        else:
            text += f", in each of the settings {settings}. "
        if entry.masks:
            return text + f"The gaps are drawn by {entry.masks}, which is asked for these ratios. "
        if not entry.fold_file and any(c.view_missing for c in conditions):
            text += "Views are hidden at random, and every row keeps at least one. "
        if not entry.fold_file and any(c.label_missing for c in conditions):
            text += "Labels are hidden in training rows only, among positives and negatives alike. "
        return text

    def _methods(self) -> Iterator[Piece]:
        plan, titles = self._results.plan, self._names.titles
        configs = grouped(self._results.finals, lambda config: config.method)
        origins = {label: own[0].origin for label, own in configs.items()}
        main, *others = plan.methods
        others = [method for method in others if method.label in configs]
        yield from ("We compare " if others else "The method is ", titles[main.label], *_cite(main))
        if others:
            yield " with "
            yield from _series([titles[method.label], *_cite(method)] for method in others)
        yield ", all on the same folds. " if others else ". "
        if any(map(reference_of, plan.methods)):
            yield "The cited methods are reimplementations. "
        if departure_notes(plan, set(configs)):
            yield "Words in brackets mark departures from a paper, and the tables explain them. "
        if outside := [titles[m.label] for m in others if isinstance(origins[m.label], Outside)]:
            yield f"The predictions of {_every(outside)} were made by other code, and scored here. "
        if blends := [titles[m.label] for m in others if isinstance(origins[m.label], Blended)]:
            yield f"The weights of {_every(blends)} are chosen on each fold's validation rows. "

    def _searches(self) -> Iterator[Piece]:
        results, plan = self._results, self._results.plan
        if plan.study.get("params_from"):
            yield f"The parameters of {self._names.main} come from an earlier search. "
        elif not plan.searches:
            yield "No parameter was searched. "
        if plan.searches:
            yield from self._budgets()
        if searches_saw_test_rows(results):
            yield (
                "A search serves all folds, so rows that it used can be test rows in other folds, "
                "which may favour tuned methods. "
            )

    def _budgets(self) -> Iterator[Piece]:
        results, plan = self._results, self._results.plan
        yield f"Parameters are chosen by {chosen_by(plan)} on validation rows. "
        pools = Counter(search.pool for search in plan.searches)
        for budget, own in grouped(plan.searches, lambda s: _budget(s, pools[s.pool])).items():
            yield f"Each search for {_every(map(self._names.of, own))} has {budget}. "
        searched = {(search.method, search.variant) for search in plan.searches}
        fixed = [c for c in results.finals if (c.method, c.variant) not in searched and c.params]
        if reused := [self._names.of(c) for c in fixed if c.variant != FULL and c.search]:
            yield f"The full model's parameters are reused for {_every(reused)}. "
        if untuned := [self._names.of(c) for c in fixed if c.variant == FULL]:
            yield f"No search was run for {_every(untuned)}. "
        if any(search.fold is not None for search in plan.searches):
            yield "A fold's own search sees none of its test rows. "

    def _tests(self, comparisons: list[Comparison], is_ranked: bool) -> Iterator[Piece]:
        results, metrics = self._results, paper_metrics(self._results.plan)
        spelled = _every(_SPELLED.get(metric, METRIC_TITLES[metric]) for metric in metrics)
        how = ", as mean and standard deviation over folds" * any(
            c.folds > 1 for c in results.finals
        )
        yield f"We report {spelled} on test rows{how}. "
        yield from (f"{note} " for note in threshold_notes(metrics))
        used = {c.test.name for c in comparisons if c.test}
        tests: dict[str, list[Piece]] = {
            T_TEST: ["Nadeau and Bengio's corrected paired t-test", Cite(CORRECTED_TEST)],
            BOOTSTRAP: [f"a paired bootstrap ({RESAMPLES:,} resamples) where test rows are fixed"],
        }
        if used:
            title = METRIC_TITLES[results.plan.metric]
            yield f"Differences in {title} from {self._names.main} are tested by "
            yield from _series(pieces for name, pieces in tests.items() if name in used)
            family = counted(family_size(comparisons), "comparison")
            yield f", two-sided at the level {LEVEL}, with Holm's correction over {family}. "
            yield from (f"{note} " for note in fixed_rows_caveat(results, comparisons))
        if is_ranked:
            yield (
                "Ranks across data sets are compared by Friedman's test and Nemenyi's critical "
                "difference."
            )


def _condition(condition: Condition) -> str:
    rows = f"{percent(condition.value('validation_ratio'))} for validation"
    if condition.train_ratio:
        training = f"{percent(condition.train_ratio)} of the rows for training"
        rows = f"{training}, {rows} and the rest for testing"
    else:
        rows = rows.replace(" for", " of all rows for")
    rest = place_of(None, condition)
    rest = {key: value for key, value in rest.items() if not key.endswith(" rows")}
    return f"{rows}, and with {describe(rest)}"


def _budget(search: Search, pooled: int) -> str:
    where = "one fold" if search.folds == 1 else counted(search.folds, "fold")
    sampler = _SAMPLERS.get(search.sampler, search.sampler)
    text = f"{counted(search.budget, 'candidate')} from {sampler}, scored on {where}"
    text += "" if search.pruner == "none" else f", with {search.pruner} pruning"
    text += ", and learns from the searches at the other ratios" * (search.share and pooled > 1)
    if search.confirm:
        text += f"; its best {search.confirm} train again with {REPEATS} other seeds, which decide"
    return text


def _sizes(entry: DatasetEntry) -> str:
    views = counted(len(entry.view_dims), "view")
    return f"{counted(entry.rows, 'row')}, {views}, {counted(entry.n_labels, 'label')}"


def _gaps(entry: DatasetEntry) -> str:
    shares = {"views": entry.views_absent, "labels": entry.labels_unknown}
    return listing(f"{100 * part:.3g}% of its {what}" for what, part in shares.items() if part)


def _cite(entry: DatasetEntry | MethodEntry) -> list[Cite]:
    return [Cite(key)] if (key := reference_of(entry)) else []


def _series(items: Iterable[list[Piece]]) -> Iterator[Piece]:
    listed = list(items)
    for index, pieces in enumerate(listed):
        yield "" if index == 0 else " and " if index == len(listed) - 1 else ", "
        yield from pieces


def _every(names: Iterable[str]) -> str:
    return listing(names, limit=10**6)


def _spaced(text: str) -> str:
    return " " * text.startswith(" ") + latex.prose(text)
