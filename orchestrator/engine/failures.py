"""Giving up on a method whose trials all fail alike."""

import re
from collections import Counter

from orchestrator.records.formats import Record

LIKE_FAILURES = 3


class Failures:
    def __init__(self) -> None:
        self.set_aside: set[str] = set()
        self.halted: set[str] = set()  # methods whose files changed during the run
        self._working: set[str] = set()
        self._counts: Counter[tuple[str, str]] = Counter()

    def note_success(self, method: str) -> None:
        self._working.add(method)
        self.set_aside.discard(method)  # one that was still running has shown that it can

    def note(self, method: str, record: Record) -> bool:
        """Count a trial's record, and return whether its method is now set aside."""
        if record.status in ("complete", "pruned") and not record.is_invalid:
            self.note_success(method)
        if record.status != "failed" or method in self._working | self.set_aside:
            return False
        # Sizes, addresses and times differ from trial to trial.
        kind = method, re.sub(r"0x[0-9a-f]+|\d+", "", record.error or "")
        self._counts[kind] += 1
        if self._counts[kind] >= LIKE_FAILURES:
            self.set_aside.add(method)
        return method in self.set_aside
