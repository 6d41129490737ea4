"""What programs, logged models and cluster files written against a release import."""

import inspect
from importlib import import_module
from pkgutil import resolve_name

import pytest

# Never shorten this. Where a name moves, its old module re-exports it.
RELEASED = {
    "lmvcat": (
        "Dataset DivergedError Fold InputError LmvcatError Method create evaluate load_dataset "
        "load_model make_fold LMVCAT TorchMethod"
    ),
    "lmvcat.allocator": "keep_freed_memory",
    "lmvcat.cli": "main",
    "lmvcat.contract.method": "EpochCallback Method Neutral NotInKey deciding_params",
    "lmvcat.data.npz": "save_dataset",
    "lmvcat.methods.base": "EpochCallback Method Neutral NotInKey deciding_params",
    "lmvcat.methods.lmvcat.method": "LMVCAT",
    "lmvcat.methods.transformer.method": "LMVCAT",
    "orchestrator": "run",
    "orchestrator.cli": "main",
    "orchestrator.engine.patiently": "main",
    "orchestrator.engine.ray.start_node": "main",
    "orchestrator.records.results": "Results",
    "orchestrator.remote": "ask_cluster run_on_cluster",
    "orchestrator.remote.head": "",  # only ever run with python -m
    "orchestrator.remote.mlflow_server": "main",
    "orchestrator.report": "findings write_report",
    "orchestrator.results": "Results",
    "orchestrator.tracking": "Mirror experiment_link redact resolve_uri serve_ui sync",
    "orchestrator.tracking.pyfunc": "_load_pyfunc",
}
_METHOD = (
    "Params ablations check default_space diagnostics fit load predict_scores remember restore "
    "revision save search_space state title uses_gpu"
)
_HOOKS = (
    "after_epoch blend build forward idle_parameters losses make_optimizer network outputs "
    "parameter_groups prediction_batch_size pretraining pretraining_epochs setup"
)
MEMBERS = {
    "lmvcat:Dataset": "__len__ digest known_labels n_labels take view_dims",
    "lmvcat:Fold": "layout test train validation",
    "lmvcat:Method": _METHOD,
    "lmvcat:TorchMethod": f"{_METHOD} {_HOOKS}",
    "lmvcat:LMVCAT": f"{_METHOD} {_HOOKS}",
    "lmvcat.training.batch:Batch": (
        "epoch label_mask labels present present_views rows view_mask views"
    ),
    "orchestrator.results:Results": "complete summary trials",
}
# Those before the star may be given by position, so a new one goes after them.
ARGUMENTS = {
    "lmvcat:Dataset": (
        "views labels view_mask label_mask * view_names label_names row_ids read_as test_rows"
    ),
    "lmvcat:Method.fit": "self train validation * seed on_epoch",
    "lmvcat:TorchMethod.fit": "self train validation * seed on_epoch",
    "lmvcat:create": "name",
    "lmvcat:evaluate": "scores labels label_mask * metrics",
    "lmvcat:load_dataset": "source * like",
    "lmvcat:load_model": "path method",
    "lmvcat:make_fold": (
        "data view_missing label_missing train_ratio index seed * validation_ratio "
        "test_view_missing label_noise split count masks"
    ),
    "lmvcat.data.npz:save_dataset": "data path",
    "orchestrator:run": "study overrides out * address in_process",
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
@pytest.mark.parametrize("path", RELEASED)
def test_a_released_path_still_has_its_names(path):
    module = import_module(path)
    assert [name for name in RELEASED[path].split() if not hasattr(module, name)] == []


@pytest.mark.parametrize("name", MEMBERS)
def test_a_released_class_still_has_its_members(name):
    found = resolve_name(name)
    members = {*dir(found), *inspect.get_annotations(found)}
    assert set(MEMBERS[name].split()) - members == set()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_released_function_still_takes_its_arguments(name):
    positional, _, keywords = (part.split() for part in ARGUMENTS[name].partition("*"))
    signature = inspect.signature(resolve_name(name))
    bound = signature.bind(*positional, **{keyword: keyword for keyword in keywords})
    assert all(bound.arguments.get(argument) == argument for argument in positional + keywords)
