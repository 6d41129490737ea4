"""Where a study's outside predictions stand in its plan."""

from collections.abc import Callable, Sequence

from lmvcat.data.dataset import digest_arrays
from orchestrator.planning.keys import Keys
from orchestrator.records.digests import digest
from orchestrator.records.formats import FULL, OUTSIDE, Configuration, MethodEntry, Plan
from orchestrator.study.outside import Outside

REVISION = 1  # raise it when the same scores start to give other records


def with_outside(
    plan: Plan, baselines: Sequence[Outside], keys: Keys, warn: Callable[[str], None]
) -> Plan:
    """A key hashes the scores themselves, so a changed file is scored again and a moved one not."""
    for outside in baselines:
        label, places = outside.label, list(outside.places(list(keys.sources.values())))
        if not places:
            warn(f"`only` of {label} matches no data set and condition, so it is not scored.")
        plan.methods.append(MethodEntry.untrained(label, OUTSIDE, REVISION))
        for source, condition in places:
            folds = [
                {
                    OUTSIDE: REVISION,
                    "data": source.digest,
                    "fold": [fold, source.fold(condition, fold).digest],
                    "scores": digest_arrays(outside.scores(source, condition, fold)),
                }
                for fold in range(source.folds if source.maker else 0)
            ]
            facts = source.fold(condition, 0)
            plan.configs.append(
                Configuration(
                    stage="final",
                    dataset=source.name,
                    method=label,
                    variant=FULL,
                    condition=condition,
                    folds=source.folds,
                    n_train=facts.n_train,
                    n_test=facts.n_test,
                    base={},
                    overrides={},
                    search=None,
                    keys=list(map(digest, folds)),
                    predictions=outside.pattern,
                )
            )
    return plan
