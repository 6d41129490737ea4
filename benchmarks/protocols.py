"""The optimism of searches, the level of the report's test, and finding other studies' trials."""

import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import lmvcat
from benchmarks.growth import fill_store
from benchmarks.harness import Row, report
from lmvcat.data.folds import Condition, draw_rows
from lmvcat.data.splits import Parts, Split
from lmvcat.settings import validate
from orchestrator.engine.reuse import Reuse
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.records.store import PREDICTIONS_FILE, Store
from orchestrator.report.significance import LEVEL, corrected
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.loading import load_study
from orchestrator.study.schema import StudyFile

ROWS, FOLDS, CANDIDATES = 100, 5, 20
SPLITS, DRAWS = 400, 500  # each seed's splits serve this many studies
PROTOCOLS: dict[str, dict[str, Any]] = {
    "the default": {},
    "folds.split=random": {"folds": {"split": "random"}},
    "the same, with per_fold=false": {"folds": {"split": "random"}, "search": {"per_fold": False}},
}
DATA = lmvcat.Dataset([np.ones((ROWS, 1))], np.arange(ROWS)[:, None] % 2)


def folds_of(split: Split, seed: int, count: int = FOLDS) -> list[Parts]:
    return [draw_rows(DATA, Condition(), fold, seed, split, count) for fold in range(count)]


def aucs(markers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Score each marker on these rows, of which the odd ones are positive."""
    positive, negative = (markers[:, rows[rows % 2 == side]] for side in (1, 0))
    if not (positive.size and negative.size):
        return np.full(len(markers), 0.5)
    return (positive[:, :, None] > negative[:, None]).mean(axis=(1, 2))


def optimism(splits: int = SPLITS, draws: int = DRAWS) -> Iterator[Row]:
    """Search among markers of pure noise, so that every true AUC is 0.5."""
    studies, starts = splits * draws, CANDIDATES * np.arange(draws)
    for title, keys in PROTOCOLS.items():
        file = validate(StudyFile, {"dataset": "noise", "search": {}} | keys)
        spec, rng = file.folds_of(DatasetSpec(path="noise")), np.random.default_rng(0)
        is_per_fold = spec.is_searched_per_fold(file.search.per_fold if file.search else None)
        means = np.zeros((splits, draws))
        for seed in range(splits):
            markers = rng.normal(size=(draws * CANDIDATES, ROWS))
            for fold, (_, validation, test) in enumerate(folds_of(spec.split, seed)):
                if is_per_fold or fold == 0:
                    winners = starts + aucs(markers, validation).reshape(draws, -1).argmax(axis=1)
                means[seed] += aucs(markers[winners], test) / FOLDS
        mean, error = np.mean(means), np.std(means, ddof=1) / np.sqrt(studies)
        bounds = {} if "search" in keys else {"at_least": -2, "at_most": 2}
        detail = f"AUC {mean:.4f} ({error:.4f}), over {studies:,} studies"
        measure = f"Optimism under {title}"
        yield Row(measure, (mean - 0.5) / error, " s.e.", **bounds, detail=detail)


def false_detections(studies: int = 4000) -> Iterator[Row]:
    """Compare two equal methods, each of which picks an epoch on the shared validation rows.

    An epoch's score on a row is its true quality plus that row's luck. The qualities spread by 1.5
    standard errors of a validation score, where a pick's luck counts most. `jitter`, in the same
    unit, is what a fold's own training adds to that score.
    """
    rng = np.random.default_rng(0)
    for count, jitter in product((5, 10), (0, 0.5)):
        found = np.zeros(2)
        for seed in range(studies):
            folds = folds_of("holdout", seed, count)
            n_train, n_validation, n_test = map(len, folds[0])
            error = 1 / np.sqrt(n_validation)
            scores = 1.5 * error * rng.normal(size=(CANDIDATES, 1))
            scores = scores + rng.normal(size=(2, CANDIDATES, ROWS))
            differences = []
            for _, validation, test in folds:
                validated = scores[..., validation].mean(axis=2)
                picks = (validated + jitter * error * rng.normal(size=validated.shape)).argmax(1)
                differences.append(np.subtract(*scores[[0, 1], picks][:, test].mean(axis=1)))
            for place, shared in enumerate((n_test / n_validation, 0)):
                test_result = corrected(differences, n_test / n_train, shared).test()
                found[place] += bool(test_result and test_result.p < LEVEL)
        rate, unwidened = 100 * found / studies
        detail = f"{unwidened:.1f}% without the term for shared rows"
        measure = f"False detections, {count} folds, jitter {jitter}"
        yield Row(measure, rate, "%", at_most=5.5, detail=detail)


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
    sys.exit(not report(row for part in (looking, optimism, false_detections) for row in part()))
