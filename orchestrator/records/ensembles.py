"""An ensemble's members and weights, as the views and `refit` read them."""

from statistics import fmean

from orchestrator.records.formats import FULL, Configuration, Plan, Record
from orchestrator.records.results import Results


def member_labels(ensemble: Configuration) -> list[str]:
    return [method if variant == FULL else variant for method, variant in ensemble.members]


def member_configs(plan: Plan, ensemble: Configuration) -> list[Configuration]:
    place = ("final", ensemble.dataset, ensemble.condition)
    here = {
        (config.method, config.variant): config
        for config in plan.configs
        if (config.stage, config.dataset, config.condition) == place and not config.is_repeat
    }
    return [here[member] for member in ensemble.members]


def weights_in(ensemble: Configuration, record: Record) -> dict[str, float]:
    """One fold's, by member. Empty for any other configuration, and for a failed record."""
    if not ensemble.members or record.status != "complete":
        return {}
    return dict(zip(member_labels(ensemble), record.diagnostics["weights"], strict=True))


def fold_weights(results: Results, ensemble: Configuration) -> dict[str, list[float]]:
    """Each member's weight in each finished fold."""
    found: dict[str, list[float]] = {}
    for key in ensemble.keys if ensemble.members else ():
        if key in results.records:
            for label, weight in weights_in(ensemble, results.records[key]).items():
                found.setdefault(label, []).append(weight)
    return found


def mean_weights(results: Results, ensemble: Configuration) -> dict[str, float]:
    return {label: fmean(own) for label, own in fold_weights(results, ensemble).items()}


def weights_text(weights: dict[str, float]) -> str:
    return ", ".join(f"{label} {weight:.2f}" for label, weight in weights.items())
