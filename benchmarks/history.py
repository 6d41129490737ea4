"""How long `lmvcat-sweep history` takes for a study with many versions, from start to end."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from benchmarks.harness import Row, median_seconds, report
from benchmarks.orchestration import random_data, write_study
from lmvcat.metrics import METRICS
from orchestrator.preparing import prepare
from orchestrator.records.formats import Record
from orchestrator.study.loading import load_study
from orchestrator.terminal.display import Display

VERSIONS, CANDIDATES, FOLDS = 50, 50, 50
SOURCE = Path(__file__).parents[1].joinpath("lmvcat/methods/shallow/kernel_ridge.py").read_text()


def add_version(folder: Path, number: int, rng: random.Random) -> None:
    """An edit of a real method's file, and made-up scores for all its trials."""
    (folder / "mine.py").write_text(f"{SOURCE}\nEDIT = {number}\n")
    study = load_study(folder / "study.yaml", {})
    start = prepare(
        study, folder / "runs", mock.MagicMock(Display), write=True, note=f"Idea {number}"
    )

    def propose(search, _):
        axes = search.space.items()
        return {k: a.choices[0] if a.choices else rng.uniform(a.low, a.high) for k, a in axes}

    while trial := start.planner.next_trial(["mine:KernelRidge"], propose):
        scores = {metric: rng.random() for metric in METRICS}
        record = Record(
            **{
                name: getattr(trial, name)
                for name in ("key", "stage", "params", "condition", "fold")
            },
            status="complete",
            method="mine:KernelRidge",
            seed=0,
            validation=scores,
            test=scores if trial.stage == "final" else {},
            started=datetime.now(UTC),
        )
        if trial.candidate:
            start.store.write_candidate(trial.candidate)
        start.planner.finish(start.store.write_record(record, {}, {}))
    start.numbering.write(has_result=True)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as root, mock.patch("os.fsync"):
        keys = {"method": "mine:KernelRidge", "search": {"trials": CANDIDATES}, "folds": FOLDS}
        write_study(root, random_data(100, [4, 4], 4), **keys)
        for number in range(VERSIONS):
            add_version(Path(root), number, random.Random(number))
        sweep = [Path(sys.executable).with_name("lmvcat-sweep"), "history", "study"]

        def run(*arguments: str) -> str:
            return subprocess.check_output([*sweep, *arguments], cwd=root, text=True)

        if f"v{VERSIONS}" not in run():
            raise RuntimeError("The last version is not listed.")
        tasks = {"the list": run, "two versions": lambda: run("v1", f"v{VERSIONS}")}
        for name, seconds in median_seconds(tasks, 3, time.perf_counter).items():
            title = f"history of {VERSIONS} versions of {CANDIDATES + FOLDS} trials: {name}"
            yield Row(title, seconds, " s", at_most=2)


if __name__ == "__main__":
    sys.exit(not report(rows()))
