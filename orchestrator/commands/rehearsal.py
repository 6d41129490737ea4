"""`lmvcat-sweep try`: every method and variant for a moment, and what the study would cost."""

import io
import signal
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import joblib
import numpy as np
import psutil

from lmvcat.allocator import keep_freed_memory
from lmvcat.errors import LmvcatError
from orchestrator.commands.script_checks import (
    Alarm,
    order_alarms,
    repeat_alarms,
    validation_scores,
)
from orchestrator.engine import machine
from orchestrator.engine.ambient import limited_threads, thread_count
from orchestrator.engine.coordinator import about_variant, job_of
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.jobs import Job, Outcome
from orchestrator.engine.sharing import Node, Sharing
from orchestrator.engine.trial import Stopped, Training
from orchestrator.planning.keys import Keys
from orchestrator.preparing import prepare
from orchestrator.records.formats import FULL, Configuration, Params, Plan, Record
from orchestrator.records.origins import FoldPlan, Trained
from orchestrator.records.results import Results, Trial
from orchestrator.records.store import LOG_FILE, VALIDATION_FILE
from orchestrator.search.sampling import COMPLETE_BEFORE_PRUNING
from orchestrator.study.loading import Study
from orchestrator.study.schema import Resources
from orchestrator.study.space import nearest_value
from orchestrator.terminal import views
from orchestrator.terminal.display import Display
from orchestrator.terminal.estimates import kind_of, trials_left

_MOMENT = 1.5  # seconds of training
_LONGEST = 30  # seconds, for a method that does not report epochs
_PRUNED_COST = 0.7  # of a whole trial, on average, once pruning has begun
_START_SECONDS, _SECONDS_A_TRIAL = 15, 0.3  # of Ray, MLflow and the report


@dataclass(frozen=True)
class Rehearsal:
    outcome: Outcome
    seconds: float  # of a whole trial
    is_lower_bound: bool = False
    advice: str | None = None


def try_study(study: Study, out: Path) -> bool:
    """Rehearse a study, and say whether everything trained. Nothing is stored or scored."""
    display = Display()
    prepared = prepare(study, out, display, write=False)
    keys, plan, results = prepared.keys, prepared.planner.plan, prepared.results()
    keep_freed_memory()
    folds, rehearsals, said = FoldCache(keys.fold_makers()), {}, set()
    has_faults = False
    with closing(folds), limited_threads(thread_count(study.file.resources.cpus)):
        for place, config in _largest_of_each(plan).items():
            job = _job(config, plan, keys)
            rehearsals[place] = rehearsal = _rehearse(job, keys, folds)
            record, name = rehearsal.outcome.record, " ".join(place)
            if record.status in ("failed", "diverged"):
                display.say(f"{name}: {record.status}. {record.error}")
                display.say(f"  Log: {_written_log(rehearsal.outcome)}")
                has_faults = True
                continue
            how = "over" if rehearsal.is_lower_bound else "about"
            memory = f"{(record.peak_memory_mb or 0) / 1024:.1f} GB"
            if record.peak_gpu_memory_mb:
                memory += f" and {record.peak_gpu_memory_mb / 1024:.1f} GB of GPU memory"
            cost = f"{how} {views.duration(rehearsal.seconds)} on {record.device}, with {memory}"
            display.say(f"{name}: works. A trial takes {cost}.")
            for warning in filter(None, [*rehearsal.outcome.warnings, record.error]):
                if warning not in said:
                    said.add(warning)
                    display.warn(about_variant(warning, config.variant))
            if rehearsal.is_lower_bound and not keys.specs[config.method].method.reports_epochs:
                display.warn(f"{name} was stopped before its end, so its scores are not checked.")
            if config.variant == FULL and keys.specs[config.method].method.needs_test_features:
                for alarm in _script_alarms(job, rehearsal.outcome, keys, folds):
                    display.warn(f"{config.method} on {config.dataset} {alarm.text}")
                    has_faults |= alarm.is_fault
    advice: dict[str, set[str | None]] = defaultdict(set)
    for (_, method, _), rehearsal in rehearsals.items():
        advice[method].add(rehearsal.advice)
    for first, *others in advice.values():
        if first and not others:  # it must hold for every variant
            display.say(first)
    troubles = list(_metric_troubles(keys, rehearsals))
    for trouble in troubles:
        display.say(trouble)
    if troubles or has_faults:
        display.say("Fix that before you run the study. A breakpoint() stops in this command.")
        return False
    display.say(_estimate(study, results, rehearsals))
    return True


