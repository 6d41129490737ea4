"""What programs, logged models and cluster files written against release 0.1.0 import."""

from importlib import import_module

import pytest

# Never shorten this. Where a name moves, its old module re-exports it.
RELEASED = {
    "lmvcat": (
        "Dataset DivergedError Fold InputError LmvcatError Method create evaluate load_dataset "
        "load_model make_fold"
    ),
    "lmvcat.allocator": "keep_freed_memory",
    "lmvcat.cli": "main",
    "lmvcat.data.npz": "save_dataset",
    "lmvcat.methods.base": "EpochCallback Method Neutral NotInKey deciding_params",
    "lmvcat.methods.transformer.method": "LMVCAT",
    "orchestrator": "run",
    "orchestrator.cli": "main",
    "orchestrator.engine.patiently": "main",
    "orchestrator.remote": "ask_cluster run_on_cluster",
    "orchestrator.remote.head": "",  # only ever run with python -m
    "orchestrator.remote.mlflow_server": "main",
    "orchestrator.report": "findings write_report",
    "orchestrator.results": "Results",
    "orchestrator.tracking": "Mirror experiment_link redact resolve_uri serve_ui sync",
    "orchestrator.tracking.pyfunc": "_load_pyfunc",
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
@pytest.mark.parametrize("path", RELEASED)
def test_a_released_path_still_has_its_names(path):
    module = import_module(path)
    assert [name for name in RELEASED[path].split() if not hasattr(module, name)] == []
