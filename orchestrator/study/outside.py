"""Baselines that other code ran: their files of scores, checked against this study's folds."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition
from lmvcat.data.reading import about
from lmvcat.data.splits import BY_TRAIN_RATIO
from lmvcat.errors import InputError
from lmvcat.settings import SettingError, suggest
from orchestrator.study.data_keys import DatasetSpec, Only
from orchestrator.study.method_specs import labelled
from orchestrator.study.schema import StudyFile
from orchestrator.study.score_files import read_score_file
from orchestrator.study.sources import Source
from orchestrator.study.values import place

_FIELDS = ("dataset", "fold", *vars(Condition()))
_FIELD = re.compile(rf"\{{({'|'.join(_FIELDS)})\}}")


@dataclass
class OutsideSpec:
    label: str
    pattern: str  # a path, with fields such as {fold}
    only: Only
    cite: str | None = None
    _scores: dict[tuple[str, Condition, int], np.ndarray] = field(default_factory=dict)
    _last: tuple[Path, Dataset, Callable] | None = None  # one file may serve every fold

    def places(self, sources: list[Source]) -> Iterator[tuple[Source, Condition]]:
        for source in sources:
            yield from ((source, c) for c in source.conditions if self.only.matches(source.name, c))

    def path(self, dataset: str, condition: Condition, fold: int) -> Path:
        return Path(filled(self.pattern, dataset, condition, fold))

    def scores(self, source: Source, condition: Condition, fold: int) -> np.ndarray:
        """Read the scores of the fold's test rows, in their order."""
        assert source.maker
        if (source.name, condition, fold) not in self._scores:
            path, data = self.path(source.name, condition, fold), source.maker.data
            with about(f"The predictions of {self.label} for fold {fold}, {path}"):
                if not self._last or self._last[0] != path or self._last[1] is not data:
                    self._last = path, data, read_score_file(path, data)
                rows = source.maker.rows(condition, fold)[2]
                self._scores[source.name, condition, fold] = self._last[2](rows)
        return self._scores[source.name, condition, fold]

    def gathered(self, sources: list[Source]) -> tuple[str, dict[str, Path]]:
        """To move its files into one folder: the pattern there, and each file by its name there."""
        fields = "".join(f"-{{{name}}}" for name in dict.fromkeys(_FIELD.findall(self.pattern)))
        pattern = f"scores{fields}{Path(self.pattern).suffix}"
        return pattern, {
            filled(pattern, source.name, condition, fold): self.path(source.name, condition, fold)
            for source, condition in self.places(sources)
            for fold in range(source.folds)
        }


def read_outside(file: StudyFile, datasets: list[DatasetSpec]) -> list[OutsideSpec]:
    found = []
    for label, spec, location in labelled(file.baselines, "baselines", set()):
        if spec and spec.predictions:
            with place(*location):
                if others := spec.model_fields_set - {"predictions", "only", "cite"}:
                    raise SettingError(
                        (min(others),), "nothing trains for outside predictions. Drop this."
                    )
                found.append(OutsideSpec(label, spec.predictions, spec.only, spec.cite))
                with place("predictions"):
                    _check(found[-1], [Source(dataset, file) for dataset in datasets])
    return found


def _check(outside: OutsideSpec, sources: list[Source]) -> None:
    for name in re.findall(r"\{(\w*)\}", Path(outside.pattern).name):
        if name not in _FIELDS:
            raise InputError(f"{{{name}}} is no field of a path. {suggest(name, _FIELDS)}")
    first: dict[Path, tuple[Source, Condition]] = {}
    for source, condition in outside.places(sources):
        has_one_fold = source.folds == 1 and (source.count or not source.fold_file)
        if "{fold}" not in outside.pattern and source.split in BY_TRAIN_RATIO and not has_one_fold:
            raise InputError(
                f"the folds of {source.name} train on each other's test rows, so each needs a "
                "file of its own. Put {fold} in the path; it counts from 0."
            )
        other, theirs = first.setdefault(
            outside.path(source.name, condition, 0), (source, condition)
        )
        if (other, theirs) != (source, condition):
            differing = (k for k in vars(condition) if getattr(condition, k) != getattr(theirs, k))
            name = "dataset" if other is not source else next(differing)
            raise InputError(
                f"one file cannot hold the scores for {other.name} at {theirs} and for "
                f"{source.name} at {condition}. Put {{{name}}} in the path, or add `only`."
            )


def filled(pattern: str, dataset: str, condition: Condition, fold: int) -> str:
    values = {name: f"{condition.value(name):g}" for name in vars(condition)}
    values |= {"dataset": dataset, "fold": str(fold)}
    return _FIELD.sub(lambda match: values[match[1]], pattern)
