"""What it costs to watch the files that a trial reads: `python -m benchmarks.watching`.

An audit hook cannot be removed, so the watched and the plain trial each have a process. They take
turns, and the least CPU time of each counts.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import torch

import lmvcat
from benchmarks.harness import Row, report
from examples.mean_net import MeanNet
from orchestrator.study.code.watching import Watcher

FILES, REPEATS = 20, 12


@cache
def _fold() -> lmvcat.Fold:
    torch.set_num_threads(1)
    return lmvcat.make_fold(lmvcat.load_dataset("digit_scenes"), 0.5, 0.5)


def _trial_seconds(folder: Path, is_watched: bool) -> float:
    fold, watcher, began = _fold(), Watcher(folder), time.process_time()
    with watcher.watching() if is_watched else nullcontext():
        for path in folder.iterdir():
            path.read_text()
        lmvcat.create(MeanNet, device="cpu").fit(fold.train, fold.validation)
    assert len(watcher.reads) > FILES or not is_watched
    return time.process_time() - began


def rows() -> Iterator[Row]:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, spawn) as plain,
        ProcessPoolExecutor(1, spawn) as watched,
    ):
        for number in range(FILES):
            Path(name, f"{number}.json").write_text("0" * 10_000)
        turns = [
            [
                process.submit(_trial_seconds, Path(name), process is watched).result()
                for process in (plain, watched)
            ]
            for _ in range(REPEATS)
        ]
    before, after = map(min, zip(*turns, strict=True))
    detail = f"{after:.3f} s against {before:.3f} s, with {FILES} files"
    yield Row("watching adds to a small trial", 100 * (after / before - 1), "%", None, 2, detail)


if __name__ == "__main__":
    sys.exit(0 if report(rows()) else 1)
