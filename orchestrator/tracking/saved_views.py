"""Saved views for MLflow's UI, whose own first table shows no score at all."""

import json
import re
from typing import Any

from orchestrator.records.formats import Plan
from orchestrator.tracking.layout import SUPERSEDED_TAG, safe_key

VIEW_TAG = "mlflow.sharedViewState."
SUMMARY_VIEW = "summary"

_NAME_COLUMN = "attributes.`Run Name`"
_CURRENT = f"tags.{SUPERSEDED_TAG} IS NULL"
_SCORED = "tags.stage = 'search' AND tags.status = 'complete'"
_MAX_AXES = 12  # more are unreadable, and a tag's length is limited


def view_tags(plan: Plan) -> dict[str, str]:
    """The experiment's tags that hold the views."""
    metric = plan.metric
    names = (f"{metric}.mean", f"{metric}.std", "n", f"test.{metric}", f"val.{metric}")
    columns = [f"metrics.`{name}`" for name in names]
    summary = {
        "searchFilter": _CURRENT,
        # The UI loads 100 runs at a time, and this order puts the parents among the first.
        "orderByKey": columns[0],
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: 480},
    }
    tags = {VIEW_TAG + SUMMARY_VIEW: _saved("Summary", summary)}
    if plan.searches:
        main = plan.searches[0]
        axes = [safe_key(name) for name in main.space][:_MAX_AXES]
        score = f"val.{main.metric}"
        section = {"uuid": "search", "name": "Search", "display": True, "isReordered": False}
        chart = {
            "uuid": "parallel",
            "type": "PARALLEL",
            "metricSectionId": section["uuid"],
            "selectedParams": axes,
            "selectedMetrics": [score],
            "showAllRuns": True,
        }
        # Filters have no escapes, so each odd character of the name becomes LIKE's wildcard.
        method = re.sub(r"[^\w.-]", "_", main.method)
        search = {
            "searchFilter": f"{_CURRENT} AND {_SCORED} AND tags.method LIKE '{method}'",
            "orderByKey": f"metrics.`{score}`",
            "selectedColumns": [f"metrics.`{score}`", *(f"params.`{name}`" for name in axes)],
            "runsHiddenMode": "SHOW_ALL",
            "compareRunSections": [section | {"columns": 1}],
            "compareRunCharts": [chart],
        }
        tags[VIEW_TAG + "search"] = _saved("Search", search)
    return tags


def _saved(name: str, state: dict[str, Any]) -> str:
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
