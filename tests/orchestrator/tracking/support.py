"""Small stored studies, and ways to read back what MLflow holds."""

import io
import shutil
import tempfile
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
from mlflow import MlflowClient

import lmvcat
from lmvcat.data.folds import Condition
from orchestrator.records.formats import Candidate, Dimension, MethodEntry, Plan, Record, Search
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from orchestrator.tracking.database import SYNC_STAMP_FILE, prepare_database
from orchestrator.tracking.mirror import Mirror
from orchestrator.tracking.quiet import quieten_mlflow
from orchestrator.tracking.tracker import sync
from orchestrator.tracking.uris import default_uri
from tests.orchestrator.records.releases import flat_configuration

CONDITION = Condition(0.5, 0.3, 0.7)
ODD_NAMES = ("V+A (w/o mask) 50% <b>_é", "=1+1", 'it\'s "x" OR 1=1')


@cache
def _template():
    """An empty database, made once because its migrations take seconds."""
    quieten_mlflow()
    folder = tempfile.TemporaryDirectory()
    prepare_database(Path(folder.name) / "mlflow.db", print)
    return folder


def copy_empty_database(out):
    out.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(_template().name) / "mlflow.db", out)


def curves(epochs, offset=0.0):
    steps = range(1, epochs + 1)
    return {"ap": [(e, offset + e / 100) for e in steps], "loss": [(e, 1 / e) for e in steps]}


def model_files(model, test):
    """What a final trial that keeps its model leaves in its folder."""
    predictions = io.BytesIO()
    np.savez(predictions, scores=model.predict_scores(test), rows=np.arange(len(test)))
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        files = {f"model/{file.name}": file.read_bytes() for file in Path(folder).iterdir()}
    return files | {"predictions.npz": predictions.getvalue()}


class StoredStudy:
    """A study's folder, written as a driver writes it."""

    def __init__(self, out, name="study", **plan):
        self.store = Store(out, name)
        self.uri = default_uri(out)
        self.warnings = []
        self.plan(**plan)

    def plan(self, variants=("full",), folds=2, candidates=0, alpha=1.0, shared=False):
        """With `shared`, every variant has the same parameters and so the same keys."""
        place = {"dataset": "toy", "method": "prior", "condition": CONDITION}
        search = Search(
            **place,
            id="s",
            variant="full",
            params={},
            space={"alpha": Dimension(low=0.1, high=10), "beta": Dimension(low=0, high=1)},
            ratios=[],
            budget=candidates,
            folds=1,
            metric="ap",
            sampler="tpe",
            pruner="median",
        )
        for number in range(candidates):
            point = {"alpha": number + 0.5, "beta": 1 / (number + 2)}
            self.store.write_candidate(
                Candidate(
                    search="s",
                    number=number,
                    point=point,
                    params=point,
                    condition=CONDITION,
                    keys=[f"c{number}"],
                )
            )
        depths = [0] * len(variants) if shared else range(len(variants))
        configs = [
            flat_configuration(
                **place,
                stage="final",
                variant=variant,
                folds=folds,
                n_train=70,
                n_test=15,
                base={},
                overrides={},
                search=None,
                params={"alpha": alpha, "depth": depth},
                keys=[f"a{alpha:g}d{depth}f{fold}" for fold in range(folds)],
            )
            for variant, depth in zip(variants, depths, strict=True)
        ]
        self.store.write_plan(
            Plan(
                name=self.store.name,
                study={},
                metric="ap",
                seed=0,
                datasets=[],
                methods=[MethodEntry.untrained(place["method"], place["method"], 1)],
                searches=[search] if candidates else [],
                configs=configs,
            )
        )

    @property
    def results(self):
        return Results.load(self.store)

    def record(self, trial, status="complete", history=None, files=None):
        number = trial.candidate.number if trial.candidate else trial.params["depth"]
        scores = {"ap": 0.5 + trial.fold / 10 - number / 100, "auc": 0.8}
        record = Record(
            key=trial.key,
            stage=trial.stage,
            status=status,
            method="prior",
            params=trial.params,
            condition=trial.condition,
            fold=trial.fold,
            seed=trial.fold,
            point=trial.candidate.point if trial.candidate else {},
            validation={"complete": scores, "pruned": {"ap": 0.99}}.get(status, {}),
            test=scores if status == "complete" and trial.stage == "final" else {},
            error="it broke" if status in ("failed", "diverged") else None,
            epochs=3,
            started=datetime.now(UTC),
            seconds=1.5,
            host="node-1",
            device="cpu",
            peak_memory_mb=321.0,
            versions={"lmvcat": lmvcat.__version__},
        )
        self.store.write_record(record, curves(3) if history is None else history, files or {})

    def finish(self):
        for trial in self.results.planned:
            if not self.store.trial_folder(trial.key).exists():
                self.record(trial)
        return self

    def sync(self):
        """Where a sync stamp says that nothing has changed, MLflow itself must agree."""
        changed = sync(self.results, self.uri, self.warnings.append)
        if not changed:
            (self.store.folder / SYNC_STAMP_FILE).unlink(missing_ok=True)
            assert sync(self.results, self.uri, self.warnings.append) == 0
        return changed

    def mirror(self):
        mirror = Mirror(self.uri, self.store, self.warnings.append)
        mirror.update(self.results)
        return mirror

    def write_report(self, **files):
        folder = self.store.folder / "report"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, text in files.items():
            (folder / f"{name}.html").write_text(text)
        return folder

    @property
    def client(self):
        return MlflowClient(self.uri)

    def runs(self, filter_string=""):
        """But for the one that tells the progress."""
        runs = runs_of(self.uri, self.store.name, filter_string)
        return [run for run in runs if run.data.tags.get("kind") != "progress"]

    def progress(self):
        (run,) = runs_of(self.uri, self.store.name, "tags.kind = 'progress'")
        return run

    def trial_runs(self):
        return self.runs("tags.kind = 'trial'")

    def run_of(self, key):
        """The trial's only run, or None."""
        runs = self.runs(f"tags.trial_key = '{key}'")
        assert len(runs) <= 1
        return runs[0] if runs else None

    def models(self):
        experiment = self.client.get_experiment_by_name(self.store.name)
        return self.client.search_logged_models([experiment.experiment_id])

    def artifacts(self, run, folder=None):
        return sorted(file.path for file in self.client.list_artifacts(run.info.run_id, folder))

    def contents(self):
        """All that a reader sees, without ids and times."""
        runs = self.runs()
        names = {run.info.run_id: run.info.run_name for run in runs}
        return sorted(
            (
                run.info.run_name,
                run.info.status,
                names.get(run.data.tags.get("mlflow.parentRunId"), ""),
                sorted(run.data.params.items()),
                sorted(run.data.metrics.items()),
                self.history(run, "curve.ap"),
                self.artifacts(run),
            )
            for run in runs
        )

    def history(self, run, key):
        return sorted(
            (m.step, m.value) for m in self.client.get_metric_history(run.info.run_id, key)
        )


def study_in(out, name="study", **plan):
    """A study beside an empty database."""
    if not (out / "mlflow.db").exists():
        copy_empty_database(out)
    return StoredStudy(out, name, **plan)


def runs_of(uri, name, filter_string=""):
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id], filter_string) if experiment else []


def wait_for(condition, seconds=180):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)
    return value
