"""The planner, through random studies, failures, restarts and orders of finishing."""

import random
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.digests import digest
from orchestrator.records.formats import Record
from orchestrator.records.results import count_trials
from orchestrator.study.loading import load_study
from tests.orchestrator.lab import Lab

ABLATIONS = ["deep", {"same": {"params": {"y": 1}}}, {"set": {"params": {"x": 0.2}}}]
TWIN = {"duplicate": {"method": "toy_method:Toy"}}
SPACES = [
    {"x": {"low": 0, "high": 1}},
    {"x": {"choices": [0.1, 0.2]}, "depth": {"low": 1, "high": 2}},
    {"x": {"choices": [0.1, 0.2]}, "view_missing": {"low": 0, "high": 0.1}},
]
searches = st.fixed_dictionaries(
    {
        "trials": st.integers(1, 6),
        "folds": st.integers(1, 2),
        "space": st.sampled_from(SPACES),
        "at": st.sampled_from([None, {"view_missing": 0.2}]),
        "retune_ablations": st.booleans(),
    }
)
studies = st.fixed_dictionaries(
    {
        "folds": st.integers(1, 3),
        "conditions.view_missing": st.sampled_from([0, [0, 0.3]]),
        "search": st.none() | searches,
        "ablations": st.lists(st.sampled_from(ABLATIONS), unique_by=str),
        "baselines": st.lists(st.sampled_from(["prior", TWIN]), unique_by=str),
        "sensitivity": st.sampled_from([None, {"grid": {"y": [1, 2]}}]),
    }
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    path = list(sys.path)
    yield Lab(tmp_path_factory.mktemp("planner"))
    sys.path[:] = path
    sys.modules.pop("toy_method", None)


def propose(search, number):
    """Few distinct values, so that points repeat."""
    rng = random.Random(f"{search.id} {number}")
    return {name: rng.choice(a.choices or [a.low, a.high]) for name, a in search.space.items()}


def record_of(trial, status):
    candidate = trial.candidate
    return Record(
        key=trial.key,
        stage=trial.stage,
        status=status,
        method="toy",
        params=trial.params,
        condition=trial.condition,
        fold=trial.fold,
        seed=0,
        search=candidate and candidate.search,
        candidate=candidate and candidate.number,
        point=candidate.point if candidate else {},
        validation={"ap": int(trial.key, 16) % 3 / 3},  # few values, so ties abound
        test={"ap": int(trial.key, 16) % 97 / 97},
        started=datetime.now(UTC),
    )


def read(lab, overrides):
    study = load_study(lab.file, overrides)
    keys = Keys(study)
    for source in keys.sources.values():
        source.read()
    return study, keys


def drive(lab, study, keys, rng, outcome, accidents):
    """Run to the end. Accidents are dead workers, and killed drivers that may lose candidates."""
    records, candidates = {}, {}
    planner = Planner(expand(study, keys), keys, candidates, records)
    for _ in range(2 * count_trials(planner.plan) * (accidents + 1) + accidents + 1):
        if planner.finished:
            return planner.snapshot(lab.store)
        methods = planner.methods_with_work()
        assert methods or planner.running
        if planner.running and accidents and rng.random() < 0.1:
            accidents -= 1
            if rng.random() < 0.5:
                planner.give_back(rng.choice(list(planner.running)))
            else:
                candidates = planner.candidates if rng.random() < 0.7 else {}
                planner = Planner(expand(study, keys), keys, candidates, records)
            continue
        running = set(planner.running)
        while methods and (not planner.running or rng.random() < 0.6):
            if trial := planner.next_trial([rng.choice(methods)], propose):
                assert trial.key not in running
                assert trial.key not in records or records[trial.key].status == "failed"
                assert trial.key not in planner.records
                running.add(trial.key)
            methods = planner.methods_with_work()
        if planner.running:
            trial = planner.running[rng.choice(list(planner.running))]
            records[trial.key] = record_of(trial, outcome(trial))
            planner.finish(records[trial.key])
    pytest.fail("the planner did not end")


@settings(max_examples=100)
@given(overrides=studies, seed=st.integers(0, 10_000))
def test_it_always_ends_and_never_hands_out_a_recorded_trial(lab, overrides, seed):
    rng = random.Random(seed)
    statuses = ["complete"] * rng.randint(0, 6) + ["failed", "diverged", "pruned"]
    results = drive(lab, *read(lab, overrides), rng, lambda _: rng.choice(statuses), accidents=4)

    assert len(results.recorded) == len(results.planned)
    for search in results.plan.searches:
        candidate_results = results.candidate_results(search)
        assert [result.candidate.number for result in candidate_results] == list(
            range(search.budget)
        )
        for config in results.plan.configs:
            if (config.search, config.method) == (search.id, search.method):
                assert bool(config.keys) == any(s.status == "complete" for s in candidate_results)
                assert (
                    config.winner is None or candidate_results[config.winner].status == "complete"
                )


@settings(max_examples=25)
@given(overrides=studies)
def test_fault_17_the_order_of_finishing_changes_no_winner_or_table(lab, overrides):
    def outcome(trial):
        return "diverged" if digest(trial.key).startswith(("0", "1")) else "complete"

    study, keys = read(lab, overrides)
    one, other = (drive(lab, study, keys, random.Random(n), outcome, accidents=n) for n in (0, 3))
    assert one.plan.configs == other.plan.configs
    assert one.summary.to_csv() == other.summary.to_csv()
    assert list(one.trials["key"]) == list(other.trials["key"])
