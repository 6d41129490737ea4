"""Warnings about settings that will have no effect."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from lmvcat.metrics import CLASS_METRICS
from lmvcat.settings import by_field_name, suggest
from lmvcat.training.params import is_loop_switch
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import FULL, Plan
from orchestrator.records.metrics import is_constant
from orchestrator.records.results import Results
from orchestrator.study.data_keys import Only
from orchestrator.study.loading import Study
from orchestrator.study.schema import StudyFile
from orchestrator.study.values import RATIOS, listed

_ARRAY_FILES = (".mat", ".npz", ".npy", ".h5", ".hdf5")
_TEXT_OPTIONS = ("header", "delimiter", "decimal")


def remarks(study: Study, plan: Plan) -> list[str]:
    """List the parts of the study file that will have no effect."""
    checks = (
        _only,
        _searches,
        _ablations,
        _replaced_by_data_sets,
        _fold_files,
        _metrics,
        _labels,
        _others,
    )
    return list(dict.fromkeys(note for check in checks for note in check(study, plan)))


def _only(study: Study, plan: Plan) -> Iterator[str]:
    main = study.main
    used = {(config.method, config.variant) for config in plan.configs}
    limited = {(main.label, v.label): v.only for v in (*main.ablations, *main.grid_points)}
    limited |= {(spec.label, FULL): spec.only for spec in study.specs}
    places = {(config.dataset, config.condition) for config in plan.configs}
    for (method, variant), only in limited.items():
        label = method if variant == FULL else variant
        if (method, variant) not in used:
            yield f"`only` of '{label}' matches no data set and condition, so it does not run."
            continue
        for name, values in only.model_dump(exclude_none=True).items():
            for value in listed(values):
                alone = Only(**{name: value})
                if not any(alone.matches(*place) for place in places):
                    yield f"`only` of '{label}' names the {name} {value}, which the study lacks."


def _searches(study: Study, plan: Plan) -> Iterator[str]:
    file = study.file
    for spec in study.specs:
        yield from spec.remarks
    if file.search and file.search.model_fields_set != {"per_fold"} and file.params_from:
        yield f"params_from takes the winners of '{file.params_from}' in place of the search."
    elif file.search and file.search.retune_ablations and not file.ablations:
        yield "search.retune_ablations has no effect, since the study has no ablations."
    pools = Counter(search.pool for search in plan.searches if search.share)
    if pools and max(pools.values()) == 1:
        yield "search.share has no effect, since no two searches have the same rows and method."
    for search in plan.searches:
        if search.variant == FULL:
            yield from (
                f"{name} of {search.method} is under params too; the search decides it."
                for name in search.space
                if name in search.params and name not in RATIOS
            )


def _ablations(study: Study, plan: Plan) -> Iterator[str]:
    main = study.main
    if study.file.params_from:
        return
    keys = Keys(study)
    bases = [main.params | by_field_name(main.method.Params, d.params) for d in study.datasets]
    for ablation in main.ablations:
        is_searched = main.tuning and set(ablation.overrides) & set(main.tuning.space)
        if not is_searched and all(
            keys.resolve(main.label, base) == keys.resolve(main.label, base | ablation.overrides)
            for base in bases
        ):
            yield f"The ablation '{ablation.label}' changes no parameter, so it equals {FULL}."


def _replaced_by_data_sets(study: Study, plan: Plan) -> Iterator[str]:
    main = study.main
    for key in ("conditions", "folds"):
        if key in study.file.model_fields_set and all(getattr(d, key) for d in study.datasets):
            yield f"`{key}` has no effect, since every data set has its own."
    for name in main.params:
        if all(name in by_field_name(main.method.Params, d.params) for d in study.datasets):
            yield f"params.{name} has no effect, since every data set has its own."


def _fold_files(study: Study, plan: Plan) -> Iterator[str]:
    file = study.file
    for entry, spec in zip(plan.datasets, study.datasets, strict=True):
        asked = {c for grid in listed(spec.conditions or file.conditions) for c in grid.expand()}
        found = {config.condition for config in plan.configs if config.dataset == entry.name}
        if not entry.fold_file:
            continue
        if {c.validation_ratio for c in asked} != {None}:  # the one ratio that a study can add
            written = (g.model_fields_set for g in listed(spec.conditions or file.conditions))
            if not any(names - {"validation_ratio"} for names in written):
                continue
        if asked != found and (spec.conditions or "conditions" in file.model_fields_set):
            yield f"The fold file of {entry.name} sets the condition {found.pop()}."


def _metrics(study: Study, plan: Plan) -> Iterator[str]:
    named: list[tuple[str, Any]] = [("search.metric", study.named_metric)]
    shown: Any = study.file.report.metrics
    named += [("report.metrics", metric) for metric in listed(shown or [])]
    for entry, (key, metric) in product(plan.datasets, named):
        if metric in CLASS_METRICS and entry.task == "labels":
            yield f"{entry.name} has no one class a row, so {metric} of {key} is empty there."
        if metric and is_constant(plan, entry.name, metric):
            is_replaced = key == "search.metric" and plan.metric_of(entry.name) != metric
            yield (
                f"{entry.name} has one label, so {metric} of {key} cannot tell models apart. "
                + ("macro_auc takes its place." if is_replaced else "Use macro_auc there.")
            )


def _labels(study: Study, plan: Plan) -> Iterator[str]:
    main, baselines = study.main, {entry.label.lower() for entry in plan.methods}
    for label in (ablation.label for ablation in main.ablations):
        if label.lower() not in baselines:
            continue
        yield (
            f"'{label}' names an ablation and a baseline. Ensembles and commands take it for the "
            f"baseline, and '{main.label} {label}' for the ablation. Renaming one trains nothing."
        )


def _others(study: Study, plan: Plan) -> Iterator[str]:
    if study.file.resources.gpus and not any(spec.uses_gpu for spec in study.specs):
        yield "resources.gpus has no effect, since no method of the study has `uses_gpu`."
    elif study.file.resources.gpus and not (main := study.main).uses_gpu:
        yield f"{main.label} has no `uses_gpu`, so it sees no GPU, whatever resources.gpus says."
    for spec in study.datasets:
        if spec.path.lower().endswith(_ARRAY_FILES):
            yield from (
                f"`{option}` has no effect on {spec.name}, which is not a text table."
                for option in spec.options()
                if option in _TEXT_OPTIONS
            )
    for key in study.text.content:
        if key not in StudyFile.model_fields:  # with a value, it would have been refused
            yield f"The empty key '{key}' is unknown. {suggest(key, StudyFile.model_fields)}"


def remarks_on_resuming(stored: Plan, plan: Plan) -> list[str]:
    before, now = stored.study.keep_models, plan.study.keep_models
    if before == now:
        return []
    return [
        f"keep_models was '{before}', and '{now}' applies only to trials that have yet to run. "
        "Recorded trials neither gain nor lose a model."
    ]


def remarks_on_steps(results: Results, keys: Keys) -> Iterator[str]:
    """Name each `precision`, `replay` or `compile` of the study that its records did not have."""
    found: dict[tuple[str, str, Any, Any], set[str]] = defaultdict(set)
    for trial, record in results.recorded:
        spec = keys.specs.get(trial.group.method)
        if not (spec and trial.trains and record.ran_with):
            continue
        for name, used in record.ran_with.items():
            is_the_loops = name == "precision" or is_loop_switch(spec.method.Params, name)
            if is_the_loops and (asked := trial.params.get(name, "auto")) not in ("auto", used):
                found[spec.label, name, asked, used].add(trial.key)
    for (method, name, asked, used), trials in found.items():
        yield (
            f"{method} has {name}={str(asked).lower()}, but {len(trials)} recorded trial(s) ran "
            f"with {str(used).lower()}. They are kept, since that changes only their rounding and "
            "random draws. A new --out trains them again."
        )


def remarks_on_names(results: Results, keys: Keys) -> Iterator[str]:
    """Warn of renamed labels, views or columns. Methods see those names, but keys do not."""
    own_code: dict[tuple[str, str], set[str]] = defaultdict(set)
    models: dict[str, set[str]] = defaultdict(set)
    for trial, record in results.recorded:
        dataset, method = trial.group.dataset, trial.group.method
        source = keys.sources[dataset]
        if source.maker and record.names_digest not in (None, source.names_digest):
            if keys.specs[method].code.digest:
                own_code[dataset, method].add(trial.key)
            if record.has_model:
                models[dataset].add(trial.key)
    changed = "has other names for its labels, views or columns than"
    for (dataset, method), found in own_code.items():
        yield (
            f"{dataset} {changed} {len(found)} recorded trial(s) of {method} had. If that method "
            "reads those names, raise its `revision`, so that they run again."
        )
    for dataset, found in models.items():
        yield (
            f"{dataset} {changed} {len(found)} kept model(s) have. `lmvcat-sweep refit` gives a "
            "model with the present ones."
        )
