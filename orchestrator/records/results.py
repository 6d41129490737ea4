"""A study's trials and their records, joined: what the terminal, MLflow and the report show."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from lmvcat.data.condition import OPTIONAL_RATIOS, USUAL_RATIOS, Condition
from orchestrator.records.candidates import (
    CandidateResult,
    finalists,
    ignored_parameters,
    repeat_keys,
    result_of,
)
from orchestrator.records.choosing import AnyCondition, named_config
from orchestrator.records.formats import (
    FULL,
    REPEATS,
    Candidate,
    Configuration,
    Params,
    Plan,
    Record,
    Search,
    Stage,
)
from orchestrator.records.further import FurtherScores, MetricFunction
from orchestrator.records.origins import Trained
from orchestrator.records.pooled import Pooled, complete_folds
from orchestrator.records.predictions import scores_frame
from orchestrator.records.store import Store, collector_paused

if TYPE_CHECKING:
    import pandas as pd

_RECORD_COLUMNS = ["status", "epochs", "started", "seconds", "host"]


@dataclass(frozen=True)
class Trial:
    """One training run in its place in the study. Equal parameters give equal keys."""

    key: str
    group: Search | Configuration
    fold: int
    candidate: Candidate | None = None  # of a search trial
    repeat: int = 0  # above 0 where `confirm` or `folds.repeats` trains with another seed
    inputs: tuple[str, ...] = ()  # the keys of the trials whose predictions an ensemble blends

    @property
    def proposal(self) -> Candidate | None:
        """Return the trial's candidate. A repeat has none, since no sampler or pruner sees it."""
        return None if self.repeat else self.candidate

    @property
    def trains(self) -> bool:
        """If not, the driver derives its record from scores that exist already."""
        return isinstance(self.group, Search) or isinstance(self.group.origin, Trained)

    @property
    def stage(self) -> Stage:
        return self.group.stage if isinstance(self.group, Configuration) else "search"

    @property
    def params(self) -> Params:
        if isinstance(self.group, Configuration):
            return self.group.fold_plans[self.fold].params
        return (self.candidate or self.group).params

    @property
    def condition(self) -> Condition:
        return (self.candidate or self.group).condition

    def keeps_model(self, plan: Plan) -> bool:
        keep, is_first = plan.study.keep_models, (self.group.variant, self.fold) == (FULL, 0)
        is_wanted = not self.repeat and (keep == "all" or (keep == "first" and is_first))
        has_none = any(m.label == self.group.method and not m.has_models for m in plan.methods)
        return self.stage == "final" and self.trains and is_wanted and not has_none

    def __str__(self) -> str:
        group = self.group
        what = f"candidate {self.candidate.number}" if self.candidate else group.variant
        what += f" repeat {self.repeat}" if self.repeat else ""
        return f"{group.dataset} {self.condition}, {group.method} {what}, fold {self.fold}"


def trials_of(group: Search | Configuration, candidate: Candidate | None = None) -> list[Trial]:
    """List a configuration's trials, or those of one candidate of a search."""
    if isinstance(group, Configuration):
        return [
            Trial(key, group, fold, repeat=repeat)
            for repeat, keys in enumerate(group.keys_by_seed)
            for fold, key in enumerate(keys)
        ]
    keys = enumerate(candidate.keys if candidate else [], group.fold_numbers.start)
    return [Trial(key, group, fold, candidate) for fold, key in keys]


def repeats_of(search: Search, results: list[CandidateResult]) -> list[Trial]:
    """Return the trials that confirm a search's finalists."""
    return [
        Trial(key, search, fold, result.candidate, repeat)
        for result in finalists(search, results)
        for repeat in range(1, REPEATS + 1)
        for fold, key in zip(
            search.fold_numbers, repeat_keys(result.candidate, repeat), strict=True
        )
    ]


def count_trials(plan: Plan) -> int:
    """Return the whole study's trials, counting those that wait for a winner."""
    searching = sum(search.trial_count for search in plan.searches)
    return searching + sum(config.trial_count for config in plan.configs)


