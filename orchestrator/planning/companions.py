"""Final trials that differ only in their test rows' views, and so need only one model."""

from collections import defaultdict

from orchestrator.records.digests import digest
from orchestrator.records.formats import Plan
from orchestrator.records.results import Trial


class Companions:
    """Of the trials that share a model, the first to be queued trains and the others wait."""

    def __init__(self, plan: Plan) -> None:
        varied = (c for c in plan.configs if c.condition.test_view_missing is not None)
        self._datasets = {config.dataset for config in varied}
        self._methods = {entry.label for entry in plan.methods if not entry.needs_test_features}
        self._keys: dict[object, dict[str, None]] = defaultdict(dict)  # all, by their training
        self._waiting: dict[object, list[Trial]] = {}  # while one of them is queued or running

    def note(self, trial: Trial) -> None:
        if training := self._training(trial):
            self._keys[training][trial.key] = None

    def must_wait(self, trial: Trial) -> bool:
        """Hold a trial that is about to be queued, if another will train its model."""
        if (training := self._training(trial)) in self._waiting:
            self._waiting[training].append(trial)
            return True
        if training:
            self._waiting[training] = []
        return False

    def waiting_for(self, trial: Trial) -> list[Trial]:
        return self._waiting.get(self._training(trial), [])

    def release(self, trial: Trial) -> list[Trial]:
        """Return the trials that still wait for this one, which has ended."""
        return self._waiting.pop(self._training(trial), [])

    def keys_like(self, trial: Trial) -> list[str]:
        return list(self._keys.get(self._training(trial), ()))

    def _training(self, trial: Trial) -> tuple[object, ...] | None:
        group = trial.group
        is_varied = group.dataset in self._datasets and group.method in self._methods
        if not (is_varied and trial.stage == "final" and trial.trains):
            return None
        condition = trial.condition.before_testing().plain()
        return (
            group.dataset,
            group.method,
            condition,
            trial.fold,
            trial.repeat,
            digest(trial.params),
        )
