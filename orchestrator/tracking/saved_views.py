"""Saved views for MLflow's UI, whose own first table shows no score at all."""

import json
from typing import Any

from orchestrator.records.formats import Dimension, Plan, Search
from orchestrator.tracking.candidates import ORDER_TAG, SEARCH_TAG, WINNER_TAG
from orchestrator.tracking.layout import (
    RANK_TAG,
    SUPERSEDED_TAG,
    VERSION_TAG,
    axis_keys,
    parent_heading,
    safe_key,
)

VIEW_TAG = "mlflow.sharedViewState."
SUMMARY_VIEW = "summary"
FURTHER_SEARCH_VIEWS = f"{VIEW_TAG}lmvcat-search-"

_NAME_COLUMN = "attributes.`Run Name`"
_CURRENT = f"tags.{SUPERSEDED_TAG} IS NULL"
_WHOLE_NUMBER = 210  # pixels. MLflow cuts a number's end off, and with it the exponent
_SHORT = 8  # characters, which fit a column as it comes
_MAX_SEARCH_VIEWS = 30
_MAX_AXES = 12  # more are unreadable, and a tag's length is limited


def view_tags(plan: Plan) -> dict[str, str]:
    """The experiment's tags that hold the views."""
    metric = plan.metric
    names = (f"{metric}.mean", f"{metric}.std", "n", f"test.{metric}", f"val.{metric}")
    columns = [f"metrics.`{safe_key(name)}`" for name in names]
    columns[3:3] = [f"tags.`{VERSION_TAG}`", "tags.`progress`"]
    summary = {
        "searchFilter": _CURRENT,
        # The UI loads 100 runs at a time, and this order puts the progress and the parents first.
        "orderByKey": f"tags.`{RANK_TAG}`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: 480, columns[1]: _WHOLE_NUMBER},
    }
    tags = {VIEW_TAG + SUMMARY_VIEW: _saved("Summary", summary)}
    main = plan.searches[0].method if plan.searches else None
    searches = sorted(plan.searches, key=lambda search: search.method != main)[:_MAX_SEARCH_VIEWS]
    for number, search in enumerate(searches, 1):
        name = parent_heading(search).name if len(plan.searches) > 1 else ""
        key = f"{FURTHER_SEARCH_VIEWS}{number}" if number > 1 else f"{VIEW_TAG}search"
        tags[key] = _saved(f"Search: {name}" if name else "Search", _search_view(search))
    return tags


def _search_view(search: Search) -> dict[str, Any]:
    """One search alone, since scores on other data or conditions cannot be sorted together."""
    # An axis with one value breaks the lines that cross it.
    varied = [name for name, own in search.space.items() if len(own.choices or ()) != 1]
    names, score = (varied or list(search.space))[:_MAX_AXES], safe_key(f"val.{search.metric}")
    params = [f"params.`{safe_key(name)}`" for name in names]
    wide = [key for key, name in zip(params, names, strict=True) if _is_long(search.space[name])]
    section = {"uuid": "search", "name": "Search", "display": True, "isReordered": False}
    chart = {
        "uuid": "parallel",
        "type": "PARALLEL",
        "metricSectionId": section["uuid"],
        "selectedParams": list(map(axis_keys(search).get, names)),
        "selectedMetrics": [score],
        "showAllRuns": True,
    }
    columns = [f"tags.`{WINNER_TAG}`", f"metrics.`{score}`", *params]
    return {
        "searchFilter": f"{_CURRENT} AND tags.{SEARCH_TAG} = '{parent_heading(search).identity}'",
        "orderByKey": f"tags.`{ORDER_TAG}`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: 480} | dict.fromkeys(wide, _WHOLE_NUMBER),
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [section | {"columns": 1}],
        "compareRunCharts": [chart],
    }


def _is_long(dimension: Dimension) -> bool:
    if dimension.choices is None:
        return not dimension.integer
    return any(len(str(choice)) > _SHORT for choice in dimension.choices)


def _saved(name: str, state: dict[str, Any]) -> str:
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
