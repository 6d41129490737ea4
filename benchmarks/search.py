"""How good a winner each search finds, for how many epochs, on tables of real training curves.

`python -m benchmarks.search [GROUP ...]`. A winner's loss is the table's best test AP at its
condition minus its own, in points. Both are of the run afresh, so a lucky seed wins nothing.
"""

import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import fmean, median, stdev
from unittest import mock

import lmvcat
from benchmarks.curve_tables import CONDITIONS, TABLES, Run, Table
from benchmarks.harness import Row, report
from benchmarks.replay import Histories, Tried, coordinator_of, ours, plain, reports, simulate
from lmvcat.allocator import keep_freed_memory
from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Params, Record, Search
from orchestrator.search.surrogate import Surrogate
from orchestrator.search.winners import nearest_on_front

SEEDS, SLOTS = 20, 16
SHARED = {"sampler": "gp", "share": True, "trials": 8}
ALONE = {"sampler": "gp", "trials": 20}


class Searches:
    """One kind of search on one table, once for each seed."""

    def __init__(self, table: Table, run: Callable[[int], Histories], seeds: int = SEEDS) -> None:
        self._best = {c: max(run["test"] or 0 for run in runs) for c, runs in table.runs.items()}
        self._found = [run(seed) for seed in range(seeds)]

    def losses(self, trials: int | None = None) -> list[float]:
        """No proposal depends on the budget, so a search's start is a shorter search."""
        return [
            fmean(
                100 * (self._best[c] - _winners_score(history[:trials]))
                for c, history in found.items()
            )
            for found in self._found
        ]

    def epochs(self, trials: int | None = None) -> float:
        histories = (history[:trials] for found in self._found for history in found.values())
        return fmean(sum(tried.epochs for tried in history) for history in histories)

    def row(self, title: str, trials: int | None = None) -> Row:
        losses = self.losses(trials)
        detail = (
            f"standard error {_error(losses):.2f}; {self.epochs(trials):.0f} epochs a condition"
        )
        title += f", {trials} trial(s)" if trials else ""
        return Row(f"  {title}", fmean(losses), "", detail=detail)

    def beyond(self, other: "Searches", title: str, trials: int | None = None) -> Row:
        """What this loses more than the other's first trials, in standard errors."""
        ours, theirs = self.losses(), other.losses(trials)
        errors = (fmean(ours) - fmean(theirs)) / math.hypot(_error(ours), _error(theirs))
        return Row(f"  {title}", errors, " SE", at_most=1)


def _error(losses: list[float]) -> float:
    return stdev(losses) / math.sqrt(len(losses))


def _winners_score(history: list[Tried]) -> float:
    return max(history, key=lambda tried: tried.validation or 0).test or 0


def alone(table: Table, slots: int, seed: int, **search: object) -> Histories:
    """At one condition. They take turns over the seeds."""
    return ours(table, [CONDITIONS[seed % len(CONDITIONS)]], seed, slots, **search)


def shared(table: Table, slots: int, seed: int) -> Histories:
    return ours(table, CONDITIONS, seed, slots, **SHARED)


def winners(table: Table) -> Iterator[Row]:
    def by_optuna(guided: bool, seed: int) -> Histories:
        seeds = enumerate(CONDITIONS, seed * len(CONDITIONS))
        return {
            condition: plain(table, condition, number, 40, guided) for number, condition in seeds
        }

    every = {c: [Tried(0, r["validation"], r["test"]) for r in table.runs[c]] for c in CONDITIONS}
    floor = Searches(table, lambda seed: every, seeds=1).losses()[0]
    yield Row(f"{table}: loss with every point tried", floor, "")
    kinds = {
        "random": partial(by_optuna, False),
        "plain Optuna": partial(by_optuna, True),
        "gp": partial(alone, table, 1, **ALONE),
        "gp, shared": partial(shared, table, 1),
    }
    found = {}
    for (title, run), budgets in zip(
        kinds.items(), ([8, 20, 40], [8, 20, 40], [1, 8, 20], [4, 8]), strict=True
    ):
        found[title] = Searches(table, run)
        yield from (found[title].row(title, trials) for trials in budgets)
    _, optuna, _, four = found.values()
    yield four.beyond(optuna, "8 shared trials against plain Optuna's 20", 20)
    yield Row("  Likewise: their epochs", four.epochs() / optuna.epochs(20))
    losses = four.losses()
    detail = f"{max(losses):.2f} against {median(losses):.2f}"
    yield Row(
        "  Their worst seed against the median", max(losses) / median(losses), "x", None, 2, detail
    )


def gp_on_many_slots() -> Iterator[Row]:
    table = TABLES[0]
    one, many = (Searches(table, partial(shared, table, slots)) for slots in (1, SLOTS))
    yield many.row(f"gp, shared, on {SLOTS} slots")
    ratio = fmean(many.losses()) / fmean(one.losses())
    yield Row("  Likewise, against one slot", ratio, at_most=1.25)