class Results:
    """The present study at one moment. Records that it no longer includes are not shown."""

    def __init__(
        self,
        store: Store,
        plan: Plan,
        candidates: Mapping[str, Mapping[int, Candidate]],
        records: Mapping[str, Record],
    ) -> None:
        self.store = store
        self.plan = plan
        self.candidates = candidates  # search id -> number -> candidate
        self.records = records  # key -> record
        self.pooled = Pooled(store, plan, records)
        self.own_metrics: Mapping[str, MetricFunction] = {}  # known only to the run that made it

    @classmethod
    @collector_paused()
    def load(cls, store: Store) -> "Results":
        plan = store.read_plan()
        candidates = {search.id: store.read_candidates(search.id) for search in plan.searches}
        return cls(store, plan, candidates, store.read_records()).with_further_scores()

    def with_further_scores(self, functions: Mapping[str, MetricFunction] = {}) -> "Results":
        """Add the plan's further metrics to the records, in memory."""
        further = FurtherScores(self.store, self.plan, functions)
        for config in self.plan.configs if self.plan.further_metrics else ():
            for key in filter(self.records.__contains__, chain(*config.keys_by_seed)):
                further.add_to(self.records[key], config.dataset)
        return self

    def candidate_results(self, search: Search) -> list[CandidateResult]:
        """Return the candidates proposed so far, by number."""
        return [
            result_of(search, candidate, self.records)
            for number, candidate in sorted(self.candidates[search.id].items())
            if number < search.budget
        ]

    @cached_property
    def planned(self) -> list[Trial]:
        """Every trial whose key is known yet, recorded or not: searches first, then configs."""
        trials = []
        for search in self.plan.searches:
            results = self.candidate_results(search)
            trials += [trial for result in results for trial in trials_of(search, result.candidate)]
            trials += repeats_of(search, results)
        return trials + [trial for config in self.plan.configs for trial in trials_of(config)]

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
        return len(self.recorded) == count_trials(self.plan) and not any(
            record.status == "failed" or trial.stage == "final" for trial, record in self.failures
        )

    @property
    def searches_complete(self) -> bool:
        """Every search has used its budget, with no failed trial, and has a winner."""
        for search in self.plan.searches:
            results = self.candidate_results(search)
            again = [self.records.get(trial.key) for trial in repeats_of(search, results)]
            statuses = {r.status if r else None for r in again} | {r.status for r in results}
            is_spent = len(results) == search.budget and not {None, "failed"} & statuses
            if not is_spent or "complete" not in statuses or ignored_parameters(search, results):
                return False
        return True

    @property
    def finals(self) -> list[Configuration]:
        return self.plan.finals

    def predictions(
        self,
        method: str | None = None,
        variant: str = FULL,
        fold: int = 0,
        dataset: str | None = None,
        condition: AnyCondition = None,
    ) -> "pd.DataFrame":
        """Return one fold's test scores by label. Rows have their ids, or numbers from 1."""
        config = named_config(self.plan, dataset, method, variant, condition)
        return scores_frame(self.store, self.plan, config, fold)

    def scores(self, config: Configuration, metric: str) -> dict[int, float]:
        """Return each fold's mean over its seeds: its test score if final, else validation."""
        if self.pooled.applies(config, metric):
            return self.pooled.scores(config, metric)
        by_seed = self.scores_by_seed(config, metric)
        return {fold: statistics.fmean(scores) for fold, scores in by_seed.items()}

    def scores_by_seed(self, config: Configuration, metric: str) -> dict[int, list[float]]:
        """Return the scores by seed of each fold whose seeds are all complete."""
        found = {}
        for fold, records in complete_folds(config, self.records).items():
            parts = [r.test if config.stage == "final" else r.validation for r in records]
            if all(metric in part for part in parts):
                found[fold] = [part[metric] for part in parts]
        return found

    def statistics(self, config: Configuration) -> dict[str, float]:
        """Return `n`, and each metric's `.mean` and `.std` (with n - 1) where it has them."""
        values: dict[str, float] = {"n": len(complete_folds(config, self.records))}
        for metric in self.plan.metric_names:
            scores = list(self.scores(config, metric).values())
            if scores:
                values[f"{metric}.mean"] = statistics.fmean(scores)
            if len(scores) > 1 and not self.pooled.applies(config, metric):
                values[f"{metric}.std"] = statistics.stdev(scores)
        return values

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """summary.csv. `n` below `folds` marks a mean over fewer folds than were asked for."""
        import pandas as pd

        rows = [
            {
                **self._place(config, config.condition),
                "folds": config.folds,
                **self.statistics(config),
            }
            for config in self.finals
        ]
        scores = [
            f"{metric}.{part}" for metric in self.plan.metric_names for part in ("mean", "std")
        ]
        return pd.DataFrame(rows, columns=[*self._place_columns, "n", "folds", *scores])

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """results.csv: a row for each recorded trial."""
        import pandas as pd

        rows = [
            {
                "key": trial.key,
                "stage": trial.stage,
                "candidate": trial.candidate.number if trial.candidate else None,
                **self._place(trial.group, trial.condition),
                "fold": trial.fold,
                "repeat": trial.repeat if trial.candidate else 0,
                "fold_repeat": 0 if trial.candidate else trial.repeat,
                **{name: getattr(record, name) for name in _RECORD_COLUMNS},
                **{f"param.{name}": value for name, value in trial.params.items()},
                **{f"val.{name}": value for name, value in record.validation.items()},
                **{f"test.{name}": value for name, value in record.test.items()},
            }
            for trial, record in self.recorded
        ]
        params = sorted({f"param.{name}" for trial, _ in self.recorded for name in trial.params})
        scores = [
            f"{part}.{metric}" for part in ("val", "test") for metric in self.plan.metric_names
        ]
        columns = ["key", "stage", "candidate", *self._place_columns, "fold", *_RECORD_COLUMNS]
        columns += ["repeat"] if any(search.confirm for search in self.plan.searches) else []
        columns += ["fold_repeat"] if any(config.seeds > 1 for config in self.finals) else []
        frame = pd.DataFrame(rows, columns=[*columns, *params, *scores])
        return frame.astype({"candidate": "Int64"})

    @cached_property
    def _place_columns(self) -> list[str]:
        groups: list[Search | Configuration] = [*self.plan.searches, *self.plan.configs]
        used = {name for group in groups for name in group.condition.ratios()}
        optional = [name for name in OPTIONAL_RATIOS if name in used]
        return ["dataset", "method", "variant", *USUAL_RATIOS, *optional]

    @staticmethod
    def _place(group: Search | Configuration, condition: Condition) -> dict[str, Any]:
        names = {"dataset": group.dataset, "method": group.method, "variant": group.variant}
        ratios = {name: condition.value(name) for name in vars(condition)}
        if condition.train_ratio is None:
            ratios["train_ratio"] = math.nan
        if isinstance(group, Search) or group.stage != "final":
            ratios["test_view_missing"] = math.nan
        return names | ratios
