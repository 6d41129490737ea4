"""What is wrong with a study's `report` key, found before anything trains."""

from collections.abc import Iterator

from lmvcat.errors import InputError
from lmvcat.settings import suggest
from orchestrator.records.formats import FULL
from orchestrator.records.results import Results
from orchestrator.report import floats
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import Joined, joined
from orchestrator.report.quoted import quoted_in
from orchestrator.report.settings import fits, settings_of
from orchestrator.report.wording import describe, listing, place_of
from orchestrator.study.values import listed


def check_settings(results: Results) -> list[str]:
    """Refuses what cannot be shown, and returns a warning for each setting with no effect."""
    if not results.plan.study.report:
        return []
    shown = joined(results)
    _check_section(shown)
    remarks = [*_unused_names(shown), *_unused_hidden(shown.whole), *_condition(shown)]
    return list(dict.fromkeys(map(spelled, [*remarks, *shown.remarks, *quoted_in(shown).remarks])))


def _check_section(results: Results) -> None:
    for choice in listed(settings_of(results.plan).section or []):
        if not floats.is_known(choice):
            known = [
                n.removesuffix("-*") for folder in floats.KINDS for n in floats.names_in(folder)
            ]
            raise InputError(
                f"report.section: no table or figure is called '{choice}'. "
                f"{suggest(choice, list(dict.fromkeys(known)))}"
            )


def _unused_names(shown: Joined) -> Iterator[str]:
    plan = shown.whole.plan
    known = {FULL, *quoted_in(shown).methods, *(entry.name for entry in shown.stored_datasets)}
    known |= {name for method in plan.methods for name in (method.label, method.title)}
    known |= {name for search in plan.searches for name in search.space}
    known |= {name for c in plan.configs for name in (c.variant, *c.overrides, *c.base, *c.params)}
    return _unknown("names", list(settings_of(plan).names), known)


def _unused_hidden(whole: Joined) -> Iterator[str]:
    known = {name for config in whole.finals for name in whole.names_of(config)}
    return _unknown("hide", listed(settings_of(whole.plan).hide or []), known)


def _unknown(key: str, names: list[str], known: set[str]) -> Iterator[str]:
    folded = {name.casefold() for name in known}
    for name in (name for name in names if name.casefold() not in folded):
        yield f"report.{key}: the study has nothing called '{name}'. {suggest(name, sorted(known))}"


def _condition(results: Results) -> Iterator[str]:
    places = dict.fromkeys((config.dataset, config.condition) for config in results.finals)
    met = {dataset for dataset, condition in places if fits(results.plan, condition)}
    if places and not met:
        conditions = listing((f"({describe(place_of(None, c))})" for _, c in places), 4)
        raise InputError(f"report.at: the study has no such condition. Choose from {conditions}.")
    if lacking := listing(dataset for dataset, _ in places if dataset not in met):
        yield f"report.at: {lacking} did not run at that condition, so the section shows another."