def tpe_on_many_slots() -> Iterator[Row]:
    table = TABLES[0]
    for title, slots, search in (
        ("one slot", 1, {}),
        (f"{SLOTS} slots", SLOTS, {}),
        (f"{SLOTS} slots, parallel: 4", SLOTS, {"parallel": 4}),
    ):
        run = partial(alone, table, slots, trials=20, **search)
        yield Searches(table, run, 2 * SEEDS).row(f"tpe on {title}", 20)


def divergence() -> Iterator[Row]:
    """Two fifths of the range diverge. The score is best at 0.01."""

    def run_of(record: Record) -> Run:
        x = record.point["alpha"]
        score = 0.9 - abs(math.log10(x) + 2) / 10
        return {"curve": [], "validation": None if x > 0.1 else score}

    space = {"alpha": {"low": 1e-4, "high": 10, "log": True}}
    for sampler in ("tpe", "gp"):
        counts, search = [], {"trials": 40, "sampler": sampler, "space": space}
        for seed in range(SEEDS):
            with coordinator_of(method="imvwl", seed=seed, search=search) as coordinator:
                simulate(coordinator, run_of, slots=1)
            records = coordinator.results().records.values()
            counts.append(sum(record.status == "diverged" for record in records))
        detail = f"the most over {SEEDS} seeds; the mean is {fmean(counts):.1f}"
        yield Row(f"Of 40 candidates, diverged under {sampler}", max(counts), "", None, 12, detail)


def proposals() -> Iterator[Row]:
    """In LMVCAT's wide space. The 200 results are of random points, with made-up scores."""
    from orchestrator.search import gaussian

    rng = random.Random(0)

    def run_of(record: Record) -> Run:
        score = 0.8 - abs(math.log10(record.point["learning_rate"]) + 3) / 10 + rng.gauss(0, 0.01)
        return {"curve": [score * n / 10 for n in range(1, 11)], "validation": score}

    for title, ratios, at_once in (("alone", [0], 1), ("shared, 4 at once", [0, 0.1, 0.2, 0.3], 4)):
        search = {"sampler": "gp", "space": "wide", "share": at_once > 1, "trials": 250}
        with coordinator_of(conditions={"view_missing": ratios}, search=search) as coordinator:
            with mock.patch.object(gaussian, "most_promising", return_value=None):
                simulate(coordinator, run_of, slots=1, until=200)
            running, seconds, stalls = [], [], [0.0]
            for _ in range(1 + 12):
                start, job = time.process_time(), None
                while job is None:
                    before = time.thread_time()
                    job = coordinator.take(coordinator.methods_with_work())
                    stalls.append(time.thread_time() - before)
                    time.sleep(0.02)
                seconds.append(time.process_time() - start)
                running.append(job)
                if len(running) == at_once:
                    job = running.pop(0)
                    any(map(coordinator.advance, reports(job, run_of(job.record))))
        seconds = seconds[1:]  # the first pays for imports
        detail = f"the longest of 12, median {median(seconds):.2f}; {max(stalls):.2f} s in the loop"
        yield Row(f"A proposal with 200 results, {title}", max(seconds), " s", None, 1, detail)


def long_search() -> Iterator[Row]:
    """The coordinator's CPU time for a trial, with TPE and the median pruner."""

    def run_of(record: Record) -> Run:
        score = 1 - abs(record.point["alpha"] - 0.5)
        return {"curve": [score * n / 8 for n in range(1, 9)], "validation": score}

    search, seconds = {"space": {"alpha": {"low": 0.001, "high": 1}}, "trials": 2000}, []
    with coordinator_of(method="imvwl", search=search) as coordinator:
        for until in (200, 1800, 2000):
            start = time.process_time()
            simulate(coordinator, run_of, slots=1, until=until)
            seconds.append(time.process_time() - start)
    detail = f"{5 * seconds[2]:.0f} against {5 * seconds[0]:.0f} CPU ms a trial"
    title = "Searching, last 200 of 2,000 against the first"
    yield Row(title, seconds[2] / seconds[0], at_most=1.2, detail=detail)


RATIO_SPACE = {
    "view_missing": {"low": 0, "high": 0.6},
    "label_missing": {"low": 0, "high": 0.6},
    "alpha": {"low": 1e-2, "high": 100, "log": True},
    "beta": {"low": 1e-3, "high": 1, "log": True},
    "gamma": {"choices": [1, 2, 3, 4]},
}
_RATIO_CONDITIONS = [(0.1, 0.1), (0.3, 0.5), (0.6, 0.2), (0.6, 0.6)]


