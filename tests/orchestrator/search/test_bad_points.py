"""Points that diverge, and points that the method refuses."""

import math

import pytest

from orchestrator import run
from tests.orchestrator.search.made_up import points, searched

SAMPLERS = ["tpe", pytest.param("gp", marks=pytest.mark.slow)]
WIDTHS = {"method": "lmvcat", "params": {"epochs": 1, "heads": 4}, "folds": 1}
WIDTH = {"width": {"low": 8, "high": 32}}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_region_that_diverges_is_avoided(new_lab, sampler):
    space = {"x": {"low": 1e-4, "high": 10, "log": True}}
    lab = new_lab(search={"trials": 40, "sampler": sampler, "space": space})

    def score(record):
        x = record.params["x"]
        return None if x > 0.1 else 0.9 - abs(math.log10(x) + 2) / 10

    results = searched(lab, score)
    assert 0 < sum(record.status == "diverged" for _, record in results.recorded) <= 12
    assert results.finals[0].point["x"] == pytest.approx(0.01, rel=0.5)


@pytest.mark.parametrize("sampler", [*SAMPLERS, "random"])
def test_a_sampler_proposes_only_valid_points(new_lab, sampler):
    lab = new_lab(**WIDTHS, search={"trials": 12, "sampler": sampler, "space": WIDTH})
    results = searched(lab, lambda record: record.params["width"] / 40)
    assert [point["width"] % 4 for point in points(results)] == [0] * 12
    assert results.searches_complete


def test_a_grids_invalid_points_take_no_worker(new_lab):
    lab, trained = new_lab(**WIDTHS, search={"sampler": "grid", "space": WIDTH}), []
    for _ in range(2):
        results = searched(lab, lambda r: trained.append(r.params["width"]) or 0.5)
        assert trained == list(range(8, 33, 4))
        assert results.searches_complete


@pytest.mark.slow
def test_a_study_with_invalid_points_is_complete_in_every_view(new_lab, capsys):
    lab = new_lab(**WIDTHS, search={"sampler": "grid", "space": {"width": {"low": 8, "high": 12}}})
    assert run(lab.file, out=lab.out, in_process=True).complete
    assert "not a multiple of heads" in " ".join("".join(capsys.readouterr()).split())
    assert list(lab.table("results")["status"]).count("pruned") == 3
    lab.assert_mlflow_mirrors_the_store()
