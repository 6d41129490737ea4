"""The methods that a study compares, with their ablations, grids and searches checked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.contract.wording import wording_of
from lmvcat.errors import InputError
from lmvcat.methods.command.method import NAME as COMMAND
from lmvcat.methods.estimator.method import Estimator
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.settings import Location, SettingError, by_field_name, suggest, validate
from orchestrator.records.formats import FULL, MethodEntry, Params
from orchestrator.study.code.loading import library_estimator, load_user_method
from orchestrator.study.code.protocol import Code
from orchestrator.study.commands import read_command, remarks_on
from orchestrator.study.data_keys import FoldSpec, Only
from orchestrator.study.schema import (
    AblationSpec,
    BaselineResources,
    BaselineSearch,
    BaselineSpec,
    Range,
    SearchSpec,
    StudyFile,
)
from orchestrator.study.space import build_space, resolve, wide_space
from orchestrator.study.tuning import Tuning, check_search, tuning_of, unused_keys
from orchestrator.study.values import MAX_TRIALS, RATIOS, listed, place

GivenMethods = dict[str, tuple[type[Method], Code]]  # as classes from Python, by name


@dataclass(frozen=True)
class VariantSpec:
    label: str
    overrides: Params
    only: Only
    folds: int | None = None  # of a sensitivity grid that has its own


@dataclass
class MethodSpec:
    """The main method, or a baseline."""

    label: str
    name: str
    method: type[Method]
    code: Code
    params: Params
    only: Only = field(default_factory=Only)
    tuning: Tuning | None = None
    ablations: list[VariantSpec] = field(default_factory=list)
    grid_points: list[VariantSpec] = field(default_factory=list)  # labelled with their grid's name
    remarks: list[str] = field(default_factory=list)  # on settings of its search with no effect
    dataset_params: dict[str, Params] = field(default_factory=dict)  # over `params`, as written
    borrows_as: str | None = None  # its label in the study of `params_from`, if that applies
    title: str | None = None  # where neither its class nor its label gives it
    version: int | None = None  # of an earlier version
    cite: str | None = None
    resources: BaselineResources = field(default_factory=BaselineResources)
    asks_for_gpu: bool = False  # by `gpu: true`, beside an estimator

    @property
    def uses_gpu(self) -> bool:
        return self.asks_for_gpu or self.method.uses_gpu

    def entry(self) -> MethodEntry:
        own_name = self.label.lower() == self.name.lower()
        return MethodEntry(
            label=self.label,
            name=self.name,
            title=self.title or (own_name and vars(self.method).get("title")) or self.label,
            version=self.version,
            cite=self.cite,
            uses_gpu=self.name == COMMAND and self.method.uses_gpu,
            wording=None if self.name in REGISTERED else wording_of(self.method),
            has_models=self.method.can_be_saved,
            needs_test_features=self.method.needs_test_features,
            revision=self.method.revision,
            source_digest=self.code.digest,
            later_code=self.code.copy_digest if self.code.same_as else None,
            roots=list(map(str, self.code.roots)),
        )


def read_specs(file: StudyFile, given: GivenMethods, path: Path) -> list[MethodSpec]:
    """Read the main method and the baselines of the study file at `path`."""
    if file.command:
        main = _command_spec(COMMAND, file, path)
    else:
        with place("method"):
            main = _method_spec(None, file.method, file.params, given)
        _give_gpu(main, file.gpu)
    with place("params"):
        main.params = by_field_name(main.method.Params, main.params)
        resolve(main.method, main.params)
    if file.search and not file.params_from:
        with place("search"):
            main.tuning = _tuning(main, file.search, file.search.model_fields_set, file.search)
            if main.tuning is None:
                raise InputError(f"'{main.label}' has nothing left to search. Add a space.")
    for label, spec, location in labelled(file.ablations, "ablations", taken={FULL}):
        with place(*location):
            main.ablations.append(_ablation(main, label, spec or AblationSpec()))
    for label, grid in (file.sensitivity or {}).items():
        with place("sensitivity", label):
            main.grid_points += _grid_points(main, label, grid)
    specs = [main]
    for label, spec, location in labelled(file.baselines, "baselines", taken={main.label}):
        if spec and spec.predictions:  # see `outside`
            continue
        keys = spec or BaselineSpec()
        with place(*location):
            if keys.command:
                baseline = _command_spec(label, keys, path)
            else:
                name = keys.method or label
                baseline = _method_spec(label if keys.method else None, name, keys.params, given)
                _give_gpu(baseline, keys.gpu)
            specs.append(_baseline(baseline, keys, main.tuning, file.search))
    for borrower in specs if file.params_from else ():
        borrower.borrows_as = borrower.label
    return specs


def labelled(items: Any, key: str, taken: set[str]) -> Iterator[tuple[str, Any, Location]]:
    seen = {label.lower() for label in taken}
    entries: list[Any] = listed(items or [])
    for index, item in enumerate(entries):
        location: Location = (key, index) if isinstance(items, list) else (key,)
        for label, spec in item.items() if isinstance(item, dict) else [(item, None)]:
            if label.lower() in seen:
                raise SettingError(location, f"the name '{label}' is taken; use another label.")
            seen.add(label.lower())
            yield label, spec, (*location, label) if isinstance(item, dict) else location


def _method_spec(label: str | None, name: str, params: Params, given: GivenMethods) -> MethodSpec:
    if name.lower() in REGISTERED:
        return MethodSpec(label or name.lower(), name.lower(), find_method(name), Code(), params)
    if name not in given and (estimator := library_estimator(name)):
        return MethodSpec(label or name, name, estimator, Code(), params)
    return MethodSpec(label or name, name, *(given.get(name) or load_user_method(name)), params)


def _give_gpu(spec: MethodSpec, is_wanted: bool) -> None:
    if not is_wanted:
        return
    if not issubclass(spec.method, Estimator):
        raise SettingError(
            ("gpu",),
            "this belongs to a `command` or an estimator. Other methods say `uses_gpu` themselves.",
        )
    spec.asks_for_gpu, spec.params = True, spec.method.gpu_keywords() | spec.params


def _command_spec(label: str, keys: BaselineSpec | StudyFile, path: Path) -> MethodSpec:
    code = read_command(keys, path)
    method, remarks = code.find(COMMAND), remarks_on(label, code)
    return MethodSpec(label, COMMAND, method, code, keys.params, remarks=remarks)


def _baseline(
    method_spec: MethodSpec, spec: BaselineSpec, main: Tuning | None, common: SearchSpec | None
) -> MethodSpec:
    method_spec.only, method_spec.cite, method_spec.resources = spec.only, spec.cite, spec.resources
    if spec.resources.gpus and not method_spec.uses_gpu:
        raise SettingError(("resources", "gpus"), "it uses no GPU. Add `gpu: true`, or drop this.")
    with place("params"):
        method_spec.params = by_field_name(method_spec.method.Params, method_spec.params)
        resolve(method_spec.method, method_spec.params)
    written = spec.search.model_dump(exclude_unset=True) if spec.search else {}
    if spec.search is None and (main is None or "search" in spec.model_fields_set):
        return method_spec
    inherited: dict[str, Any] = {}
    if main:
        is_frontier = bool(set(RATIOS) & set(main.space))
        inherited = {"trials": main.budget, "folds": main.folds, "pruner": main.pruner_on_one_fold}
        inherited["at"] = None if is_frontier else main.at
        # A default space has continuous ranges, which a grid cannot list.
        inherited["sampler"] = "tpe" if main.sampler == "grid" else main.sampler
        inherited["share"] = main.share and written.get("sampler", "gp") == "gp"
        inherited |= {"confirm": main.confirm, "parallel": main.parallel}
        inherited["space"] = "wide" if common and common.space == "wide" else None
    with place("search"):
        search = validate(BaselineSearch, inherited | written)
        method_spec.tuning = _tuning(method_spec, search, set(written), common)
    if spec.search and method_spec.tuning is None:
        method_spec.remarks.append(
            f"`search` of {method_spec.label} has no effect, since it has nothing left to search. "
            "Add a space."
        )
    return method_spec


def _tuning(
    spec: MethodSpec, search: BaselineSearch, written: set[str], common: SearchSpec | None
) -> Tuning | None:
    with place("space"):
        if not (ranges := _ranges(spec, search)):
            return None
        space = build_space(ranges, spec.method, spec.params)
        tuning = tuning_of(spec.method, space, search, common)
    check_search(search, written, space)
    spec.remarks += unused_keys(spec.label, search, written, tuning)
    return tuning


def _ranges(spec: MethodSpec, search: BaselineSearch) -> dict[str, Range]:
    if isinstance(search.space, dict):
        return search.space
    method, params = spec.method, spec.params
    ranges = wide_space(method, params) if search.space else method.default_space(params)
    named = by_field_name(method.Params, ranges)
    return {name: validate(Range, axis) for name, axis in named.items() if name not in params}


def _ablation(main: MethodSpec, label: str, spec: AblationSpec) -> VariantSpec:
    built_in = main.method.ablations.get(label.lower())
    if built_in is None and not spec.params:
        raise InputError(
            f"'{label}' is not a built-in ablation of {main.label}. "
            f"{suggest(label, main.method.ablations)} One of your own needs params."
        )
    with place("params"):
        overrides = by_field_name(main.method.Params, built_in or {})
        overrides |= by_field_name(main.method.Params, spec.params)
        resolve(main.method, main.params | overrides)
    return VariantSpec(label if built_in is None else label.lower(), overrides, spec.only)


def _grid_points(main: MethodSpec, label: str, grid: dict[str, Any]) -> list[VariantSpec]:
    with place("only"):
        only = validate(Only, grid.get("only") or {})
    folds = grid.get("folds")
    if is_count := "folds" in grid and not isinstance(folds, list):  # a list is a parameter's
        with place("folds"):
            validate(FoldSpec, {"count": folds})
    settings = ("only", "folds") if is_count else ("only",)
    axes = {name: listed(values) for name, values in grid.items() if name not in settings}
    axes = by_field_name(main.method.Params, axes)
    if not axes or not all(axes.values()):
        raise InputError("give each parameter a list of values, such as alpha: [0.1, 1, 10].")
    if len(main.grid_points) + math.prod(map(len, axes.values())) > MAX_TRIALS:
        raise InputError(f"this makes over {MAX_TRIALS:,} trials, the limit; list fewer values.")
    points = {}
    for values in product(*axes.values()):
        resolved = resolve(main.method, main.params | dict(zip(axes, values, strict=True)))
        point = {name: resolved[name] for name in axes}
        points[repr(point)] = VariantSpec(label, point, only, folds if is_count else None)
    return list(points.values())
