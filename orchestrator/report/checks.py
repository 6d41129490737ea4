"""What is wrong with a study's `report` key, found before anything trains."""

from lmvcat.settings import suggest
from orchestrator.records.formats import FULL
from orchestrator.records.results import Results
from orchestrator.report.joining import joined
from orchestrator.report.quoted import quoted_in
from orchestrator.report.settings import settings_of


def check_settings(results: Results) -> list[str]:
    """Refuses what cannot be shown, and returns a warning for each setting with no effect."""
    if not results.plan.study.get("report"):
        return []
    shown = joined(results)
    plan, quoted = shown.plan, quoted_in(shown)
    known = {FULL, *quoted.methods, *(entry.name for entry in shown.stored_datasets)}
    known |= {name for method in plan.methods for name in (method.label, method.title)}
    known |= {name for search in plan.searches for name in search.space}
    known |= {name for c in plan.configs for name in (c.variant, *c.overrides, *c.base)}
    folded = {name.casefold() for name in known}
    unused = [
        f"report.names: the study has nothing called '{name}'. {suggest(name, sorted(known))}"
        for name in settings_of(plan).names
        if name.casefold() not in folded
    ]
    return list(dict.fromkeys([*unused, *shown.remarks, *quoted.remarks]))
