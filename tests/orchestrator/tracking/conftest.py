from functools import cache

import pytest
from mlflow.store.db import utils

from tests.orchestrator.report.conftest import no_idle_costs  # noqa: F401

_latest_revision = cache(utils._get_latest_schema_revision)


@pytest.fixture(autouse=True)
def known_schema(monkeypatch):
    """MLflow would parse all its migrations again for each test's database."""
    monkeypatch.setattr(utils, "_get_latest_schema_revision", _latest_revision)
