"""`lmvcat-sweep refit`: a study's winner, trained on all rows, with its thresholds."""

import shlex
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.commands.saving import check_writable, save_model
from lmvcat.commands.train import fit_with_progress
from lmvcat.contract.ensemble import Ensemble
from lmvcat.contract.method import Method
from lmvcat.contract.seeding import seeded_globally
from lmvcat.contract.thresholds import write_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError, LmvcatError, explained
from lmvcat.methods.registry import REGISTERED
from lmvcat.metrics import METRIC_TITLES
from orchestrator.commands.as_run import (
    Request,
    finished_folds,
    folders_of,
    method_as_run,
    require_models,
    runnable_code,
    source_as_run,
    unfinished,
)
from orchestrator.commands.thresholds import (
    HeldOut,
    blended_validation_scores,
    held_out_if_needed,
    thresholds_from,
    validation_scores,
)
from orchestrator.records.choosing import choose_config
from orchestrator.records.ensembles import (
    mean_weights,
    member_configs,
    weights_text,
)
from orchestrator.records.formats import Configuration, Params, Record
from orchestrator.records.metrics import is_constant
from orchestrator.records.results import Results
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.kept import edited_files
from orchestrator.study.sources import Source
from orchestrator.terminal.display import Display


def refit(store: Store, request: Request, to: Path) -> None:
    display, results = Display(), Results.load(store)
    config = choose_config(results.plan, request.dataset, request.method, request.condition)
    require_models(results, config, "refit", request)
    records = _winners_folds(results, config, display)
    check_writable(to, "--to")
    if to.resolve().is_relative_to((store.folder / "trials").resolve()):
        raise InputError(f"{to} is among the study's records, which stay as they are. Change --to.")
    dataset = results.plan.dataset(config.dataset)
    source = source_as_run(results.plan, dataset, request.study, request.overrides)
    display.say(_account(results, config))
    held_out = held_out_if_needed(source, dataset, records[0], display)
    refitter = _Refitter(results, config.n_train, source, request, held_out, display)
    (refitter.ensemble if config.members else refitter.single)(config, records, to)
    names = ",".join(dict.fromkeys(refitter.own_classes))
    option = f" --method {shlex.quote(names)}" if names else ""
    display.say(
        f"Saved. To use it: lmvcat predict {shlex.quote(str(to))} NEW_DATA --out labels.csv "
        f"--labels{option}"
    )