def _written_log(outcome: Outcome) -> str:
    """Write a trial's log to a temporary file, since `try` adds nothing to a study's folder."""
    with tempfile.NamedTemporaryFile(prefix="lmvcat-try-", suffix=".log", delete=False) as file:
        file.write(outcome.files.get(LOG_FILE, b""))
    return file.name


def _script_alarms(job: Job, first: Outcome, keys: Keys, folds: FoldCache) -> Iterator[Alarm]:
    def run(params: Params) -> Outcome:
        record = job.record.model_copy(update={"params": params})
        return _rehearse(replace(job, record=record), keys, folds).outcome

    if (scores := validation_scores(first)) is None:
        return
    yield from order_alarms(scores, keys.sources[job.dataset].data, folds.layout(job))
    tuning, params = keys.specs[job.method].tuning, job.record.params
    space = {name: axis for name, axis in tuning.space.items() if name in params} if tuning else {}
    yield from repeat_alarms(scores, params, space, run)


def _metric_troubles(
    keys: Keys, rehearsals: dict[tuple[str, str, str], Rehearsal]
) -> Iterator[str]:
    """Try each of the user's metrics on the first validation scores that a method gave."""
    scored = (
        (place, done.outcome.files.get(VALIDATION_FILE)) for place, done in rehearsals.items()
    )
    for (dataset, *_), content in islice((pair for pair in scored if pair[1]), 1):
        with np.load(io.BytesIO(content or b"")) as arrays:
            truth = keys.sources[dataset].data.take(arrays["rows"]).known_labels()
            for metric in keys.metrics.values():
                try:
                    metric(arrays["scores"], *truth)
                except LmvcatError as error:
                    yield str(error)


def _largest_of_each(plan: Plan) -> dict[tuple[str, str, str], Configuration]:
    """Choose where each method's variants have the most to train on, for each data set."""
    largest: dict[tuple[str, str, str], Configuration] = {}
    for config in (c for c in plan.configs if c.stage == "final" and isinstance(c.origin, Trained)):
        place = config.dataset, config.method, config.variant
        rivals = [largest.get(place, config), config]
        largest[place] = max(rivals, key=lambda c: (c.n_train, -c.condition.view_missing))
    return largest


def _job(config: Configuration, plan: Plan, keys: Keys) -> Job:
    spec = keys.specs[config.method]
    base, _ = keys.resolve(config.method, config.base)
    # A command's parameter may have no value but its search's.
    space = spec.tuning.space if spec.tuning and not spec.method.reports_epochs else {}
    point = {k: nearest_value(axis, None) for k, axis in space.items() if base.get(k, 0) is None}
    params, _ = keys.resolve(config.method, config.base | point | config.point | config.overrides)
    trial = Trial("", config.model_copy(update={"fold_plans": [FoldPlan(params=params)]}), 0)
    return replace(
        job_of(trial, plan, keys), checkpoint_seconds=None, rehearsal_seconds=_MOMENT, is_alone=True
    )


def _rehearse(job: Job, keys: Keys, folds: FoldCache) -> Rehearsal:
    spec = keys.specs[job.method]
    moment = _MOMENT if spec.method.reports_epochs else _LONGEST
    times: list[float] = []

    def after_epoch(_: bytes | None) -> None:
        times.append(training.so_far().record.seconds)
        # The training loop cuts itself short. Any other method is stopped from here.
        if training.supervision.fits == 0 and len(times) > 1 and times[-1] - times[0] > moment:
            raise Stopped

    machine.release_gpu_memory()
    training = Training(job, folds, spec.code, after_epoch)
    training.supervision.tests_fixed_step = True
    cpus = spec.resources.cpus
    threads = limited_threads(thread_count(cpus)) if cpus else nullcontext()
    with suppress(Stopped), threads, _time_limit(training):
        outcome = training.run()
        seconds = outcome.record.seconds + (training.supervision.seconds_skipped or 0)
        return Rehearsal(outcome, seconds, advice=training.supervision.advice)
    outcome, epochs = training.so_far(), keys.epochs(job.method, job.record.params)
    if len(times) < 2 or epochs is None:
        return Rehearsal(outcome, outcome.record.seconds, is_lower_bound=True)
    pace = (times[-1] - times[0]) / (len(times) - 1)
    return Rehearsal(outcome, times[-1] + pace * max(epochs - len(times), 0))


