"""The notice on records that a plan no longer uses."""

import pytest

from tests.orchestrator.in_process import prepare, run


@pytest.mark.parametrize(
    ("change", "notice"),
    [
        (
            {"seed": 1},
            "6 recorded trial(s) (the search, full, deep): the seed was 0, and is 1",
        ),
        ({"folds": 1}, "uses 2 recorded trial(s) (full, deep): the study has fewer folds"),
        ({"ablations": None}, "uses 2 recorded trial(s) (deep): the study no longer has them"),
        ({"search.sampler": "random"}, "(the search): the search's sampler was tpe, and is random"),
        ({"params.y": 2}, "(full, deep): its settings have changed"),
        ({"folds": 3, "search.trials": 3}, None),
    ],
)
def test_it_names_the_trials_and_the_reason(new_lab, change, notice):
    lab = new_lab(search={"trials": 2}, ablations=["deep"])
    run(lab)
    said = [line for line in prepare(lab, change).listener.warnings if "no longer uses" in line]
    assert any(notice in line for line in said) if notice else said == []
