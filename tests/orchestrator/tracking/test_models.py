"""Kept models, as MLflow's users load them."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.methods.prior import Prior
from orchestrator.tracking.packaging import REQUIREMENTS, model_description
from orchestrator.tracking.tags import NOTE_TAG
from orchestrator.tracking.tracker import sync
from orchestrator.tracking.uris import default_uri
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.tracking.support import (
    ODD_NAMES,
    copy_empty_database,
    model_files,
    study_in,
)
from tests.support import learnable_data


class Echo(Prior):
    """Unregistered, and its scores depend on each view and on which are present."""

    def predict_scores(self, data):
        self.check(data)
        sums = np.stack([view.sum(axis=1) for view in data.views], axis=1)
        return 1 / (1 + np.exp(-sums - data.view_mask))


@pytest.fixture(scope="module")
def data():
    whole = learnable_data(rows=6)
    present = np.ones((6, 3), dtype=bool)
    present[:, 1] = present[0, 0] = False
    return lmvcat.Dataset(whole.views, whole.labels, present, view_names=["a", "b", "c"])


@pytest.fixture(scope="module")
def model_uri(tmp_path_factory, data):
    study = study_in(tmp_path_factory.mktemp("runs"), folds=1)
    study.record(study.results.planned[0], files=model_files(Echo().fit(data), data))
    study.sync()
    assert study.sync() == 0
    (logged,) = study.models()
    return logged.artifact_location


@pytest.fixture(scope="module")
def model(model_uri):
    named = {"method": f"{__name__}:Echo"}
    return mlflow.pyfunc.load_model(model_uri, suppress_warnings=True, model_config=named)


def test_fault_18_a_model_holds_no_pickle_and_imports_no_class_unasked(model_uri):
    with pytest.raises(lmvcat.InputError, match=r"model_config=.*:Echo"):
        mlflow.pyfunc.load_model(model_uri, suppress_warnings=True)
    folder = Path(mlflow.artifacts.download_artifacts(model_uri))
    suffixes = {file.suffix for file in folder.rglob("*") if file.suffix != ".pyc"}
    assert suffixes == {"", ".json", ".safetensors", ".txt", ".yaml", ".py", ".zip"}


def test_every_form_of_input_gives_the_same_scores_with_absent_views(model, data):
    a, b, c = (np.where(data.view_mask[:, [i]], view, np.nan) for i, view in enumerate(data.views))
    forms = [
        data,
        [a, None, c],
        {"c": c, "a": a},
        np.hstack([a, b, c]),
        pd.DataFrame(np.hstack([a, b, c])),
        pd.DataFrame({"a": [None, *a[1:]], "b": None, "c": list(c)}),
    ]
    for form in forms:
        np.testing.assert_array_equal(model.predict(form), Echo().fit(data).predict_scores(data))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"d": np.ones((2, 6))}, "no view 'd'"),
        ([np.ones((2, 6))], "list of matrices"),
        ([None, None, None], "list of matrices"),
        (np.ones((2, 7)), "15 columns"),
        ({"a": np.ones((2, 7))}, "trained on views of"),
    ],
)
def test_unfitting_input_is_refused_with_its_cause(model, given, message):
    with pytest.raises(lmvcat.InputError, match=message):
        model.predict(given)


def test_the_requirements_name_all_that_the_library_imports():
    package, imported = Path(lmvcat.__file__).parent, set()
    for path in set(package.rglob("*.py")) - {package / "cli.py", *package.glob("commands/*")}:
        found = re.findall(r"^ *(?:import (\w+)|from (\w+)[\w.]* import )", path.read_text(), re.M)
        imported |= set(map("".join, found))
    providers = packages_distributions()
    needed = {providers[name][0] for name in imported - {*sys.stdlib_module_names, "lmvcat"}}
    only_for_their_files = {"anndata", "mudata"}
    assert {name.lower() for name in needed} <= {
        *REQUIREMENTS,
        "pydantic_core",
        *only_for_their_files,
    }


def test_a_deleted_run_or_a_half_made_model_leaves_one_model(tmp_path, data):
    study = study_in(tmp_path, folds=1)
    study.record(study.results.planned[0], files=model_files(Prior().fit(data), data))
    study.sync()
    first = study.run_of("a1d0f0").info
    study.client.create_logged_model(first.experiment_id, "model", first.run_id, {"study": "study"})
    study.client.delete_run(first.run_id)
    study.sync()
    (model,) = study.models()
    assert (model.status, model.source_run_id) == ("READY", study.run_of("a1d0f0").info.run_id)
    assert model.params["dataset"] == "toy"


def test_the_scores_have_the_type_that_the_model_declares(model, data):
    assert [model.predict(data).dtype] == model.metadata.get_output_schema().numpy_types()


def test_a_model_has_its_runs_name_and_scores_and_says_when_it_is_superseded(tmp_path, data):
    study = study_in(tmp_path, variants=ODD_NAMES[2:], folds=1)
    study.record(study.results.planned[0], files=model_files(Prior().fit(data), data))
    study.sync()
    (model,), run = study.models(), study.run_of("a1d0f0")
    assert re.fullmatch(r"0.5.0.3.0.7 prior it.s .x. OR 1=1 fold 0 · toy", model.name)
    assert {m.key: m.value for m in model.metrics} == {
        f"{part}.{name}": value
        for part in ("val", "test")
        for name, value in (("ap", 0.5), ("auc", 0.8))
    }
    assert study.history(run, "test.ap") == [(0, 0.5)]
    first, second = tmp_path.glob("mlartifacts/**/weights.safetensors")
    assert first.samefile(second)
    for alpha, is_superseded in ((2.0, True), (1.0, False)):
        study.plan(variants=ODD_NAMES[2:], folds=1, alpha=alpha)
        study.finish().sync()
        assert study.sync() == 0
        (now,) = study.models()
        assert now.model_id == model.model_id
        assert now.tags[NOTE_TAG].startswith("**Superseded") == is_superseded
        assert ("superseded" in now.tags) == is_superseded
    study.client.set_logged_model_tags(model.model_id, {NOTE_TAG: "My words"})
    assert study.sync() == 0


def test_a_models_code_names_its_tracker_from_any_folder_and_no_password(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = SimpleNamespace(method="prior")
    assert f"'sqlite:///{tmp_path}/a.db'" in model_description(
        tmp_path, record, "sqlite:///a.db", "r", False
    )
    assert "'http://ann@host'" in model_description(
        tmp_path, record, "http://ann:secret@host", "r", False
    )


WITHOUT_LMVCAT = """
import importlib.util, os, sys, textwrap
sys.path[:] = [p for p in sys.path if not os.path.isdir(os.path.join(p, "lmvcat"))]
sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in repr(f).lower()]
assert not importlib.util.find_spec("lmvcat")
exec(textwrap.dedent(sys.argv[1].split("\\n\\n")[1]))
assert (scores == model.predict(model.input_example)).all()
assert "orchestrator" not in sys.modules
print(scores.shape, sys.modules["lmvcat"].__file__)
"""


@pytest.mark.slow
def test_a_users_model_loads_by_its_own_lines_where_lmvcat_is_not_installed(tmp_path):
    lab = Lab(tmp_path / "lab", folds=1)
    results, _ = run(lab)
    copy_empty_database(lab.out)
    sync(results, default_uri(lab.out), print)
    client, runs = lab.mlflow()
    (model,) = client.search_logged_models([runs[0].info.experiment_id])
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_LMVCAT, model.tags[NOTE_TAG]],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(f"(1, {results.plan.datasets[0].n_labels})"), done.stderr
    assert "lmvcat_code.zip" in done.stdout
