"""Warnings about settings that will have no effect."""

from orchestrator.records.formats import Plan
from orchestrator.study.loading import Study
from orchestrator.study.schema import RATIOS, listed


def remarks(study: Study, plan: Plan) -> list[str]:
    """Parts of the study file that will have no effect, which is seldom what was meant."""
    file, main = study.file, study.specs[0]
    used = {(config.method, config.variant) for config in plan.configs}
    limited = [(main.label, variant.label) for variant in (*main.ablations, *main.grid_points)]
    unused = [label for method, label in limited if (method, label) not in used]
    unused += [
        method_spec.label for method_spec in study.specs if (method_spec.label, "full") not in used
    ]
    notes = [
        f"`only` of '{label}' matches no data set and condition, so it does not run."
        for label in dict.fromkeys(unused)
    ]
    if file.search and file.params_from:
        notes.append(
            f"params_from takes the winners of '{file.params_from}' in place of the search."
        )
    for search in plan.searches:
        if search.variant == "full":
            notes += [
                f"{name} of {search.method} is under params too; the search decides it."
                for name in search.space
                if name in search.params and name not in RATIOS
            ]
    for entry, spec in zip(plan.datasets, study.datasets, strict=True):
        asked = {c for grid in listed(spec.conditions or file.conditions) for c in grid.expand()}
        found = {config.condition for config in plan.configs if config.dataset == entry.name}
        if asked != found and (spec.conditions or "conditions" in file.model_fields_set):
            notes.append(f"The fold file of {entry.name} sets the condition {found.pop()}.")
    return list(dict.fromkeys(notes))
