"""Made-up studies for the report's tests: stores with chosen scores, and no training."""

import csv
import math
import random
from datetime import UTC, datetime
from itertools import product

from lmvcat.data.folds import Condition
from lmvcat.metrics import METRICS
from orchestrator.records.formats import (
    Candidate,
    DatasetEntry,
    Dimension,
    MethodEntry,
    Plan,
    Record,
    Search,
)
from orchestrator.records.results import Results
from orchestrator.records.store import Store
from tests.orchestrator.records.releases import flat_configuration

HALF = Condition(0.5, 0.5, 0.7)
ODD_NAME = "V+A (w/o mask) 50% <b>_é"
ODD_NAMES = [
    ODD_NAME,
    "=1+1",
    r"_$\frac{a}$ #&~^|",
    '[x] *a* -- `"q"\' @',
    "../../up",
    "</pre><script>x</script>",
    "视图 β ą",
]


class MadeUp:
    """Add configs and searches, then take `results()`, or `written()` to go through the disk."""

    def __init__(self, out, **study):
        self.store = Store(out, "made-up")
        self.plan = Plan(
            name="made-up",
            study=study,
            metric="ap",
            seed=0,
            datasets=[],
            methods=[],
            searches=[],
            configs=[],
            provenance={"commit": "abc1234"},
        )
        self.records, self.curves, self.candidates = {}, {}, {}
        self.method("lmvcat", "LMVCAT")

    def method(self, label, title=None):
        if label not in [method.label for method in self.plan.methods]:
            entry = MethodEntry(
                label=label, name=label, title=title or label, revision=1, source_digest=None
            )
            self.plan.methods.append(entry)

    def dataset(self, name, catalogue=None, rows=1000, labels=10, views=("a", "b", "c")):
        if name not in [dataset.name for dataset in self.plan.datasets]:
            entry = DatasetEntry(
                name=name,
                source=name,
                catalogue=catalogue,
                digest=f"d{len(self.plan.datasets) + 1}" * 16,
                rows=rows,
                view_dims=[4] * len(views),
                view_names=list(views),
                n_labels=labels,
            )
            self.plan.datasets.append(entry)

    def config(
        self, scores, variant="full", method="lmvcat", dataset="toy", condition=HALF, **fields
    ):
        """A score is a number, a status such as "diverged", or None for a trial yet to run."""
        self.dataset(dataset)
        self.method(method)
        keys = [f"a{len(self.plan.configs)}f{fold}" for fold in range(len(scores))]
        defaults = {"stage": "final", "base": {}, "overrides": {}, "search": None, "keys": keys}
        config = flat_configuration(
            dataset=dataset,
            method=method,
            variant=variant,
            condition=condition,
            folds=len(scores),
            **{"n_train": 700, "n_test": 150} | defaults | fields,
        )
        self.plan.configs.append(config)
        for fold, (key, score) in enumerate(zip(keys, scores, strict=True)):
            self._record(key, config.stage, score, condition, fold)
        return config

    def grid(self, name, axes, score, **fields):
        for values in product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            self.config(score(*values), name, stage="sensitivity", overrides=point, **fields)

    def search(
        self,
        points,
        scores,
        variant="full",
        method="lmvcat",
        dataset="toy",
        budget=None,
        space=None,
    ):
        self.dataset(dataset)
        self.method(method)
        ratios = [name for name in points[0] if name.endswith("_missing")]
        search = Search(
            id=f"s{len(self.plan.searches)}",
            dataset=dataset,
            method=method,
            variant=variant,
            condition=HALF,
            params={},
            space=space or {name: Dimension(low=0.0, high=1.0) for name in points[0]},
            ratios=ratios,
            budget=budget or len(points),
            folds=1,
            metric="ap",
            sampler="tpe",
            pruner="median",
        )
        self.plan.searches.append(search)
        numbered = self.candidates[search.id] = {}
        for number, (point, score) in enumerate(zip(points, scores, strict=True)):
            condition = Condition(**vars(HALF) | {name: point[name] for name in ratios})
            key = f"{search.id}c{number}"
            numbered[number] = Candidate(
                search=search.id,
                number=number,
                point=point,
                params=point,
                condition=condition,
                keys=[key],
            )
            self._record(key, "search", score, condition, 0)
        return search.id

    def add_training(self, config, weights=(0.5, 0.3, 0.2)):
        for fold, key in enumerate(config.keys):
            self.records[key].diagnostics = {"epoch_kept": 9 + fold, "view_weights": list(weights)}
            self.curves[key] = {
                "loss": [(e, 1 / e + fold / 50) for e in range(1, 21)],
                "ap": [(e, 0.4 - 0.3 / e + fold / 200) for e in range(1, 21)],
            }

    def results(self):
        return Results(self.store, self.plan, self.candidates, self.records)

    def written(self):
        self.store.write_plan(self.plan)
        for candidates in self.candidates.values():
            for candidate in candidates.values():
                self.store.write_candidate(candidate)
        for key, record in self.records.items():
            self.store.write_record(record, self.curves.get(key, {}), {})
        return Results.load(self.store)

    def _record(self, key, stage, score, condition, fold):
        if score is None:
            return
        status = score if isinstance(score, str) else "complete"
        scores = dict.fromkeys(METRICS, score) if status == "complete" else {}
        self.records[key] = Record(
            key=key,
            stage=stage,
            status=status,
            method="lmvcat",
            params={},
            condition=condition,
            fold=fold,
            seed=0,
            # Unlike the test scores, so that a table which mixes them up is caught.
            validation={k: v + 0.1 for k, v in scores.items()} if stage == "final" else scores,
            test=scores if stage == "final" else {},
            error="ValueError: <i>no</i>" if status in ("failed", "diverged") else None,
            started=datetime(2026, 1, 1, tzinfo=UTC),
            seconds=360,
            host="node-1",
            device="cpu",
            versions={"torch": "2.13.0"},
        )