def made_up_score(point: Params, drift: float) -> float:
    """The best alpha rises by `drift` powers of ten over the range of `view_missing`."""
    views, labels = point["view_missing"], point["label_missing"]
    alpha = math.log10(point["alpha"]) - drift * (views / 0.6 - 0.5)
    costs = 0.01 * alpha**2 + 0.005 * (math.log10(point["beta"]) + 1) ** 2 + 0.002 * point["gamma"]
    return 0.8 - 0.15 * views - 0.05 * labels - 0.1 * views * labels - costs


def _ratio_search(
    score: Callable[[Params], float | None], seed: int, trials: int, **keys: object
) -> tuple[Search, list[CandidateResult]]:
    search = {"trials": trials, "space": keys.pop("space", RATIO_SPACE)}
    with coordinator_of(seed=seed, search=search, **keys) as coordinator:
        simulate(coordinator, lambda record: {"curve": [], "validation": score(record.point)}, 1)
    results = coordinator.results()
    return results.plan.searches[0], results.candidate_results(results.plan.searches[0])


def _gains(search: Search, found: list[CandidateResult], score: Callable[[Params], float]) -> float:
    """What the surrogate's choice gains over the front's nearest point, in points of AP."""
    surrogate, gains = Surrogate(search, [r for r in found if r.score is not None]), []
    for views, labels in _RATIO_CONDITIONS:
        ratios = {"view_missing": views, "label_missing": labels}
        nearest = nearest_on_front(replace(search.condition, **ratios), search, found)
        assert nearest
        old, new = (r.candidate.point | ratios for r in (nearest, surrogate.best_at(ratios)[0]))
        gains.append(0.0 if old == new else 100 * (score(new) - score(old)))
    return fmean(gains)


def _gain_row(title: str, gains: list[float]) -> Row:
    return Row(f"  {title}", fmean(gains), "", detail=f"standard error {_error(gains):.2f}")


def ratio_rules() -> Iterator[Row]:
    """Both rules choose from the same searches, and are judged by the score without its noise."""
    for drift, noise in product((2, 0), (0.003, 0.01)):
        truth, searches = partial(made_up_score, drift=drift), []
        for seed in range(SEEDS):
            rng = random.Random(seed)
            searches.append(_ratio_search(lambda p: truth(p) + rng.gauss(0, noise), seed, 60))  # noqa: B023
        surrogates = [Surrogate(*search) for search in searches]
        moved = Counter(
            (name, ratio) == ("alpha", "view_missing") and drift > 0
            for surrogate in surrogates
            for name, ratio in product(surrogate.importances(), surrogate.search.ratios)
            if surrogate.effect(name, ratio).moves
        )
        title = f"Best alpha moves by {drift} decades, noise {noise}: true moves shown"
        detail = f"of {SEEDS if drift else 0}; {moved[False]} false ones in {SEEDS} searches"
        yield Row(title, moved[True], "", detail=detail)
        for trials in (10, 20, 60):
            gains = [_gains(search, found[:trials], truth) for search, found in searches]
            yield _gain_row(f"The surrogate's gain over the nearest point, {trials} trials", gains)


def ratio_rules_trained() -> Iterator[Row]:
    """iMvWL really trains. A choice is scored afresh, on the test rows of two other folds."""
    table = TABLES[1]
    data = lmvcat.load_dataset(table.dataset)

    def trained(point: Params, index: int) -> float | None:
        params = {name: point[name] for name in table.space}
        fold = lmvcat.make_fold(data, point["view_missing"], point["label_missing"], index=index)
        model = lmvcat.create(table.method, **table.params, **params)
        try:
            model.fit(fold.train, fold.validation, seed=index)
        except lmvcat.DivergedError:
            return None
        part = fold.test if index else fold.validation
        return lmvcat.evaluate(model.predict_scores(part), part.labels, metrics=["ap"])["ap"]

    def afresh(point: Params) -> float:
        return fmean(trained(point, index) or 0.0 for index in (1, 2))

    space = {name: RATIO_SPACE[name] for name in ("view_missing", "label_missing")}
    keys = {"method": table.method, "params": table.params, "space": space | table.space}
    searches = [_ratio_search(partial(trained, index=0), seed, 60, **keys) for seed in range(10)]
    for trials in (20, 60):
        gains = [_gains(search, found[:trials], afresh) for search, found in searches]
        yield _gain_row(f"{table}: the surrogate's gain, {trials} trials", gains)


GROUPS = {
    **{f"{t.method}-{t.dataset}": partial(winners, t) for t in TABLES},
    "gp_on_many_slots": gp_on_many_slots,
    "tpe_on_many_slots": tpe_on_many_slots,
    "divergence": divergence,
    "ratio_rules": ratio_rules,
    "ratio_rules_trained": ratio_rules_trained,
    "proposals": proposals,
    "long_search": long_search,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    keep_freed_memory()
    sys.exit(not report(row for name in sys.argv[1:] or GROUPS for row in GROUPS[name]()))
