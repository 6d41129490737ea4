import os

import pytest
from hypothesis import settings

# Tests that import Ray or MLflow themselves must stay as quiet as the product does.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
# Tests expect the CPU's numbers. `make gpu-check` runs those for a real GPU, without this file.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def few_trees(monkeypatch):
    """Most of `auto`'s time on tiny data is scikit-learn's, for each of its 750 trees."""
    from lmvcat.methods.auto import members

    for name in ("_TREES", "_GREEDY"):
        own = getattr(members, name)
        monkeypatch.setattr(members, name, own._replace(params=own.params | {"n_estimators": 4}))
