"""`--same-as vN`: checking that the present code computes what a version did."""

import copy
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from lmvcat.contract.method import deciding_params
from lmvcat.errors import InputError, LmvcatError
from lmvcat.settings import validate
from orchestrator.engine import machine
from orchestrator.engine.ambient import thread_count
from orchestrator.engine.numbering import Numbering
from orchestrator.planning.carried_over import recorded_places
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.preparing import Prepared, prepare
from orchestrator.records.formats import Configuration, Params, Record
from orchestrator.records.inputs import SameAs, latest_same_as, write_note
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.origins import FoldPlan, Trained
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Trial
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE, Store
from orchestrator.records.versions import Version, read_versions, version_named
from orchestrator.study.code.kept import code_as_run, keep_copies, require_same_files
from orchestrator.study.loading import Study
from orchestrator.study.method_specs import MethodSpec
from orchestrator.terminal.display import Display, Silent

Engine = Callable[[Prepared], None]  # runs a plan's missing trials
Recorded = tuple[Trial, Record]
Scores = dict[str, np.ndarray]  # of one trial, by the part of the rows

_FILES = {"validation": VALIDATION_FILE, "test": PREDICTIONS_FILE}


def carry_over(study: Study, name: str, store: Store, engine: Engine, display: Display) -> None:
    """Let the version's records serve the present code, or raise with the gap between the two."""
    version = version_named(name, read_versions(store))
    old, main = version.definition.method, study.main
    if (old.name, old.revision) != (main.name, main.method.revision) or not old.source_digest:
        raise InputError(
            f"--same-as compares two texts of one method of your own, and {version.name} is "
            f"revision {old.revision} of {old.name}. Drop the option."
        )
    notes: dict[str, SameAs] = {}

    def assume_same() -> None:
        notes.update(_proposed(study, version, store))
        for spec in (spec for spec in study.specs if spec.label in notes):
            spec.code.take_over(notes[spec.label])

    prepared = prepare(study, store.out, Silent(), write=False, once_identified=assume_same)
    if not notes:
        display.say(f"The code is that of {version.name} already, so there is nothing to check.")
        return
    results = prepared.results()
    places = {label: recorded_places(results, label) for label in notes}
    chosen = {trial.key: (trial, r) for some in places.values() for trial, r in some.values()}
    if not places[main.label]:
        raise InputError(
            f"No record of {version.name} fits the study's present data, folds and parameters, so "
            "there is nothing to keep. Put those back as they were, or drop --same-as."
        )
    display.say(f"Training {len(chosen)} trial(s) of {version.name} again, with the present code.")
    _require_equal(study, prepared, version, list(chosen.values()), engine, display)
    with store.lock():
        store.write_present_format()
        for spec in (spec for spec in study.specs if spec.label in notes):
            note, checked = notes[spec.label], places[spec.label]
            note.checked = list(checked)
            note.carried_over = [r.key for t, r in results.recorded if t.group.method == spec.label]
            for param, value in note.new_params.items():
                if all(trial.params[param] == value for trial, _ in checked.values()):
                    note.owners[param] = str(spec.code.copy_digest)  # no other meaning was checked
            keep_copies([spec.code], store)
            write_note(store, str(spec.code.copy_digest), note)
    display.say(f"The predictions are equal, so the records of {version.name} serve this code too.")


def _proposed(study: Study, version: Version, store: Store) -> Iterator[tuple[str, SameAs]]:
    """Yield a note for the main method, and for each baseline that shares its files."""
    digest, last = str(version.definition.method.source_digest), store.read_plan()
    code, places = study.main.code, version.runs.places
    if code.copy_digest == digest:
        return
    for spec in (spec for spec in study.specs if spec.code.copy_digest == code.copy_digest):
        entry = next(
            (e for e in last.methods if (e.name, e.source_digest) == (spec.name, digest)), None
        )
        earlier = entry and entry.later_code and latest_same_as(store, entry.later_code, spec.name)
        configs = [c for c in last.configs if entry and c.method == entry.label]
        configs += [place.config for place in places] if spec is study.main else []
        if not (known := {name for config in configs for name in config.params}):
            continue
        known -= earlier.new_params.keys() if earlier else set()
        new_params = {n: v for n, v in _deciding(spec).items() if n not in known}
        owners = {name: str(code.copy_digest) for name in new_params}
        note = SameAs(
            method=spec.name,
            version=version.number,
            source_digest=digest,
            new_params=new_params,
            owners=owners | (earlier.owners if earlier else {}),
            checked=[],
            carried_over=[],
            time=datetime.now(UTC),
        )
        yield spec.label, note


def _deciding(spec: MethodSpec) -> Params:
    with spec.code.importable():
        return deciding_params(validate(spec.method.Params, spec.params))