def noisy(mean, folds=5, seed=0):
    rng = random.Random(f"{mean} {seed}")
    return [rng.gauss(mean, 0.004) for _ in range(folds)]


def random_search(study, candidates, **fields):
    """Only alpha matters, and every fourth candidate is pruned."""
    rng = random.Random(0)
    points = [{"beta": rng.random(), "alpha": rng.random()} for _ in range(candidates)]
    scores = [
        "pruned" if number % 4 == 3 else 0.4 - 0.1 * math.fabs(point["alpha"] - 0.3)
        for number, point in enumerate(points)
    ]
    return study.search(points, scores, **fields)


def oddly_named(out):
    """A study with every kind of table and figure, and odd text wherever a name can stand."""
    study = MadeUp(out)
    data = ODD_NAMES[1]
    study.plan.name = ODD_NAME
    study.dataset(data, views=ODD_NAMES[:3])
    search = random_search(study, 16, dataset=data)
    tuned = {"dataset": data, "search": search, "winner": 2, "point": {"alpha": 1e-05}}
    full = study.config(noisy(0.4, 3), base={"note": ODD_NAMES[5]}, **tuned)
    study.add_training(full)
    for seed, name in enumerate(ODD_NAMES):
        study.config(noisy(0.39, 3, seed), name, **tuned)
    for condition in (HALF, Condition(0.0, 0.5, 0.7)):
        study.config([0.2, 0.21, "failed"], method=ODD_NAMES[2], dataset=data, condition=condition)
    study.grid("../../up", {ODD_NAMES[2]: ["$a$", "_b"]}, lambda _: [0.3], dataset=data)
    study.search([{"view_missing": 0.1}, {"view_missing": 0.5}], [0.4, 0.3], dataset=data)
    return study


def read_table(page, name):
    with (page.parent / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def table_text(page, name, suffix="md"):
    return (page.parent / "tables" / f"{name}.{suffix}").read_text(encoding="utf-8")


def paper_study(out, **report):
    """Four data sets, two conditions, eight methods and an ablation. `blend` is the best."""
    study = MadeUp(out, report=report)
    gains = {"prior": -0.1, "dm2l": 0.02, "kernel_ridge": 0.03, "naiml": 0, "sip": 0, "c2ae": 0}
    for number, dataset in enumerate(("emotions", "yeast", "plant", "birds")):
        for ratio in (0.4, 0.2):
            at = {"dataset": dataset, "condition": Condition(ratio, 0.5, 0.7)}
            level = 0.8 - number / 10 - ratio / 10
            study.add_training(study.config(noisy(level, 3), **at))
            masks = {"mask_views": False, "mask_labels": False}
            study.config(noisy(level - 0.02, 3), "no_masks", overrides=masks, **at)
            for method, gain in (gains | {"blend": 0.05}).items():
                study.config(noisy(level + gain, 3, method), method=method, **at)
    return study
