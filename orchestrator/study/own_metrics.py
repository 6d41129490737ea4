"""A user's own metrics, each a function of (scores, labels, label_mask)."""

import numbers
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmvcat.errors import InputError, LmvcatError, explained
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import SettingError, suggest
from orchestrator.records.formats import FurtherMetric, Plan
from orchestrator.records.inputs import MetricCode
from orchestrator.records.store import Store
from orchestrator.study.code.fingerprint import Fingerprint
from orchestrator.study.code.identity import identify_metric
from orchestrator.study.code.loading import load_user_function
from orchestrator.study.code.protocol import Code
from orchestrator.study.schema import StudyFile
from orchestrator.study.values import listed, place


@dataclass
class OwnMetric:
    """It travels to workers by pickle."""

    name: str
    function: str  # as module:function
    code: Code
    own_digest: str = ""  # stands for it in keys, once `identify` has run

    def __call__(self, scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> float:
        try:
            with self.code.importable():
                value = self.code.function(self.function)(
                    scores.copy(), labels.copy(), known.copy()
                )
        except Exception as error:  # a user's function can raise anything
            raise LmvcatError(f"The metric {self.name} failed: {explained(error)}") from error
        if ledger := self.code.ledger:
            if changed := ledger.conflict(reads := self.code.reads()):
                raise LmvcatError(f"{changed} has changed while the metric {self.name} used it.")
            ledger.note(reads)
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if not isinstance(value, numbers.Real):
            raise LmvcatError(
                f"The metric {self.name} gave a {type(value).__name__}, not a number."
            )
        return float(value)

    def entry(self) -> FurtherMetric:
        ids = {"own_digest": self.own_digest, "scores_id": self.own_digest}
        return FurtherMetric(function=self.function, digest=self.code.digest, **ids)

    def identify(self, store: Store, last: Plan | None) -> MetricCode:
        """Find its digest, and return the note by which a later run finds it again."""
        fingerprint = None
        with self.code.importable(), suppress(InputError):  # as where it calls `globals`
            found = Fingerprint(self.code.function(self.function)).digest
            fingerprint = f"{sys.implementation.cache_tag} {found}"
        note = MetricCode(
            function=self.function, copy_digest=str(self.code.digest), fingerprint=fingerprint
        )
        self.own_digest = identify_metric(note, self.code, store, last)
        return note


def read_metrics(file: StudyFile, given: Mapping[str, Code]) -> dict[str, OwnMetric]:
    """Load a study's own metrics. `given` has the functions that came from Python, by name."""
    metrics = {}
    for name, function in file.metrics.items():
        with place("metrics", name):
            if name.lower() in ALL_METRICS:
                raise InputError("a built-in metric has this name. Choose another.")
            code = given.get(function) or load_user_function(function)
        metrics[name] = OwnMetric(name, function, code)
    known = [*ALL_METRICS, *metrics]
    named: list[Any] = [(("report", "metrics"), name) for name in listed(file.report.metrics or [])]
    if file.search:
        named.append((("search", "metric"), file.search.metric))
    for where, name in named:
        if name not in known:
            raise SettingError(where, f"unknown metric '{name}'. {suggest(name, known)}")
    return metrics


def reporting(metric: OwnMetric, warn: Callable[[str], None]) -> Callable[..., float]:
    """Wrap a metric so that its failures stop no study. The first is reported."""
    failures: list[str] = []

    def score(*arguments: np.ndarray) -> float:
        try:
            return metric(*arguments)
        except LmvcatError as error:
            failures.append(str(error))
            if len(failures) == 1:
                warn(f"{error} Where it fails, it has no score.")
            return np.nan

    return score
