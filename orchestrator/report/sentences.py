"""The findings, as plain sentences for the top of the page and for the terminal."""

from collections import Counter
from collections.abc import Iterator

from lmvcat.metrics import METRIC_TITLES
from orchestrator.records.results import Results, count_trials
from orchestrator.report.comparisons import Comparison, Verdict, compare, full_configs, untuned
from orchestrator.report.joining import joined
from orchestrator.report.overlap import with_fixed_test_rows
from orchestrator.report.search_warnings import search_warnings
from orchestrator.report.significance import MIN_FOLDS, T_TEST
from orchestrator.report.wording import (
    Names,
    counted,
    describe,
    grouped,
    listing,
    own_gaps,
    p_text,
    place_of,
    shared,
    signed,
    without,
)
from orchestrator.search.winners import pareto_front

MAX_ALIKE = 5  # sentences of one kind; the tables have the rest
FEW_FOLDS = 5


def findings(results: Results) -> list[str]:
    """What the study shows so far, the most important first."""
    results = joined(results)
    comparisons = compare(results)
    return [
        *_progress(results),
        *_scores(results),
        *own_gaps(results.plan, results.finals),
        *_differences(results, comparisons),
        *_fronts(results),
        *fixed_rows_caveat(results, comparisons),
        *search_caveats(results, comparisons),
        *search_warnings(results),
    ]


def fixed_rows_caveat(results: Results, comparisons: list[Comparison]) -> Iterator[str]:
    by_t_test = (c.config for c in comparisons if c.test and c.test.name == T_TEST)
    if names := with_fixed_test_rows(results, by_t_test):
        yield (
            f"The folds of {listing(names)} reuse test rows beyond what the t-test can correct, so "
            "its intervals and p-values hold for those test rows only, and not for new data."
        )


def search_caveats(results: Results, comparisons: list[Comparison]) -> list[str]:
    names = Names(results.plan)
    sides = grouped(
        (c for c in untuned(results, comparisons) if c.differences), lambda c: c.is_ablation
    )
    caveats = []
    if ablations := sides.get(True):
        caveats.append(
            "The search favours the full model over ablations that were not retuned: its "
            f"parameters were reused for {listing(names.of(c.config) for c in ablations)}."
        )
    if baselines := sides.get(False):
        caveats.append(
            f"The search favours {names.main} over baselines that had none: "
            f"{listing(names.of(c.config) for c in baselines)}."
        )
    return caveats


def _progress(results: Results) -> Iterator[str]:
    recorded, total = len(results.recorded), count_trials(results.plan)
    if recorded < total:
        sentence = (
            f"The study is unfinished, with {recorded:,} of {counted(total, 'trial')} recorded"
        )
        yield sentence + (", so its findings may change." if recorded else ".")
    statuses = Counter({t.key: record.status for t, record in results.failures}.values())
    if statuses:
        events = listing(f"{counted(n, 'trial')} {name}" for name, n in sorted(statuses.items()))
        yield f"{events}. Such trials have no score, and are left out of every mean."


def _scores(results: Results) -> Iterator[str]:
    metric, main = results.plan.metric, Names(results.plan).main
    title, mean, std = METRIC_TITLES[metric], f"{metric}.mean", f"{metric}.std"
    scored = [
        (config, s) for config in full_configs(results) if mean in (s := results.statistics(config))
    ]
    if len(scored) > MAX_ALIKE:
        ranked = sorted(scored, key=lambda pair: pair[1][mean])
        yield f"{main} has test scores in {len(scored):,} settings; the highest and lowest follow."
        scored = [ranked[-1], ranked[0]]
    for config, values in scored:
        n = len(results.scores(config, metric))
        folds = counted(n, "fold") if n == config.folds else f"only {n} of {config.folds} folds"
        spread = f"standard deviation {values[std]:.3f} over" if n > 1 else "from"
        yield (
            f"On {describe(place_of(config.dataset, config.condition))}: {main} reaches a test "
            f"{title} of {values[mean]:.3f} ({spread} {folds})."
        )


