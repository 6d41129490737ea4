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
from orchestrator.report.comparisons import compare
from orchestrator.report.overlap import DEPENDENCE, overlap_of, searches_saw_test_rows
from orchestrator.report.provenance import provenance
from orchestrator.report.sentences import findings, fixed_rows_caveat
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
    overlap = overlap_of(results, results.finals)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = files("orchestrator.report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        plan=results.plan,
        complete=results.complete,
        findings=findings(results),
        sections=[section for section in sections if any(section[2:])],
        figures_put_off=pictures is None,
        dependence=DEPENDENCE[overlap] if any(c.folds > 1 for c in results.finals) else None,
        optimistic=searches_saw_test_rows(results),
        corrected=not any(fixed_rows_caveat(results, compare(results))),
        min_for_importance=MIN_FOR_IMPORTANCE,
        winners=list(_winners(results)),
        failures=failures[:MAX_FAILURES],
        more_failures=len(failures[MAX_FAILURES:]),
        provenance=provenance(results),
        study=to_yaml(results.plan.study),
    )


def _winners(results: Results) -> Iterator[tuple[str, str]]:
    """Each winner: what it is, and the YAML that trains it again without a search."""
    plan, names = results.plan, Names(results.plan)
    searches = {(search.id, search.variant) for search in plan.searches}
    borrowed = bool(plan.study.get("params_from"))
    methods = {method.label: method.name for method in plan.methods}
    common = shared([place_of(config.dataset, config.condition) for config in results.finals])
    configs = [
        config
        for config in results.finals
        if (config.winner is not None and (config.search, config.variant) in searches)
        or (borrowed and config.variant == FULL and config.base)
    ]
    same = grouped(
        configs,
        lambda a: (
            a.dataset,
            a.method,
            a.variant,
            a.search,
            repr((a.base | a.point, a.fold_winners)),
        ),
    )
    for own in same.values():
        config = own[0]
        places = [describe(without(place_of(a.dataset, a.condition), common)) for a in own]
        where = ", for " + listing((f"({place})" for place in places), 4) if any(places) else ""
        by_fold = {
            f", fold {k}, candidate {w.winner}": w.point for k, w in enumerate(config.fold_winners)
        }
        number = "" if config.winner is None else f", candidate {config.winner}"
        for which, point in (by_fold or {number: config.point}).items():
            params = config.base | point | config.overrides
            text = to_yaml({"method": methods[config.method], "params": params})
            yield names.of(config) + which + where, text
