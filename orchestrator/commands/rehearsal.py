"""`lmvcat-sweep try`: every method and variant for a moment, and what the study would cost."""

import io
import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import joblib
import numpy as np
import psutil

from lmvcat.allocator import keep_freed_memory
from lmvcat.errors import LmvcatError
from orchestrator.engine.ambient import limited_threads, thread_count
from orchestrator.engine.coordinator import about_variant, job_of
from orchestrator.engine.folds import FoldCache
from orchestrator.engine.jobs import Outcome
from orchestrator.engine.trial import Stopped, Training
from orchestrator.planning.keys import Keys
from orchestrator.preparing import prepare
from orchestrator.records.formats import FULL, Configuration, Plan
from orchestrator.records.origins import FoldPlan, Trained
from orchestrator.records.results import Results, Trial
from orchestrator.records.store import VALIDATION_FILE
from orchestrator.search.sampling import COMPLETE_BEFORE_PRUNING
from orchestrator.study.loading import Study
from orchestrator.study.space import nearest_value
from orchestrator.terminal import views
from orchestrator.terminal.display import Display
from orchestrator.terminal.estimates import kind_of, trials_left

_MOMENT = 1.5  # seconds of training
_LONGEST = 30  # seconds, for a method that does not report epochs
_PRUNED_COST = 0.7  # of a whole trial, on average, once pruning has begun
_START_SECONDS, _SECONDS_A_TRIAL = 15, 0.3  # of Ray, MLflow and the report


@dataclass(frozen=True)
class Glimpse:
    outcome: Outcome
    seconds: float  # of a whole trial
    is_lower_bound: bool = False
    advice: str | None = None


def try_study(study: Study, out: Path) -> bool:
    """Returns whether everything trained. Nothing is stored, and no score is shown."""
    display = Display()
    prepared = prepare(study, out, display, write=False)
    keys, plan, results = prepared.keys, prepared.planner.plan, prepared.results()
    keep_freed_memory()
    folds, glimpses, said = FoldCache(keys.fold_makers()), {}, set()
    with closing(folds), limited_threads(thread_count(study.file.resources.cpus)):
        for place, config in _largest_of_each(plan).items():
            glimpses[place] = glimpse = _glimpse(config, plan, keys, folds)
            record, name = glimpse.outcome.record, " ".join(place)
            if record.status in ("failed", "diverged"):
                display.say(f"{name}: {record.status}. {record.error}")
                continue
            how = "over" if glimpse.is_lower_bound else "about"
            memory = f"{(record.peak_memory_mb or 0) / 1024:.1f} GB"
            if record.peak_gpu_memory_mb:
                memory += f" and {record.peak_gpu_memory_mb / 1024:.1f} GB of GPU memory"
            cost = f"{how} {views.duration(glimpse.seconds)} on {record.device}, with {memory}"
            display.say(f"{name}: works. A trial takes {cost}.")
            for warning in filter(None, [*glimpse.outcome.warnings, record.error]):
                if warning not in said:
                    said.add(warning)
                    display.warn(about_variant(warning, config.variant))
            if glimpse.is_lower_bound and not keys.specs[config.method].method.reports_epochs:
                display.warn(f"{name} was stopped before its end, so its scores are not checked.")
    advice: dict[str, set[str | None]] = defaultdict(set)
    for (_, method, _), glimpse in glimpses.items():
        advice[method].add(glimpse.advice)
    for first, *others in advice.values():
        if first and not others:  # it must hold for every variant
            display.say(first)
    troubles = list(_metric_troubles(keys, glimpses))
    for trouble in troubles:
        display.say(trouble)
    if troubles or any(
        g.outcome.record.status in ("failed", "diverged") for g in glimpses.values()
    ):
        display.say("Fix that before you run the study. A breakpoint() stops in this command.")
        return False
    display.say(_estimate(study, results, glimpses))
    return True


def _metric_troubles(keys: Keys, glimpses: dict[tuple[str, str, str], Glimpse]) -> Iterator[str]:
    """Each of the user's metrics, on the first validation scores that a method gave."""
    scored = ((place, own.outcome.files.get(VALIDATION_FILE)) for place, own in glimpses.items())
    for (dataset, *_), content in islice((own for own in scored if own[1]), 1):
        with np.load(io.BytesIO(content or b"")) as arrays:
            truth = keys.sources[dataset].data.take(arrays["rows"]).known_labels()
            for metric in keys.metrics.values():
                try:
                    metric(arrays["scores"], *truth)
                except LmvcatError as error:
                    yield str(error)


