"""Each setting takes effect, or else is warned of."""

import pytest

from orchestrator.cli import main
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.remarks import remarks
from orchestrator.study.loading import load_study
from orchestrator.study.source_text import shipped_studies
from tests.orchestrator.in_process import run

GRID = {"sampler": "grid", "space": {"x": {"choices": [1, 2, 3, 4, 5]}}}
FRONTIER = {"space": {"x": {"low": 0, "high": 1}, "view_missing": {"low": 0, "high": 0.4}}}
RIVAL = {"method": "toy_method:Toy", "search": GRID}


def command(lab, capsys, verb, *arguments):
    with pytest.raises(SystemExit) as end:
        main([verb, str(lab.file), *arguments, "--out", str(lab.out)])
    return end.value.code, capsys.readouterr().err


@pytest.mark.parametrize(
    ("study", "warning"),
    [
        ({"search": {"trials": 3}, "baselines": {"b": RIVAL}}, "only the first 3 run"),
        ({"search": GRID | {"trials": 9}}, "has 5 points, so no more"),
        ({"search": {"folds": 2, "pruner": "hyperband"}}, "search.pruner"),
        ({"search": FRONTIER | {"at": {"view_missing": 0.2}}}, "search.at.view_missing"),
        ({"search": {"retune_ablations": True}}, "retune_ablations"),
        ({"baselines": {"prior": {"search": {"trials": 3}}}}, "nothing left to search"),
        ({"baselines": {"prior": {"only": {"dataset": ["data", "dta"]}}}}, "dataset dta"),
        ({"params": {"depth": 3}, "ablations": "deep"}, "changes no parameter"),
        ({"dataset": {"path": "data.npz", "folds": 1}}, "`folds` has no effect"),
        ({"dataset": {"path": "data.npz", "params": {"y": 2}}, "params": {"y": 3}}, "params.y"),
        ({"dataset": {"path": "data.npz", "delimiter": ";"}}, "not a text table"),
        ({"resources": {"gpus": 1}}, "resources.gpus"),
        ({"serach": None}, "Did you mean 'search'"),
    ],
)
def test_a_setting_with_no_effect_is_warned_of(new_lab, capsys, study, warning):
    code, said = command(new_lab(**study), capsys, "run", "--dry-run")
    assert (code, said.count("Warning")) == (0, 1)
    assert warning in said


def test_no_shipped_study_has_one():
    for path in shipped_studies().values():
        study, said = load_study(path, {}), []
        plan = expand(study, Keys(study), warn=said.append)
        assert said + remarks(study, plan) == []


def test_settings_that_a_stored_study_leaves_without_effect(new_lab, capsys):
    lab = new_lab(folds=1, search={"trials": 1})
    run(lab)
    later = ["name=later", "params_from=study", "search=null"]
    for arguments, warning in [
        ([*later, "params.x=5"], "the winner of 'study' decides it"),
        ([*later, "baselines=dm2l"], "has no dm2l on data"),
        (["keep_models=all"], "only to trials that have yet to run"),
        (["--search-only"], "--search-only has no effect"),
        (["--address", "local"], "--address has no effect"),
    ]:
        assert warning in command(lab, capsys, "run", *arguments, "--dry-run")[1]

    assert command(lab, capsys, "status", "name=study") == (0, "")
    repeated = ["folds=9", "baselines.0.prior.only.dataset=a", "search.space.x.low=0", "search="]
    code, said = command(lab, capsys, "status", *repeated)
    assert code == 0
    assert "have no effect: folds, baselines.0.prior" in said


@pytest.mark.parametrize("verb", ["status", "report", "sync", "ui", "stop"])
def test_an_override_that_no_run_could_take_is_refused(new_lab, capsys, verb):
    lab = new_lab()
    for override in ("nonsense=1", "search.nonsense=1", "conditions.0.nonsense=1", "folds=many"):
        code, said = command(lab, capsys, verb, "folds=9", override)
        assert code == 2
        assert f"In the override {override.partition('=')[0]}=" in said
