"""`parallel` holds guided candidates back, and other work takes the free slots."""

from orchestrator.engine.jobs import Outcome
from tests.orchestrator.in_process import prepare


def start_all(coordinator):
    return list(iter(lambda: coordinator.take(coordinator.methods_with_work()), None))


def end(coordinator, jobs):
    for job in jobs:
        changes = {"status": "complete", "validation": {"ap": job.record.params["x"]}}
        coordinator.advance(Outcome(job.record.model_copy(update=changes), finished=True))


def numbers(jobs):
    return [job.record.candidate for job in jobs]


def test_guided_candidates_wait_for_results(new_lab):
    coordinator = prepare(new_lab(search={"trials": 20, "parallel": 3}, baselines=["prior"]))
    first = start_all(coordinator)
    assert numbers(first) == [*range(8), None, None]  # the baseline's folds
    end(coordinator, first[:7])
    assert start_all(coordinator) == []
    assert not coordinator.finished
    end(coordinator, first[7:8])
    assert coordinator.planner.count_ready(coordinator.methods_with_work()[0]) == 3
    guided = start_all(coordinator)
    assert numbers(guided) == [8, 9, 10]
    end(coordinator, guided[1:2])
    assert numbers(start_all(coordinator)) == [11]


def test_without_it_tpe_holds_nothing_back(new_lab):
    assert numbers(start_all(prepare(new_lab(search={"trials": 20})))) == list(range(20))


def test_other_work_goes_before_candidates_that_could_not_learn(new_lab):
    coordinator = prepare(new_lab(search={"trials": 12}, baselines=["prior"]))
    assert coordinator.planner.count_ready("toy_method:Toy", surplus=False) == 8
    assert numbers(start_all(coordinator)) == [*range(8), None, None, *range(8, 12)]
