"""The time left comes from each method's own measured trials."""

from orchestrator.records.activity import Activity, RunningTrial
from orchestrator.terminal.views import progress_line
from tests.orchestrator.in_process import prepare, train


def test_it_is_unknown_until_a_method_has_a_measured_trial(new_lab):
    coordinator = prepare(new_lab(folds=5, baselines=["prior"]))
    slow_start = RunningTrial(name="", method="prior", epoch=3, epochs=500, seconds=60)
    activity = Activity(running=[slow_start], most_at_once=2)
    assert "time left unknown" in progress_line(coordinator.results(), activity)

    results, _ = train(coordinator, most=1)
    results.recorded[0][1].seconds = 10
    assert "about 20 s left, and an unknown time for prior" in progress_line(results, activity)


def test_many_methods_of_unknown_time_are_counted_and_not_named(new_lab):
    coordinator = prepare(new_lab(folds=2, baselines=["prior", "dm2l", "naiml", "mvel"]))
    results, _ = train(coordinator, most=1)
    results.recorded[0][1].seconds = 10
    assert "an unknown time for 4 methods" in progress_line(results, Activity())
