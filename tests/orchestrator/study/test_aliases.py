"""A parameter with a pydantic alias gets its value, under either of its names."""

import sys

import pytest

import lmvcat
from orchestrator import driver
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import run

METHOD = """
import lmvcat, numpy as np
from pydantic import BaseModel, Field

class Inner(BaseModel):
    z: int = Field(1, alias="zeta")

class M(lmvcat.Method):
    class Params(BaseModel):
        x: int = Field(1, alias="lambda")
        inner: Inner = Inner()

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        self.arrays["p"] = train.labels.mean(0)
        return self

    def predict_scores(self, data):
        return np.tile(self.arrays["p"], (len(data), 1))

    def diagnostics(self):
        return {"x": self.params.x, "z": self.params.inner.z}
"""


@pytest.fixture
def lab(new_lab):
    lab = new_lab(method="aliased:M", folds=1)
    (lab.folder / "aliased.py").write_text(METHOD)
    yield lab
    sys.modules.pop("aliased", None)


def got(results, name):
    return [record.diagnostics[name] for _, record in results.recorded]


def run_as_released(lab, monkeypatch):
    """With pydantic reading by alias alone, and keys that do not tell."""
    from pydantic import BaseModel

    read = BaseModel.model_validate.__func__
    with monkeypatch.context() as patch:
        plain = classmethod(lambda cls, values, by_name=None: read(cls, values))
        patch.setattr(BaseModel, "model_validate", plain)
        return run(lab)[0]


@pytest.mark.parametrize("name", ["x", "lambda"])
def test_every_place_takes_either_name(lab, name):
    lab.edit(
        dataset={"path": "data.npz", "params": {name: 8}},
        params={"x": 9},
        search={"sampler": "grid", "space": {name: {"low": 2, "high": 3}}},
        ablations={"a": {"params": {name: 4}}},
        sensitivity={"g": {name: [5]}},
        baselines={"b": {"method": "aliased:M", "params": {name: 6}}},
    )
    assert got(run(lab)[0], "x") == [2, 3, 2, 4, 5, 6]


def test_both_names_at_once_are_refused(lab):
    with pytest.raises(lmvcat.InputError, match="two of its names"):
        load_study(lab.file, {"params": {"x": 2, "lambda": 3}})


def test_a_stored_search_that_never_tried_its_points_runs_again(lab, monkeypatch, capsys):
    lab.edit(search={"sampler": "grid", "space": {"x": {"choices": [2, 3]}}})
    lab.edit(baselines={"right": {"method": "aliased:M", "params": {"inner": {}}}})
    assert got(run_as_released(lab, monkeypatch), "x") == [1] * 3
    driver.dry_run(load_study(lab.file, {"name": "later", "params_from": "study"}), lab.out)
    assert "Run 'study' again first" in capsys.readouterr().err
    driver.dry_run(load_study(lab.file, {}), lab.out)
    assert capsys.readouterr().err.count("alias never got its value") == 1
    results, jobs = run(lab)
    assert (got(results, "x"), len(jobs)) == ([2, 3, 2, 1], 3)
    driver.dry_run(load_study(lab.file, {}), lab.out)
    assert capsys.readouterr().err == ""


def test_a_record_whose_key_had_the_value_that_its_method_lacked_is_not_reused(
    lab, monkeypatch, capsys
):
    lab.edit(params={"inner": {"zeta": 2}})
    assert got(run_as_released(lab, monkeypatch), "z") == [1]
    driver.dry_run(load_study(lab.file, {}), lab.out)
    assert "alias never got its value" in capsys.readouterr().err
    assert got(run(lab)[0], "z") == [2]
    assert len(lab.record_files()) == 2
