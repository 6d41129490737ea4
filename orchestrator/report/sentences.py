"""The findings, as plain sentences for the top of the page, the paper and the terminal."""

import math
from collections.abc import Iterator
from statistics import fmean, variance
from typing import NamedTuple

from orchestrator.records.formats import FULL, Configuration
from orchestrator.records.importance import importances
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results, count_trials
from orchestrator.report.caveats import caveats
from orchestrator.report.comparisons import Verdict, full_configs
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import joined
from orchestrator.report.overall import Overall, overall
from orchestrator.report.settings import paper_metrics, shown_configs
from orchestrator.report.significance import LEVEL, MIN_FOLDS
from orchestrator.report.standings import Standing, mean_scores, scope, setting_of, standings
from orchestrator.report.tables.over_ratios import ratio_searches
from orchestrator.report.wording import (
    FOLD,
    RATIO_TITLES,
    Names,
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
_LEVEL = " on average"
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
    shown = joined(results)
    sentences = [*(finding.text for finding in main_findings(shown)), *caveats(shown)]
    return list(map(spelled, sentences))


def main_findings(results: Results) -> list[Finding]:
    ranked = [_standing(results, standing) for standing in standings(results)[:MAX_OF_A_KIND]]
    judged = grouped(overall(results), lambda comparison: comparison.is_ablation)
    found = [
        *(ranked or _incomplete(results)),
        *_differences(results, judged.get(False, []), Names(results.plan).main),
        *_accuracies(results),
        *_differences(results, judged.get(True, []), "the full model"),
        *_spread(results),
        *_explanations(results),
        *_ratio_searches(results),
    ]
    whole = joined(results).whole
    if found and len(whole.recorded) < count_trials(whole.plan):
        found[0] = found[0]._replace(text=f"{found[0].text.removesuffix('.')}, so far.")
    return found


def _standing(results: Results, standing: Standing) -> Finding:
    names, title = Names(results.plan), metric_title(results.plan, results.plan.metric)
    where = "on" if len(standing.settings) == 1 else "on average over"
    where += f" {scope(results, standing.settings)}"
    tiers = grouped(standing.scores, standing.scores.__getitem__)
    (best, leaders), *others = (
        (score, [*map(names.titles.__getitem__, tiers[score])]) for score in tiers
    )
    if len(standing.scores) == 1:
        text = f"{names.main} reaches a test {title} of {best:.3f} {where}."
        return Finding(text, "main" if len(results.finals) == 1 else "mean-scores")
    every = mean_scores(joined(results).whole, standing.settings)
    higher = {variant for (_, variant), score in every.items() if score > best}
    field = "the methods shown" if FULL in higher else f"{len(standing.scores)} methods"
    text = "Ablations aside, " if higher - {FULL} else ""
    text += f"{listing(leaders)} {'share' if leaders[1:] else 'has'} the highest test {title} "
    text += f"of {field} {where}: {best:.3f}"
    if others:
        second, runners_up = others[0]
        text += f", which is {best - second:.3f} above {listing(runners_up)}"
        if (score := standing.scores[results.plan.main.label]) < second:
            rank = ordinal(1 + sum(other > score for other in standing.scores.values()))
            text += f". {names.main} ranks {rank}, with {score:.3f}"
    return Finding(f"{text}.", "mean-scores")


def _incomplete(results: Results) -> Iterator[Finding]:
    """Give the main method's score where it has completed no setting, and so has no rank."""
    names, title = Names(results.plan), metric_title(results.plan, results.plan.metric)
    for config in _shown_main(results):
        if scores := results.scores(config, results.plan.metric).values():
            text = f"On {scope(results, [setting_of(config)])}, {names.main} reaches a test "
            text += (
                f"{title} of {fmean(scores):.3f} over only {len(scores)} of {config.folds} folds."
            )
            yield Finding(text, "main")


def _differences(results: Results, judged: list[Overall], reference: str) -> Iterator[Finding]:
    """Give each comparison's direction and size, in one sentence for each outcome of the test."""
    title = metric_title(results.plan, results.plan.metric)
    largest_first = sorted((c for c in judged if c.used), key=lambda c: -abs(c.mean))
    outcomes = grouped(largest_first, _ending)
    opening = f"Compared with {reference}, test {title}"
    for ending in (
        ending for ending in dict.fromkeys([*_ENDINGS.values(), _LEVEL]) if ending in outcomes
    ):
        clauses = [
            f"{'' if ending else 'significantly '}{side} for "
            + listing(_sized(results, comparison) for comparison in some)
            for side, some in grouped(outcomes[ending], _side).items()
        ]
        yield Finding(f"{opening} is {', and '.join(clauses)}{ending}.", "overall")
        opening = f"Test {title}"
    if same := listing(_name(results, c) for c in judged if c.is_same):
        yield Finding(f"The parameters of {same} are those of {reference}.", "main")


def _ending(comparison: Overall) -> str:
    is_level = _side(comparison) == "the same" and comparison.verdict != Verdict.EQUAL
    return _LEVEL if is_level else _ENDINGS[comparison.verdict]


def _side(comparison: Overall) -> str:
    return {"+": "higher", "-": "lower"}.get(signed(comparison.mean)[0], "the same")


def _sized(results: Results, comparison: Overall) -> str:
    text, settings = signed(comparison.mean, 3), [setting_of(c.config) for c in comparison.used]
    if len(settings) < len(set(map(setting_of, results.finals))):
        text += f" on {scope(results, settings)}"
    if comparison.is_partial:
        text += f", from as few as {counted(comparison.paired, 'fold')}"
    if comparison.adjusted_p is not None:
        text += f", adjusted {p_text(comparison.adjusted_p)}"
    return f"{_name(results, comparison)} ({text})"


def _name(results: Results, comparison: Overall) -> str:
    name = Names(results.plan).of(comparison.config)
    return f"“{name}”" if comparison.is_ablation else name  # "w/o X" does not read as a name


def _spread(results: Results) -> Iterator[Finding]:
    """Split the spread of the main method's single runs, by a one-way analysis of variance."""
    parts = []
    for config in full_configs(results):
        folds = list(results.scores_by_seed(config, results.plan.metric).values())
        is_pooled = results.pooled.applies(config, results.plan.metric)
        if config.seeds > 1 and len(folds) > 1 and not is_pooled:
            within = fmean(map(variance, folds))
            parts.append((within, variance(map(fmean, folds)) - within / config.seeds))
    if parts:
        seeds, splits = (math.sqrt(max(0, fmean(part))) for part in zip(*parts, strict=True))
        title = metric_title(results.plan, results.plan.metric)
        yield Finding(
            f"The {title} of {Names(results.plan).main} has a standard deviation of {seeds:.3f} "
            f"from seeds, and of {splits:.3f} from splits.",
            "methods",
        )


def _accuracies(results: Results) -> Iterator[Finding]:
    plan = results.plan
    metrics = [m for m in ("accuracy", "balanced_accuracy") if m in paper_metrics(plan)]
    for config in _shown_main(results):
        means = [
            f"a test {metric.replace('_', ' ')} of {fmean(scores):.3f}"
            for metric in metrics
            if len(scores := results.scores(config, metric).values()) == config.folds
        ]
        if means:
            where = scope(results, [setting_of(config)])
            yield Finding(f"On {where}, {Names(plan).main} has {listing(means)}.", "main")


def _explanations(results: Results) -> Iterator[Finding]:
    """Say what `explain` found, at the section's condition."""
    plan, shown = results.plan, shown_configs(results)
    for config, found in [pair for pair in importances(results) if pair[0] in shown][
        :MAX_OF_A_KIND
    ]:
        views = next(entry.view_names for entry in plan.datasets if entry.name == config.dataset)
        who = f"{Names(plan).of(config)} on {config.dataset}"
        drops = {n: fmean(v.drops) for n, v in zip(views, found.views, strict=True) if v.drops}
        if len(drops) > 1 and round(drops[view := max(drops, key=drops.__getitem__)], 3) > 0:
            text = f"For {who}, the most important view is {view}: without it, test "
            text += f"{metric_title(plan, found.metric)} drops by {drops[view]:.3f}."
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


def _shown_main(results: Results) -> list[Configuration]:
    main = (results.plan.main.label, FULL)
    return [c for c in shown_configs(results) if (c.method, c.variant) == main][:MAX_OF_A_KIND]


def _ratio_searches(results: Results) -> Iterator[Finding]:
    plan = results.plan
    for found in ratio_searches(results)[:MAX_OF_A_KIND]:
        first, *others = (
            f"{score:.3f} with {describe(place)}" for place, score, _ in found.corners()
        )
        where = found.search.dataset + (
            f", fold {found.place[FOLD]}" if FOLD in found.place else ""
        )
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
