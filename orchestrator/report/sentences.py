"""The findings, as plain sentences for the top of the page, the paper and the terminal."""

from collections.abc import Iterator
from statistics import fmean

from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results, count_trials
from orchestrator.report.caveats import caveats
from orchestrator.report.comparisons import Verdict, family_size, full_configs
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import joined
from orchestrator.report.overall import Overall, every_overall, overall
from orchestrator.report.significance import MIN_FOLDS
from orchestrator.report.wording import (
    Names,
    counted,
    describe,
    grouped,
    listing,
    ordinal,
    p_text,
    place_of,
    shared,
    signed,
    without,
)
from orchestrator.search.winners import pareto_front

MAX_FINDINGS = 5
_TIE = 1e-12
_QUOTED = "“{}”"
_UNDECIDED = {  # each finishes "for X, ..."
    Verdict.TOO_WIDE: "the interval is too wide to tell",
    Verdict.CORRECTED: "the interval excludes zero, but Holm's correction takes the difference",
    Verdict.EQUAL: "the scores are equal on every fold",
    Verdict.TOO_FEW: f"there are too few folds to tell, since the test needs {MIN_FOLDS}",
    Verdict.NO_SPREAD: "no test is possible, since the difference is the same on every fold",
    Verdict.NO_ROWS: "no test is possible, since the stored predictions or labels that the "
    "bootstrap needs are gone",
    Verdict.SAME: "the parameters are those of the full model, so nothing is compared",
}


def findings(results: Results) -> list[str]:
    """What the study shows so far, and then the caveats."""
    shown = joined(results)
    return [spelled(sentence) for sentence in (*main_findings(shown), *caveats(shown))]


def main_findings(results: Results) -> list[str]:
    judged = [own for own in overall(results) if own.verdict != Verdict.NO_SCORES]
    rivals = [own for own in judged if not own.is_ablation]
    sentences = [
        *(_against(results, rivals) if any(own.used for own in rivals) else _alone(results)),
        *_ablations(results, [own for own in judged if own.is_ablation]),
        *_fronts(results),
    ][:MAX_FINDINGS]
    whole = joined(results).whole
    if sentences and len(whole.recorded) < count_trials(whole.plan):
        sentences[0] = f"{sentences[0].removesuffix('.')}, so far."
    return sentences


def best_rival(results: Results) -> Overall | None:
    rivals = [own for own in overall(results) if own.used and not own.is_ablation]
    return max(rivals, key=lambda own: own.mean, default=None)


def _alone(results: Results) -> Iterator[str]:
    metric, main = results.plan.metric, Names(results.plan).main
    title, mean, std = metric_title(results.plan, metric), f"{metric}.mean", f"{metric}.std"
    every = [(config, results.statistics(config)) for config in full_configs(results)]
    scored = sorted((own for own in every if mean in own[1]), key=lambda own: own[1][mean])
    places = [place_of(config.dataset, config.condition) for config, _ in scored]
    if len(scored) == 1:
        config, values = scored[0]
        n = len(results.scores(config, metric))
        folds = counted(n, "fold") if n == config.folds else f"only {n} of {config.folds} folds"
        spread = f"standard deviation {values[std]:.3f} over" if n > 1 else "from"
        yield (
            f"On {describe(places[0])}: {main} reaches a test {title} of {values[mean]:.3f} "
            f"({spread} {folds})."
        )
    elif scored:
        low, high = (
            f"{scored[end][1][mean]:.3f} ({describe(without(places[end], shared(places)))})"
            for end in (0, -1)
        )
        yield (
            f"{main} reaches a mean test {title} of {fmean(v[mean] for _, v in scored):.3f} over "
            f"{counted(len(scored), 'setting')}, from {low} to {high}."
        )


