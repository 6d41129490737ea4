"""Giving a run's version its number, and keeping the stored plan and versions up to date."""

from datetime import UTC, datetime
from typing import Any

from lmvcat.metrics import default_metric
from lmvcat.settings import by_field_name
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import Params, Plan
from orchestrator.records.store import Store
from orchestrator.records.versions import (
    Definition,
    Runs,
    Version,
    dataset_params_of,
    numbers_taken,
)
from orchestrator.study.schema import SearchSpec


class Numbering:
    """A new version gets its number with its first result, so one with a typo gets none."""

    def __init__(
        self, store: Store, plan: Plan, keys: Keys, versions: dict[int, Version], note: str | None
    ) -> None:
        self._store, self._plan, self._versions = store, plan, versions
        present = Definition.of(plan, datetime.now(UTC))
        taken = [*numbers_taken(store), *versions]
        self.version = version_of(plan, present, keys, versions) or Version(
            max(taken, default=0) + 1, present, Runs()
        )
        stored = store.read_file(Plan, "outline.json")
        before = stored.main.version if stored else None
        if before not in (None, self.version.number):
            self.version.runs.previous = before
        notes = self.version.runs.note.splitlines()
        if note and note not in notes:
            self.version.runs.note = "\n".join([*notes, note])

    @property
    def is_new(self) -> bool:
        return self.version.number not in self._versions

    def write(self, *, has_result: bool = False) -> None:
        """Store the versions and then the plan, so that it never names a missing version."""
        plan = self._plan
        if has_result or not self.is_new:
            self._versions[self.version.number] = self.version
            plan.set_version(self.version.number)
        for entry in reversed(plan.methods):
            if entry.version:
                self._versions[entry.version].add_places(plan, entry.label)
                self._versions[entry.version].write(self._store)
        self._store.write_plan(plan)


def version_of(
    plan: Plan, present: Definition, keys: Keys, versions: dict[int, Version]
) -> Version | None:
    """Find the earlier version that the present one equals."""
    label, dataset_params = plan.main.label, dataset_params_of(plan)
    fields = keys.specs[label].method.Params
    metric = default_metric(min(entry.n_labels or 2 for entry in plan.datasets))

    def deciding(definition: Definition, more: Params) -> Params:
        """Resolve the parameters that decide a result.

        The code is the same, so one class reads both.
        """
        written = by_field_name(fields, definition.params) | by_field_name(fields, more)
        return keys.resolve(label, written)[1]

    def is_same(version: Version) -> bool:
        other, theirs = version.definition, version.dataset_params
        both = [({}, {}), *((theirs[n], p) for n, p in dataset_params.items() if n in theirs)]
        return _identity(other, metric) == _identity(present, metric) and all(
            deciding(other, old) == deciding(present, new) for old, new in both
        )

    return next(filter(is_same, versions.values()), None)


def _identity(definition: Definition, metric: str) -> tuple[Any, ...]:
    """Return all that defines a version except its parameters, in one spelling."""
    method, search = definition.method, None
    if definition.space:
        spec = SearchSpec.model_validate({"metric": metric, **(definition.search or {})})
        search = spec.model_dump(exclude={"trials", "parallel", "space", "at"})
        search["per_fold"] = bool(spec.per_fold)
        search["at"] = spec.at and spec.at.model_dump(exclude_unset=True)
    code = method.name, method.revision, method.source_digest
    return *code, definition.params_from, definition.space, search
