"""Searches through the real coordinator, on scores that a test makes up."""

from benchmarks.replay import simulate
from tests.orchestrator.in_process import prepare

X = {"x": {"low": 0, "high": 1}}


def searched(lab, score, slots=1, overrides=None, search_only=True):
    """`score(record)` is a trial's validation AP, or None where it diverges."""

    def run_of(record):
        final = score(record)
        return {"curve": [final * n / 6 for n in range(1, 7)] if final else [], "validation": final}

    coordinator = prepare(lab, overrides, search_only)
    coordinator.store.write_plan(coordinator.planner.plan)
    simulate(coordinator, run_of, slots)
    return coordinator.results()


def hill(record, top=0.8):
    return 1 - abs(record.params["x"] - top)


def points(results, index=0):
    search = results.plan.searches[index]
    return [result.candidate.point for result in results.candidate_results(search)]