def _against(results: Results, rivals: list[Overall]) -> Iterator[str]:
    names, title = Names(results.plan), metric_title(results.plan, results.plan.metric)
    best = best_rival(results)
    assert best
    name, scope = names.of(best.config), _scope(results, best)
    highest = f"the highest test {title}, {max(best.score, best.main_score):.3f} {scope}"
    margin = signed(abs(best.mean), 3).lstrip("+")
    ablations = [own.mean for own in overall(results) if own.used and own.is_ablation]
    lead = "Ablations aside, " * any(mean > max(best.mean, 0) for mean in ablations)
    if abs(best.mean) < _TIE:
        yield f"{lead}{names.main} and {name} share {highest}."
    elif best.mean > 0:
        yield f"{lead}{name} has {highest}, which is {margin} above {names.main}."
    else:
        yield f"{lead}{names.main} has {highest}, which is {margin} above the runner-up, {name}."
    yield _certainty(results, best)
    if others := [own for own in rivals if own is not best]:
        others.sort(key=lambda own: -own.mean)
        verdicts = grouped(others, lambda own: own.verdict)
        found = [
            f"{_who(results, verdicts[verdict])} {verdict}"
            for verdict in (Verdict.HIGHER, Verdict.LOWER)
            if verdict in verdicts
        ]
        rank = ordinal(1 + sum(own.mean >= _TIE for own in rivals))
        clauses = [f"{names.main} ranks {rank} of {len(rivals) + 1}"]
        clauses += [f"of the other methods, the tests find {' and '.join(found)}"] * bool(found)
        is_said = set(verdicts) == {best.verdict} == {Verdict.TOO_FEW}
        yield f"{'; '.join([*clauses, *_undecided(results, [] if is_said else others)])}."


def _scope(results: Results, own: Overall) -> str:
    """What a mean is taken over."""
    first, settings = own.used[0].config, len(full_configs(results))
    if len(own.used) == 1:
        text = f"on {describe(place_of(first.dataset, first.condition))}"
    elif own.datasets == 1:
        text = f"on average over {len(own.used)} settings of {first.dataset}"
    else:
        conditions = len({c.config.condition for c in own.used})
        text = f"on average over {counted(own.datasets, 'data set')}"
        text += f" and {conditions} conditions" * (conditions > 1)
    limits = [f"{len(own.used)} of the {settings} settings"] * (len(own.used) < settings)
    limits += [f"as few as {counted(own.paired, 'fold')}"] * own.is_partial
    return text + f" (from {' and '.join(limits)})" * bool(limits)


def _certainty(results: Results, own: Overall) -> str:
    side = -1 if own.mean < 0 else 1
    if own.test is None or own.adjusted_p is None:
        return f"That margin is not tested: {_UNDECIDED[own.verdict]}."
    low, high = (signed(end, 3) for end in sorted((side * own.test.low, side * own.test.high)))
    interval, p = f"95% interval, {low} to {high},", f"Holm-adjusted {p_text(own.adjusted_p)}"
    if own.is_detected:
        return f"That margin is detected (95% interval {low} to {high}; {p})."
    if own.verdict == Verdict.CORRECTED:
        family = counted(family_size(every_overall(joined(results).whole)), "comparison")
        return (
            f"That margin is not detected: its {interval} excludes zero, but Holm's correction "
            f"over {family} takes it ({p_text(own.adjusted_p)})."
        )
    return f"That margin is not detected: its {interval} is too wide to tell."


def _ablations(results: Results, ablations: list[Overall]) -> Iterator[str]:
    title = metric_title(results.plan, results.plan.metric)
    ablations = sorted(ablations, key=lambda own: own.mean)

    def sized(own: Overall) -> str:
        return f"{_who(results, [own])} ({signed(own.mean, 3)})"

    verdicts = grouped(ablations, lambda own: own.verdict)
    found = [
        f"{verdict} for {listing(map(sized, verdicts[verdict]))}"
        for verdict in (Verdict.LOWER, Verdict.HIGHER)
        if verdict in verdicts
    ]
    if found:
        yield f"Among the ablations, test {title} is detectably {', and '.join(found)}."
    if rest := list(_undecided(results, ablations)):
        opening = "Among the other ablations," if found else "No ablation is shown to matter:"
        yield f"{opening} {'; '.join(rest)}."


def _undecided(results: Results, some: list[Overall]) -> Iterator[str]:
    verdicts = grouped(some, lambda own: own.verdict)
    for verdict, reason in _UNDECIDED.items():
        if verdict in verdicts:
            yield f"for {_who(results, verdicts[verdict])} {reason}"


def _who(results: Results, some: list[Overall]) -> str:
    names = Names(results.plan)
    quote = _QUOTED if some[0].is_ablation else "{}"  # "w/o X" does not read as a name
    return listing(quote.format(names.of(own.config)) for own in some)


def _fronts(results: Results) -> Iterator[str]:
    title, names = metric_title(results.plan, results.plan.metric), Names(results.plan)
    for search in [search for search in results.plan.searches if search.ratios][:MAX_FINDINGS]:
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
