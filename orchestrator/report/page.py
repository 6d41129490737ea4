"""index.html: one file that loads nothing else."""

from base64 import b64encode
from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from lmvcat.yaml_text import to_yaml
from orchestrator.records.formats import FULL
from orchestrator.records.results import Results
from orchestrator.records.store import LOG_FILE
from orchestrator.report.provenance import provenance
from orchestrator.report.sentences import findings
from orchestrator.report.significance import MIN_FOR_IMPORTANCE
from orchestrator.report.tables.table import Table
from orchestrator.report.wording import Names, describe, grouped, listing, place_of, shared, without

if TYPE_CHECKING:
    from orchestrator.report.figures.canvas import Picture

MAX_FAILURES = 50
_SECTIONS = {
    "scores": "Scores",
    "differences": "Differences",
    "search": "Search",
    "sensitivity": "Sensitivity",
    "training": "Training",
    "metrics": "Other metrics",
}


def render_page(
    results: Results,
    tables: dict[str, list[Table]],
    pictures: "dict[str, list[Picture]] | None",
) -> str:
    """`pictures` is None where the figures were put off."""
    sections = [
        (key, title, tables.get(key, []), (pictures or {}).get(key, []))
        for key, title in _SECTIONS.items()
    ]
    failures = [
        (trial, record, f"trials/{trial.key}/{LOG_FILE}" if LOG_FILE in record.files else None)
        for trial, record in {t.key: (t, record) for t, record in results.failures}.values()
    ]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = files("orchestrator.report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        outline=results.outline,
        complete=results.complete,
        findings=findings(results),
        sections=[section for section in sections if any(section[2:])],
        figures_put_off=pictures is None,
        overlapping=any(arm.folds > 1 for arm in results.finals),
        min_for_importance=MIN_FOR_IMPORTANCE,
        winners=list(_winners(results)),
        failures=failures[:MAX_FAILURES],
        more_failures=len(failures[MAX_FAILURES:]),
        provenance=provenance(results),
        study=to_yaml(results.outline.study),
    )


def _winners(results: Results) -> Iterator[tuple[str, str]]:
    """Each winner: what it is, and the YAML that trains it again without a search."""
    outline, names = results.outline, Names(results.outline)
    searches = {(search.id, search.variant) for search in outline.searches}
    borrowed = bool(outline.study.get("params_from"))
    methods = {method.label: method.name for method in outline.methods}
    common = shared([place_of(arm.dataset, arm.condition) for arm in results.finals])
    arms = [
        arm
        for arm in results.finals
        if (arm.winner is not None and (arm.search, arm.variant) in searches)
        or (borrowed and arm.variant == FULL and arm.base)
    ]
    same = grouped(
        arms, lambda a: (a.dataset, a.method, a.variant, a.search, repr(a.base | a.point))
    )
    for own in same.values():
        arm = own[0]
        title = names.of(arm) + ("" if arm.winner is None else f", candidate {arm.winner}")
        places = [describe(without(place_of(a.dataset, a.condition), common)) for a in own]
        if any(places):
            title += ", for " + listing((f"({place})" for place in places), 4)
        params = arm.base | arm.point | arm.overrides
        yield title, to_yaml({"method": methods[arm.method], "params": params})
