"""Giving a run's version its number, and keeping the stored plan and versions up to date."""

from datetime import UTC, datetime

from orchestrator.planning.keys import Keys
from orchestrator.planning.versions import version_of
from orchestrator.records.formats import Plan
from orchestrator.records.store import Store
from orchestrator.records.versions import Definition, Runs, Version, numbers_taken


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
        """The versions first, so that the plan never names one that is not there."""
        plan = self._plan
        if has_result or not self.is_new:
            self._versions[self.version.number] = self.version
            plan.set_version(self.version.number)
        for entry in reversed(plan.methods):
            if entry.version:
                self._versions[entry.version].add_places(plan, entry.label)
                self._versions[entry.version].write(self._store)
        self._store.write_plan(plan)
