"""The paragraphs that state a study's data, protocol, budgets and tests to a paper's reader."""

from collections.abc import Iterator

from lmvcat.data.folds import Condition
from lmvcat.metrics import CLASS_METRICS
from orchestrator.records.formats import Configuration, DatasetEntry
from orchestrator.records.metrics import metric_title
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
from orchestrator.report.comparisons import compare, family_size
from orchestrator.report.fairness import methods_paragraph, searches_paragraph
from orchestrator.report.joining import joined
from orchestrator.report.overall import every_overall, overall
from orchestrator.report.overlap import overlap_of
from orchestrator.report.ranking import rankings
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import BOOTSTRAP, LEVEL, SHARED_LUCK, T_TEST
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    Place,
    counted,
    describe,
    grouped,
    listing,
    percent,
    place_of,
    shared,
    without,
)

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


class Protocol:
    def __init__(self, results: Results) -> None:
        self._results = results
        parts = (_data, methods_paragraph, searches_paragraph, _tests)
        self._paragraphs = [list(part(results)) for part in parts]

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
        uncited = [d.name for d in self._results.plan.datasets if not reference_of(d)]
        remarks = [f"Add your own references for {every(uncited)}."] if uncited else []
        if keys := [key for key in self.cited if key not in references()]:
            remarks.append(f"Your own bibliography must have {every(keys)}.")
        return remarks


def _data(results: Results) -> Iterator[Piece]:
    datasets = results.plan.datasets
    yield "We evaluate on "
    yield from series([d.name, *cite(d), f" ({_sizes(d)})"] for d in datasets)
    yield ". "
    yield from (f"{note} " for note in (*same_rows(results), *unlabelled_rows(results)))
    if gaps := [f"{d.name} lacks {text}" for d in datasets if (text := _gaps(d))]:
        yield f"Before anything is hidden, {'; '.join(gaps)}. "
        yield "The missing ratios are fractions of what remains. "
    configs = grouped(results.finals, lambda config: config.dataset)
    used = [entry for entry in datasets if entry.name in configs]
    alike = grouped(used, lambda entry: _folds(results, entry, configs[entry.name]))
    for text, entries in alike.items():
        yield f"On {every(e.name for e in entries)}, w" if len(alike) > 1 else "W"
        yield text


def _folds(results: Results, entry: DatasetEntry, configs: list[Configuration]) -> str:
    folds, conditions = configs[0].folds, sorted({config.condition for config in configs})
    text = {
        "random": f"e draw {counted(folds, 'random split')} (folds)",
        "holdout": f"e set one validation part aside, and draw {counted(folds, 'random split')} "
        "(folds) of the other rows",
        "kfold": f"e use {folds}-fold cross-validation",
        "given": f"e test on the given test rows, with {counted(folds, 'draw')} (folds) of "
        "the validation rows and masks",
    }[entry.split]
    if entry.fold_file:
        overlap = f", which are {overlap_of(results, configs).value}" if folds > 1 else ""
        text = f"e use {counted(folds, 'fixed fold')}{overlap}"
    text += f", with {_split(conditions)}, and with {_settings(conditions)}. "
    if (seeds := max(config.seeds for config in configs)) > 1:
        text += f"Each fold is trained with {seeds} seeds, and its score is their mean. "
        if any(config.members for config in configs):
            text += "Ensembles blend the first seed. "
    text += "The splits are stratified by label. " if entry.stratify else ""
    if entry.n_groups:
        text += (
            f"The rows form {counted(entry.n_groups, 'group')}, and each split keeps them whole. "
        )
    if entry.masks:
        text += f"The gaps are drawn by {entry.masks}, which is asked for these ratios. "
        return text + _hidden_classes(entry)
    if not entry.fold_file and any(c.view_missing for c in conditions):
        text += "Views are hidden at random, and every row keeps at least one. "
    if not entry.fold_file and any(c.label_missing for c in conditions):
        is_by_row = any(classes.deducible is None for classes in entry.hidden_classes)
        how = "as whole rows of each class" if is_by_row else "among positives and negatives alike"
        text += f"Labels are hidden in training rows only, {how}. "
    return text + _hidden_classes(entry)


def _hidden_classes(entry: DatasetEntry) -> str:
    text = ""
    for classes in entry.hidden_classes:
        text += f"With {percent(classes.label_missing)} of the labels missing, "
        text += f"{classes.unlabelled:.0%} of the training rows are left unlabelled"
        if classes.deducible is not None:
            text += f", and the class of {classes.deducible:.0%} can still be deduced"
        text += ". "
    return text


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


def _tests(results: Results) -> Iterator[Piece]:
    plan, metrics = results.plan, paper_metrics(results.plan)
    spelled = every(_SPELLED.get(metric) or metric_title(plan, metric) for metric in metrics)
    yield f"We report {spelled} on test rows. "
    yield from (f"{note} " for note in pooled_metrics(results))
    if not {*CLASS_METRICS}.isdisjoint(metrics):
        is_binary = all(entry.task == "binary" for entry in plan.datasets)
        yield f"A row's predicted class is {'cut at 0.5' if is_binary else 'its highest score'}. "
    used = {c.test.name for c in compare(results) if c.test}
    how = ", which keep groups whole" if any(entry.n_groups for entry in plan.datasets) else ""
    tests: dict[str, list[Piece]] = {
        T_TEST: ["Nadeau and Bengio's corrected paired t-test", Cite("nadeau-bengio")],
        BOOTSTRAP: [f"a paired bootstrap ({RESAMPLES:,} resamples{how}) where test rows are fixed"],
    }
    if used:
        title = metric_title(plan, plan.metric)
        yield f"Differences in {title} from {Names(plan).main} are tested by "
        yield from series(pieces for name, pieces in tests.items() if name in used)
        family = counted(family_size(every_overall(joined(results).whole)), "comparison")
        yield from (f", two-sided at the level {LEVEL}, with Holm's correction", Cite("holm"))
        yield f" over {family}. "
        if T_TEST in used and any(entry.split == "holdout" for entry in plan.datasets):
            yield "As the folds share their validation rows, the correction also has the term "
            yield f"{SHARED_LUCK:.2f} times the ratio of test rows to validation rows. "
        if any(comparison.datasets > 1 for comparison in overall(results)):
            yield "The tests pool the data sets, with Satterthwaite's degrees of freedom, and "
            yield "speak of these data sets only. "
        yield from (f"{note} " for note in fixed_rows_caveat(results))
    yield from (f"{note} " for note in hidden(results))
    if rankings(results):
        yield from ("Ranks are compared by Friedman's and Nemenyi's tests", Cite("demsar"), ".")


def _sizes(entry: DatasetEntry) -> str:
    views = counted(len(entry.view_dims), "view")
    return f"{counted(entry.rows, 'row')}, {views}, {counted(entry.n_labels, 'label')}"


def _gaps(entry: DatasetEntry) -> str:
    shares = {"views": entry.views_absent, "labels": entry.labels_unknown}
    return listing(f"{100 * part:.3g}% of its {what}" for what, part in shares.items() if part)
