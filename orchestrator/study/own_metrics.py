"""A user's own metrics, each a function of (scores, labels, label_mask)."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmvcat.errors import InputError, LmvcatError, explained
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import SettingError, suggest
from orchestrator.records.digests import digest
from orchestrator.records.formats import FurtherMetric
from orchestrator.study.code.loading import load_user_function
from orchestrator.study.code.modules import module_name
from orchestrator.study.code.parts import part_behind, text_of
from orchestrator.study.code.protocol import Code
from orchestrator.study.code.sources import imports, meaning
from orchestrator.study.schema import StudyFile
from orchestrator.study.values import listed, place


@dataclass(frozen=True)
class OwnMetric:
    """It travels to workers by pickle."""

    name: str
    function: str  # as module:function
    code: Code

    def __call__(self, scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> float:
        try:
            with self.code.importable():
                value = self.code.function(self.function)(
                    scores.copy(), labels.copy(), known.copy()
                )
        except Exception as error:  # a user's function can raise anything
            raise LmvcatError(f"The metric {self.name} failed: {explained(error)}") from error
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if not isinstance(value, numbers.Real):
            raise LmvcatError(
                f"The metric {self.name} gave a {type(value).__name__}, not a number."
            )
        return float(value)

    def entry(self) -> FurtherMetric:
        return FurtherMetric(
            function=self.function, digest=self.code.digest, own_digest=self.own_digest
        )

    @property
    def own_digest(self) -> str:
        """Of the function and what it needs, but not of a model in the same file."""
        module, _, function = self.function.partition(":")
        files = dict(self.code.kept())
        for file in [name for name in files if module_name(name) == module]:
            files[file] = text_of(part_behind(files[file], function))
            packages = {name.partition(".")[0] for name in imports(file, files[file])}
            if packages.isdisjoint(module_name(name).partition(".")[0] for name in files):
                files = {file: files[file]}
        return digest([function, sorted(meaning(files).values())] if files else self.function)


def read_metrics(file: StudyFile, given: Mapping[str, Code]) -> dict[str, OwnMetric]:
    """`given` has the functions that came from Python, by name."""
    metrics = {}
    for name, function in file.metrics.items():
        with place("metrics", name):
            if name.lower() in ALL_METRICS:
                raise InputError("a built-in metric has this name. Choose another.")
            code = given.get(function) or load_user_function(function)
        metrics[name] = OwnMetric(name, function, code)
    known, shown = [*ALL_METRICS, *metrics], listed(file.report.metrics or [])
    named: list[Any] = [("report", "metrics", name) for name in shown]
    for *where, name in [
        *named,
        *([("search", "metric", file.search.metric)] if file.search else []),
    ]:
        if name not in known:
            raise SettingError(tuple(where), f"unknown metric '{name}'. {suggest(name, known)}")
    return metrics


def reporting(metric: OwnMetric, warn: Callable[[str], None]) -> Callable[..., float]:
    """For the report's scores, which must not stop a study. Its first failure is said."""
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
