"""Which version of its main method a run has."""

from typing import Any

from lmvcat.metrics import default_metric
from lmvcat.settings import by_field_name
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import Params, Plan
from orchestrator.records.versions import Definition, Version, dataset_params_of
from orchestrator.study.schema import SearchSpec


def version_of(
    plan: Plan, present: Definition, keys: Keys, versions: dict[int, Version]
) -> Version | None:
    """Find the earlier version that the present one equals."""
    label, dataset_params = plan.main.label, dataset_params_of(plan)
    fields = keys.specs[label].method.Params
    metric = default_metric(min(entry.n_labels or 2 for entry in plan.datasets))

    def deciding(definition: Definition, more: Params) -> Params:
        """Resolve the parameters that decide a result.

        The code is the same, so one class reads both.
        """
        written = by_field_name(fields, definition.params) | by_field_name(fields, more)
        return keys.resolve(label, written)[1]

    def is_same(version: Version) -> bool:
        other, theirs = version.definition, version.dataset_params
        both = [({}, {}), *((theirs[n], p) for n, p in dataset_params.items() if n in theirs)]
        return _identity(other, metric) == _identity(present, metric) and all(
            deciding(other, old) == deciding(present, new) for old, new in both
        )

    return next(filter(is_same, versions.values()), None)


def _identity(definition: Definition, metric: str) -> tuple[Any, ...]:
    """All but its parameters, in one spelling."""
    method, search = definition.method, None
    if definition.space:
        spec = SearchSpec.model_validate({"metric": metric, **(definition.search or {})})
        search = spec.model_dump(exclude={"trials", "parallel", "space", "at"})
        search["per_fold"] = bool(spec.per_fold)
        search["at"] = spec.at and spec.at.model_dump(exclude_unset=True)
    code = method.name, method.revision, method.source_digest
    return *code, definition.params_from, definition.space, search
