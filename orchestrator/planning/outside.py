"""Where a study's outside predictions stand in its plan."""

from collections.abc import Callable

from lmvcat.data.dataset import digest_arrays
from lmvcat.data.folds import Condition
from orchestrator.planning.keys import Keys
from orchestrator.records.digests import digest
from orchestrator.records.formats import FULL, OUTSIDE, Configuration, MethodEntry, Plan
from orchestrator.records.origins import FoldPlan, Outside
from orchestrator.study.outside import OutsideSpec
from orchestrator.study.sources import Source

REVISION = 1  # raise it when the same scores start to give other records


def with_outside(plan: Plan, keys: Keys, warn: Callable[[str], None]) -> Plan:
    for label, spec in keys.outside.items():
        places = list(spec.places(list(keys.sources.values())))
        if not places:
            warn(f"`only` of {label} matches no data set and condition, so it is not scored.")
        entry = MethodEntry.untrained(label, OUTSIDE, REVISION)
        plan.methods.append(entry.model_copy(update={"cite": spec.cite}))
        for source, condition in places:
            facts = source.fold(condition, 0)
            plan.configs.append(
                Configuration(
                    stage="final",
                    dataset=source.name,
                    method=label,
                    variant=FULL,
                    condition=condition,
                    n_train=facts.n_train,
                    n_test=facts.n_test,
                    origin=Outside(spec.pattern),
                    fold_plans=[_fold(spec, source, condition, k) for k in range(source.folds)],
                )
            )
    return plan


def _fold(spec: OutsideSpec, source: Source, condition: Condition, fold: int) -> FoldPlan:
    """Plan one fold. Its key hashes the scores, so a changed file is scored again."""
    if source.maker is None:
        return FoldPlan()
    fold_digest = source.fold(condition, fold).digest
    inputs = {
        OUTSIDE: REVISION,
        "data": source.digest,
        "fold": [fold, fold_digest],
        "scores": digest_arrays(spec.scores(source, condition, fold)),
    }
    return FoldPlan(fold_digest, key=digest(inputs))
