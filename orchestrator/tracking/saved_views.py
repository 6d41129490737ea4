"""Saved views for MLflow's UI, whose own first table shows no score at all."""

import json
from typing import Any

from orchestrator.records.formats import Plan, Search
from orchestrator.tracking.candidates import ORDER_TAG, SEARCH_TAG, WINNER_TAG
from orchestrator.tracking.layout import SUPERSEDED_TAG, parent_heading, safe_key

VIEW_TAG = "mlflow.sharedViewState."
SUMMARY_VIEW = "summary"
FURTHER_SEARCH_VIEWS = f"{VIEW_TAG}lmvcat-search-"

_NAME_COLUMN = "attributes.`Run Name`"
_CURRENT = f"tags.{SUPERSEDED_TAG} IS NULL"
_MAX_SEARCH_VIEWS = 30
_MAX_AXES = 12  # more are unreadable, and a tag's length is limited


def view_tags(plan: Plan) -> dict[str, str]:
    """The experiment's tags that hold the views."""
    metric = plan.metric
    names = (f"{metric}.mean", f"{metric}.std", "n", f"test.{metric}", f"val.{metric}")
    columns = [f"metrics.`{name}`" for name in names]
    columns.insert(3, "tags.`progress`")
    summary = {
        "searchFilter": _CURRENT,
        # The UI loads 100 runs at a time, and this order puts the parents among the first.
        "orderByKey": columns[0],
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: 480},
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
    axes, score = [safe_key(name) for name in search.space][:_MAX_AXES], f"val.{search.metric}"
    section = {"uuid": "search", "name": "Search", "display": True, "isReordered": False}
    chart = {
        "uuid": "parallel",
        "type": "PARALLEL",
        "metricSectionId": section["uuid"],
        "selectedParams": axes,
        "selectedMetrics": [score],
        "showAllRuns": True,
    }
    columns = [f"tags.`{WINNER_TAG}`", f"metrics.`{score}`", *(f"params.`{n}`" for n in axes)]
    return {
        "searchFilter": f"{_CURRENT} AND tags.{SEARCH_TAG} = '{parent_heading(search).identity}'",
        "orderByKey": f"tags.`{ORDER_TAG}`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: 480},
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [section | {"columns": 1}],
        "compareRunCharts": [chart],
    }


def _saved(name: str, state: dict[str, Any]) -> str:
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
