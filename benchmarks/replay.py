"""Running a search on recorded curves: the product's own, and plain Optuna's beside it."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import optuna

from benchmarks.curve_tables import Ratios, Run, Table
from benchmarks.orchestration import random_data, write_study
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.preparing import prepare
from orchestrator.records.formats import Record
from orchestrator.study.loading import load_study
from orchestrator.terminal.display import Display


@dataclass(frozen=True)
class Tried:
    """One candidate. One that was pruned or diverged has no scores."""

    epochs: int
    validation: float | None = None
    test: float | None = None


Histories = dict[Ratios, list[Tried]]  # by condition, in the order of the candidates' numbers


class _Silent:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments: None


@contextmanager
def coordinator_of(**keys: object) -> Iterator[Coordinator]:
    """For a study's searches. Nothing trains, so any small data set will do."""
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        write_study(folder, random_data(60, [2, 2, 2], 3), folds=1, **keys)
        study = load_study(Path(folder, "study.yaml"), {})
        quiet = Display()
        with mock.patch.object(quiet, "warn"):
            start = prepare(study, Path(folder, "runs"), quiet, write=True, search_only=True)
        yield Coordinator(start.planner, start.keys, start.store, start.numbering, _Silent())


def simulate(
    coordinator: Coordinator, run_of: Callable[[Record], Run], slots: int, until: float = math.inf
) -> None:
    """Each busy slot reports one epoch a tick, and a proposal takes none.

    It stops early once `until` trials are recorded.
    """
    running: list[Iterator[Outcome]] = []
    while not coordinator.finished and len(coordinator.planner.records) < until:
        while len(running) < slots and (methods := coordinator.methods_with_work()):
            if job := coordinator.take(methods):
                running.append(reports(job, run_of(job.record)))
            else:
                time.sleep(0.005)
        running = [reports for reports in running if not coordinator.advance(next(reports))]


def reports(job: Job, run: Run) -> Iterator[Outcome]:
    curve, score = list(enumerate(run["curve"], 1)), run["validation"]
    for epoch in range(1, len(curve)):
        yield Outcome(job.record.model_copy(update={"epochs": epoch}), {"ap": curve[:epoch]})
    end = {"status": "complete", "validation": {"ap": score}} if score else {"status": "diverged"}
    record = job.record.model_copy(update={"epochs": len(curve), **end})
    yield Outcome(record, {"ap": curve}, finished=True)


def ours(
    table: Table, conditions: Sequence[Ratios], seed: int, slots: int = 1, **search: object
) -> Histories:
    def ratios(record: Record) -> Ratios:
        return record.condition.view_missing, record.condition.label_missing

    with coordinator_of(
        method=table.method,
        params=table.params,
        conditions=[{"view_missing": v, "label_missing": k} for v, k in conditions],
        seed=seed,
        search={"space": table.space, **search},
    ) as coordinator:
        simulate(coordinator, lambda r: table.run_at(ratios(r), r.point), slots)
    histories: Histories = {condition: [] for condition in conditions}
    for _, record in coordinator.results().recorded:
        run = table.run_at(ratios(record), record.point)
        scores = (run["validation"], run["test"]) if record.status == "complete" else ()
        histories[ratios(record)].append(Tried(0 if record.copied_from else record.epochs, *scores))
    return histories


def plain(table: Table, condition: Ratios, seed: int, trials: int, guided: bool) -> list[Tried]:
    """Optuna's TPE and median pruner at their defaults, or random search with no pruning."""
    history: list[Tried] = []

    def objective(trial: optuna.Trial) -> float:
        point: dict[str, Any] = {
            name: trial.suggest_categorical(name, axis["choices"])
            if "choices" in axis
            else trial.suggest_float(name, **axis)
            for name, axis in table.space.items()
        }
        run = table.run_at(condition, point)
        for epoch, value in enumerate(run["curve"], 1):
            trial.report(value, epoch)
            if guided and epoch < len(run["curve"]) and trial.should_prune():
                history.append(Tried(epoch))
                raise optuna.TrialPruned
        history.append(Tried(len(run["curve"]), run["validation"], run["test"]))
        return run["validation"] or float("nan")

    sampler = optuna.samplers.TPESampler if guided else optuna.samplers.RandomSampler
    optuna.create_study(direction="maximize", sampler=sampler(seed=seed)).optimize(
        objective, trials
    )
    return history