class _Refitter:
    def __init__(
        self,
        results: Results,
        fold_rows: int,
        source: Source,
        request: Request,
        held_out: HeldOut | None,
        display: Display,
    ) -> None:
        self._held_out, self._fold_rows = held_out, fold_rows
        self._results, self._source, self._display = results, source, display
        self._request = request
        self._store, self._data, self._seed = results.store, source.data, results.plan.seed
        self.own_classes: list[str] = []

    def single(self, config: Configuration, records: list[Record], to: Path) -> None:
        store, data, display = self._store, self._data, self._display
        with self._method(config) as method:
            if held_out := self._held_out:
                held_out.add(self._train(method, records, held_out.train))
                thresholds: np.ndarray | None = held_out.thresholds()
            else:
                scored = {r.key: validation_scores(store, r, method, self._source) for r in records}
                thresholds = thresholds_from(store, scored, data, display)
            save_model(self._train(method, records, data), data, thresholds, to)

    def ensemble(self, config: Configuration, records: list[Record], to: Path) -> None:
        """Train and save the members that have a weight, which is their mean over the folds."""
        store, data, display = self._store, self._data, self._display
        weights = mean_weights(self._results, config)
        configs = dict(zip(weights, member_configs(self._results.plan, config), strict=True))
        members = {label: member for label, member in configs.items() if weights[label]}
        folds = {label: _winners_folds(self._results, m, display) for label, m in members.items()}
        validated = {
            record.key: blended_validation_scores(store, record, list(weights.values()))
            for record in records
            if all(_trained_the_winner(member, record) for member in members.values())
        }
        held_out = self._held_out
        thresholds = None if held_out else thresholds_from(store, validated, data, display)
        model = Ensemble(
            weights={label: weights[label] for label in members},
            methods=[self._results.plan.method(member.method).name for member in members.values()],
        )
        model.remember(data)
        with model.saving(to) as folders:
            for (label, member), folder in zip(members.items(), folders, strict=True):
                display.say(f"Member {label}:")
                with self._method(member) as method:
                    if held_out:
                        trained = self._train(method, folds[label], held_out.train)
                        held_out.add(trained, weights[label])
                    save_model(self._train(method, folds[label], data), data, None, folder)
        write_thresholds(to, held_out.thresholds() if held_out else thresholds)

    def _train(self, method: type[Method], records: list[Record], data: Dataset) -> Method:
        """Train with no validation rows. What those chose in the folds becomes a parameter."""
        params: Params = dict(records[0].params)
        fields, settled = method.Params.model_fields, ""
        if (epochs := _diagnostics(records, "epoch_kept")) and (limit := method.epochs_parameter):
            params[limit] = max(1, statistics.median_high(epochs))
            settled = f" for {params[limit]} epoch(s); the folds kept {', '.join(map(str, epochs))}"
        if (views := _diagnostics(records, "view_kept")) and "view" in fields:
            view = statistics.mode(views)
            params["view"] = data.view_names.index(view) + 1 if view in data.view_names else None
        if "sized_for" in fields:  # or more rows would bring members that no fold has tested
            params["sized_for"] = params.get("sized_for") or self._fold_rows
        which = "all" if data is self._data else "the other"
        self._display.say(f"Training on {which} {len(data):,} rows{settled}.")
        try:
            with seeded_globally(self._seed):
                model = method(**params)
                fit_with_progress(model, data, None, self._seed)
        except LmvcatError:
            raise
        except Exception as error:  # a user's method can raise anything
            raise LmvcatError(
                f"Training failed ({explained(error)}). Here `fit` gets validation=None."
            ) from error
        return model

    @contextmanager
    def _method(self, config: Configuration) -> Iterator[type[Method]]:
        entry = self._results.plan.method(config.method)
        code = runnable_code(self._store, entry, self._request)
        with code.running():
            yield method_as_run(code, entry)
        if entry.name not in REGISTERED:
            self.own_classes.append(entry.name)
        if edited_files(self._store, entry, folders_of(self._request.study)):
            copy = self._store.folder / CODE_FOLDER / str(entry.copy_digest)
            self._display.warn(
                f"The model has {entry.name} as the study ran it, which differs from your files. "
                f"To predict with that code, set PYTHONPATH={shlex.quote(str(copy))}."
            )


def _winners_folds(results: Results, config: Configuration, display: Display) -> list[Record]:
    """Return the folds that trained the winner. With a search for each fold, that is fold 0's."""
    folds = finished_folds(results, config, display)
    records = [record for record in folds if _trained_the_winner(config, record)]
    if not records:
        raise unfinished(results, config, " with its winner")
    return records


def _trained_the_winner(config: Configuration, record: Record) -> bool:
    return config.fold_plans[record.fold].params == config.params


def _account(results: Results, config: Configuration) -> str:
    figures = results.statistics(config)
    scores = (
        f"{title} {figures[f'{key}.mean']:.3f}"
        + (f" ± {figures[f'{key}.std']:.3f}" if f"{key}.std" in figures else "")
        for key, title in METRIC_TITLES.items()
        if f"{key}.mean" in figures and not is_constant(results.plan, config.dataset, key)
    )
    lines = [f"{config.name} on {config.dataset}, from the condition {config.condition}."]
    if config.point:
        whose = "Fold 0's winner" if 0 in config.winners else "The winner"
        values = (
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in config.point.items()
        )
        lines.append(f"{whose}: {', '.join(values)}")
    if weights := mean_weights(results, config):
        lines.append(f"Mean weights of the folds: {weights_text(weights)}")
    each = ", each with its own winner" if 0 in config.winners else ""
    lines.append(f"Test scores there, over {figures['n']} fold(s){each}: {', '.join(scores)}")
    return "\n".join(lines)


def _diagnostics(records: list[Record], name: str) -> list[Any]:
    return [record.diagnostics[name] for record in records if name in record.diagnostics]
