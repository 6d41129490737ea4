"""A study driven without Ray: the real planner, Optuna, training and store, in one process."""

from orchestrator.driver import keys_of, plan_of, plan_study
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.trial import FoldCache, Training
from orchestrator.study.kept_code import keep_copies
from orchestrator.study.loading import load_study


class Deaf:
    def __getattr__(self, name):
        return lambda *arguments: None


def prepare(lab, overrides=None, search_only=False):
    study = load_study(lab.file, overrides or {})
    store = type(lab.store)(lab.out, study.name)
    keys = keys_of(study, store)
    keep_copies(study, store)
    for source in keys.sources.values():
        source.read()
    planner = plan_study(plan_of(study, keys, store), keys, store, search_only=search_only)
    return Coordinator(planner, keys, store, Deaf())


def run(lab, overrides=None, search_only=False):
    """Returns the results, and the jobs that trained."""
    return train(prepare(lab, overrides, search_only))


def train(coordinator, most=None):
    folds = FoldCache({name: source.maker for name, source in coordinator.keys.sources.items()})
    coordinator.store.write_plan(coordinator.planner.plan)
    jobs = []
    while len(jobs) != most and (job := coordinator.take(coordinator.planner.methods_with_work())):
        jobs.append(job)
        code = coordinator.keys.specs[coordinator.method_of(job)].code
        assert coordinator.advance(Training(job, folds, code, lambda: None).run())
    assert most or coordinator.planner.finished
    return coordinator.results(), jobs


def planned_keys(lab, overrides=None):
    return [trial.key for trial in prepare(lab, overrides).results().planned]
