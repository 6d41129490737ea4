"""The optimism of a search that folds share, and the cost of looking for other studies' trials."""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import lmvcat
from benchmarks.growth import fill_store
from benchmarks.harness import Row, report
from orchestrator.engine.reuse import Reuse
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.store import PREDICTIONS_FILE, Store
from orchestrator.study.loading import load_study

STUDIES, ROWS, FRESH_ROWS, FOLDS, CANDIDATES = 200, 400, 1000, 5, 20
FEATURES, LABELS = 40, 5


def gaps_of_one_study(rng: np.random.Generator) -> tuple[float, float]:
    """Test AP minus AP on fresh rows, for the winner of fold 0 and for each fold's own winner.

    A candidate is least squares on its own half of the features. The mean gap of all candidates is
    subtracted: it is zero on average, and holds the luck of the test rows.
    """
    cause = rng.normal(size=(ROWS + FRESH_ROWS, LABELS))
    features = np.tile(cause, FEATURES // LABELS) + 2 * rng.normal(size=(len(cause), FEATURES))
    labels, fresh = cause > 0.5, np.arange(ROWS, len(cause))
    data = lmvcat.Dataset([features[:ROWS]], labels[:ROWS])
    halves = [features[:, rng.permutation(FEATURES)[: FEATURES // 2]] for _ in range(CANDIDATES)]
    scores = np.empty((3, FOLDS, CANDIDATES))
    for fold in range(FOLDS):
        train, *parts = lmvcat.make_fold(data, index=fold).layout.parts
        for number, half in enumerate(halves):
            predicted = half @ np.linalg.lstsq(half[train], labels[train])[0]
            scores[:, fold, number] = [
                lmvcat.evaluate(predicted[rows], labels[rows], metrics=["ap"])["ap"]
                for rows in (*parts, fresh)
            ]
    validation, gaps = scores[0], scores[1] - scores[2]
    gaps -= gaps.mean(axis=1, keepdims=True)
    winners = validation.argmax(axis=1)
    return gaps[:, winners[0]].mean(), gaps[range(FOLDS), winners].mean()


def optimism() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    gaps = 100 * np.array([gaps_of_one_study(rng) for _ in range(STUDIES)])
    for title, own in zip(("a shared search", "per_fold"), gaps.T, strict=True):
        error = own.std(ddof=1) / np.sqrt(STUDIES)
        detail = f"standard error {error:.2f}, over {STUDIES} studies"
        yield Row(f"Optimism of {title}, in points of AP", own.mean(), "", detail=detail)


def looking() -> Iterator[Row]:
    """One of the 100 studies is real. The others' trials are empty folders, with other keys."""
    with tempfile.TemporaryDirectory() as root:
        folder = fill_store(Path(root, "studies"), 1_000)
        out = folder / "runs"
        donor = Store(out, "study")
        for key, record in donor.read_records().items():
            (donor.trial_folder(key) / PREDICTIONS_FILE).touch()
            record.files[PREDICTIONS_FILE] = 0
            (donor.trial_folder(key) / "record.json").write_text(record.model_dump_json())
        donor.folder.rename(out / "earlier")
        for study in range(99):
            for trial in range(1_000):
                (out / f"other-{study}" / "trials" / f"{study:010}{trial:010}").mkdir(parents=True)
        keys = Keys(study := load_study(folder / "study.yaml", {}))
        for source in keys.sources.values():
            source.read()
        planner = Planner(plan := expand(study, keys), keys, {s.id: {} for s in plan.searches}, {})
        start, cpu = time.perf_counter(), time.process_time()
        found = Reuse(keys, donor).added_to(planner, copy=False).records
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    if len(found) != 1_000:
        raise RuntimeError(f"Only {len(found)} of the 1,000 trials were found.")
    title = "Finding 1,000 trials in 100 studies of 1,000"
    yield Row(title, seconds, " s", at_most=1, detail=f"with planning again; {cpu:.2f} s of CPU")


if __name__ == "__main__":
    sys.exit(not report(row for part in (looking, optimism) for row in part()))
