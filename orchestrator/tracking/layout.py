"""The runs that a study should have in MLflow: names, parameters, tags and metrics."""

import hashlib
import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.candidates import finalists
from orchestrator.records.digests import digest
from orchestrator.records.ensembles import mean_weights, member_labels, weights_in
from orchestrator.records.formats import FULL, Configuration, Curves, Params, Plan, Record, Search
from orchestrator.records.migrate import params_in_identity
from orchestrator.records.results import Results, Trial, trials_of
from orchestrator.search.winners import pareto_front
from orchestrator.study.space import is_number
from orchestrator.tracking.progress import count_text

IDENTITY_TAG = "lmvcat.id"  # finds a run again; a run without it is not ours
RECORD_TAG = "lmvcat.record"  # written last: the run holds all of this record's numbers
FILES_TAG = "lmvcat.files"  # written after the artifacts
PARENT_TAG = "mlflow.parentRunId"
NAME_TAG = "mlflow.runName"
STUDY_TAG = "study"  # several may share an experiment
CURVES_TAG = "lmvcat.curves"  # of the records whose mean curves a run holds
NOTE_TAG = "mlflow.note.content"
SUPERSEDED_TAG = "superseded"
VERSION_TAG = "version"
RANK_TAG = "lmvcat.rank"  # the Summary view sorts by one key, and cannot pin a run
SUPERSEDED_NAME = "(superseded) "  # first, since the Models tab shows only the start of a name
SCORE_PREFIXES = ("val.", "test.")

# MLflow has no status for pruning, so the tag `status` tells it from an interruption.
RUN_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}

Points = dict[tuple[str, int], float]  # (metric, step) -> value

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
MAX_NAME = 250
MAX_VALUE = 5000


@dataclass(frozen=True)
class Heading:
    """What a run is created with. MLflow's parameters cannot change, so `identity` covers them."""

    identity: str
    name: str
    params: dict[str, str]
    tags: dict[str, str]


@dataclass(frozen=True)
class Outcome:
    """Where a parent run stands."""

    finished: bool
    failed: bool
    metrics: dict[str, float]
    tags: dict[str, str]


@dataclass(frozen=True)
class Live:
    """A trial that has started and has no record yet."""

    trial: Trial
    started: int
    curves: Curves


PROGRESS = Heading("progress", "Progress", {}, {"kind": "progress", RANK_TAG: "1"})
REPORT = Heading("report", "report", {}, {"kind": "report"})
REPORT_NOTE = (
    "The study's report is under **Artifacts**: `report/index.html` has the findings, and every "
    "table and figure. `report/figures/score-by-view-missing.png` shows the score against that "
    "ratio, where the study varies it. `report/section.tex` goes into a paper."
)
MISSING_RATIOS = ("view_missing", "label_missing")


def now() -> int:
    """Return the time in milliseconds, as MLflow counts it."""
    return time.time_ns() // 1_000_000


def start_of(record: Record) -> int:
    return int(record.started.timestamp() * 1000)


def duration_of(records: Iterable[Record]) -> int:
    """Their time added up. A study may pause for days, and its trials share the workers."""
    return sum(int(record.seconds * 1000) for record in records)


def parent_heading(group: Search | Configuration) -> Heading:
    place = _place(group, group.condition)
    if isinstance(group, Search):
        kind, source = "search", group.id
        what = f"{_searcher(group)} search"
        if group.fold is not None:
            what, place["fold"] = f"{what} fold {group.fold}", group.fold
        place = {name: value for name, value in place.items() if name not in group.ratios}
        params = {
            f"search.{n}": getattr(group, n) for n in ("metric", "sampler", "pruner", "folds")
        }
        for name, dimension in group.space.items():
            params[f"space.{name}"] = dimension.model_dump(exclude_defaults=True)
    else:
        # The first key stands for the data, seed and method, and outlasts added folds.
        kind, source = "summary" if group.stage == "final" else "sensitivity", group.keys[0]
        what, params = _config_name(group), group.params
        if group.fold_plans[0].has_own_search:  # what each chose stands in its fold's run
            params = {k: v for k, v in group.base.items() if k not in group.point} | group.overrides
        if group.members:
            params = {"members": ", ".join(member_labels(group))}
    ratios = group.condition.text(group.ratios if isinstance(group, Search) else (), "*")
    name = f"{what} · {group.dataset} {ratios}"
    texts = _texts(place | params)
    identity = hashlib.sha256(
        json.dumps([kind, source, name, sorted(params_in_identity(texts).items())]).encode()
    )
    return Heading(
        identity.hexdigest()[:20], name[:MAX_NAME], texts, _texts(place | {"kind": kind})
    )