def _largest_of_each(plan: Plan) -> dict[tuple[str, str, str], Configuration]:
    """Each method's variants on each data set, where they have the most to train on."""
    largest: dict[tuple[str, str, str], Configuration] = {}
    for config in (c for c in plan.configs if c.stage == "final" and isinstance(c.origin, Trained)):
        place = config.dataset, config.method, config.variant
        rivals = [largest.get(place, config), config]
        largest[place] = max(rivals, key=lambda c: (c.n_train, -c.condition.view_missing))
    return largest


def _glimpse(config: Configuration, plan: Plan, keys: Keys, folds: FoldCache) -> Glimpse:
    spec = keys.specs[config.method]
    own, _ = keys.resolve(config.method, config.base)
    # A command's parameter may have no value but its search's.
    space = spec.tuning.space if spec.tuning and not spec.method.reports_epochs else {}
    point = {k: nearest_value(axis, None) for k, axis in space.items() if own.get(k, 0) is None}
    params, _ = keys.resolve(config.method, config.base | point | config.point | config.overrides)
    moment = _MOMENT if spec.method.reports_epochs else _LONGEST
    trial = Trial("", config.model_copy(update={"fold_plans": [FoldPlan(params=params)]}), 0)
    job = replace(
        job_of(trial, plan, keys), checkpoint_seconds=None, rehearsal_seconds=_MOMENT, is_alone=True
    )
    times: list[float] = []

    def after_epoch(_: bytes | None) -> None:
        times.append(training.so_far().record.seconds)
        # The training loop cuts itself short. Any other method is stopped from here.
        if training.supervision.fits == 0 and len(times) > 1 and times[-1] - times[0] > moment:
            raise Stopped

    training = Training(job, folds, spec.code, after_epoch)
    training.supervision.tests_fixed_step = True
    with suppress(Stopped), _time_limit(training):
        outcome = training.run()
        seconds = outcome.record.seconds + (training.supervision.seconds_skipped or 0)
        return Glimpse(outcome, seconds, advice=training.supervision.advice)
    outcome, epochs = training.so_far(), keys.epochs(config.method, params)
    if len(times) < 2 or epochs is None:
        return Glimpse(outcome, outcome.record.seconds, is_lower_bound=True)
    pace = (times[-1] - times[0]) / (len(times) - 1)
    return Glimpse(outcome, times[-1] + pace * max(epochs - len(times), 0))


@contextmanager
def _time_limit(training: Training) -> Iterator[None]:
    """In CPU time, which stands still at a debugger's prompt."""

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


def _estimate(study: Study, results: Results, glimpses: dict[tuple[str, str, str], Glimpse]) -> str:
    left, resources = trials_left(results), study.file.resources
    if not left:
        return "Every trial of the study is recorded already."
    pruned = {
        kind_of(search): min(COMPLETE_BEFORE_PRUNING / search.budget, 1)
        for search in results.plan.searches
        if search.pruner != "none"
    }
    work, longest, is_lower_bound = 0.0, 0.0, False
    for kind, count in left.items():
        glimpse = glimpses.get(kind[:3]) or glimpses[kind.dataset, kind.method, FULL]
        whole = pruned.get(kind, 1)
        work += count * glimpse.seconds * (whole + (1 - whole) * _PRUNED_COST)
        longest, is_lower_bound = (
            max(longest, glimpse.seconds),
            is_lower_bound or glimpse.is_lower_bound,
        )
    records = [glimpse.outcome.record for glimpse in glimpses.values()]
    on_gpu = any(record.peak_gpu_memory_mb for record in records)
    slots = 1 if on_gpu else max(1, int(joblib.cpu_count() / (resources.cpus or 1)))
    slots = min(slots, resources.max_concurrent or slots, left.total())
    seconds = max(work / slots, longest) + _START_SECONDS + _SECONDS_A_TRIAL * left.total()
    memory = slots * max(record.peak_memory_mb or 0 for record in records) / 1024
    text = (
        f"The study's {left.total()} trials will take {'over' if is_lower_bound else 'about'} "
        f"{views.duration(seconds)} and {memory:.1f} GB on this machine, {slots} at a time. "
        f"That is {views.duration(work)} of training, or less where trials stop early."
    )
    if memory > (total := psutil.virtual_memory().total / 2**30):
        text += f" This machine has only {total:.0f} GB: lower resources.max_concurrent."
    return text