@contextmanager
def _time_limit(training: Training) -> Iterator[None]:
    """Stop a method with no epochs by CPU time, which stands still at a debugger's prompt."""

    def stop(*_: object) -> None:
        if training.supervision.fits == 0:
            raise Stopped

    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    earlier = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _estimate(
    study: Study, results: Results, rehearsals: dict[tuple[str, str, str], Rehearsal]
) -> str:
    left, resources = trials_left(results), study.file.resources
    if not left:
        return "Every trial of the study is recorded already."
    pruned = {
        kind_of(search): min(COMPLETE_BEFORE_PRUNING / search.budget, 1)
        for search in results.plan.searches
        if search.pruner != "none"
    }
    work = {False: 0.0, True: 0.0}  # seconds, by whether they are on a GPU
    counts: Counter[bool] = Counter()  # trials, likewise
    used = []
    for kind, count in left.items():
        rehearsal = rehearsals.get(kind[:3]) or rehearsals[kind.dataset, kind.method, FULL]
        whole, on_gpu = pruned.get(kind, 1), bool(rehearsal.outcome.record.peak_gpu_memory_mb)
        work[on_gpu] += count * rehearsal.seconds * (whole + (1 - whole) * _PRUNED_COST)
        counts[on_gpu] += count
        used.append(rehearsal)
    records = [rehearsal.outcome.record for rehearsal in used]
    most = min(resources.max_concurrent or left.total(), left.total())
    slots = cores = min(max(1, int(joblib.cpu_count() / (resources.cpus or 1))), most)
    seconds, place = sum(work.values()) / cores, "this machine"
    if counts[True]:
        gpus, trials_a_gpu = _gpu_slots(resources, records)
        # Sharing a GPU is taken to gain nothing, which is true of a large replayed step.
        seconds = max(seconds, work[True] / min(gpus, most, counts[True]))
        slots = max(min(gpus * trials_a_gpu, cores), min(cores, counts[False]))
        place = f"this machine's {machine.count_gpus()} GPU(s)"
    seconds = max(seconds, *(rehearsal.seconds for rehearsal in used))
    seconds += _START_SECONDS + _SECONDS_A_TRIAL * left.total() / slots
    memory = slots * max(record.peak_memory_mb or 0 for record in records) / 1024
    how = "over" if any(rehearsal.is_lower_bound for rehearsal in used) else "about"
    text = (
        f"The study's {left.total()} trials will take {how} {views.duration(seconds)} and "
        f"{memory:.1f} GB on {place}, {slots} at a time. That is "
        f"{views.duration(sum(work.values()))} of training, or less where trials stop early."
    )
    if counts[True]:
        text += " It is also less where a step is compiled, or is too small to fill a GPU."
    total = psutil.virtual_memory().total / 2**30
    if memory > total:
        text += f" This machine has only {total:.0f} GB: lower resources.max_concurrent."
    return text


def _gpu_slots(resources: Resources, records: list[Record]) -> tuple[int, int]:
    """Count the GPUs that trials could use at once, and the trials that would share each."""
    sharing, gpus = Sharing(resources), machine.count_gpus()
    node = Node("", joblib.cpu_count(), gpus, psutil.virtual_memory().available)
    for record in records:
        sharing.observe(record.method, record)
    machine.release_gpu_memory()
    free_mb = machine.free_gpu_memory_mb()
    methods = {record.method for record in records if record.peak_gpu_memory_mb}
    trials_a_gpu = min(sharing.trials_a_gpu(method, node, free_mb) for method in methods)
    return max(1, gpus // sharing.gpus_a_trial), trials_a_gpu
