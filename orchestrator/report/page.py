"""index.html: one file that loads nothing else."""

import hashlib
import io
import textwrap
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from functools import cache
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import TYPE_CHECKING

import jinja2

from lmvcat.methods.command.method import NAME as COMMAND
from lmvcat.yaml_text import to_yaml
from orchestrator.records.formats import FULL, Configuration, MethodEntry, Record
from orchestrator.records.results import count_trials
from orchestrator.records.store import CODE_FOLDER, EMBEDDING_FILE, LOG_FILE
from orchestrator.report.caveats import caveats, data_warning, fixed_rows_caveat
from orchestrator.report.checks import check_settings
from orchestrator.report.floats import PARTS
from orchestrator.report.formulas import spelled
from orchestrator.report.joining import Report
from orchestrator.report.labels import label_facts
from orchestrator.report.overlap import DEPENDENCE, overlap_of, searches_saw_test_rows
from orchestrator.report.protocol import Protocol
from orchestrator.report.ranking import rankings
from orchestrator.report.sentences import main_findings
from orchestrator.report.significance import MIN_CANDIDATES
from orchestrator.report.tables.table import Cell, Table
from orchestrator.report.wording import (
    counted,
    describe,
    grouped,
    is_earlier_version,
    listing,
    place_of,
    shared,
    without,
)

if TYPE_CHECKING:
    from orchestrator.report.figures.canvas import Picture

MAX_FAILURES = 50
MAX_EMBEDDED_BYTES = 5_000_000
_LOG_BYTES = 8_000
_EARLIER_CODE = (
    "# These need the code of v{version}, kept in the study's folder under {kept}.\n"
    "# With the present code they train another model. `versions: [v{version}]` runs the old one.\n"
)
_TYPES = {
    "pdf": "application/pdf",
    "png": "image/png",
    "csv": "text/csv;charset=utf-8",
    "zip": "application/zip",
}


def render_page(
    report: Report,
    tables: dict[str, list[Table]],
    pictures: "dict[str, list[Picture]] | None",
    protocol: Protocol,
    written: dict[str, bytes],
    remarks: list[str],
) -> str:
    """Fill in page.html. `pictures` is None if they were put off, and `written` has the rest."""
    sections = [
        (key, title, tables.get(key, []), (pictures or {}).get(key, []))
        for key, title in PARTS.items()
    ]
    whole = report.whole
    failures = [*{t.key: (t, record) for t, record in whole.failures}.values()]
    overlap = overlap_of(report, report.finals)
    script = files("orchestrator.report").joinpath("page.js").read_text(encoding="utf-8")
    # A record that variants share, or that copies another's score, cost its time only once.
    runs = {r.key: r for trial, r in whole.recorded if trial.trains and not r.copied_from}.values()
    page = _template().render(
        plan=report.plan,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
        complete=whole.complete,
        findings=[finding.text for finding in main_findings(report)],
        versions=whole.history.news(report.title()),
        caveats=caveats(report),
        quoting=[data_warning(d) for d in report.plan.datasets if not d.catalogue],
        sections=[section for section in sections if any(section[2:])],
        figures_put_off=pictures is None,
        dependence=DEPENDENCE[overlap] if any(c.folds > 1 for c in report.finals) else None,
        optimistic=searches_saw_test_rows(report),
        corrected=not any(fixed_rows_caveat(report)),
        winners=list(_winners(report)),
        failures=[(t, r, _log(report, r)) for t, r in failures[:MAX_FAILURES]],
        protocol=protocol,
        remarks=[*check_settings(report), *remarks],
        left_out=list(_skipped(report)),
        files={name: _link(name, content) for name, content in written.items()},
        more_failures=len(failures[MAX_FAILURES:]),
        methods=dict.fromkeys(map(_revision, whole.plan.methods)),
        recorded=len(whole.recorded),
        total=count_trials(whole.plan),
        runs=runs,
        starts=[record.started.astimezone(UTC) for record in runs],
        libraries=sorted({pair for record in runs for pair in record.versions.items()}),
        steps=list(map(_steps, runs)),
        study=to_yaml(report.plan.study.root),
    )
    return spelled(page, _formula_image)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orchestrator.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters |= {"spelled": spelled, "counted": counted, "tally": _tally}
    environment.filters |= {"on_page": _on_page, "broken": _broken, "head_height": _head_height}
    return environment.get_template("page.html")


def _on_page(table: Table) -> tuple[Table, list[tuple[str, list[list[Cell]]]]]:
    """Arrange a table with its leading columns first, and each place as a heading over its rows.

    So one column names a row, and it can stay in view while the others scroll.
    """
    order = sorted(range(len(table.columns)), key=lambda i: (i > 0, not table.columns[i].leads))
    runs = groupby(table.rows, lambda row: (without(row.place, table.common), row.part))
    blocks = [
        (describe(place), [[row.cells[i] for i in order] for row in rows])
        for (place, _), rows in runs
    ]
    return replace(table, columns=[table.columns[i] for i in order], rows=[]), blocks


def _broken(heading: str) -> str:
    return textwrap.fill(heading, 16, break_long_words=False, break_on_hyphens=False)


