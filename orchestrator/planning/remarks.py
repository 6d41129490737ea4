"""Everything between a checked study and its planner: data, folds and earlier records."""

from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.formats import Outline
from orchestrator.records.store import Store, bulk_reading
from orchestrator.study.loading import Study
from orchestrator.study.schema import RATIOS, listed
from orchestrator.study.sources import Source


def unread_keys(study: Study) -> Keys:
    sources = [Source(spec, study.file) for spec in study.datasets]
    return Keys(sources, study.entrants, study.file.seed)


def outline_of(study: Study, keys: Keys, store: Store) -> Outline:
    lender = study.file.params_from
    return expand(study, keys, Store(store.out, lender).read_outline() if lender else None)


@bulk_reading()
def plan_study(outline: Outline, keys: Keys, store: Store, *, search_only: bool) -> Planner:
    store.refuse_newer_format()
    candidates = {search.id: store.read_candidates(search.id) for search in outline.searches}
    return Planner(outline, keys, candidates, store.read_records(), search_only=search_only)


def remarks(study: Study, outline: Outline) -> list[str]:
    """Parts of the study file that will have no effect, which is seldom what was meant."""
    file, main = study.file, study.entrants[0]
    used = {(arm.method, arm.variant) for arm in outline.arms}
    limited = [(main.label, variant.label) for variant in (*main.ablations, *main.grid_points)]
    unused = [label for method, label in limited if (method, label) not in used]
    unused += [entrant.label for entrant in study.entrants if (entrant.label, "full") not in used]
    notes = [
        f"`only` of '{label}' matches no data set and condition, so it does not run."
        for label in dict.fromkeys(unused)
    ]
    if file.search and file.params_from:
        notes.append(
            f"params_from takes the winners of '{file.params_from}' in place of the search."
        )
    for search in outline.searches:
        if search.variant == "full":
            notes += [
                f"{name} of {search.method} is under params too; the search decides it."
                for name in search.space
                if name in search.params and name not in RATIOS
            ]
    for entry, spec in zip(outline.datasets, study.datasets, strict=True):
        asked = {c for grid in listed(spec.conditions or file.conditions) for c in grid.expand()}
        found = {arm.condition for arm in outline.arms if arm.dataset == entry.name}
        if asked != found and (spec.conditions or "conditions" in file.model_fields_set):
            notes.append(f"The fold file of {entry.name} sets the condition {found.pop()}.")
    return list(dict.fromkeys(notes))
