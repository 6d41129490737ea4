"""`--only` runs the matching trials and what they need, and a later run does the rest."""

from collections import Counter

import pytest

from orchestrator.records.results import count_trials
from tests.orchestrator.in_process import command, prepare, run, train

STUDY = {
    "conditions": {"view_missing": [0, 0.3]},
    "params": {"epochs": 3},
    "search": {"trials": 2},
    "ablations": ["deep"],
    "baselines": ["prior"],
}


def trained(lab, *only, **options):
    coordinator = prepare(lab, only=only, **options)
    results, jobs = train(coordinator)
    assert coordinator.planner.selection.is_complete(results)
    return Counter((job.method, job.record.stage) for job in jobs)


def test_a_part_takes_only_the_searches_that_it_needs(new_lab):
    lab, toy = new_lab(**STUDY), "toy_method:Toy"
    assert trained(lab, "method=prior", "fold=1") == {("prior", "final"): 2}
    assert trained(lab, "variant=deep", "view_missing=.30", search_only=True) == {
        (toy, "search"): 2
    }
    assert trained(lab, "variant=deep", "view_missing=0.3") == {(toy, "final"): 2}
    assert trained(lab, "variant=deep", "variant=full", "view_missing=0.3", "fold=0") == {
        (toy, "final"): 1,
        ("prior", "final"): 1,
    }
    waiting = prepare(lab, only=["view_missing=0"])
    assert not waiting.planner.selection.is_complete(waiting.results())
    results, jobs = run(lab)
    assert results.complete
    assert len(jobs) == count_trials(results.plan) - 8


def test_an_ensemble_needs_its_members(new_lab):
    lab = new_lab(
        baselines=["prior", "logistic"], ensembles={"both": {"of": ["toy_method:Toy", "prior"]}}
    )
    assert trained(lab, "method=both", "fold=0") == {
        ("toy_method:Toy", "final"): 1,
        ("prior", "final"): 1,
    }


def test_a_failed_trial_counts_only_if_it_is_selected(new_lab):
    lab = new_lab(params={"quirk": "raise"}, baselines=["prior"], folds=1)
    results, _ = run(lab)
    for method, is_complete in (("prior", True), ("toy_method:Toy", False)):
        selection = prepare(lab, only=[f"method={method}"]).planner.selection
        assert selection.is_complete(results) == is_complete


@pytest.mark.parametrize(
    ("only", "said"),
    [
        (["metod=prior"], "with one of method, variant"),
        (["method=mine"], "It has toy_method:Toy, prior"),
        (["fold=0,1"], "an --only of its own"),
        (["method=prior", "variant=deep"], "No trial matches all"),
    ],
)
def test_a_part_that_does_not_exist_is_refused(new_lab, capsys, only, said):
    lab, options = new_lab(**STUDY), [f"--only={pair}" for pair in only]
    assert said in command(capsys, lab.file, "--in-process", "--out", lab.out, *options, expect=2)
    assert not lab.store.folder.exists()


@pytest.mark.slow
def test_the_command_exits_with_0_once_its_part_is_complete(new_lab):
    lab = new_lab(**STUDY)
    lab.run("--in-process", "--only", "method=prior")
    assert {record.method for record in lab.results().records.values()} == {"prior"}
