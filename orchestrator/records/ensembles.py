"""An ensemble's members and weights, as the views and `refit` read them."""

from collections.abc import Mapping
from statistics import fmean

from orchestrator.records.formats import FULL, Configuration, Plan, Record
from orchestrator.records.results import Results


def member_labels(ensemble: Configuration) -> list[str]:
    """Name the members. An ablation goes by its own label, unless a baseline has that too."""
    methods = {method for method, variant in ensemble.members if variant == FULL}
    return [
        method if variant == FULL else f"{method} {variant}" if variant in methods else variant
        for method, variant in ensemble.members
    ]


def predictions_stamp(member: Record) -> str:
    """Return a text that differs where a trial that ran again has other scores."""
    return member.predictions_digest or ""


def is_outdated(blend: Record, records: Mapping[str, Record]) -> bool:
    """Say whether a blended trial has since been deleted, and run again to other scores."""
    keys, stamps = (blend.diagnostics.get(name, []) for name in ("members", "predictions"))
    return any(
        predictions_stamp(member) != stamp
        for key, stamp in zip(keys, stamps, strict=False)
        if (member := records.get(key)) and member.status != "failed"
    )


def failed_members(results: Results, ensemble: Configuration) -> str | None:
    """Name, in a sentence, the failed members that keep an ensemble from being blended."""
    members = member_configs(results.plan, ensemble) if ensemble.members else []
    failing = {
        (trial.group.dataset, trial.group.method, trial.group.variant)
        for trial, record in results.failures
        if record.status == "failed"
    }
    labels = [
        f"'{label}'"
        for label, member in zip(member_labels(ensemble), members, strict=True)
        if (member.dataset, member.method, member.variant) in failing
    ]
    if not labels or results.statistics(ensemble)["n"] == ensemble.folds:
        return None
    return (
        f"The ensemble {ensemble.method} waits for {' and '.join(labels)}, which failed on "
        f"{ensemble.dataset}. Fix that, or list the other members under its `of`."
    )


def member_configs(plan: Plan, ensemble: Configuration) -> list[Configuration]:
    place = ("final", ensemble.dataset, ensemble.condition)
    here = {
        (config.method, config.variant): config
        for config in plan.configs
        if (config.stage, config.dataset, config.condition) == place and not config.is_repeat
    }
    return [here[member] for member in ensemble.members]


def weights_in(ensemble: Configuration, record: Record) -> dict[str, float]:
    """Return one fold's weights by member. Empty for a failed record, or for no ensemble."""
    if not ensemble.members or record.status != "complete":
        return {}
    return dict(zip(member_labels(ensemble), record.diagnostics["weights"], strict=True))


def fold_weights(results: Results, ensemble: Configuration) -> dict[str, list[float]]:
    """Return each member's weight in each finished fold."""
    found: dict[str, list[float]] = {}
    for key in ensemble.keys if ensemble.members else ():
        if key in results.records:
            for label, weight in weights_in(ensemble, results.records[key]).items():
                found.setdefault(label, []).append(weight)
    return found


def mean_weights(results: Results, ensemble: Configuration) -> dict[str, float]:
    return {label: fmean(by_fold) for label, by_fold in fold_weights(results, ensemble).items()}


def weights_text(weights: dict[str, float]) -> str:
    return ", ".join(f"{label} {weight:.2f}" for label, weight in weights.items())
