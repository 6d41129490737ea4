"""Saved views for MLflow's UI, whose own first table shows no score at all."""

import json
from collections.abc import Sequence
from typing import Any

from orchestrator.records.formats import Dimension, Plan, Search
from orchestrator.study.space import is_number
from orchestrator.tracking.metrics import searched_key
from orchestrator.tracking.runs import (
    MISSING_RATIOS,
    axis_keys,
    parent_spec,
    ratio_key,
    ratio_lines,
)
from orchestrator.tracking.tags import (
    ORDER_TAG,
    RANK_TAG,
    SEARCH_TAG,
    SUPERSEDED_TAG,
    VERSION_TAG,
    WINNER_TAG,
    safe_key,
)

VIEW_TAG = "mlflow.sharedViewState."
SUMMARY_VIEW = "summary"
OPTIONAL_VIEWS = f"{VIEW_TAG}lmvcat-"  # those that a study can lose again

_NAME_COLUMN = "attributes.`Run Name`"
_START = "attributes.start_time"
_CURRENT = f"tags.{SUPERSEDED_TAG} IS NULL"
_NAME_WIDTH = 340  # pixels, which leaves room for a score beside the panel that MLflow opens
_CANDIDATE_WIDTH, _COLUMN_WIDTH = 240, 130
_WHOLE_NUMBER = 210  # pixels. MLflow cuts a number's end off, and with it the exponent
_SHORT = 8  # characters, which fit a column as it comes
_MAX_SEARCH_VIEWS = 30
_MAX_AXES = 12  # more are unreadable, and a tag's length is limited
_LINE_CHART = {
    "type": "LINE",
    "xAxisKey": "step",
    "scaleType": "linear",
    "xAxisScaleType": "linear",
    "lineSmoothness": 0,
    "displayPoints": True,
    "useGlobalLineSmoothing": False,
}


def view_tags(plan: Plan) -> dict[str, str]:
    """Return the experiment's tags that hold the views."""
    metric = plan.metric
    names = (f"{metric}.mean", f"{metric}.std", "n", f"test.{metric}", f"val.{metric}")
    columns = [f"metrics.`{safe_key(name)}`" for name in names]
    ratios = [f"tags.`{ratio}`" for ratio in MISSING_RATIOS]
    columns[3:3] = [*ratios, f"tags.`{VERSION_TAG}`", "tags.`progress`"]
    # The UI loads 100 runs at a time, and this order puts the progress and the parents first.
    summary = _table(f"tags.`{RANK_TAG}`", _CURRENT, columns, wide=columns[1:2])
    running = _table(_START, "tags.status = 'running'", [*ratios, "tags.`stage`"])
    tags = {
        VIEW_TAG + SUMMARY_VIEW: _saved("Summary", summary),
        f"{OPTIONAL_VIEWS}running": _saved("Running", running | {"runsHiddenMode": "SHOW_ALL"}),
    }
    if keys := dict.fromkeys(ratio_key(plan, ratio) for ratio, _ in ratio_lines(plan)):
        lines = [_LINE_CHART | {"metricKey": key, "selectedMetricKeys": [key]} for key in keys]
        table = _table(_START, f"{_CURRENT} AND tags.kind = 'curve'", ["tags.`dataset`", *ratios])
        view = table | _charts("Test score by missing ratio", lines)
        tags[f"{OPTIONAL_VIEWS}ratios"] = _saved("Score by missing ratio", view)
    main = plan.searches[0].method if plan.searches else None
    searches = sorted(plan.searches, key=lambda search: search.method != main)[:_MAX_SEARCH_VIEWS]
    for number, search in enumerate(searches, 1):
        name = parent_spec(search).name if len(plan.searches) > 1 else ""
        key = f"{OPTIONAL_VIEWS}search-{number}" if number > 1 else f"{VIEW_TAG}search"
        tags[key] = _saved(f"Search: {name}" if name else "Search", _search_view(search))
    return tags


def _search_view(search: Search) -> dict[str, Any]:
    """Show one search alone, since scores on other data or conditions cannot be sorted together."""
    # An axis with one value breaks the lines that cross it.
    varied = [name for name, axis in search.space.items() if len(axis.choices or ()) != 1]
    names, score = (varied or list(search.space))[:_MAX_AXES], safe_key(f"val.{search.metric}")
    values = [
        f"metrics.`{searched_key(name)}`"
        if all(map(is_number, search.space[name].choices or ()))
        else f"params.`{safe_key(name)}`"
        for name in names
    ]
    wide = [key for key, name in zip(values, names, strict=True) if _is_long(search.space[name])]
    parallel = {
        "type": "PARALLEL",
        "selectedParams": list(map(axis_keys(search).get, names)),
        "selectedMetrics": [score],
        "showAllRuns": True,
    }
    scatters = [
        {
            "type": "SCATTER",
            "xaxis": {"type": "METRIC", "key": searched_key(ratio)},
            "yaxis": {"type": "METRIC", "key": score},
            "runsCountToCompare": search.budget,
        }
        for ratio in search.ratios
    ]
    wanted = f"{_CURRENT} AND tags.{SEARCH_TAG} = '{parent_spec(search).identity}'"
    columns = [f"metrics.`{score}`", f"tags.`{WINNER_TAG}`", *values]
    table = _table(f"tags.`{ORDER_TAG}`", wanted, columns, wide, name_width=_CANDIDATE_WIDTH)
    return table | _charts("Search", [parallel, *scatters])


def _table(
    order: str,
    wanted: str,
    columns: list[str],
    wide: Sequence[str] = (),
    name_width: int = _NAME_WIDTH,
) -> dict[str, Any]:
    widths = dict.fromkeys(columns, _COLUMN_WIDTH) | dict.fromkeys(wide, _WHOLE_NUMBER)
    return {
        "searchFilter": wanted,
        "orderByKey": order,
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: name_width} | widths,
    }


def _charts(title: str, charts: list[dict[str, Any]]) -> dict[str, Any]:
    section = {"uuid": "ours", "name": title, "display": True, "isReordered": False, "columns": 1}
    return {
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [section],
        "compareRunCharts": [
            chart | {"uuid": f"chart {number}", "metricSectionId": section["uuid"]}
            for number, chart in enumerate(charts)
        ],
    }


def _is_long(dimension: Dimension) -> bool:
    if dimension.choices is None:
        return not (dimension.integer or dimension.step)
    return any(len(str(choice)) > _SHORT for choice in dimension.choices)


def _saved(name: str, state: dict[str, Any]) -> str:
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
