"""The findings, as plain sentences for the top of the page, the paper and the terminal."""

import math
from collections.abc import Iterator
from statistics import fmean, variance
from typing import NamedTuple

from orchestrator.records.formats import FULL
from orchestrator.records.importance import importances
from orchestrator.records.results import Results, count_trials
from orchestrator.report.caveats import caveats
from orchestrator.report.comparisons import Overall, Verdict, overall
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import Report, entry_of, joined
from orchestrator.report.ranking import Standing, mean_scores, scope, setting_of, standings
from orchestrator.report.settings import paper_metrics
from orchestrator.report.significance import LEVEL, MIN_FOLDS
from orchestrator.report.tables.over_ratios import ratio_searches
from orchestrator.report.wording import (
    FOLD,
    RATIO_TITLES,
    chosen_by,
    counted,
    describe,
    grouped,
    listing,
    ordinal,
    p_text,
    parameter_name,
    percent,
    signed,
    value_text,
)

MAX_OF_A_KIND = 3  # standings, cohorts or searches; the tables have the rest
_NOT_SIGNIFICANT = ", but not significantly after Holm's correction"
_ON_AVERAGE = " on average"
_ENDINGS = {
    Verdict.HIGHER: "",
    Verdict.LOWER: "",
    Verdict.TOO_WIDE: _NOT_SIGNIFICANT,
    Verdict.CORRECTED: _NOT_SIGNIFICANT,
    Verdict.TOO_FEW: f", with too few folds for a test, which needs {MIN_FOLDS}",
    Verdict.NO_SPREAD: ", by the same amount on every fold, which allows no test",
    Verdict.NO_ROWS: ", with no test, since the stored predictions or labels are gone",
    Verdict.AT_CHANCE: ", with no test, since such scores are at chance",
    Verdict.EQUAL: " on every fold",
}


class Finding(NamedTuple):
    text: str
    table: str  # the one that holds its numbers


def findings(results: Results) -> list[str]:
    """List what the study shows so far, and then the caveats."""
    report = joined(results)
    sentences = [*(finding.text for finding in main_findings(report)), *caveats(report)]
    return list(map(spelled, sentences))


def main_findings(report: Report) -> list[Finding]:
    ranked = [_standing(report, standing) for standing in standings(report)[:MAX_OF_A_KIND]]
    compared = grouped(overall(report), lambda comparison: comparison.is_ablation)
    found = [
        *(ranked or _incomplete(report)),
        *_differences(report, compared.get(False, []), report.names.main),
        *_accuracies(report),
        *_differences(report, compared.get(True, []), "the full model"),
        *_spread(report),
        *_explanations(report),
        *_ratio_searches(report),
    ]
    whole = report.whole
    if found and len(whole.recorded) < count_trials(whole.plan):
        found[0] = found[0]._replace(text=f"{found[0].text.removesuffix('.')}, so far.")
    return found


def _standing(report: Report, standing: Standing) -> Finding:
    names, title = report.names, report.title()
    where = "on" if len(standing.settings) == 1 else "on average over"
    where += f" {scope(report, standing.settings)}"
    tiers = grouped(standing.scores, standing.scores.__getitem__)
    (best, leaders), *others = ((s, [names.titles[m] for m in tiers[s]]) for s in tiers)
    if len(standing.scores) == 1:
        text = f"{names.main} reaches a test {title} of {best:.3f} {where}."
        return Finding(text, "main" if len(report.finals) == 1 else "mean-scores")
    every = mean_scores(report.whole, standing.settings)
    higher = {variant for (_, variant), score in every.items() if score > best}
    field = "the methods shown" if FULL in higher else f"{len(standing.scores)} methods"
    text = "Ablations aside, " if higher - {FULL} else ""
    text += f"{listing(leaders)} {'share' if leaders[1:] else 'has'} the highest test {title} "
    text += f"of {field} {where}: {best:.3f}"
    if others:
        second, runners_up = others[0]
        text += f", which is {best - second:.3f} above {listing(runners_up)}"
        score = standing.scores[report.plan.main.label]
        if score < second:
            rank = ordinal(1 + sum(other > score for other in standing.scores.values()))
            text += f". {names.main} ranks {rank}, with {score:.3f}"
    return Finding(f"{text}.", "mean-scores")


def _incomplete(report: Report) -> Iterator[Finding]:
    """Give the main method's score where it has completed no setting, and so has no rank."""
    for config in report.in_section(report.mains)[:MAX_OF_A_KIND]:
        if scores := report.scores(config, report.plan.metric).values():
            yield Finding(
                f"On {scope(report, [setting_of(config)])}, {report.names.main} reaches a test "
                f"{report.title()} of {fmean(scores):.3f} over only {len(scores)} of "
                f"{config.folds} folds.",
                "main",
            )


def _differences(report: Report, compared: list[Overall], reference: str) -> Iterator[Finding]:
    """Give each comparison's direction and size, in one sentence for each outcome of the test."""
    title = report.title()
    largest_first = sorted((c for c in compared if c.used), key=lambda c: -abs(c.mean))
    outcomes = grouped(largest_first, _ending)
    opening = f"Compared with {reference}, test {title}"
    for ending in filter(outcomes.get, dict.fromkeys([*_ENDINGS.values(), _ON_AVERAGE])):
        clauses = [
            f"{'' if ending else 'significantly '}{side} for "
            + listing(_sized(report, comparison) for comparison in some)
            for side, some in grouped(outcomes[ending], _side).items()
        ]
        yield Finding(f"{opening} is {', and '.join(clauses)}{ending}.", "overall")
        opening = f"Test {title}"
    if same := listing(_name(report, c) for c in compared if c.is_same):
        yield Finding(f"The parameters of {same} are those of {reference}.", "main")


