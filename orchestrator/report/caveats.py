"""What a reader must know before trusting the findings."""

from collections import Counter
from collections.abc import Iterator

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.formats import DatasetEntry
from orchestrator.records.pooled import ACROSS_ROWS
from orchestrator.records.results import Results, count_trials
from orchestrator.report.comparisons import compare, overall, untuned
from orchestrator.report.joining import Report, joined
from orchestrator.report.labels import label_facts, row_groups
from orchestrator.report.overlap import with_fixed_test_rows
from orchestrator.report.ranking import scope, setting_of
from orchestrator.report.search_warnings import search_warnings
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import T_TEST
from orchestrator.report.wording import counted, grouped, listing, mask_notes

_FEWEST_UNLABELLED = 0.01  # a smaller share of rows moves AP too little to mention


def caveats(results: Results) -> list[str]:
    report = joined(results)
    return [
        *progress(report),
        *(data_warning(entry) for entry in report.plan.datasets if entry.warning),
        *at_chance(report),
        *_reach(report),
        *same_rows(report),
        *unlabelled_rows(report),
        *pooled_metrics(report),
        *mask_notes(report.plan, report.finals),
        *fixed_rows_caveat(report),
        *search_caveats(report),
        *search_warnings(report),
        *hidden(report),
    ]


def data_warning(entry: DatasetEntry) -> str:
    return f"{entry.name}: {entry.warning}"


def progress(report: Report) -> Iterator[str]:
    recorded, total = len(report.whole.recorded), count_trials(report.whole.plan)
    if recorded < total:
        ending = ", so its findings may change." if recorded else "."
        done = f"{recorded:,} of {counted(total, 'trial')}"
        yield f"The study is unfinished, with {done} recorded{ending}"
    statuses = Counter({t.key: record.status for t, record in report.whole.failures}.values())
    if statuses:
        events = listing(f"{counted(n, 'trial')} {name}" for name, n in sorted(statuses.items()))
        yield f"{events}. Such trials have no score, and are left out of every mean."


def at_chance(report: Report) -> Iterator[str]:
    flagged = (c.config for c in compare(report) if c.is_at_chance)
    for name, configs in grouped(flagged, report.names.of).items():
        yield (
            f"{name} is no better than chance on {scope(report, list(map(setting_of, configs)))}, "
            "so no lead over it is tested there. Check that it saves its rows in the data's order."
        )


def same_rows(report: Report) -> Iterator[str]:
    groups = row_groups(report)
    for names in grouped(groups, groups.get).values():
        if len(names) > 1:
            yield f"{listing(names)} share their rows, so they count as one data set."


def unlabelled_rows(report: Report) -> Iterator[str]:
    shares = {
        entry.name: facts.unlabelled
        for entry in report.plan.datasets
        if entry.n_labels > 1 and (facts := label_facts(report, entry.name))
    }
    shares = {name: share for name, share in shares.items() if share >= _FEWEST_UNLABELLED}
    if shares and "ap" in (report.plan.metric, *paper_metrics(report.plan)):
        rows = listing(f"{share:.0%} of the rows of {name}" for name, share in shares.items())
        best = ", ".join(f"{1 - share:.2f}" for share in list(shares.values())[:8])
        yield (
            f"No label is positive in {rows}. Such rows score 0 in AP, so a perfect model would "
            f"reach about {best}."
        )


def pooled_metrics(report: Report) -> Iterator[str]:
    pooled = dict.fromkeys(c.dataset for c in report.finals if report.pooled.applies(c))
    titles = [METRIC_TITLES[name] for name in ACROSS_ROWS if name in report.plan.metric_names]
    if pooled:
        yield (
            f"A fold of {listing(pooled)} has too few test rows for {listing(titles)}. These are "
            "computed once over all folds' test rows, and differences in them are tested by the "
            "jackknife over folds. A model that only predicts class frequencies then scores below "
            "chance."
        )


def fixed_rows_caveat(report: Report) -> Iterator[str]:
    by_t_test = (c.config for c in compare(report) if c.test and c.test.name == T_TEST)
    if names := with_fixed_test_rows(report, by_t_test):
        yield (
            f"The folds of {listing(names)} reuse test rows beyond what the t-test can correct, so "
            "its intervals and p-values hold for those test rows only, and not for new data."
        )


def search_caveats(report: Report) -> Iterator[str]:
    names, paired = report.names, [c for c in untuned(report) if c.differences]
    if who := listing(names.of(c.config) for c in paired if c.is_ablation):
        yield f"The search favours the full model over ablations that were not retuned: {who}."
    if who := listing(names.of(c.config) for c in paired if not c.is_ablation):
        yield f"The search favours {names.main} over baselines that had none: {who}."


def hidden(report: Report) -> Iterator[str]:
    if who := listing(report.names.of(c) for c in report.whole.finals if not report.shows(c)):
        yield f"The study also ran {who}, left out here but counted in Holm's correction."


def _reach(report: Report) -> Iterator[str]:
    if any(comparison.test and comparison.datasets > 1 for comparison in overall(report)):
        yield "The tests speak of these data sets only, and not of others."
