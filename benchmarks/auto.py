"""`auto` beside what a practitioner would write, and beside the study `best`, on the same folds.

`python -m benchmarks.auto [small] [corel5k] [growth]`. The first two read the real data sets from
the folder that `LMVCAT_REFERENCE` names.
"""

import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

import lmvcat
from benchmarks.harness import Row, report
from lmvcat.allocator import keep_freed_memory
from lmvcat.contract.ensemble import blended
from lmvcat.contract.greedy import ensemble_weights
from lmvcat.metrics import default_metric
from orchestrator.study.loading import load_study

FOLDS, SEED = 3, 2  # the design was chosen at seed 0
_COHORT = {"views": "genera.tsv,mtb.tsv"}
SETS = {
    "cohorts/infants": _COHORT | {"labels": "diet", "groups": "Subject"},
    "cohorts/crc": _COHORT | {"labels": "Study.Group"},
    "small/emotions.mat": {},
    "benchmarks/birds.npz": {},
    "benchmarks/plant.npz": {},
    "layouts/3sources_sparse_variables.mat": {},
    # These four played no part in the design.
    "cohorts/breast.npz": {},
    "cohorts/adenomas.npz": {},
    "small/yeast.mat": {},
    "benchmarks/gnegative.npz": {},
}
HELD_OUT = list(SETS)[-4:]
CONDITIONS = {"nothing hidden": (0.0, 0.0), "30% / 50% hidden": (0.3, 0.5)}
METRICS = {"macro_auc": ("macro AUC", 0.5), "ap": ("AP", 0), "one_minus_brier": ("1-Brier", 0)}

Scorer = Callable[[lmvcat.Fold, int], np.ndarray]


def single(name: str, fold: lmvcat.Fold, seed: int) -> np.ndarray:
    return lmvcat.create(name).fit(fold.train, seed=seed).predict_scores(fold.test)


def best(fold: lmvcat.Fold, seed: int) -> np.ndarray:
    """As the study has it: validation rows choose its members' epochs, and their weights."""
    models = [
        spec.method(**spec.params).fit(fold.train, fold.validation, seed=seed)
        for spec in load_study("best", {}).specs
    ]
    validated = [model.predict_scores(fold.validation) for model in models]
    metric = default_metric(fold.train.n_labels)
    weights = ensemble_weights(validated, *fold.validation.known_labels(), metric)
    return blended(weights, (model.predict_scores(fold.test) for model in models))


SCORERS: dict[str, Scorer] = {
    **{name: partial(single, name) for name in ("auto", "logistic", "lasso", "extra_trees")},
    "boosting": partial(single, "sklearn.ensemble:HistGradientBoostingClassifier"),
    "best": best,
}


def measured(scorer: Scorer, fold: lmvcat.Fold, seed: int) -> dict[str, float]:
    start = time.process_time()
    scores = scorer(fold, seed)
    seconds = time.process_time() - start
    found = lmvcat.evaluate(scores, *fold.test.known_labels(), metrics=list(METRICS))
    return found | {"seconds": seconds}


def real_data(path: str, **options: str) -> lmvcat.Dataset:
    return lmvcat.load_dataset(Path(os.environ["LMVCAT_REFERENCE"], "data", path), **options)


def warm_up() -> None:
    """So that imports are not timed."""
    fold = lmvcat.make_fold(learnable(60, 8, 2))
    for scorer in SCORERS.values():
        scorer(fold, 0)


