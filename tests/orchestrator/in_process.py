"""The in-process engine with no MLflow and no report, for tests that need neither."""

from contextlib import suppress
from unittest import mock

from orchestrator.driver import keys_of, plan_of, plan_study
from orchestrator.engine.blending import blend_ready
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.in_process import run_trials
from orchestrator.engine.interrupts import Interrupts
from orchestrator.engine.outside import score_outside
from orchestrator.records.store import Store
from orchestrator.study.kept_code import keep_copies
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Resources


class Deaf:
    def __getattr__(self, name):
        return lambda *arguments: None


def prepare(lab, overrides=None, search_only=False):
    study = load_study(lab.file, overrides or {})
    store = Store(lab.out, study.name)
    keys = keys_of(study, store)
    keep_copies(study, store)
    for source in keys.sources.values():
        source.read()
    planner = plan_study(plan_of(study, keys, store), keys, store, search_only=search_only)
    blend_ready(planner, keys, store)
    score_outside([] if search_only else study.outside, planner, keys, store)
    return Coordinator(planner, keys, store, Deaf())


def run(lab, overrides=None, search_only=False):
    """Returns the results, and the jobs that trained."""
    return train(prepare(lab, overrides, search_only))


class Enough(KeyboardInterrupt):
    pass


def train(coordinator, most=None):
    """With `most`, it is interrupted when that many trials have trained."""
    jobs, take = [], coordinator.take

    def take_and_note(methods):
        if len(jobs) == most:
            raise Enough
        job = take(methods)
        jobs.extend([job] if job else [])
        return job

    coordinator.store.write_plan(coordinator.planner.plan)
    with mock.patch.object(coordinator, "take", take_and_note), suppress(Enough):
        run_trials(coordinator, Resources(), Interrupts())
    assert most or coordinator.planner.finished
    return coordinator.results(), jobs


def planned_keys(lab, overrides=None):
    return [trial.key for trial in prepare(lab, overrides).results().planned]
