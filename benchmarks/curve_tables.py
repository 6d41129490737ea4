"""Tables of real training curves, on which benchmarks/search.py replays searches.

A table trains every point of a grid at four conditions: on the fold that a search sees, and afresh
on another fold with another seed, as a study trains its winner. It is built once and cached.
"""

import json
import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import platformdirs

import lmvcat
from lmvcat.allocator import keep_freed_memory
from lmvcat.atomic import atomic_write
from orchestrator.records.digests import digest

Ratios = tuple[float, float]  # view_missing, label_missing
# Its `curve` of validation AP, the `validation` AP that it kept, and its `test` AP afresh.
Run = dict[str, Any]

CONDITIONS = ((0.3, 0.5), (0.0, 0.5), (0.3, 0.0), (0.5, 0.7))


@dataclass(frozen=True)
class Table:
    dataset: str
    method: str
    params: dict[str, Any]
    levels: dict[str, list[Any]]  # text is a category, and numbers span a logarithmic range

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset}"

    @property
    def space(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"choices": levels}
            if isinstance(levels[0], str)
            else {"low": levels[0], "high": levels[-1], "log": True}
            for name, levels in self.levels.items()
        }

    def run_at(self, condition: Ratios, point: dict[str, Any]) -> Run:
        """The run at the grid's nearest point."""
        index = 0
        for name, levels in self.levels.items():
            value = point[name]
            if not isinstance(value, str):
                value = min(levels, key=lambda level: abs(math.log(level / point[name])))
            index = index * len(levels) + levels.index(value)
        return self.runs[condition][index]

    @cached_property
    def runs(self) -> dict[Ratios, list[Run]]:
        return {condition: self._cached(condition) for condition in CONDITIONS}

    def _cached(self, condition: Ratios) -> list[Run]:
        revision = lmvcat.create(self.method).revision
        name = digest([str(self), revision, self.params, list(self.levels.items()), condition])
        path = Path(platformdirs.user_cache_dir("lmvcat"), "curve-tables", f"{name}-afresh.json")
        if not path.exists():
            print(f"Training {self} at {condition}", file=sys.stderr, flush=True)
            data = lmvcat.load_dataset(self.dataset)
            folds = [lmvcat.make_fold(data, *condition, index=index) for index in (0, 1)]
            points = [
                dict(zip(self.levels, p, strict=True)) for p in product(*self.levels.values())
            ]
            runs = [self._trained(*folds, point) for point in points]
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as temporary:
                temporary.write_text(json.dumps(runs))
        cached: list[Run] = json.loads(path.read_bytes())
        return cached

    def _trained(self, searched: lmvcat.Fold, final: lmvcat.Fold, point: dict[str, Any]) -> Run:
        def score(part: lmvcat.Dataset) -> float:
            return lmvcat.evaluate(model.predict_scores(part), part.labels, metrics=["ap"])["ap"]

        run: Run = {"curve": [], "validation": None, "test": None}
        model = lmvcat.create(self.method, **self.params, **point)
        with suppress(lmvcat.DivergedError):
            model.fit(
                searched.train,
                searched.validation,
                on_epoch=lambda _, values: run["curve"].append(values["ap"]),
            )
            run["validation"] = score(searched.validation)
            model.fit(final.train, final.validation, seed=1)
            run["test"] = score(final.test)
        return run


_IMVWL = {
    "scaling": ["root", "standard"],
    "rank": [3, 6, 12, 24],
    "alpha": [1e-5, 1e-3, 0.1],
    "ridge": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0],
}
_LMVCAT = {
    "scaling": ["power", "zscore"],
    "learning_rate": [3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1],
    "alpha": [0.1, 1.0, 10.0],
    "beta": [0.01, 0.1, 1.0],
}
_NARROW = {"width": 16, "embedding_width": 32, "feedforward_width": 32, "vformer_layers": 1}
_BRIEF = {"epochs": 10, "steps": 3}
TABLES = (
    # The design was chosen on the first alone.
    Table("digit_scenes", "lmvcat", {"epochs": 10, "batch_size": 210, **_NARROW}, _LMVCAT),
    Table("digit_scenes", "imvwl", _BRIEF, _IMVWL),
    Table("yeast", "imvwl", _BRIEF, _IMVWL),
)

if __name__ == "__main__":
    keep_freed_memory()
    for table in TABLES:
        print(f"{table}: {sum(map(len, table.runs.values()))} runs")
