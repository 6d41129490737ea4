"""`lmvcat-sweep refit`: a study's winner, trained on all rows, with its thresholds."""

import shlex
import statistics
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from lmvcat.commands.saving import check_writable, save_model
from lmvcat.commands.train import fit_with_progress
from lmvcat.contract.method import Method
from lmvcat.contract.thresholds import DEFAULT, tune_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError, LmvcatError, explained
from lmvcat.methods.registry import REGISTERED
from lmvcat.metrics import METRIC_TITLES, evaluate
from orchestrator.commands.as_run import copy_of_edited_code, method_as_run, source_as_run
from orchestrator.commands.choosing import choose_config
from orchestrator.engine.ambient import seeded_globally
from orchestrator.records.formats import FULL, Configuration, Params, Record
from orchestrator.records.results import Results
from orchestrator.records.store import MODEL_FOLDER, PREDICTIONS_FILE, VALIDATION_FILE, Store
from orchestrator.study.sources import Source
from orchestrator.terminal.display import Display

_F1 = ("micro_f1", "macro_f1")
Scored = tuple[np.ndarray, np.ndarray]  # scores, and the rows that they are for


@dataclass(frozen=True)
class Wish:
    """What the command line asks for."""

    study: str
    overrides: Mapping[str, Any]
    method: str | None = None
    dataset: str | None = None
    condition: str | None = None


def refit(store: Store, wish: Wish, to: Path) -> None:
    display, results = Display(), Results.load(store)
    config = choose_config(results, wish.dataset, wish.method, wish.condition)
    records = _finished_folds(results, config, display)
    check_writable(to, "--to")
    if to.resolve().is_relative_to((store.folder / "trials").resolve()):
        raise InputError(f"{to} is among the study's records, which stay as they are. Change --to.")
    entry = next(entry for entry in results.plan.methods if entry.label == config.method)
    dataset = next(entry for entry in results.plan.datasets if entry.name == config.dataset)
    source = source_as_run(results.plan, dataset, wish.study, wish.overrides)
    assert source.maker
    data = source.maker.data
    display.say(_account(results, config))
    with method_as_run(store, entry, wish.study) as method:
        if method.revision != entry.revision:
            raise InputError(
                f"The study ran revision {entry.revision} of {entry.name}, and this is revision "
                f"{method.revision}. Run the study again first."
            )
        validated = {r.key: _validation_scores(store, r, method, source) for r in records}
        thresholds = _thresholds(store, {k: v for k, v in validated.items() if v}, data, display)
        model = _train(method, records, data, results.plan.seed, display)
        save_model(model, data, thresholds, to)
    own = "" if entry.name in REGISTERED else f" --method {shlex.quote(entry.name)}"
    if copy := copy_of_edited_code(store, entry, wish.study):
        display.warn(
            f"The model has {entry.name} as the study ran it, which differs from your files. To "
            f"predict with that code, set PYTHONPATH={shlex.quote(str(copy))}."
        )
    display.say(
        f"Saved. To use it: lmvcat predict {shlex.quote(str(to))} NEW_DATA --out labels.csv "
        f"--labels{own}"
    )


def _finished_folds(results: Results, config: Configuration, display: Display) -> list[Record]:
    """Those that trained the winner. With a search for each fold, that is fold 0's."""
    records = [results.records.get(key) for key in config.keys]
    complete = [record for record in records if record and record.status == "complete"]
    alike = [record for record in complete if config.params_of(record.fold) == config.params]
    if not alike:
        raise InputError(
            f"No fold of {config.method} has finished with its winner at {config.condition}. Run "
            "the study to its end first; `lmvcat-sweep status` shows what it lacks."
        )
    if len(complete) < config.folds:
        display.warn(f"Only {len(complete)} of {config.folds} folds have finished.")
    return alike


def _account(results: Results, config: Configuration) -> str:
    name = config.method if config.variant == FULL else f"{config.method} {config.variant}"
    figures = results.statistics(config)
    scores = (
        f"{title} {figures[f'{key}.mean']:.3f}"
        + (f" ± {figures[f'{key}.std']:.3f}" if f"{key}.std" in figures else "")
        for key, title in METRIC_TITLES.items()
        if f"{key}.mean" in figures
    )
    lines = [f"{name} on {config.dataset}, from the condition {config.condition}."]
    if config.point:
        whose = "Fold 0's winner" if config.fold_searches else "The winner"
        values = (
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in config.point.items()
        )
        lines.append(f"{whose}: {', '.join(values)}")
    each = ", each with its own winner" if config.fold_searches else ""
    lines.append(f"Test scores there, over {figures['n']} fold(s){each}: {', '.join(scores)}")
    return "\n".join(lines)


