"""A stored study's data and methods as it ran them, whatever has been edited since."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.settings import validate
from orchestrator.records.ensembles import failed_members, mean_weights
from orchestrator.records.formats import Configuration, DatasetEntry, MethodEntry, Plan, Record
from orchestrator.records.results import Results
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.study.code.kept import (
    code_as_run,
    edited_files,
    require_same_files,
    visible_code,
    visible_files,
)
from orchestrator.study.code.loading import UserMasks
from orchestrator.study.code.modules import on_path
from orchestrator.study.code.notebook import LISTING_FILE
from orchestrator.study.code.protocol import Code
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.source_text import StudyText
from orchestrator.study.sources import Source
from orchestrator.study.values import listed
from orchestrator.terminal.display import Display

_DATA_KEYS = ("dataset", "conditions", "folds", "seed")


@dataclass(frozen=True)
class Request:
    """What the command line of `refit` or `explain` asks for."""

    study: str
    overrides: Mapping[str, Any]
    method: str | None = None
    dataset: str | None = None
    condition: str | None = None
    kept_code: bool = False


def source_as_run(
    plan: Plan, entry: DatasetEntry, study: str, overrides: Mapping[str, Any]
) -> Source:
    """Read the data that a study ran on, from its old path or its present one."""
    contents = [stored := plan.study.root]
    with suppress(InputError):  # the file may be gone
        contents.append(stored | {"dataset": StudyText(study, overrides).content.get("dataset")})
    if "dataset" in overrides:
        contents.append(stored | {"dataset": overrides["dataset"]})
    problem = ""
    for content in contents:
        with suppress(InputError):
            file = validate(StudyFile, {key: content[key] for key in _DATA_KEYS if key in content})
            items = listed(file.dataset)
            for item in [items[plan.datasets.index(entry)]] if content is stored else items:
                spec = item if isinstance(item, DatasetSpec) else DatasetSpec(path=str(item))
                # The default split depends on keys that are not read here.
                folds = file.folds_of(spec).model_copy(update={"split": entry.split})
                spec = spec.model_copy(update={"folds": folds})
                try:
                    (source := Source(spec, file)).read()
                except InputError as error:
                    problem = problem or str(error)
                    continue
                if source.digest == entry.digest:
                    return source
                problem = problem or f"{spec.path} now reads as other data."
    raise InputError(
        f"The data that '{entry.name}' ran on was not found. {problem} Say where it is with "
        "dataset=PATH, or run the study again on the data as it is now."
    )


def require_same_folds(plan: Plan, entry: DatasetEntry, source: Source) -> None:
    """Refuse data whose folds differ from those that the study ran on."""
    now = source.entry()
    is_same = entry.fold_file_digest in (None, now.fold_file_digest) and (
        entry.test_rows_digest in (None, now.test_rows_digest)
    )
    places = {c.condition: c for c in plan.configs if (c.dataset, c.stage) == (entry.name, "final")}
    if not is_same or any(
        fold_plan.fold_digest not in ("", source.fold(condition, fold).digest)
        for condition, config in places.items()
        for fold, fold_plan in enumerate(config.fold_plans)
    ):
        cause = entry.fold_file or entry.masks or f"the test rows of {source.spec.path}"
        raise InputError(
            f"The folds of '{entry.name}' are no longer those that the study ran on: {cause} "
            "gives others now. Put the earlier file back, or run the study again."
        )


def require_models(results: Results, config: Configuration, verb: str, request: Request) -> None:
    """Refuse a row that rests on a method which leaves no model, or whose code may not run."""
    weights = mean_weights(results, config).values()
    members = [label for (label, _), weight in zip(config.members, weights, strict=False) if weight]
    for entry in results.plan.methods:
        if entry.label not in (config.method, *members):
            continue
        if not entry.has_models:
            raise InputError(
                f"`{verb}` needs a model that scores new rows, and {entry.label} leaves none: it "
                "scores only the rows of the fold that it trains on. Choose another with --method"
                + (", or leave it out of the ensemble." if members else ".")
            )
        runnable_code(results.store, entry, request)


def finished_folds(results: Results, config: Configuration, display: Display) -> list[Record]:
    """Return the records of a row's complete folds. Refuse a row that has none."""
    records = [results.records.get(key) for key in config.keys]
    complete = [record for record in records if record and record.status == "complete"]
    if not complete:
        raise unfinished(results, config)
    if len(complete) < config.folds:
        display.warn(f"Only {len(complete)} of {config.folds} folds have finished.")
    return complete


def unfinished(results: Results, config: Configuration, how: str = "") -> InputError:
    return InputError(
        failed_members(results, config)
        or f"No fold of {config.method} has finished{how} at {config.condition}. Run the study to "
        "its end first; `lmvcat-sweep status` shows what it lacks."
    )


def method_as_run(code: Code, entry: MethodEntry) -> type[Method]:
    """Find a method's class, and refuse another revision. Call it while the code is running."""
    method = code.find(entry.name)
    if method.revision != entry.revision:
        raise InputError(
            f"The study ran revision {entry.revision} of {entry.name}, and this is revision "
            f"{method.revision}. Run the study again first."
        )
    return method


def runnable_code(store: Store, entry: MethodEntry, request: Request) -> Code:
    """Return a method's code as it ran. The study's copy of it runs only under --kept-code."""
    find = code_as_run if request.kept_code else visible_code
    code = find(store, entry, folders_of(request.study))
    require_same_files(code, entry.label)
    return code


def masks_as_run(store: Store, entry: DatasetEntry, request: Request) -> UserMasks | None:
    if entry.masks is None:
        return None
    folders = [store.folder / CODE_FOLDER / str(entry.masks_digest)]
    if not request.kept_code:
        folders = folders_of(request.study)
        roots = [*folders, *map(Path, sys.path)]
        visible_files(store, entry.masks_digest, roots, entry.masks)
    with on_path(folders, first=request.kept_code):  # or the visible file could hide the copy
        return UserMasks.load(entry.masks)


def code_files_as_run(store: Store, plan: Plan, study: str) -> dict[str, bytes]:
    """Return the source of the user's methods and masks, by its path under an importable folder."""
    found: dict[str, bytes] = {}
    for entry in present_methods(plan):
        if LISTING_FILE not in store.code_files(entry.copy_digest):
            found |= code_as_run(store, entry, folders_of(study)).files
    for dataset in plan.datasets:
        found |= store.read_code(dataset.masks_digest)
    for metric in plan.further_metrics.values():
        found |= {
            n: text for n, text in store.read_code(metric.digest).items() if n.endswith(".py")
        }
    return found


def edit_warnings(store: Store, plan: Plan, study: str) -> Iterator[str]:
    for entry in present_methods(plan):
        if files := edited_files(store, entry, folders_of(study)):
            yield (
                f"The code of {entry.label} has changed since the last run ({', '.join(files)}), "
                "so these are the scores of the earlier code. Run the study again."
            )


def folders_of(study: str) -> list[Path]:
    return [Path(study).absolute().parent, Path.cwd()]


def present_methods(plan: Plan) -> list[MethodEntry]:
    """Leave out earlier versions, whose files have the same names as the present version's."""
    return [entry for entry in plan.methods if entry is plan.main or not entry.version]