def small() -> Iterator[Row]:
    found: dict[tuple[str, str, str], list[dict[str, float]]] = defaultdict(list)

    def mean(name: str, measure: str, paths: list[str], conditions: list[str]) -> float:
        cells = (found[name, path, condition] for path in paths for condition in conditions)
        return fmean(fold[measure] for cell in cells for fold in cell)

    slowest = 0.0
    for path, options in SETS.items():
        data = real_data(path, **options)
        for condition, ratios in CONDITIONS.items():
            for index in range(FOLDS):
                split = {"split": "kfold", "count": FOLDS, "stratify": True}
                fold = lmvcat.make_fold(data, *ratios, index=index, seed=SEED, **split)
                for name, scorer in SCORERS.items():
                    found[name, path, condition].append(measured(scorer, fold, index))
            mean_of = partial(mean, paths=[path], conditions=[condition])
            ratio = mean_of("auto", "seconds") / mean_of("best", "seconds")
            detail = ", ".join(f"{name} {mean_of(name, 'macro_auc'):.3f}" for name in SCORERS)
            detail = f"{mean_of('auto', 'seconds'):.1f} CPU s; macro AUC: {detail}"
            yield Row(f"{Path(path).stem}, {condition}: time", ratio, detail=detail)
            slowest = max(slowest, ratio)
    yield Row("A fit against a fold of best, at most", slowest, at_most=3)
    scopes = {condition: (list(SETS), [condition]) for condition in CONDITIONS}
    for scope, cells in (scopes | {"held-out sets": (HELD_OUT, list(CONDITIONS))}).items():
        for metric, (title, margin) in METRICS.items():
            means = {name: mean(name, metric, *cells) for name in SCORERS}
            detail = ", ".join(f"{name} {score:.4f}" for name, score in means.items())
            lead = 100 * (means.pop("auto") - max(means.values()))
            target = margin if scope in scopes else None
            yield Row(f"{scope}: lead in {title}, in points", lead, "", target, None, detail)


def corel5k() -> Iterator[Row]:
    data = real_data("corel5k/corel5k_six_view_hybrid.mat")
    runs = defaultdict(list)
    for index in range(2):
        fold = lmvcat.make_fold(data, 0.5, 0.5, index=index, seed=SEED)
        for name in ("auto", "best"):
            runs[name].append(measured(SCORERS[name], fold, index))
    ours, other = (fmean(run["ap"] for run in each) for each in runs.values())
    detail = f"{ours:.4f} against {other:.4f}"
    yield Row("Corel5k: lead in AP, in points", 100 * (ours - other), "", -0.3, None, detail)
    ours, other = (fmean(run["seconds"] for run in each) for each in runs.values())
    detail = f"{ours:.0f} against {other:.0f} CPU s"
    yield Row("Corel5k: a fit against a fold of best", ours / other, at_most=3, detail=detail)


def learnable(rows: int, features: int, labels: int) -> lmvcat.Dataset:
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(rows, 8))
    views = [
        cause @ rng.normal(size=(8, features)) + 3 * rng.normal(size=(rows, features))
        for _ in range(3)
    ]
    scores = cause @ rng.normal(size=(8, labels)) + rng.normal(size=(rows, labels))
    return lmvcat.Dataset(views, scores > np.quantile(scores, 1 - min(0.3, 3.4 / labels)))


def growth() -> Iterator[Row]:
    """At 30% / 50% hidden. Ten times the rows is also where the networks join."""

    def seconds(rows: int = 400, features: int = 100, labels: int = 10) -> float:
        train = lmvcat.make_fold(learnable(int(rows / 0.7), features, labels), 0.3, 0.5).train
        start = time.process_time()
        lmvcat.create("auto").fit(train)
        return time.process_time() - start

    usual = seconds()
    for name, size in {"rows": 4000, "features": 1000, "labels": 100}.items():
        larger = seconds(**{name: size})
        detail = f"{larger:.1f} against {usual:.1f} CPU s"
        yield Row(f"auto, ten times the {name}", larger / usual, at_most=15, detail=detail)


GROUPS = {"small": small, "corel5k": corel5k, "growth": growth}

if __name__ == "__main__":
    chosen = sys.argv[1:] or (list(GROUPS) if "LMVCAT_REFERENCE" in os.environ else ["growth"])
    if not set(chosen) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    if chosen != ["growth"] and "LMVCAT_REFERENCE" not in os.environ:
        sys.exit("Set LMVCAT_REFERENCE to the folder that has the data sets under data/.")
    logging.getLogger("lmvcat").setLevel(logging.ERROR)
    keep_freed_memory()
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        warm_up()
        sys.exit(not report(row for name in chosen for row in GROUPS[name]()))