def _differences(results: Results, comparisons: list[Comparison]) -> Iterator[str]:
    names, title = Names(results.plan), METRIC_TITLES[results.plan.metric]
    common = shared(
        [place_of(config.dataset, config.condition) for config in full_configs(results)]
    )

    def label(c: Comparison) -> str:
        where = describe(without(place_of(c.config.dataset, c.config.condition), common))
        return f"{names.of(c.config)} ({where})" if where else names.of(c.config)

    totals = Counter(names.of(c.config) for c in comparisons)

    def labels(some: list[Comparison], sizes: bool = False) -> str:
        parts = []
        for name, own in grouped(some, lambda c: names.of(c.config)).items():
            details = [_span(own)] if sizes else []
            if totals[name] > 1:
                details.append(f"in {len(own)} of {totals[name]} settings")
            parts.append(f"{name} ({', '.join(details)})" if details else name)
        return listing(parts)

    verdicts = grouped(comparisons, lambda c: c.verdict)
    detected = [c for c in comparisons if c.is_detected]
    if len(detected) <= MAX_ALIKE:
        for c in detected:
            assert c.test is not None
            assert c.adjusted_p is not None
            n = len(c.differences)
            fewer = f"; only {n} of {c.config.folds} folds" if n < c.config.folds else ""
            yield (
                f"{label(c)} scores {c.verdict} than {'full' if c.is_ablation else names.main}: "
                f"{signed(c.mean)} {title} (95% interval {signed(c.test.low)} to "
                f"{signed(c.test.high)}; Holm-adjusted {p_text(c.adjusted_p)}{fewer})."
            )
    else:
        for verdict in (Verdict.HIGHER, Verdict.LOWER):
            if some := verdicts.get(verdict):
                who = labels(some, sizes=True)
                yield f"Detectably {verdict} in {title} than full {names.main}: {who}."
    if some := verdicts.get(Verdict.UNDETECTED):
        sentence = f"There is no detectable difference in {title} from full for {labels(some)}."
        if (most := max(len(c.differences) for c in some)) < FEW_FOLDS:
            sentence += f" With only {most} folds, a real difference is easily missed."
        yield sentence
    if some := verdicts.get(Verdict.TOO_FEW):
        yield (
            f"There are too few folds to tell whether full differs from {labels(some)}: "
            f"the test needs {MIN_FOLDS} or more."
        )
    if some := verdicts.get(Verdict.NO_SPREAD):
        yield f"No test is possible for {labels(some)}: the difference is equal on every fold."
    if some := verdicts.get(Verdict.NO_ROWS):
        yield (
            f"No test is possible for {labels(some)}: the folds share their test rows, and the "
            "stored predictions or labels that the bootstrap needs are gone."
        )
    if some := verdicts.get(Verdict.SAME):
        yield f"The parameters of {labels(some)} equal those of full, so nothing is compared."


def _span(comparisons: list[Comparison]) -> str:
    means = [comparison.mean for comparison in comparisons]
    return " to ".join(dict.fromkeys([signed(min(means)), signed(max(means))]))


def _fronts(results: Results) -> Iterator[str]:
    title, names = METRIC_TITLES[results.plan.metric], Names(results.plan)
    for search in [search for search in results.plan.searches if search.ratios][:MAX_ALIKE]:
        front = pareto_front(search, results.candidate_results(search))
        if len(front) < 2:
            continue
        best, worst = (
            f"{end.score:.3f} ({describe(place_of(None, end.candidate.condition))})"
            for end in (front[0], front[-1])
        )
        where = search.dataset + ("" if search.fold is None else f", fold {search.fold}")
        yield (
            f"On {where}, the Pareto front of {names.of(search)} has {len(front)} points, "
            f"from a validation {title} of {best} down to {worst}."
        )
