"""The names of our tags, and keys and values in a form that MLflow takes."""

import math
import re
from collections.abc import Mapping
from typing import Any

IDENTITY_TAG = "lmvcat.id"  # finds a run again; a run without it is not ours
RECORD_TAG = "lmvcat.record"  # written last: the run holds all of this record's numbers
FILES_TAG = "lmvcat.files"  # written after the artifacts
PARENT_TAG = "mlflow.parentRunId"
NAME_TAG = "mlflow.runName"
STUDY_TAG = "study"  # several may share an experiment
CURVES_TAG = "lmvcat.curves"  # of the records whose mean curves a run holds
NOTE_TAG = "mlflow.note.content"
SUPERSEDED_TAG = "superseded"
VERSION_TAG = "version"
RANK_TAG = "lmvcat.rank"  # the Summary view sorts by one key, and cannot pin a run
SEARCH_TAG = "candidate_of"  # the identity of its search's run
ORDER_TAG = "lmvcat.order"  # the Search view's one key
WINNER_TAG = "winner"
SUPERSEDED_NAME = "(superseded) "  # first, since the Models tab shows only the start of a name

MAX_NAME = 250
MAX_VALUE = 5000


def as_tags(values: Mapping[str, Any]) -> dict[str, str]:
    return {safe_key(name): safe_text(str(value)) for name, value in values.items()}


def safe_text(text: str) -> str:
    """Cut a value to its limit, without NUL, which PostgreSQL refuses."""
    return text.replace("\0", "")[:MAX_VALUE]


def safe_key(name: str) -> str:
    """Replace the punctuation that MLflow refuses in a key, such as the "@" of P@5."""
    return re.sub(r"[^\w.\- ]", "_", name)[:MAX_NAME]


def order_text(score: float) -> str:
    """Write a score as text that sorts as the scores do, whatever their range, and below "1"."""
    return f"{0.5 + math.atan(score) / 4:.15f}"
