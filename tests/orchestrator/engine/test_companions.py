"""Conditions that differ only in their test rows' views share one model."""

import pytest

from tests.orchestrator.in_process import run

RATIOS = [0, 0.2, 0.5]
NOISY = """

class Noisy(Toy):
    def predict_scores(self, data):
        return super().predict_scores(data) * (1 - np.random.rand(len(data), 5) / 2)

class Forgetful(Toy):
    def restore(self, state):
        self.arrays = {"weights": -state["weights"]}
"""


@pytest.fixture
def lab(new_lab, monkeypatch):
    lab = new_lab(conditions={"view_missing": 0.2, "test_view_missing": RATIOS})
    monkeypatch.setenv("TOY_DIR", str(lab.folder))
    with (lab.folder / "toy_method.py").open("a") as source:
        source.write(NOISY)
    return lab


def alone(lab, ratio, **overrides):
    overrides |= {"conditions.test_view_missing": ratio}
    results, _ = run(lab, overrides, out=lab.folder / f"alone-{ratio}")
    return {key: results.records[key].test for key in results.finals[0].keys}


def scores(results):
    return {key: results.records[key].test for config in results.finals for key in config.keys}


@pytest.mark.parametrize("method", ["toy_method:Toy", "toy_method:Noisy"])
def test_each_fold_trains_once_and_scores_as_if_it_had_trained_for_each(lab, method):
    results, _ = run(lab, {"method": method})
    assert len(lab.starts()) == 2
    assert results.complete
    assert results.summary["ap.mean"].nunique() == 3
    assert all(results.records[config.keys[0]].has_model for config in results.finals)
    assert all(lab.store.read_curves(key) for key in results.records)
    each = [alone(lab, ratio, method=method) for ratio in RATIOS]
    assert scores(results) == {key: test for own in each for key, test in own.items()}


@pytest.mark.parametrize(
    ("method", "trained"), [("toy_method:Toy", 1), ("toy_method:Forgetful", 2)]
)
def test_a_later_condition_trains_only_where_no_sound_model_is_kept(lab, method, trained):
    run(lab, {"method": method, "conditions.test_view_missing": RATIOS[:1]})
    results, _ = run(lab, {"method": method})
    assert len(lab.starts()) == 2 + trained
    assert alone(lab, 0.5, method=method).items() <= scores(results).items()
    assert {results.records[key].epochs for key in scores(results)} == {6}


def test_where_the_training_fails_every_condition_says_so(lab):
    results, _ = run(lab, {"params.quirk": "nan", "folds": 1})
    assert [record.status for _, record in results.recorded] == ["diverged"] * 3


@pytest.mark.slow
def test_a_worker_scores_every_condition(lab):
    lab.run()
    assert len(lab.starts()) == 2
    assert lab.results().complete
    lab.assert_mlflow_mirrors_the_store()
