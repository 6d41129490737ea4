"""What a reader must know before trusting the findings."""

from collections import Counter
from collections.abc import Iterator

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.formats import DatasetEntry
from orchestrator.records.pooled import ACROSS_ROWS
from orchestrator.records.results import Results, count_trials
from orchestrator.report.comparisons import compare, untuned
from orchestrator.report.joining import joined
from orchestrator.report.labels import label_facts, row_groups
from orchestrator.report.overall import overall
from orchestrator.report.overlap import with_fixed_test_rows
from orchestrator.report.search_warnings import search_warnings
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import T_TEST
from orchestrator.report.standings import scope, setting_of
from orchestrator.report.wording import Names, counted, grouped, listing, mask_notes

_FEWEST_UNLABELLED = 0.01  # a smaller share of rows moves AP too little to mention


def caveats(results: Results) -> list[str]:
    return [
        *progress(results),
        *(data_warning(entry) for entry in results.plan.datasets if entry.warning),
        *at_chance(results),
        *_scope(results),
        *same_rows(results),
        *unlabelled_rows(results),
        *pooled_metrics(results),
        *mask_notes(results.plan, results.finals),
        *fixed_rows_caveat(results),
        *search_caveats(results),
        *search_warnings(results),
        *hidden(results),
    ]


def data_warning(entry: DatasetEntry) -> str:
    return f"{entry.name}: {entry.warning}"


def progress(results: Results) -> Iterator[str]:
    whole = joined(results).whole
    recorded, total = len(whole.recorded), count_trials(whole.plan)
    if recorded < total:
        sentence = (
            f"The study is unfinished, with {recorded:,} of {counted(total, 'trial')} recorded"
        )
        yield sentence + (", so its findings may change." if recorded else ".")
    statuses = Counter({t.key: record.status for t, record in whole.failures}.values())
    if statuses:
        events = listing(f"{counted(n, 'trial')} {name}" for name, n in sorted(statuses.items()))
        yield f"{events}. Such trials have no score, and are left out of every mean."


def at_chance(results: Results) -> Iterator[str]:
    names = Names(results.plan)
    flagged = (c.config for c in compare(results) if c.is_at_chance)
    for name, configs in grouped(flagged, names.of).items():
        yield (
            f"{name} is no better than chance on {scope(results, list(map(setting_of, configs)))}, "
            "so no lead over it is tested there. Check that it saves its rows in the data's order."
        )


def same_rows(results: Results) -> Iterator[str]:
    groups = row_groups(results)
    for names in grouped(groups, groups.get).values():
        if len(names) > 1:
            yield f"{listing(names)} share their rows, so they count as one data set."


def unlabelled_rows(results: Results) -> Iterator[str]:
    shares = {
        entry.name: facts.unlabelled
        for entry in results.plan.datasets
        if entry.n_labels > 1 and (facts := label_facts(results, entry.name))
    }
    shares = {name: share for name, share in shares.items() if share >= _FEWEST_UNLABELLED}
    if shares and "ap" in (results.plan.metric, *paper_metrics(results.plan)):
        rows = listing(f"{share:.0%} of the rows of {name}" for name, share in shares.items())
        best = ", ".join(f"{1 - share:.2f}" for share in list(shares.values())[:8])
        yield (
            f"No label is positive in {rows}. Such rows score 0 in AP, so a perfect model would "
            f"reach about {best}."
        )


def pooled_metrics(results: Results) -> Iterator[str]:
    pooled = dict.fromkeys(c.dataset for c in results.finals if results.pooled.applies(c))
    titles = [METRIC_TITLES[name] for name in ACROSS_ROWS if name in results.plan.metric_names]
    if pooled:
        yield (
            f"A fold of {listing(pooled)} has too few test rows for {listing(titles)}. These are "
            "computed once over all folds' test rows, and differences in them are tested by the "
            "jackknife over folds. A model that only predicts class frequencies then scores below "
            "chance."
        )


def fixed_rows_caveat(results: Results) -> Iterator[str]:
    by_t_test = (c.config for c in compare(results) if c.test and c.test.name == T_TEST)
    if names := with_fixed_test_rows(results, by_t_test):
        yield (
            f"The folds of {listing(names)} reuse test rows beyond what the t-test can correct, so "
            "its intervals and p-values hold for those test rows only, and not for new data."
        )


def search_caveats(results: Results) -> Iterator[str]:
    names = Names(results.plan)
    sides = grouped((c for c in untuned(results) if c.differences), lambda c: c.is_ablation)
    if ablations := sides.get(True):
        yield (
            "The search favours the full model over ablations that were not retuned: "
            f"{listing(names.of(c.config) for c in ablations)}."
        )
    if baselines := sides.get(False):
        yield (
            f"The search favours {names.main} over baselines that had none: "
            f"{listing(names.of(c.config) for c in baselines)}."
        )


def hidden(results: Results) -> Iterator[str]:
    shown, names = joined(results), Names(results.plan)
    if who := listing(names.of(c) for c in shown.whole.finals if not shown.shows(c)):
        yield f"The study also ran {who}, left out here but counted in Holm's correction."


def _scope(results: Results) -> Iterator[str]:
    if any(comparison.test and comparison.datasets > 1 for comparison in overall(results)):
        yield "The tests speak of these data sets only, and not of others."
