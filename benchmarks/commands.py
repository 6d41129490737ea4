"""Our own share of a command's trial: all of its time but that of the command itself.

python -m benchmarks.commands [DATA]     # by default, random data in Corel5k's shape
"""

import shlex
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import numpy as np

import lmvcat
import orchestrator
from benchmarks.harness import Row, report
from benchmarks.orchestration import random_data

ABLATIONS = 5


def rows(source: str | None) -> Iterator[Row]:
    dims = [100, 1000, 512, 4096, 4096, 4096]
    data = lmvcat.load_dataset(source) if source else random_data(4999, dims, 260)
    with tempfile.TemporaryDirectory() as folder:
        scores = np.random.default_rng(0).random((len(data), data.n_labels))
        np.save(f"{folder}/scores.npy", scores)
        copying = shlex.join(["sh", "-c", 'cp "$0" "$1"', f"{folder}/scores.npy"])
        study = {
            "dataset": data,
            "conditions": {"view_missing": 0.5, "label_missing": 0.5},
            "folds": 2,
            "command": copying + " {out} {data} {folds} {x}",
            "params": {"x": 0},
            "ablations": [{f"x{x}": {"params": {"x": x}}} for x in range(1, ABLATIONS + 1)],
        }
        results = orchestrator.run(study, out=f"{folder}/runs", in_process=True)
        records = sorted(results.records.values(), key=lambda record: record.started)
    # From start to start, so that drawing the fold and writing the record count too.
    by_fold = defaultdict(list)
    for record, following in pairwise(records):
        seconds = (following.started - record.started).total_seconds()
        by_fold[record.fold].append(seconds - record.training_seconds)
    yield Row("Our share of a fold's first trial", max(one[0] for one in by_fold.values()), " s")
    later = [seconds for one in by_fold.values() for seconds in one[1:]]
    detail = f"the most of {len(later)}; their median is {median(later):.2f} s"
    yield Row("Our share of a later trial", max(later), " s", at_most=2, detail=detail)


if __name__ == "__main__":
    sys.exit(not report(rows(sys.argv[1] if sys.argv[1:] else None)))
