"""Earlier versions of the main method as methods of the study, each from its kept code."""

from dataclasses import replace

from lmvcat.errors import InputError
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import SettingError, by_field_name, validate
from orchestrator.records.store import CODE_FOLDER, Store
from orchestrator.records.versions import Version, version_named
from orchestrator.study.code.kept import code_as_run
from orchestrator.study.loading import Study
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.protocol import check_searches
from orchestrator.study.schema import SearchSpec
from orchestrator.study.tuning import tuning_of
from orchestrator.study.values import listed, place


def with_versions(study: Study, store: Store, versions: dict[int, Version]) -> Study:
    """Return the study, with a method for each that its `versions` key names."""
    specs = {spec.label: spec for spec in study.specs}
    labels = [
        *specs,
        *(ensemble.label for ensemble in study.ensembles),
        *(o.label for o in study.outside),
    ]
    taken = {label.lower() for label in labels}
    try:
        for name in listed(study.file.versions or []):
            with place("versions"):
                spec = _spec(study, store, version_named(name, versions))
                if spec.label.lower() in taken:
                    raise InputError(f"the name '{spec.label}' is taken. Rename that baseline.")
                check_searches(study.file, study.datasets, [spec])
                specs[spec.label] = spec
    except SettingError as error:
        raise study.text.located(error) from None
    return replace(study, specs=list(specs.values()))


def _spec(study: Study, store: Store, version: Version) -> MethodSpec:
    definition, entry = version.definition, version.definition.method
    if definition.params_from not in (None, study.file.params_from):
        raise InputError(
            f"{version.name} takes its parameters from '{definition.params_from}'. Give this study "
            "that params_from too."
        )
    code = code_as_run(store, entry, study.folders)
    try:
        with code.running():
            method = code.find(entry.name)
    except InputError as error:
        copy = store.folder / CODE_FOLDER / str(entry.source_digest)
        raise InputError(
            f"The code of {version.name} no longer loads: {error} Correct its copy in {copy}, or "
            "leave that version out. Its records stay either way."
        ) from None
    if method.revision != entry.revision:
        raise InputError(
            f"{version.name} ran revision {entry.revision} of {entry.name}, and this release has "
            f"revision {method.revision}. Leave it out."
        )
    spec = MethodSpec(
        f"{entry.label}@{version.name}",
        entry.name,
        method,
        code,
        by_field_name(method.Params, definition.params),
        dataset_params=version.dataset_params,
        borrows_as=entry.label if definition.params_from else None,
        title=f"{entry.title}@{version.name}",
        version=version.number,
    )
    if definition.space:
        # A budget is no part of a version, so all of them get the study's, as baselines do.
        budget = {"trials", "parallel"} if study.file.search else set()
        now = study.file.search.model_dump(include=budget) if study.file.search else {}
        search = validate(SearchSpec, (definition.search or {}) | now)
        if not search.per_fold:  # then the study's protocol decides, as it does for the folds
            is_shared = study.file.search and study.file.search.per_fold is False
            search = search.model_copy(update={"per_fold": False if is_shared else None})
        if search.metric not in (*ALL_METRICS, *study.metrics):
            raise InputError(
                f"{version.name} searches by {search.metric}. Keep that under metrics."
            )
        spec.tuning = tuning_of(method, definition.space, search, search)
    return spec