def _ending(comparison: Overall) -> str:
    is_tied = _side(comparison) == "the same" and comparison.verdict != Verdict.EQUAL
    return _ON_AVERAGE if is_tied else _ENDINGS[comparison.verdict]


def _side(comparison: Overall) -> str:
    return {"+": "higher", "-": "lower"}.get(signed(comparison.mean)[0], "the same")


def _sized(report: Report, comparison: Overall) -> str:
    text, settings = signed(comparison.mean, 3), [setting_of(c.config) for c in comparison.used]
    if len(settings) < len(set(map(setting_of, report.finals))):
        text += f" on {scope(report, settings)}"
    if comparison.is_partial:
        text += f", from as few as {counted(comparison.paired, 'fold')}"
    if comparison.adjusted_p is not None:
        text += f", adjusted {p_text(comparison.adjusted_p)}"
    return f"{_name(report, comparison)} ({text})"


def _name(report: Report, comparison: Overall) -> str:
    name = report.names.of(comparison.config)
    return f"“{name}”" if comparison.is_ablation else name  # "w/o X" does not read as a name


def _spread(report: Report) -> Iterator[Finding]:
    """Split the spread of the main method's single runs, by a one-way analysis of variance."""
    parts = []
    for config in report.mains:
        folds = list(report.scores_by_seed(config, report.plan.metric).values())
        is_pooled = report.pooled.applies(config, report.plan.metric)
        if config.seeds > 1 and len(folds) > 1 and not is_pooled:
            within = fmean(map(variance, folds))
            parts.append((within, variance(map(fmean, folds)) - within / config.seeds))
    if parts:
        seeds, splits = (math.sqrt(max(0, fmean(part))) for part in zip(*parts, strict=True))
        yield Finding(
            f"The {report.title()} of {report.names.main} has a standard deviation of "
            f"{seeds:.3f} from seeds, and of {splits:.3f} from splits.",
            "methods",
        )


def _accuracies(report: Report) -> Iterator[Finding]:
    metrics = [m for m in ("accuracy", "balanced_accuracy") if m in paper_metrics(report.plan)]
    for config in report.in_section(report.mains)[:MAX_OF_A_KIND]:
        means = listing(
            f"a test {metric.replace('_', ' ')} of {mean:.3f}"
            for metric in metrics
            if (mean := report.mean(config, metric)) is not None
        )
        if means:
            where = scope(report, [setting_of(config)])
            yield Finding(f"On {where}, {report.names.main} has {means}.", "main")


def _explanations(report: Report) -> Iterator[Finding]:
    """Say what `explain` found, at the section's condition."""
    shown = report.in_section(report.finals)
    explained = [(config, found) for config, found in importances(report) if config in shown]
    for config, found in explained[:MAX_OF_A_KIND]:
        views = entry_of(report.plan, config.dataset).view_names
        who = f"{report.names.of(config)} on {config.dataset}"
        drops = {n: fmean(v.drops) for n, v in zip(views, found.views, strict=True) if v.drops}
        view = max(drops, key=drops.__getitem__, default="")
        if len(drops) > 1 and round(drops[view], 3) > 0:
            text = f"For {who}, the most important view is {view}: without it, test "
            text += f"{report.title(found.metric)} drops by {drops[view]:.3f}."
            yield Finding(text, "view-importance")
        features = listing(
            f"{feature.name} of {views[feature.view]} (by {100 * feature.rise:.3f}%, adjusted "
            f"{p_text(feature.p)})"
            for feature in found.features
            if feature.p < LEVEL
        )
        if found.features:
            text = f"Shuffling a feature significantly raises the Brier score for {features}."
            none = f"For {who}, no single feature is significant after Bonferroni's correction."
            yield Finding(text if features else none, "feature-importance")


def _ratio_searches(report: Report) -> Iterator[Finding]:
    plan = report.plan
    for found in ratio_searches(report)[:MAX_OF_A_KIND]:
        first, *others = (
            f"{score:.3f} with {describe(place)}" for place, score, _ in found.corners()
        )
        fold = f", fold {found.place[FOLD]}" if FOLD in found.place else ""
        where = found.search.dataset + fold
        text = f"On {where}, the estimated validation {chosen_by(plan)} of {found.place['Method']} "
        yield Finding(f"{text}is {first}, against {listing(others)}.", "score-over-ratios")
        clear = {effect.parameter for effect in found.effects if effect.is_clear or effect.moves}
        if found.effects and not clear:
            text = "No searched parameter is shown to change the score, at low or high ratios."
            yield Finding(text, "parameter-effects")
            continue
        name, share = next(iter(found.importances.items()), ("", 0))
        if len(found.importances) > 1 and name in clear:
            text = f"Of the searched parameters, {parameter_name(plan, name)} matters most, with "
            yield Finding(f"{text}an importance of {share:.2f}.", "parameter-effects")
        moved = [effect for effect in found.effects if effect.moves]
        for effect in moved:
            low, high = (
                f"{value_text(value, 2)} at {percent(level)} {RATIO_TITLES[effect.ratio].lower()}"
                for value, level in zip(effect.best, effect.levels, strict=True)
            )
            text = f"The best {parameter_name(plan, effect.parameter)} moves from {low} to {high}."
            yield Finding(text, "parameter-effects")
        still = [name for name in found.importances if all(e.parameter != name for e in moved)]
        if names := listing(parameter_name(plan, name) for name in still):
            text = f"For {names}, the search does not show the best value to move with the ratios."
            yield Finding(text, "parameter-effects")
