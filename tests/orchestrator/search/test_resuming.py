"""One trial at a time, a search that was stopped and resumed equals a straight one."""

import random
from itertools import product

import pytest

from tests.orchestrator.in_process import prepare, run, train
from tests.orchestrator.search.made_up import hill, searched

METHOD = """\
import numpy as np
import lmvcat
from pydantic import BaseModel

class M(lmvcat.Method):
    class Params(BaseModel):
        x: float = 1.0
        learning_rate: float = 0.1

    search_space = {"x": {"low": 1, "high": 12}}

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        x = self.params.x
        for epoch in range(1, 6):
            on_epoch(epoch, {"ap": x / 20, "loss": np.nan if (x, epoch) == (7, 4) else 1})
        self.arrays["p"] = np.random.default_rng(int(10 * x)).random(train.n_labels)
        return self

    def predict_scores(self, data):
        return np.tile(self.arrays["p"], (len(data), 1))
"""
TRIALS = 16


def history(results):
    return [(r.point, r.status, r.epochs, r.copied_from) for _, r in results.recorded]


@pytest.mark.parametrize(
    ("sampler", "pruner"), list(product(["tpe", "random", "grid"], ["median", "hyperband", "none"]))
)
def test_any_stops_give_the_straight_history(new_lab, sampler, pruner):
    rng = random.Random(sampler + pruner)
    # Few enough points that some repeat.
    search = {"sampler": sampler, "pruner": pruner, "trials": TRIALS}
    search["space"] = {"x": {"low": 1, "high": 12, "step": 1}}
    lab = new_lab(method="m:M", folds=1, seed=rng.randrange(99), search=search)
    (lab.folder / "m.py").write_text(METHOD)
    straight, _ = run(lab, search_only=True)
    assert sampler == "grid" or any(record.copied_from for _, record in straight.recorded)

    lab.out = lab.folder / "resumed"
    run(lab, {"search.trials": rng.randrange(1, 8)}, search_only=True)
    while not (coordinator := prepare(lab, search_only=True)).planner.finished:
        train(coordinator, most=rng.randrange(1, 3))
        if rng.random() < 0.5:  # stopped with a candidate proposed, but not recorded
            coordinator.take(coordinator.planner.methods_with_work())
    assert history(coordinator.results()) == history(straight)


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({"parallel": 2, "confirm": 3, "trials": 11}, marks=pytest.mark.slow),
        {"sampler": "gp", "share": True, "confirm": 2, "trials": 5},
        pytest.param({"sampler": "gp", "trials": 10}, marks=pytest.mark.slow),
        pytest.param({"sampler": "gp", "space": "wide", "trials": 7}, marks=pytest.mark.slow),
        pytest.param(
            {"sampler": "gp", "share": True, "pruner": "hyperband", "per_fold": True, "trials": 8},
            marks=pytest.mark.slow,
        ),
    ],
    ids="-".join,
)
def test_so_do_searches_with_the_newer_keys(new_lab, keys):
    search = {"space": {"x": {"low": 1, "high": 12, "step": 1}}} | keys
    lab = new_lab(method="m:M", folds=1, conditions={"view_missing": [0, 0.3]}, search=search)
    (lab.folder / "m.py").write_text(METHOD)
    straight, _ = run(lab, search_only=True)

    lab.out = lab.folder / "resumed"
    run(lab, {"search.trials": 3}, search_only=True)
    rng = random.Random(0)
    while not (coordinator := prepare(lab, search_only=True)).planner.finished:
        train(coordinator, most=rng.randrange(1, 3))
        if rng.random() < 0.5:
            coordinator.take(coordinator.planner.methods_with_work())
    assert history(coordinator.results()) == history(straight)
    assert coordinator.results().finals == straight.finals


def test_so_does_one_whose_sampler_sees_only_part_of_its_history(new_lab, monkeypatch):
    for name, value in {"sampling.WHOLE_HISTORY": 10, "sampling.TRIM_EVERY": 5}.items():
        monkeypatch.setattr(f"orchestrator.search.{name}", value)
    for name in ("BEST_SHOWN", "LATEST_SHOWN"):
        monkeypatch.setattr(f"orchestrator.search.sampling.{name}", 4)
    lab = new_lab(search={"trials": 24})
    straight = searched(lab, hill)
    lab.out = lab.folder / "resumed"
    for trials in (11, 14, 21, 24):
        resumed = searched(lab, hill, overrides={"search.trials": trials})
    assert history(resumed) == history(straight)
    coordinator = prepare(lab)
    assert len(coordinator._samplers[straight.plan.searches[0].id].shown) <= 1 + 4 + 4 + 3
