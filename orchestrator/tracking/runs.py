"""The runs that a study should have in MLflow: their names, parameters, tags and states."""

import hashlib
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from lmvcat.data.folds import Condition
from orchestrator.records.candidates import CandidateResult, finalists
from orchestrator.records.digests import digest
from orchestrator.records.ensembles import mean_weights, member_labels
from orchestrator.records.formats import FULL, Configuration, Curves, Plan, Record, Search
from orchestrator.records.migrate import params_in_identity
from orchestrator.records.results import Results, Trial, count_trials, trials_of
from orchestrator.search.winners import pareto_front
from orchestrator.tracking.metrics import Points, weight_key
from orchestrator.tracking.tags import (
    MAX_NAME,
    NAME_TAG,
    ORDER_TAG,
    RANK_TAG,
    RECORD_TAG,
    SEARCH_TAG,
    WINNER_TAG,
    as_tags,
    order_text,
    safe_key,
)

# MLflow has no status for pruning, so the tag `status` tells it from an interruption.
RUN_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
PROGRESS_PREFIX = "Progress: "


@dataclass(frozen=True)
class RunSpec:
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
class LiveTrial:
    """A trial that has started and has no record yet."""

    trial: Trial
    started: int
    curves: Curves


PROGRESS = RunSpec("progress", "Progress", {}, {"kind": "progress", RANK_TAG: "1"})
REPORT = RunSpec("report", "report", {}, {"kind": "report"})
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
    """Add up the trials' times. A study may pause for days, and its trials share the workers."""
    return sum(int(record.seconds * 1000) for record in records)


def parent_spec(group: Search | Configuration) -> RunSpec:
    place = _place(group, group.condition)
    if isinstance(group, Search):
        kind, source = "search", group.id
        what = f"{_searcher(group)} search"
        if group.fold is not None:
            what, place["fold"] = f"{what} fold {group.fold}", group.fold
        place = {name: value for name, value in place.items() if name not in group.ratios}
        settings = ("metric", "sampler", "pruner", "folds")
        params = {f"search.{name}": getattr(group, name) for name in settings}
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
    texts = as_tags(place | params)
    source_text = json.dumps([kind, source, name, sorted(params_in_identity(texts).items())])
    identity = hashlib.sha256(source_text.encode()).hexdigest()[:20]
    return RunSpec(identity, name[:MAX_NAME], texts, as_tags(place | {"kind": kind}))


def trial_identity(parent: RunSpec, trial: Trial) -> str:
    return f"{parent.identity}/{trial.key}"


def trial_spec(parent: RunSpec, trial: Trial) -> RunSpec:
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
        choices = {key: name for name, key in axis_keys(group).items() if key != safe_key(name)}
        params = params | {key: f"= {point[name]}" for key, name in choices.items()}
        if trial.repeat:
            place["repeat"] = trial.repeat
            what += f" repeat {trial.repeat}"
        what += f" fold {trial.fold}" if group.folds > 1 or group.fold is not None else ""
    # A sorted table shows no parents, so the name says it all. There is room left for a status.
    name = f"{what} · {group.dataset} {trial.condition}"[: MAX_NAME - 20]
    tags = place | {"kind": "trial", "stage": trial.stage, "trial_key": trial.key}
    return RunSpec(trial_identity(parent, trial), name, as_tags(place | params), as_tags(tags))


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
    if isinstance(group, Search):
        return _search_outcome(group, results)
    records = [results.records[t.key] for t in trials_of(group) if t.key in results.records]
    prefix = "" if group.stage == "final" else "val."  # never sorted among test scores
    statistics = results.statistics(group)
    metrics = {"n": statistics.pop("n")}
    metrics |= {safe_key(prefix + name): value for name, value in statistics.items()}
    metrics |= {weight_key(name): weight for name, weight in mean_weights(results, group).items()}
    progress = _count_text((record.status for record in records), group.trial_count)
    tags = {"folds": str(group.folds), "progress": progress}
    failed = any(record.status != "complete" for record in records)
    return Outcome(len(records) == group.trial_count, failed, metrics, tags)


