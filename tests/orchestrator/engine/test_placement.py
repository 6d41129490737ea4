"""Which trials share a GPU and which worker runs them, on a simulated clock."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.simulated_cluster import Costs, SimulatedCluster
from orchestrator.engine.sharing import Node
from orchestrator.study.schema import Resources
from tests.orchestrator.in_process import prepare

COSTS = Costs({1: 2.0, 8: 12.0}, (40, 60), peak_mb=2300)
GB = 1024


@pytest.fixture
def cluster(new_lab):
    def make(*sizes, free=80, costs=COSTS, memory=2**40, study=None, prefers=True, **resources):
        start = prepare(new_lab(**{"method": "lmvcat", "folds": 40} | (study or {})))
        nodes = [Node(f"n{i}", *size, memory) for i, size in enumerate(sizes)]
        return SimulatedCluster(
            start.planner, start.keys, Resources(**resources), nodes, free * GB, costs, prefers
        )

    return make


@pytest.mark.parametrize(
    ("size", "options", "trials"),
    [
        ((16, 1), {}, 8),
        ((4, 1), {}, 4),
        ((2, 4), {}, 2),  # fewer cores than trials
        ((16, 1), {"cpus": 4}, 4),
        ((16, 1), {"memory": 10 * 2**30}, 3),
        ((16, 1), {"free": 11}, 2),
        ((16, 1), {"free": 5}, 1),  # another program has the rest
        ((16, 1), {"free": 11, "costs": replace(COSTS, peak_mb=300)}, 8),
        ((16, 1), {"max_concurrent": 3}, 3),
        ((16, 1), {"gpus": 0.3}, 3),
        ((16, 1), {"gpus": 0.1}, 10),
        ((16, 4), {"gpus": 2}, 1),
    ],
)
def test_cores_memory_and_the_study_decide_the_trials_on_a_gpu(cluster, size, options, trials):
    tally = cluster(size, **options).run_study()
    assert tally.most_on_a_gpu == trials
    assert tally.most_mb < options.get("free", 80) * GB
    if "gpus" in options:
        assert tally.said == []
    elif "max_concurrent" not in options:
        assert f"lmvcat: up to {trials} trial(s) on a GPU of n0" in tally.said[-1]


@pytest.mark.parametrize(
    ("folds", "options", "counts"),
    [(3, {}, [1, 1, 1]), (5, {}, [1, 1, 1, 2]), (8, {"gpus": 0.25}, [2, 2, 2, 2])],
)
def test_no_gpu_idles_while_trials_share_another(cluster, folds, options, counts):
    tally = cluster((32, 4), study={"folds": folds}, **options).run_study()
    assert sorted(Counter(worker.gpu for _, worker in tally.started).values()) == counts
    assert tally.workers_started == folds


@pytest.mark.parametrize(
    ("size", "options"), [((6, 2), {}), ((6, 0), {}), ((32, 2), {"max_concurrent": 6})]
)
def test_a_whole_study_starts_no_more_workers_than_it_has_slots(cluster, size, options):
    study = {"folds": 3, "search": {"trials": 11}, "baselines": ["prior", "sip"]}
    tally = cluster(size, study=study | {"ablations": ["no_masks"]}, **options).run_study()
    assert tally.workers_started == 6


def test_a_users_code_shares_no_worker_with_other_code(cluster):
    study = {"folds": 5, "baselines": ["toy_method:Toy", "prior"]}
    tally = cluster((2, 1), study=study).run_study()
    users = {worker for method, worker in tally.started if method == "toy_method:Toy"}
    assert len(tally.started) == 15
    assert users.isdisjoint(w for method, w in tally.started if method != "toy_method:Toy")


def test_a_lower_share_keeps_the_workers(cluster):
    simulated = cluster((4, 1), gpus=0.25)
    placement, reported = simulated.placement, simulated.placement.trial_reported

    def report_and_halve(*arguments, **options):
        reported(*arguments, **options)
        placement.sharing.halve("lmvcat", 4)

    placement.trial_reported = report_and_halve
    tally = simulated.run_study()
    assert tally.workers_started == 4
    assert {worker.trials_a_gpu for _, worker in tally.started[4:]} == {2}


def test_a_gpu_whose_memory_another_program_takes_gets_fewer_trials(cluster):
    simulated = cluster((16, 1))
    simulated.run_study()
    placement, (gpu,) = simulated.placement, simulated.placement.gpus
    placement.note_free_memory(gpu.workers[0], 2 * GB)
    assert placement.sharing.trials_a_gpu("lmvcat", gpu.node, gpu.free_mb) == 2


def test_a_worker_gets_the_trials_whose_step_and_fold_it_has(cluster):
    study = {"folds": 3, "ablations": ["no_masks", "no_cformer", "no_graph_loss"]}
    study["conditions"] = {"label_missing": [0, 0.1, 0.2, 0.3]}
    compiling = replace(COSTS, first_compile=1, later_compile=1)
    for costs, count in ((compiling, "compilations"), (COSTS, "folds_scaled")):
        with_it, without = (
            getattr(cluster((4, 1), study=study, costs=costs, prefers=p).run_study(), count)
            for p in (True, False)
        )
        assert with_it < without


def test_the_longest_chain_starts_first(cluster):
    searching = {"sip": {"search": {"trials": 12}}}
    tally = cluster((2, 1), study={"folds": 4, "baselines": searching}).run_study()
    assert [method for method, _ in tally.started[:2]] == ["sip", "sip"]


@pytest.mark.parametrize("baseline", ["prior", "toy_method:Toy"])
def test_cpu_trials_give_way_to_a_gpu_that_has_room(cluster, baseline):
    slow = replace(COSTS, cpu_trial=15)
    tally = cluster((8, 1), study={"baselines": [baseline]}, costs=slow).run_study()
    order = [method for method, _ in tally.started]
    assert tally.most_on_a_gpu == 8
    assert order[:30].count("lmvcat") >= 20


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    sizes=st.lists(st.tuples(st.integers(2, 9), st.integers(0, 3)), min_size=1, max_size=3),
    most=st.none() | st.integers(1, 9),
    share=st.sampled_from([None, 0.25, 1]),
    seconds=st.sampled_from([1, 100]),
)
def test_any_cluster_ends_the_study_within_its_limits(cluster, sizes, most, share, seconds):
    study = {"folds": 4, "search": {"trials": 10}, "baselines": ["prior", "sip"]}
    share = share if any(gpus for _, gpus in sizes) else None
    costs = replace(COSTS, cpu_trial=seconds)
    simulated = cluster(*sizes, study=study, costs=costs, max_concurrent=most, gpus=share)
    tally, placement = simulated.run_study(), simulated.placement
    assert len(placement.workers) <= (most or 999)
    assert tally.most_on_a_gpu <= (1 / share if share else 8)
    # Under `max_concurrent`, a worker on a node with no GPU gives way to one on a GPU.
    if not most or len({bool(gpus) for _, gpus in sizes}) == 1:
        assert tally.workers_started == len(placement.workers)  # none was replaced
    for node in placement.nodes:
        assert sum(w.cpus for w in placement.workers if w.node == node) <= node.cpus + 1e-6