def _head_height(table: Table) -> float:
    """Estimate the header's height in rem: a line takes 1.305, and a row's padding 0.4."""
    lines = max(_broken(column.title).count("\n") + 1 for column in table.columns)
    return round(1.305 * lines + 0.4 + (1.705 if table.spans else 0), 2)


def _formula_image(source: str) -> str:
    from matplotlib import rc_context
    from matplotlib.font_manager import FontProperties
    from matplotlib.mathtext import math_to_image

    from orchestrator.report.figures.canvas import paper_style

    png = io.BytesIO()
    # Four pixels a point, so 40 of them are one em.
    with paper_style(2), rc_context({"text.parse_math": True, "savefig.transparent": True}):
        depth = math_to_image(source, png, FontProperties(size=10), 288, "png")
    height = int.from_bytes(png.getvalue()[20:24]) / 40
    style = f"height:{1.1 * height:.2f}em;vertical-align:{-0.11 * depth:.2f}em"
    data = b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(source)}" style="{style}" src="data:image/png;base64,{data}">'


def _link(name: str, content: bytes) -> str | None:
    """Embed a file in a link, so that the page can be sent alone. None if it is too large."""
    kind = _TYPES.get(name.rpartition(".")[2], "text/plain;charset=utf-8")
    is_small = len(content) <= MAX_EMBEDDED_BYTES
    return f"data:{kind};base64,{b64encode(content).decode()}" if is_small else None


def _log(report: Report, record: Record) -> str:
    with suppress(OSError):
        log = (report.store.trial_folder(record.key) / LOG_FILE).read_bytes()
        return log[-_LOG_BYTES:].decode(errors="replace")
    return ""


def _skipped(report: Report) -> Iterator[str]:
    """Say why a table or a figure that a paper usually has is not here."""
    unmeasured = defaultdict(list)
    for config in report.fulls:
        for measure in (name for record in report.records_of(config) for name in record.unmeasured):
            unmeasured[measure].append(report.names.of(config))
    for measure, methods in unmeasured.items():
        yield (
            f"Trials of {listing(methods)} were stored with no {measure}. Run the study under "
            "another --out to measure that."
        )
    if lacking := [d.name for d in report.plan.datasets if not label_facts(report, d.name)]:
        yield (
            f"This folder lacks the labels of {listing(lacking)}, so there are no scores by label, "
            "and no count of rows without one. Run the study again to add them, which trains "
            "nothing that is recorded."
        )
    main = [report.records[k] for c in report.mains for k in c.keys[:1] if k in report.records]
    if any(r.breakdown for r in main) and not any(EMBEDDING_FILE in r.files for r in main):
        yield (
            "A t-SNE needs a kept model whose output has `fused`, as LMVCAT's has, and 20 test "
            "rows."
        )
    if len({config.method for config in report.fulls}) > 1 and not rankings(report):
        yield (
            "There are too few data sets to rank the methods across them: even the same order on "
            "all of them would show no difference in Friedman's and Nemenyi's tests."
        )
    if any(search.budget < MIN_CANDIDATES for search in report.plan.searches):
        yield f"A search has figures once it has {MIN_CANDIDATES} candidates."


def _winners(report: Report) -> Iterator[tuple[str, str]]:
    """Yield each winner's title, and the YAML that trains it again without a search."""
    plan, names = report.plan, report.names
    searches = {(search.id, search.variant) for search in plan.searches}
    borrowed = bool(plan.study.params_from)
    methods = {method.label: method for method in plan.methods}
    common = shared([place_of(config.dataset, config.condition) for config in report.finals])
    configs = [
        config
        for config in report.finals
        if (config.winner is not None and (config.search, config.variant) in searches)
        or (borrowed and config.variant == FULL and config.base)
    ]

    def outcome(config: Configuration) -> tuple[object, ...]:
        points = repr((config.base, [(won.winner, won.point) for won in config.winners.values()]))
        return config.dataset, config.method, config.variant, config.search, points

    for alike in grouped(configs, outcome).values():
        config = alike[0]
        places = [describe(without(place_of(a.dataset, a.condition), common)) for a in alike]
        where = ", for " + listing((f"({place})" for place in places), 4) if any(places) else ""
        points = {
            f"{'' if fold is None else f', fold {fold}'}, candidate {won.winner}": won.point
            for fold, won in config.winners.items()
        }
        for which, point in (points or {"": {}}).items():
            params = config.base | point | config.overrides
            method = methods[config.method]
            name = {} if method.name == COMMAND else {"method": method.name}
            text = to_yaml({**name, "params": params})
            if is_earlier_version(method) and method.source_digest != plan.main.source_digest:
                kept = f"{CODE_FOLDER}/{method.source_digest}"
                text = _EARLIER_CODE.format(version=method.version, kept=kept) + text
            yield names.of(config) + which + where, text


def _revision(method: MethodEntry) -> str:
    source = f", source {method.source_digest}" if method.source_digest else ""
    return f"{method.name} revision {method.revision}{source}"


def _steps(record: Record) -> str:
    words = {"replay": "replayed", "compile": "compiled"}
    used = [word for name, word in words.items() if record.ran_with.get(name)]
    return " ".join([*used, str(record.ran_with.get("precision", ""))])


def _tally(names: Iterable[str]) -> str:
    counts = Counter(filter(None, names))
    return listing(f"{name} ({counted(n, 'run')})" for name, n in counts.most_common())