def trial_identity(parent: Heading, trial: Trial) -> str:
    return f"{parent.identity}/{trial.key}"


def trial_heading(parent: Heading, trial: Trial) -> Heading:
    place = _place(trial.group, trial.condition) | {"fold": trial.fold}
    group, params = trial.group, trial.params
    if isinstance(group, Configuration):
        what = f"{_config_name(group)} fold {trial.fold}"
        if trial.repeat:
            place["fold_repeat"] = trial.repeat
            what += f" repeat {trial.repeat}"
    else:
        assert trial.candidate
        place["candidate"] = trial.candidate.number
        what = f"{_searcher(group)} candidate {trial.candidate.number}"
        point = trial.candidate.point
        params = params | {
            k: f"= {point[n]}" for n, k in axis_keys(group).items() if k != safe_key(n)
        }
        if trial.repeat:
            place["repeat"] = trial.repeat
            what += f" repeat {trial.repeat}"
        what += f" fold {trial.fold}" if group.folds > 1 or group.fold is not None else ""
    # A sorted table shows no parents, so the name says it all. There is room left for a status.
    name = f"{what} · {group.dataset} {trial.condition}"[: MAX_NAME - 20]
    tags = place | {"kind": "trial", "stage": trial.stage, "trial_key": trial.key}
    return Heading(trial_identity(parent, trial), name, _texts(place | params), _texts(tags))


def axis_keys(search: Search) -> dict[str, str]:
    """Return the parameter that stands for each dimension in parallel coordinates.

    Where one has both numbers and text, such as None, MLflow drops the runs of the rarer kind. So
    that dimension gets a second parameter, which is all text.
    """
    keys = {}
    for name, dimension in search.space.items():
        kinds = {bool(_NUMBER.fullmatch(str(choice))) for choice in dimension.choices or ()}
        keys[name] = safe_key(f"choice.{name}" if len(kinds) > 1 else name)
    return keys


def outcome_of(group: Search | Configuration, results: Results) -> Outcome:
    if isinstance(group, Configuration):
        records = [results.records[t.key] for t in trials_of(group) if t.key in results.records]
        prefix = "" if group.stage == "final" else "val."  # never sorted among test scores
        statistics = results.statistics(group)
        n = statistics.pop("n")
        metrics = {safe_key(prefix + name): value for name, value in statistics.items()} | {"n": n}
        metrics |= {_weight_key(name): w for name, w in mean_weights(results, group).items()}
        progress = count_text((record.status for record in records), group.trial_count)
        tags_of_folds = {"folds": str(group.folds), "progress": progress}
        failed = any(record.status != "complete" for record in records)
        return Outcome(len(records) == group.trial_count, failed, metrics, tags_of_folds)

    candidate_results = [result for result in results.candidate_results(group) if result.status]
    front = pareto_front(group, candidate_results)
    metrics = {"candidates": float(len(candidate_results))}
    tags: dict[str, Any] = {"budget": group.budget}
    tags["progress"] = count_text((result.status for result in candidate_results), group.budget)
    if front and front[0].score is not None:
        metrics[safe_key(f"best.{group.metric}")] = front[0].score
        tags["best_candidates"] = ", ".join(str(s.candidate.number) for s in front)
    is_confirmed = all(result.repeats for result in finalists(group, candidate_results))
    is_over = len(candidate_results) == group.budget and is_confirmed
    return Outcome(is_over, not front, metrics, _texts(tags))


def record_stamp(record: Record) -> str:
    """Tells a failed record from the one that replaces it."""
    return f"{record.status} {record.started.isoformat()}"


def record_tags(heading: Heading, record: Record) -> dict[str, str]:
    tags = {
        "status": record.status,
        "host": record.host,
        "device": record.device,
        **{f"ran_with.{name}": str(value).lower() for name, value in record.ran_with.items()},
        "gpu_ids": ",".join(record.gpu_ids),
        "seed": record.seed,
        "attempts": record.attempts,
        "error": record.error,
        "copied_from": record.copied_from,
        NAME_TAG: None if record.status == "complete" else f"{heading.name} ({record.status})",
        RECORD_TAG: record_stamp(record),
    }
    return _texts({name: value for name, value in tags.items() if value not in (None, "")})


def score_values(record: Record) -> dict[str, float]:
    """Unlike the rest of a record, these follow the study's further metrics."""
    return {
        safe_key(prefix + name): _number(value)
        for prefix, scores in zip(SCORE_PREFIXES, (record.validation, record.test), strict=True)
        for name, value in scores.items()
    }


