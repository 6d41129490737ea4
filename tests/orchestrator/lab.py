"""A user's folder, with a study, its data and a method, and real drivers to run in it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil

from lmvcat.data.npz import save_dataset
from lmvcat.yaml_text import to_yaml
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from tests.support import BIN, learnable_data

PATIENCE = 600  # seconds; only there so that a hang ends


class Lab:
    def __init__(self, folder, /, **study):
        self.folder = folder
        self.out = folder / "runs"
        self.store = Store(self.out, "study")
        self.file = folder / "study.yaml"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("toy_method.py"), folder)
        save_dataset(learnable_data(rows=200), folder / "data.npz")
        self.study = {"dataset": "data.npz", "method": "toy_method:Toy", "folds": 2}
        self.study["resources"] = {"max_concurrent": 1}
        self.edit(**study)
        self.drivers = []
        self.variables = {}

    def edit(self, **keys):
        self.study |= keys
        self.file.write_text(to_yaml(self.study))

    def copy_to(self, folder):
        """The same study and records, with an MLflow database of its own to fill."""
        other = Lab(folder, **self.study)
        shutil.copytree(self.store.folder, other.store.folder)
        return other

    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
        return inherited | {"TOY_DIR": str(self.folder), "RAY_ADDRESS": "local"} | self.variables

    def start(self, *arguments, prefix=()):
        log = self.folder / f"driver-{len(self.drivers)}.log"
        with log.open("w") as file:
            driver = subprocess.Popen(
                [*prefix, BIN / "lmvcat-sweep", *arguments],
                cwd=self.folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        driver.log = log
        self.drivers.append(driver)
        return driver

    def finish(self, driver, expect):
        try:
            driver.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.close()
        output = driver.log.read_text()
        assert driver.returncode == expect, output
        assert "Traceback" not in output, output
        return output

    def command(self, *arguments, expect=0):
        return self.finish(self.start(*arguments), expect)

    def run(self, *arguments, expect=0):
        return self.command("study.yaml", *arguments, expect=expect)

    def wait_until(self, condition, driver):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert driver.poll() is None, driver.log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def processes(self):
        """Whatever is still alive of all that this lab's drivers started."""
        sessions, found = {driver.pid for driver in self.drivers}, []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                if process.status() != psutil.STATUS_ZOMBIE and os.getsid(process.pid) in sessions:
                    found.append(process)
        return found

    def lingering(self):
        """The same, after time for those that were just killed to go."""
        deadline = time.monotonic() + 5
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.1)
        return [process.cmdline() for process in self.processes()]

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)

    def starts(self):
        """Every training that began, in order."""
        log = self.folder / "starts"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def record_files(self):
        paths = self.store.folder.glob("trials/[!.]*/record.json")
        return {path.parent.name: path.read_bytes() for path in paths}

    def results(self):
        return Results.load(self.store)

    def table(self, name):
        return pd.read_csv(self.store.folder / "report" / f"{name}.csv", dtype={"key": str})

    def summary_text(self):
        return (self.store.folder / "report" / "summary.csv").read_text()

    def mlflow(self):
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.out / 'mlflow.db'}")
        return client, client.search_runs([client.get_experiment_by_name("study").experiment_id])

    def assert_mlflow_mirrors_the_store(self):
        client, runs = self.mlflow()
        assert [run.info.run_name for run in runs if run.info.status == "RUNNING"] == []
        current = [run for run in runs if "superseded" not in run.data.tags]
        trials = [run for run in current if "trial_key" in run.data.tags]
        keys = Counter(run.data.tags["trial_key"] for run in trials)
        assert keys == Counter(self.table("results")["key"])
        for run in trials:
            history = client.get_metric_history(run.info.run_id, "curve.ap")
            curve = self.store.read_curves(run.data.tags["trial_key"]).get("ap", [])
            assert sorted((point.step, point.value) for point in history) == curve
