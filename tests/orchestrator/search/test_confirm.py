"""`confirm`: the best candidates train again with other seeds."""

import pytest

from lmvcat.errors import InputError
from orchestrator.records.results import count_trials
from orchestrator.study.loading import load_study
from tests.orchestrator.search.made_up import X, searched

SEARCH = {"sampler": "grid", "pruner": "none", "space": {"x": {"choices": [1, 2, 3, 4]}}}
FIRST, AGAIN = {1: 0.5, 2: 0.99, 3: 0.7, 4: 0.6}, {2: 0.6, 3: 0.61, 4: 0.55}


def lucky(record):
    return (AGAIN if record.seed else FIRST)[record.params["x"]]


def test_a_lucky_first_score_stays_out_of_the_mean(new_lab):
    lab, trained = new_lab(search=SEARCH), []
    assert searched(lab, lucky).finals[0].point == {"x": 2}
    lab.edit(search=SEARCH | {"confirm": 3})
    results = searched(lab, lambda record: trained.append(record) or lucky(record))
    assert results.finals[0].point == {"x": 3}
    assert [(r.params["x"], r.seed) for r in trained] == [
        (x, seed) for x in (2, 3, 4) for seed in (1000, 2000)
    ]
    assert list(results.trials["repeat"]) == [0] * 4 + [1, 2] * 3
    assert lab.results().searches_complete
    assert lab.results().finals[0].point == {"x": 3}


def test_a_finalist_that_diverges_with_another_seed_loses(new_lab):
    def score(record):
        return None if (record.params["x"], record.seed) == (3, 2000) else lucky(record)

    results = searched(new_lab(search=SEARCH | {"confirm": 3}), score)
    assert results.finals[0].point == {"x": 2}
    assert results.searches_complete


def test_with_too_few_scores_the_plan_shrinks(new_lab):
    lab = new_lab(folds=1, search=SEARCH | {"confirm": 4})
    searched(lab, lambda r: r.params["x"] / 10 if r.params["x"] > 2 else None, search_only=False)
    results = lab.results()
    assert len(results.recorded) == count_trials(results.plan) == 4 + 2 * 2 + 1


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ({"confirm": 1}, "no rival"),
        ({"confirm": 2, "space": X | {"view_missing": {"low": 0, "high": 0.5}}}, "gives a front"),
    ],
)
def test_what_cannot_be_confirmed_is_refused(new_lab, search, words):
    with pytest.raises(InputError, match=words):
        load_study(new_lab(search=search).file, {})


@pytest.mark.slow
def test_a_real_driver_shares_and_confirms_on_two_workers(new_lab):
    search = {"sampler": "gp", "share": True, "confirm": 2, "trials": 6, "pruner": "none"}
    lab = new_lab(
        conditions={"view_missing": [0, 0.3]}, search=search, resources={"max_concurrent": 2}
    )
    lab.run()
    assert len(lab.starts()) == 2 * (6 + 2 * 2 + 2)
    assert "was shared between" in (lab.store.folder / "report/index.html").read_text()
    lab.assert_mlflow_mirrors_the_store()
    assert sum("repeat" in run.data.tags for run in lab.mlflow()[1]) == 8
    lab.run()
    assert len(lab.starts()) == 24
