"""What the terminal shows of a study: its plan, its progress, its table and its failures."""

from collections import Counter, defaultdict
from collections.abc import Container

from rich import box
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from lmvcat.data.folds import Condition
from orchestrator.records.activity import Activity
from orchestrator.records.candidates import ignored_parameters
from orchestrator.records.ensembles import failed_members, mean_weights, member_labels, weights_text
from orchestrator.records.formats import Params, Plan, Search
from orchestrator.records.metrics import headline_metrics, is_constant, metric_title
from orchestrator.records.results import Results, count_trials
from orchestrator.records.store import LOG_FILE
from orchestrator.search.winners import pareto_front
from orchestrator.terminal.estimates import time_left

CONDITION_KEY = "A condition reads: views missing / labels missing / training ratio."
_MOST_LINES = 8


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def plan_table(plan: Plan) -> RenderableType:
    table = plain_table("stage", "data set", "condition", "method", "what", "trials")
    searches = defaultdict(list)
    for search in plan.searches:
        searches[search.dataset, _condition(search), search.method, search.variant].append(search)
    for (dataset, condition, *_), (search, *others) in searches.items():
        count = search.folds * (1 + len(others))
        folds = f"{count} fold(s)" if search.fold is None else f"{count} search(es), one a fold"
        what = f"{search.budget} candidates x {folds}: {', '.join(search.space)}"
        what += f"; the best {search.confirm} train again" if search.confirm else ""
        place = (dataset, condition, _method(search))
        table.add_row("search", *place, what, str(search.trial_count * (1 + len(others))))
    groups = defaultdict(list)
    for config in plan.configs:
        groups[config.stage, config.dataset, str(config.condition), config.method].append(config)
    for place_of_configs, configs in sorted(groups.items(), key=lambda item: item[0][0] == "final"):
        names = [
            f"{n} ({k} points)" if k > 1 else n
            for n, k in Counter(c.variant for c in configs).items()
        ]
        if members := member_labels(configs[0]):
            names = [f"weights for {', '.join(members)}; no training"]
        if configs[0].predictions:
            names = ["outside predictions; no training"]
        seeds = f" x {configs[0].seeds} seeds" if configs[0].seeds > 1 else ""
        what = f"{configs[0].folds} fold(s){seeds}: {', '.join(names)}"
        table.add_row(*place_of_configs, what, str(sum(config.trial_count for config in configs)))
    return Group(table, Text(CONDITION_KEY))


def _counts(results: Results, activity: Activity | None) -> str:
    parts = [f"{len(results.recorded)}/{count_trials(results.plan)} trials done"]
    statuses = Counter(record.status for _, record in results.recorded)
    parts += [f"{n} {status}" for status, n in sorted(statuses.items()) if status != "complete"]
    if activity:
        parts.append(f"{len(activity.running)} running")
        left, unknown = time_left(results, activity)
        if left is not None:
            named = ", ".join(unknown) if len(unknown) <= 3 else f"{len(unknown)} methods"
            rest = f", and an unknown time for {named}" if unknown else ""
            parts.append(f"about {duration(left)} left{rest}")
        elif unknown:
            parts.append("time left unknown")
        parts += [activity.note] if activity.note else []
    return ", ".join(parts)


def progress_line(results: Results, activity: Activity) -> str:
    ended = {won.search for config in results.plan.configs for won in config.winners.values()}
    best = _best_so_far(results, ended)
    return _counts(results, activity) + (f"; {best[-1]}" if best else "")


def progress(results: Results, activity: Activity | None) -> RenderableType:
    header = Table.grid(padding=(0, 1))
    bar = ProgressBar(count_trials(results.plan), len(results.recorded), width=20)
    header.add_row(bar, Text(_counts(results, activity)))
    running = []
    for trial in activity.running if activity else []:
        epoch = f"epoch {trial.epoch}" + (f"/{trial.epochs}" if trial.epochs else "")
        doing = f"{trial.step or epoch} on {trial.host}" if trial.host else "starting"
        running.append(f"{trial.name}: {doing}")
    lines = [*_shortened(_best_so_far(results)), *_shortened(running)]
    return Group(header, *(Text(f"  {line}") for line in lines))


