"""What is wrong with a study's `report` key, found before anything trains."""

from collections.abc import Iterator

from lmvcat.errors import InputError
from lmvcat.settings import suggest
from orchestrator.records.formats import FULL
from orchestrator.records.results import Results
from orchestrator.report import floats
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import Report, joined
from orchestrator.report.quoted import quoted_in
from orchestrator.report.settings import fits
from orchestrator.report.wording import describe, listing, place_of
from orchestrator.study.values import listed


def check_settings(results: Results) -> list[str]:
    """Refuse what cannot be shown, and return a warning for each setting with no effect."""
    if not results.plan.study.report:
        return []
    report = joined(results)
    for choice in listed(report.settings.section or []):
        if not floats.is_known(choice):
            raise InputError(
                f"report.section: no table or figure is called '{choice}'. "
                f"{suggest(choice, floats.known_names())}"
            )
    remarks = [*_unused_names(report.whole), *_condition(report)]
    remarks += [*report.remarks, *quoted_in(report).remarks]
    return list(dict.fromkeys(map(spelled, remarks)))


def _unused_names(whole: Report) -> Iterator[str]:
    plan = whole.plan
    known = {FULL, *quoted_in(whole).methods, *(d.name for d in whole.stored_entries.values())}
    known |= {name for method in plan.methods for name in (method.label, method.title)}
    known |= {name for search in plan.searches for name in search.space}
    known |= {name for c in plan.configs for name in (c.variant, *c.overrides, *c.base, *c.params)}
    yield from _unknown("names", list(whole.settings.names), known)
    rows = {name for config in whole.finals for name in whole.names_of(config)}
    yield from _unknown("hide", listed(whole.settings.hide or []), rows)


def _unknown(key: str, names: list[str], known: set[str]) -> Iterator[str]:
    folded = {name.casefold() for name in known}
    for name in (name for name in names if name.casefold() not in folded):
        yield f"report.{key}: the study has nothing called '{name}'. {suggest(name, sorted(known))}"


def _condition(report: Report) -> Iterator[str]:
    places = dict.fromkeys((config.dataset, config.condition) for config in report.finals)
    met = {dataset for dataset, condition in places if fits(report.plan, condition)}
    if places and not met:
        conditions = listing((f"({describe(place_of(None, c))})" for _, c in places), 4)
        raise InputError(f"report.at: the study has no such condition. Choose from {conditions}.")
    if lacking := listing(dataset for dataset, _ in places if dataset not in met):
        yield f"report.at: {lacking} did not run at that condition, so the section shows another."