def _train(
    method: type[Method], records: list[Record], data: Dataset, seed: int, display: Display
) -> Method:
    """No row validates, so what validation rows chose in the folds becomes a parameter."""
    params: Params = dict(records[0].params)
    fields, settled = method.Params.model_fields, ""
    if (epochs := _diagnostics(records, "epoch_kept")) and "epochs" in fields:
        params["epochs"] = max(1, statistics.median_high(epochs))
        settled = f" for {params['epochs']} epoch(s); the folds kept {', '.join(map(str, epochs))}"
    if (views := _diagnostics(records, "view_kept")) and "view" in fields:
        view = statistics.mode(views)
        params["view"] = data.view_names.index(view) + 1 if view in data.view_names else None
    display.say(f"Training on all {len(data):,} rows{settled}.")
    try:
        with seeded_globally(seed):
            model = method(**params)
            fit_with_progress(model, data, None, seed)
    except LmvcatError:
        raise
    except Exception as error:  # a user's method can raise anything
        raise LmvcatError(
            f"Training failed ({explained(error)}). Here `fit` gets validation=None."
        ) from error
    return model


def _diagnostics(records: list[Record], name: str) -> list[Any]:
    return [record.diagnostics[name] for record in records if name in record.diagnostics]


def _stored_scores(store: Store, key: str, name: str) -> Scored | None:
    path = store.trial_folder(key) / name
    with suppress(OSError, ValueError, KeyError, BadZipFile), np.load(path) as arrays:
        return arrays["scores"], arrays["rows"]
    return None


def _validation_scores(
    store: Store, record: Record, method: type[Method], source: Source
) -> Scored | None:
    """The stored ones. Release 0.1.0 stored none, but a model that it kept can give them again."""
    if (stored := _stored_scores(store, record.key, VALIDATION_FILE)) or not record.has_model:
        return stored
    assert source.maker
    with suppress(LmvcatError):
        layout = source.layout(record.condition, record.fold)
        rows = layout.take(source.maker.data, layout.validation_rows)
        model = method.load(store.trial_folder(record.key) / MODEL_FOLDER)
        rows.read_as = model.read_as  # the digest has shown that these are its columns
        scores = model.predict_scores(rows)
        if abs(evaluate(scores, *rows.known_labels())["ap"] - record.validation["ap"]) < 1e-3:
            return scores, layout.validation_rows
    return None


def _thresholds(
    store: Store, validated: dict[str, Scored], data: Dataset, display: Display
) -> np.ndarray | None:
    if not validated:
        display.warn(
            "The study has neither validation predictions nor a kept model for these folds, so "
            f"no thresholds are saved and `predict --labels` uses {DEFAULT}. To tune them, run it "
            "again with another --out."
        )
        return None
    labels, known = data.known_labels()
    scores, rows = map(np.concatenate, zip(*validated.values(), strict=True))
    n_again = sum(not (store.trial_folder(key) / VALIDATION_FILE).exists() for key in validated)
    again = f" The study stored none for {n_again}, so its kept models gave them." * bool(n_again)
    display.say(
        f"Thresholds come from the validation predictions of {len(validated)} fold(s).{again}"
    )
    # One fold's validation rows are another's test rows, so each is scored with its own alone.
    gains = []
    for key, (own, own_rows) in validated.items():
        if test := _stored_scores(store, key, PREDICTIONS_FILE):
            tuned = tune_thresholds(own, labels[own_rows], known[own_rows])
            truth = labels[test[1]], known[test[1]]
            pair = (evaluate(test[0] > cut, *truth, metrics=_F1) for cut in (DEFAULT, tuned))
            gains.append([[values[name] for name in _F1] for values in pair])
    if gains:
        before, after = np.mean(gains, axis=0)
        changes = (
            f"{METRIC_TITLES[name]} {a:.3f} (at {DEFAULT}: {b:.3f})"
            for name, b, a in zip(_F1, before, after, strict=True)
        )
        display.say(f"Tuned within each fold, they give on its test rows: {', '.join(changes)}")
    return tune_thresholds(scores, labels[rows], known[rows])
