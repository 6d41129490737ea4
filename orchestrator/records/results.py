"""A study's trials and their records, joined: what the terminal, MLflow and the report show."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lmvcat.data.folds import Condition
from lmvcat.metrics import METRICS
from orchestrator.records.candidates import Standing, standing_of
from orchestrator.records.formats import Arm, Candidate, Outline, Params, Record, Search, Stage
from orchestrator.records.store import Store, bulk_reading

if TYPE_CHECKING:
    import pandas as pd

_GROUP_COLUMNS = ["dataset", "method", "variant", "view_missing", "label_missing", "train_ratio"]
_RECORD_COLUMNS = ["status", "epochs", "started", "seconds", "host"]
_TRIAL_COLUMNS = ["key", "stage", "candidate", *_GROUP_COLUMNS, "fold", *_RECORD_COLUMNS]


@dataclass(frozen=True)
class Trial:
    """One training run in its place in the study. Arms with equal parameters share keys."""

    key: str
    group: Search | Arm
    fold: int
    candidate: Candidate | None = None  # of a search trial

    @property
    def stage(self) -> Stage:
        return self.group.stage if isinstance(self.group, Arm) else "search"

    @property
    def params(self) -> Params:
        return (self.candidate or self.group).params

    @property
    def condition(self) -> Condition:
        return (self.candidate or self.group).condition

    def __str__(self) -> str:
        group = self.group
        what = f"candidate {self.candidate.number}" if self.candidate else group.variant
        return f"{group.dataset} {self.condition}, {group.method} {what}, fold {self.fold}"


def trials_of(group: Search | Arm, candidate: Candidate | None = None) -> list[Trial]:
    """An arm's trials, or those of one candidate of a search."""
    keys = group.keys if isinstance(group, Arm) else candidate.keys if candidate else []
    return [Trial(key, group, fold, candidate) for fold, key in enumerate(keys)]


def count_trials(outline: Outline) -> int:
    """The whole study's trials, counting those that wait for a winner."""
    searching = sum(search.budget * search.folds for search in outline.searches)
    return searching + sum(arm.folds for arm in outline.arms)


class Results:
    """The present study at one moment. Records that it no longer includes are not shown."""

    def __init__(
        self,
        store: Store,
        outline: Outline,
        candidates: Mapping[str, Mapping[int, Candidate]],
        records: Mapping[str, Record],
    ) -> None:
        self.store = store
        self.outline = outline
        self.candidates = candidates  # search id -> number -> candidate
        self.records = records  # key -> record

    @classmethod
    @bulk_reading()
    def load(cls, store: Store) -> "Results":
        outline = store.read_outline()
        candidates = {search.id: store.read_candidates(search.id) for search in outline.searches}
        return cls(store, outline, candidates, store.read_records())

    def standings(self, search: Search) -> list[Standing]:
        """The candidates proposed so far, by number."""
        return [
            standing_of(search, candidate, self.records)
            for number, candidate in sorted(self.candidates[search.id].items())
            if number < search.budget
        ]

    @cached_property
    def planned(self) -> list[Trial]:
        """Every trial whose key is known yet, recorded or not: searches first, then arms."""
        trials = [
            trial
            for search in self.outline.searches
            for standing in self.standings(search)
            for trial in trials_of(search, standing.candidate)
        ]
        return trials + [trial for arm in self.outline.arms for trial in trials_of(arm)]

    @cached_property
    def recorded(self) -> list[tuple[Trial, Record]]:
        return [(t, self.records[t.key]) for t in self.planned if t.key in self.records]

    @cached_property
    def failures(self) -> list[tuple[Trial, Record]]:
        """Failed and diverged trials, earliest in the study first."""
        return [(t, r) for t, r in self.recorded if r.status in ("failed", "diverged")]

    @property
    def complete(self) -> bool:
        """Every trial is recorded, none failed, and every final one has its scores."""
        return len(self.recorded) == count_trials(self.outline) and not any(
            record.status == "failed" or trial.stage == "final" for trial, record in self.failures
        )

    @property
    def searches_complete(self) -> bool:
        """Every search has used its budget, with no failed trial, and has a winner."""
        for search in self.outline.searches:
            statuses = [standing.status for standing in self.standings(search)]
            is_spent = len(statuses) == search.budget and not {None, "failed"} & set(statuses)
            if not is_spent or "complete" not in statuses:
                return False
        return True

    @property
    def finals(self) -> list[Arm]:
        return [arm for arm in self.outline.arms if arm.stage == "final"]

    def scores(self, arm: Arm, metric: str) -> dict[int, float]:
        """Fold -> score of a complete trial: on test rows for a final arm, else on validation."""
        scores = {}
        for fold, key in enumerate(arm.keys):
            record = self.records.get(key)
            if record and record.status == "complete":
                values = record.test if arm.stage == "final" else record.validation
                if metric in values:
                    scores[fold] = values[metric]
        return scores

    def statistics(self, arm: Arm) -> dict[str, float]:
        """`n`, and each metric's `.mean` and `.std` (the sample deviation) where it has one."""
        values: dict[str, float] = {
            "n": sum(k in self.records and self.records[k].status == "complete" for k in arm.keys)
        }
        for metric in METRICS:
            scores = list(self.scores(arm, metric).values())
            if scores:
                values[f"{metric}.mean"] = statistics.fmean(scores)
            if len(scores) > 1:
                values[f"{metric}.std"] = statistics.stdev(scores)
        return values

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """summary.csv. `n` below `folds` marks a mean over fewer folds than were asked for."""
        import pandas as pd

        rows = [
            {**_place(arm, arm.condition), "folds": arm.folds, **self.statistics(arm)}
            for arm in self.finals
        ]
        scores = [f"{metric}.{part}" for metric in METRICS for part in ("mean", "std")]
        return pd.DataFrame(rows, columns=[*_GROUP_COLUMNS, "n", "folds", *scores])

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """results.csv: a row for each recorded trial."""
        import pandas as pd

        rows = [
            {
                "key": trial.key,
                "stage": trial.stage,
                "candidate": trial.candidate.number if trial.candidate else None,
                **_place(trial.group, trial.condition),
                "fold": trial.fold,
                **{name: getattr(record, name) for name in _RECORD_COLUMNS},
                **{f"param.{name}": value for name, value in trial.params.items()},
                **{f"val.{name}": value for name, value in record.validation.items()},
                **{f"test.{name}": value for name, value in record.test.items()},
            }
            for trial, record in self.recorded
        ]
        params = sorted({f"param.{name}" for trial, _ in self.recorded for name in trial.params})
        scores = [f"{part}.{metric}" for part in ("val", "test") for metric in METRICS]
        frame = pd.DataFrame(rows, columns=[*_TRIAL_COLUMNS, *params, *scores])
        return frame.astype({"candidate": "Int64"})


def _place(group: Search | Arm, condition: Condition) -> dict[str, Any]:
    names = {"dataset": group.dataset, "method": group.method, "variant": group.variant}
    return names | vars(condition)
