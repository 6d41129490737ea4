"""`lmvcat train`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from lmvcat.commands.arguments import Simulation, sort_assignments
from lmvcat.commands.saving import check_writable, save_model
from lmvcat.contract.method import Method, name_of
from lmvcat.contract.supervision import Supervision
from lmvcat.contract.thresholds import tune_thresholds, write_thresholds
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition, draw_layout
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.source import read_source
from lmvcat.errors import InputError
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.metrics import METRIC_TITLES, RANKING_METRICS, default_metric, evaluate
from lmvcat.settings import validate


class TrainSettings(Simulation):
    train_ratio: float = Field(0.85, gt=0, le=1)


def train_model(source: str, out: Path, method: str, assignments: Sequence[str]) -> None:
    method_class = find_method(method)
    given = sort_assignments(
        assignments, {"conditions": TrainSettings, "params": method_class.Params}
    )
    settings = validate(TrainSettings, given["conditions"])
    options = validate(ReaderOptions, given["dataset"])
    model = method_class(**given["params"])
    check_writable(out, "--out")
    train, validation = _split(read_source(source, options).data, settings)
    n_validation = 0 if validation is None else len(validation)
    print(f"Training {method} on {len(train):,} rows; {n_validation:,} more validate.", flush=True)
    fit_with_progress(model, train, validation, settings.seed)
    save_model(model, train, None, out)  # at once, so that a fault in scoring does not lose it
    if validation is not None:
        predicted = model.predict_scores(validation)
        scores = evaluate(predicted, *validation.known_labels())
        if out.is_dir() and train.task != "classes":
            write_thresholds(out, tune_thresholds(predicted, *validation.known_labels()))
        shown = RANKING_METRICS if train.n_labels > 1 else ("macro_auc", "macro_f1")
        figures = ", ".join(f"{METRIC_TITLES[key]} {scores[key]:.3f}" for key in shown)
        print(f"Validation rows: {figures}")
    method_option = [] if name_of(method_class) in REGISTERED else ["--method", method]
    command = ["lmvcat", "predict", str(out), "NEW_DATA", "--out", "scores.csv", *method_option]
    print(f"Saved. To use it: {shlex.join(command)}")


def _split(data: Dataset, settings: TrainSettings) -> tuple[Dataset, Dataset | None]:
    """Split the data into training and validation rows, with no test rows."""
    data.known_labels()
    if settings.train_ratio == 1:
        if settings.view_missing or settings.label_missing:
            raise InputError("To simulate missing views or labels, set train_ratio below 1.")
        return data, None
    condition = Condition(settings.view_missing, settings.label_missing, settings.train_ratio)
    layout = draw_layout(data, condition, 0, settings.seed)
    held_out = np.concatenate([layout.validation_rows, layout.test_rows])
    validation = layout.take(data, held_out) if layout.label_mask[held_out].any() else None
    return layout.take(data, layout.train_rows), validation


def fit_with_progress(model: Method, train: Dataset, validation: Dataset | None, seed: int) -> None:
    console = Console(stderr=True)
    total = getattr(model.params, model.epochs_parameter) if model.epochs_parameter else None
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, metric = bar.add_task("starting", total=total), default_metric(train.n_labels)

        def show(epoch: int, values: Mapping[str, float]) -> None:
            line = f"epoch {epoch}" + (f"/{total}" if total else "")
            for key, title in (("loss", "loss"), (metric, f"validation {METRIC_TITLES[metric]}")):
                line += f"  {title} {values[key]:.3f}" if key in values else ""
            bar.update(task, completed=epoch, description=line)
            # A log gets about twenty lines.
            if not console.is_terminal and epoch % max(1, (total or 200) // 20) == 0:
                console.out(line, highlight=False)

        def announce(step: str) -> None:
            bar.update(task, description=step)
            if not console.is_terminal:
                console.out(step, highlight=False)

        model.supervision = Supervision(announce=announce)
        model.fit(train, validation, seed=seed, on_epoch=show)
        model.supervision = None