def _shortened(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_LINES
    return lines if hidden <= 1 else [*lines[:_MOST_LINES], f"and {hidden} more"]


def _best_so_far(results: Results, left_out: Container[str | None] = ()) -> list[str]:
    lines = []
    for search in (s for s in results.plan.searches if s.id not in left_out):
        front = pareto_front(search, results.candidate_results(search))
        if front and search.ratios:
            lines += _winners_by_condition(results, search) or [
                f"{len(front)} candidate(s) on the Pareto front for "
                f"{_place(search, _condition(search))}"
            ]
        elif front:
            best = front[0].candidate
            lines.append(
                f"best validation {metric_title(search.metric)} "
                f"{front[0].score:.3f} for {_place(search, best.condition)} ({_point(best.point)})"
            )
    return lines


def _winners_by_condition(results: Results, search: Search) -> list[str]:
    """Name what each condition took from a search over missing ratios, which has no one best."""
    lines = [
        f"candidate {won.winner} is chosen for {_place(search, config.condition)} "
        f"({_point({k: v for k, v in won.point.items() if k not in search.ratios})})"
        for config in results.finals
        for won in config.winners.values()
        if won.search == search.id
    ]
    return list(dict.fromkeys(lines))


def _place(search: Search, condition: Condition | str) -> str:
    fold = "" if search.fold is None else f", fold {search.fold}"
    return f"{search.dataset} {condition}, {_method(search)}{fold}"


def _point(point: Params) -> str:
    return ", ".join(f"{name} {_value(value)}" for name, value in point.items())


def _value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def summary(results: Results) -> RenderableType:
    metrics = headline_metrics(results.plan)
    tables: dict[str, Table] = {}
    notes: dict[str, list[Text]] = defaultdict(list)
    is_short = False
    for config in results.finals:
        title = f"{config.dataset}, {config.condition}"
        if title not in tables:
            tables[title] = plain_table(
                "method", "variant", "n", *(metric_title(m) for m in metrics)
            )
        values = results.statistics(config)
        cells = []
        for metric in metrics:
            mean, std = values.get(f"{metric}.mean"), values.get(f"{metric}.std")
            spread = "" if std is None else f" ({std:.3f})"
            is_useless = metric != metrics[0] and is_constant(results.plan, config.dataset, metric)
            cells.append("-" if mean is None or is_useless else f"{mean:.3f}{spread}")
        count = str(config.folds)
        if values["n"] < config.folds:
            count, is_short = f"{values['n']} of {config.folds} *", True
        tables[title].add_row(config.method, config.variant, count, *cells)
        if weights := mean_weights(results, config):
            notes[title].append(Text(f"Mean weights of {config.method}: {weights_text(weights)}"))
    parts: list[RenderableType] = []
    for title, table in tables.items():
        parts += [Text(f"\n{title}", "bold"), table, *notes[title]]
    legend = f"Test scores, mean (std) over n folds. {CONDITION_KEY}"
    return Group(*parts, Text(legend + (" * Fewer folds than asked for." if is_short else "")))


def failures(results: Results, most: int | None = None) -> list[str]:
    lines = [
        f"{trial}: {record.status}. {record.error}\n"
        f"  Log: {results.store.trial_folder(record.key) / LOG_FILE}"
        for trial, record in results.failures[:most]
    ]
    if hidden := len(results.failures) - len(lines):
        lines.append(f"`lmvcat-sweep status` lists {hidden} more.")
    for search in results.plan.searches:
        candidate_results = results.candidate_results(search)
        ended = sum(result.status is not None for result in candidate_results)
        if ended == search.budget and not pareto_front(search, candidate_results):
            place = _place(search, _condition(search))
            if ignored := ", ".join(ignored_parameters(search, candidate_results)):
                lines.append(
                    f"The search for {place} failed: all its candidates gave the same predictions, "
                    f"so {ignored} had no effect. Have the script use what it is given, or drop "
                    "the search."
                )
            else:
                lines.append(
                    f"No candidate of the search for {place} completed, so it has no winner."
                )
    blocked = (failed_members(results, config) for config in results.finals)
    return [*lines, *dict.fromkeys(filter(None, blocked))]


def _method(search: Search) -> str:
    return search.method if search.variant == "full" else f"{search.method} {search.variant}"


def _condition(search: Search) -> str:
    return search.condition.text(search.ratios)


def plain_table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    return table