def searched_values(point: Params) -> dict[str, float]:
    """Give a candidate's numbers as metrics, since MLflow sorts and filters parameters as text."""
    return {searched_key(name): float(value) for name, value in point.items() if is_number(value)}


def searched_key(name: str) -> str:
    return safe_key(f"searched.{name}")


def ratio_lines(plan: Plan) -> Iterator[tuple[str, list[Configuration]]]:
    """Yield each missing ratio, with each set of rows that differ in that ratio alone."""
    for ratio in MISSING_RATIOS:
        lines = defaultdict(list)
        for config in plan.finals:
            rest = config.condition.text([ratio], "*")
            lines[config.dataset, config.method, config.variant, rest].append(config)
        yield from ((ratio, configs) for configs in lines.values() if len(configs) > 1)


def ratio_key(plan: Plan, ratio: str) -> str:
    return safe_key(f"{plan.metric} by percent {ratio}")


def ratio_curves(results: Results) -> Iterator[tuple[Heading, Points]]:
    """Yield a run for each line of mean test scores. Its steps are the ratio, in percent."""
    for ratio, configs in ratio_lines(results.plan):
        key, first = ratio_key(results.plan, ratio), configs[0]
        points = {
            (key, round(100 * config.condition.value(ratio))): fmean(scores.values())
            for config in configs
            if len(scores := results.scores(config, results.plan.metric)) == config.folds
        }
        name = f"{_config_name(first)} · {first.dataset} {first.condition.text([ratio], '*')}"
        place = {k: value for k, value in _place(first, first.condition).items() if k != ratio}
        if len(points) > 1:
            tags = _texts(place | {"kind": "curve"})
            yield Heading(digest([name, list(points.items())]), name[:MAX_NAME], {}, tags), points


def record_points(record: Record) -> Points:
    values = {
        **score_values(record),
        "epochs_trained": record.epochs,
        "seconds": record.seconds,
        "peak_memory_mb": record.peak_memory_mb,
        "peak_gpu_memory_mb": record.peak_gpu_memory_mb,
    }
    return {
        (safe_key(name), 0): _number(value) for name, value in values.items() if value is not None
    }


def weight_points(trial: Trial, record: Record) -> Points:
    weights = weights_in(trial.group, record) if isinstance(trial.group, Configuration) else {}
    return {(_weight_key(name), 0): weight for name, weight in weights.items()}


def _weight_key(member: str) -> str:
    return safe_key(f"weight.{member}")


def curve_points(curves: Curves) -> Points:
    points: Points = {}
    for name, curve in curves.items():
        key = safe_key(f"curve.{name}")
        points |= {(key, epoch): _number(value) for epoch, value in curve}
    return points


def mean_curve_points(folds: list[Curves]) -> Points:
    """At the epochs that every fold reached, so that no point is a mean over fewer."""
    first, *others = map(curve_points, folds)
    return {
        place: math.fsum([value, *(other[place] for other in others)]) / len(folds)
        for place, value in first.items()
        if all(place in other for other in others)
    }


def _searcher(search: Search) -> str:
    return search.method if search.variant == FULL else f"{search.method} {search.variant}"


def _config_name(config: Configuration) -> str:
    if config.stage == "final":
        return f"{config.method} {config.variant}"
    point = ", ".join(f"{name}={value}" for name, value in config.overrides.items())
    return f"{config.method} {config.variant} ({point})"


def _place(group: Search | Configuration, condition: Condition) -> dict[str, Any]:
    names = {"dataset": group.dataset, "method": group.method, "variant": group.variant}
    return names | condition.ratios()


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {safe_key(name): safe_text(str(value)) for name, value in values.items()}


def safe_text(text: str) -> str:
    """PostgreSQL refuses NUL, which a script's output may hold."""
    return text.replace("\0", "")[:MAX_VALUE]


def safe_key(name: str) -> str:
    """MLflow refuses most punctuation in keys, such as the "@" of P@5."""
    return re.sub(r"[^\w.\- ]", "_", name)[:MAX_NAME]


def order_text(score: float) -> str:
    """Sorts as text as the scores do, whatever their range, and below "1"."""
    return f"{0.5 + math.atan(score) / 4:.15f}"


def is_same(value: float, other: float | None) -> bool:
    return value == other or (other is not None and math.isnan(value) and math.isnan(other))


def _number(value: float) -> float:
    """MLflow would store infinity as 1.8e308, which flattens a chart."""
    return float(value) if math.isfinite(value) else math.nan
