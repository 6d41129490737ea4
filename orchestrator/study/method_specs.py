"""The methods that a study compares, with their ablations, grids and searches checked."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.settings import Location, SettingError, by_field_name, suggest, validate
from orchestrator.records.formats import FULL, Dimension, MethodEntry, Params
from orchestrator.study.code.loading import load_user_method
from orchestrator.study.code.protocol import Code
from orchestrator.study.data_keys import ConditionGrid, Only
from orchestrator.study.schema import AblationSpec, BaselineSearch, BaselineSpec, Range, StudyFile
from orchestrator.study.space import build_space, grid_size, resolve
from orchestrator.study.values import MAX_TRIALS, RATIOS, listed
from orchestrator.study.wide_space import wide_space

DEFAULT_TRIALS = 20
GP_PARALLEL = 4

GivenMethods = dict[str, tuple[type[Method], Code]]  # as classes from Python, by name


@dataclass(frozen=True)
class Tuning:
    space: dict[str, Dimension]
    budget: int
    at: dict[str, float] | None  # only the ratios that are written
    folds: int
    sampler: str
    pruner: str
    share: bool
    confirm: int
    parallel: int | None

    def without(self, names: Params) -> "Tuning | None":
        """The search of an ablation that sets `names`; None if it leaves nothing to tune."""
        space = {name: axis for name, axis in self.space.items() if name not in names}
        if set(space) <= set(RATIOS):
            return None
        budget = min(self.budget, grid_size(space)) if self.sampler == "grid" else self.budget
        return replace(self, space=space, budget=budget, confirm=min(self.confirm, budget))


@dataclass(frozen=True)
class VariantSpec:
    label: str
    overrides: Params
    only: Only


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

    def entry(self) -> MethodEntry:
        own_name = self.label.lower() == self.name.lower()
        return MethodEntry(
            label=self.label,
            name=self.name,
            title=(vars(self.method).get("title") if own_name else None) or self.label,
            revision=self.method.revision,
            source_digest=self.code.digest,
            roots=list(map(str, self.code.roots)),
        )


@contextmanager
def place(*location: str | int) -> Iterator[None]:
    """Blame what goes wrong inside on this place in the study file."""
    try:
        yield
    except SettingError as error:
        raise error.under(*location) from None
    except InputError as error:
        raise SettingError(location, str(error)) from None


def read_specs(file: StudyFile, given: GivenMethods) -> list[MethodSpec]:
    with place("method"):
        main = _method_spec(None, file.method, file.params, given)
    with place("params"):
        main.params = by_field_name(main.method.Params, main.params)
        resolve(main.method, main.params)
    if file.search and not file.params_from:
        with place("search"):
            main.tuning = _tuning(main, file.search, file.search.model_fields_set)
            if main.tuning is None:
                raise InputError(f"'{main.label}' has nothing left to search. Add a space.")
    for label, spec, location in labelled(file.ablations, "ablations", taken={FULL}):
        with place(*location):
            main.ablations.append(_ablation(main, label, spec or AblationSpec()))
    for label, grid in (file.sensitivity or {}).items():
        with place("sensitivity", label):
            main.grid_points += _grid_points(main, label, grid)
    specs = [main]
    is_wide = bool(file.search and file.search.space == "wide")
    for label, spec, location in labelled(file.baselines, "baselines", taken={main.label}):
        if spec and spec.predictions:  # see `outside`
            continue
        with place(*location):
            specs.append(_baseline(label, spec or BaselineSpec(), main.tuning, is_wide, given))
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
    return MethodSpec(label or name, name, *(given.get(name) or load_user_method(name)), params)


def _baseline(
    label: str, spec: BaselineSpec, main: Tuning | None, is_wide: bool, given: GivenMethods
) -> MethodSpec:
    method_spec = _method_spec(
        label if spec.method else None, spec.method or label, spec.params, given
    )
    method_spec.only = spec.only
    with place("params"):
        method_spec.params = by_field_name(method_spec.method.Params, method_spec.params)
        resolve(method_spec.method, method_spec.params)
    own = spec.search.model_dump(exclude_unset=True) if spec.search else {}
    if spec.search is None and (main is None or "search" in spec.model_fields_set):
        return method_spec
    inherited: dict[str, Any] = {}
    if main:
        is_frontier = bool(set(RATIOS) & set(main.space))
        inherited = {"trials": main.budget, "folds": main.folds, "pruner": main.pruner}
        inherited["at"] = None if is_frontier else main.at
        # A default space has continuous ranges, which a grid cannot list.
        inherited["sampler"] = "tpe" if main.sampler == "grid" else main.sampler
        inherited["share"] = main.share and own.get("sampler", "gp") == "gp"
        inherited |= {"confirm": main.confirm, "parallel": main.parallel}
        inherited["space"] = "wide" if is_wide else None
    with place("search"):
        search = validate(BaselineSearch, inherited | own)
        method_spec.tuning = _tuning(method_spec, search, set(own))
    if spec.search and method_spec.tuning is None:
        method_spec.remarks.append(
            f"`search` of {method_spec.label} has no effect, since it has nothing left to search. "
            "Add a space."
        )
    return method_spec


def _tuning(method_spec: MethodSpec, search: BaselineSearch, own: set[str]) -> Tuning | None:
    """`own` holds the keys that were written for this method, and not inherited."""
    with place("space"):
        ranges = _ranges(method_spec, search)
        if not ranges:
            return None
        space = build_space(ranges, method_spec.method, method_spec.params)
        budget = search.trials or DEFAULT_TRIALS
        if search.sampler == "grid":
            budget = min(search.trials or grid_size(space), grid_size(space))
    ratios = [name for name in RATIOS if name in space]
    if search.share and search.sampler != "gp":
        raise SettingError(("share",), "only the gp sampler can share results. Add `sampler: gp`.")
    if search.confirm and ratios and "confirm" in own:
        raise SettingError(
            ("confirm",), f"a search over {ratios[0]} gives a front, not one winner. Drop this."
        )
    prunable = search.folds == 1 and not ratios
    tuning = Tuning(
        space=space,
        budget=budget,
        at=_written_ratios(search.at) if search.at else None,
        folds=search.folds,
        sampler=search.sampler,
        pruner=search.pruner if prunable else "none",
        share=search.share,
        confirm=0 if ratios else min(search.confirm, budget),
        parallel=search.parallel or (GP_PARALLEL if search.sampler == "gp" else None),
    )
    method_spec.remarks += _unused(method_spec.label, search, own, tuning)
    return tuning


def _ranges(spec: MethodSpec, search: BaselineSearch) -> dict[str, Range]:
    if isinstance(search.space, dict):
        return search.space
    method, params = spec.method, spec.params
    own = wide_space(method, params) if search.space else method.default_space(params)
    named = by_field_name(method.Params, own)
    return {name: validate(Range, axis) for name, axis in named.items() if name not in params}


def _written_ratios(at: ConditionGrid) -> dict[str, float]:
    return {k: ratio for k, ratio in at.expand()[0].ratios().items() if k in at.model_fields_set}


def _unused(label: str, search: BaselineSearch, own: set[str], tuning: Tuning) -> Iterator[str]:
    if tuning.sampler == "grid":
        size = grid_size(tuning.space)
        if tuning.budget < size:
            yield (
                f"The grid of {label} has {size} points, but search.trials lets only the first "
                f"{tuning.budget} run. Set `trials: {size}` in its search for all of them."
            )
        elif "trials" in own and (search.trials or 0) > size:
            yield f"The grid of {label} has {size} points, so no more of search.trials run."
    if "pruner" in own and search.pruner != tuning.pruner:
        cause = "on several folds" if search.folds > 1 else "over a missing ratio"
        yield f"search.pruner of {label} has no effect, since a search {cause} prunes nothing."
    if "parallel" in own and search.parallel and tuning.sampler in ("random", "grid"):
        yield f"search.parallel of {label} has no effect, since `{tuning.sampler}` is not guided."
    if "confirm" in own and search.confirm > tuning.budget:
        yield f"search.confirm of {label} is above its {tuning.budget} candidates."
    for name in tuning.at or {}:
        if name in tuning.space:
            yield f"search.at.{name} of {label} has no effect, since that ratio is searched."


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
    axes = {name: listed(values) for name, values in grid.items() if name != "only"}
    axes = by_field_name(main.method.Params, axes)
    if not axes or not all(axes.values()):
        raise InputError("give each parameter a list of values, such as alpha: [0.1, 1, 10].")
    if len(main.grid_points) + math.prod(map(len, axes.values())) > MAX_TRIALS:
        raise InputError(f"this makes over {MAX_TRIALS:,} trials, the limit; list fewer values.")
    points = {}
    for values in product(*axes.values()):
        resolved = resolve(main.method, main.params | dict(zip(axes, values, strict=True)))
        point = {name: resolved[name] for name in axes}
        points[repr(point)] = VariantSpec(label, point, only)
    return list(points.values())