def _require_equal(
    study: Study,
    prepared: Prepared,
    version: Version,
    chosen: list[Recorded],
    engine: Engine,
    display: Display,
) -> None:
    store, specs = prepared.store, prepared.keys.specs
    new = _train(prepared, [trial for trial, _ in chosen], specs, engine)
    unequal = {}
    for (trial, record), scores in zip(chosen, new, strict=True):
        if not (recorded := _scores(store, record.key)) or _gap(recorded, scores):
            unequal[trial.key] = trial, scores
            if recorded and _would_repeat_here(record, study):
                raise _refusal(version, trial, _gap(recorded, scores))
    if not unequal:
        return
    old_specs = {label: _as_version(spec, version, study, store) for label, spec in specs.items()}
    display.say(
        f"{len(unequal)} record(s) cannot be repeated exactly here, so the code of {version.name} "
        "is trained beside the present code."
    )
    old = _train(prepared, [trial for trial, _ in unequal.values()], old_specs, engine)
    for (trial, scores), expected in zip(unequal.values(), old, strict=True):
        if gap := _gap(expected, scores):
            raise _refusal(version, trial, gap)


def _as_version(spec: MethodSpec, version: Version, study: Study, store: Store) -> MethodSpec:
    """Return the method with its code as the last run or the version had it."""
    if not spec.code.same_as:
        return spec
    digest = version.definition.method.source_digest
    entries = [*store.read_plan().methods, version.definition.method]
    entry = next(e for e in entries if (e.name, e.source_digest) == (spec.name, digest))
    require_same_files(code := code_as_run(store, entry, study.folders), version.name)
    with code.running():
        return replace(spec, code=code, method=code.find(spec.name))


def _train(
    prepared: Prepared, trials: list[Trial], specs: dict[str, MethodSpec], engine: Engine
) -> list[Scores]:
    """Train these trials in a study of their own, which is then thrown away."""
    keys = copy.copy(prepared.keys)
    keys.specs = specs
    plan = prepared.planner.plan.model_copy(deep=True)
    plan.study.root["keep_models"] = "none"
    plan.methods = [entry.model_copy(update={"version": None}) for entry in plan.methods]
    plan.searches, plan.configs = [], [_alone(trial, keys) for trial in trials]
    plan.further_metrics = {}
    for spec in specs.values():
        spec.code.deterministic = True
    with tempfile.TemporaryDirectory(prefix="lmvcat-same-as-") as folder:
        store = Store(Path(folder), plan.name)
        store.folder.mkdir()
        planner = Planner(plan, keys, {}, {})
        wanted = {config.keys[-1] for config in plan.configs}
        if earlier_folds := {key for config in plan.configs for key in config.keys} - wanted:
            stand_in = next(iter(prepared.planner.records.values()))  # so that they do not train
            planner = planner.with_more({}, dict.fromkeys(earlier_folds, stand_in))
        numbering = Numbering(store, plan, keys, {}, None)
        try:
            engine(Prepared(keys, store, planner, numbering, {}))
        finally:
            for spec in specs.values():
                spec.code.deterministic = False
        for trial, config in zip(trials, plan.configs, strict=True):
            if (record := planner.records.get(config.keys[-1])) is None or record.error:
                raise LmvcatError(f"The check of {trial} failed. {record.error if record else ''}")
        return [_scores(store, config.keys[-1]) for config in plan.configs]


def _alone(trial: Trial, keys: Keys) -> Configuration:
    """Return a row that has this trial last. A search's trial scores no test row here either."""
    group, fields = trial.group, keys.specs[trial.group.method].method.Params.model_fields
    return Configuration(
        stage="final" if trial.stage == "final" else "sensitivity",
        dataset=group.dataset,
        method=group.method,
        variant=group.variant,
        condition=trial.condition,
        n_train=0,
        n_test=0,
        origin=Trained({name: value for name, value in trial.params.items() if name in fields}, {}),
        fold_plans=[FoldPlan()] * (trial.fold + 1),
    )


def _would_repeat_here(record: Record, study: Study) -> bool:
    same_libraries = machine.versions(*record.versions) == record.versions
    same_threads = record.threads == thread_count(study.file.resources.cpus)
    is_on_cpu = record.device == "cpu" and not machine.has_nvidia_driver()
    return is_on_cpu and record.host == socket.gethostname() and same_libraries and same_threads


def _scores(store: Store, key: str) -> Scores:
    found = {}
    for part, file in _FILES.items():
        with suppress(*UNREADABLE):
            found[part] = read_scores(store, key, file).scores
    return found


def _gap(expected: Scores, found: Scores) -> float:
    return max(float(abs(expected[part] - found[part]).max()) for part in expected)


def _refusal(version: Version, trial: Trial, gap: float) -> InputError:
    return InputError(
        f"The present code is not the same as {version.name}: in {trial}, a predicted score "
        f"differs by {gap:.3g}. Nothing was changed. Run without --same-as to train it as a new "
        "version."
    )