def _search_outcome(search: Search, results: Results) -> Outcome:
    ended = [result for result in results.candidate_results(search) if result.status]
    front, metrics = pareto_front(search, ended), {"candidates": float(len(ended))}
    progress = _count_text((result.status for result in ended), search.budget)
    tags = {"budget": search.budget, "progress": progress}
    if front and front[0].score is not None:
        metrics[safe_key(f"best.{search.metric}")] = front[0].score
        tags["best_candidates"] = ", ".join(str(result.candidate.number) for result in front)
    is_confirmed = all(result.repeats for result in finalists(search, ended))
    return Outcome(len(ended) == search.budget and is_confirmed, not front, metrics, as_tags(tags))


def record_stamp(record: Record) -> str:
    """Write what tells a failed record from the one that replaces it."""
    return f"{record.status} {record.started.isoformat()}"


def record_tags(spec: RunSpec, record: Record) -> dict[str, str]:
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
        NAME_TAG: None if record.status == "complete" else f"{spec.name} ({record.status})",
        RECORD_TAG: record_stamp(record),
    }
    return as_tags({name: value for name, value in tags.items() if value not in (None, "")})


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


def ratio_curves(results: Results) -> Iterator[tuple[RunSpec, Points]]:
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
            tags = as_tags(place | {"kind": "curve"})
            yield RunSpec(digest([name, list(points.items())]), name[:MAX_NAME], {}, tags), points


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


def candidate_tags(
    parent: RunSpec, result: CandidateResult, is_winner: bool
) -> dict[str, str | None]:
    """Tag a candidate's row of the Search view, which sorts by one key with the winner first."""
    if result.score is None:
        return {}
    score = order_text(round(result.score, 12))
    order = f"{is_winner:d} {score} {999_999 - result.candidate.number:06d}"
    return {
        SEARCH_TAG: parent.identity,
        ORDER_TAG: order,
        WINNER_TAG: "true" if is_winner else None,
    }


def candidate_identity(parent: RunSpec, number: int) -> str:
    return f"{parent.identity}/candidate {number}"


def candidate_spec(parent: RunSpec, search: Search, result: CandidateResult) -> RunSpec:
    """Describe a candidate's run, in a search on several folds. On one, its trial is its row."""
    number, key = result.candidate.number, result.candidate.keys[0]
    first = trial_spec(parent, Trial(key, search, 0, result.candidate))
    params = {name: value for name, value in first.params.items() if name != "fold"}
    tags = {k: v for k, v in first.tags.items() if k not in ("fold", "stage", "trial_key")}
    name = first.name.replace(f"candidate {number} fold 0", f"candidate {number}")
    return RunSpec(candidate_identity(parent, number), name, params, tags | {"kind": "candidate"})


def _count_text(statuses: Iterable[str | None], total: int, unit: str = "") -> str:
    """Count the trials that are done. One that failed will run again, so it is not."""
    counts = Counter(statuses)
    done = counts.total() - counts["failed"]
    troubles = [f"{counts[name]:,} {name}" for name in ("failed", "diverged") if counts[name]]
    return ", ".join([f"{done:,} of {total:,} {unit}".strip(), *troubles])


def progress_of(results: Results, is_running: bool) -> tuple[str, str]:
    """Return the name and status of the run that shows the progress. An open UI refreshes those."""
    statuses = [record.status for _, record in results.recorded]
    total = count_trials(results.plan)
    if results.complete:
        state, status = "complete", "FINISHED"
    elif is_running:
        state, status = "running", "RUNNING"
    elif len(statuses) == total:
        state, status = "incomplete", "FAILED"
    else:
        state, status = "stopped", "KILLED"
    return f"{PROGRESS_PREFIX}{_count_text(statuses, total, 'trials done')}, {state}", status
