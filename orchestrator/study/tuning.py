"""How one method is searched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from lmvcat.contract.method import Method
from lmvcat.settings import SettingError
from orchestrator.records.formats import Dimension, Params
from orchestrator.study.data_keys import ConditionGrid
from orchestrator.study.schema import BaselineSearch, SearchSpec
from orchestrator.study.space import grid_size
from orchestrator.study.values import RATIOS

DEFAULT_TRIALS = 20
GP_PARALLEL = 4


@dataclass(frozen=True)
class Tuning:
    space: dict[str, Dimension]
    budget: int
    at: dict[str, float] | None  # only the ratios that are written
    folds: int
    sampler: str
    pruner_on_one_fold: str
    names_pruner: bool  # in the study file
    share: bool
    confirm: int
    parallel: int | None
    per_fold: bool | None  # None leaves it to the split
    metric: str | None  # None where the study names none

    @property
    def pruner(self) -> str:
        return self.pruner_on_one_fold if self.folds == 1 else "none"

    def without(self, names: Params) -> "Tuning | None":
        """Return the search of an ablation that sets `names`; None if it leaves nothing to tune."""
        space = {name: axis for name, axis in self.space.items() if name not in names}
        if set(space) <= set(RATIOS):
            return None
        budget = min(self.budget, grid_size(space)) if self.sampler == "grid" else self.budget
        return replace(self, space=space, budget=budget, confirm=min(self.confirm, budget))


def tuning_of(
    method: type[Method],
    space: dict[str, Dimension],
    search: BaselineSearch,
    common: SearchSpec | None,
) -> Tuning:
    """Settle one method's search. `common` has the keys that hold for all of a study's methods."""
    budget = search.trials or DEFAULT_TRIALS
    if search.sampler == "grid":
        budget = min(search.trials or grid_size(space), grid_size(space))
    has_ratios = any(name in space for name in RATIOS)
    prunable = not has_ratios and method.reports_epochs
    return Tuning(
        space=space,
        budget=budget,
        at=_written_ratios(search.at) if search.at else None,
        folds=search.folds,
        sampler=search.sampler,
        pruner_on_one_fold=search.pruner if prunable else "none",
        names_pruner=bool(common and "pruner" in common.model_fields_set),
        share=search.share,
        confirm=0 if has_ratios else min(search.confirm, budget),
        parallel=search.parallel or (GP_PARALLEL if search.sampler == "gp" else None),
        per_fold=common.per_fold if common and search.per_fold is None else search.per_fold,
        metric=common.named_metric if common else None,
    )


def check_search(search: BaselineSearch, written: set[str], space: dict[str, Dimension]) -> None:
    """Refuse keys that do not go together. `written` has those that were not inherited."""
    ratios = [name for name in RATIOS if name in space]
    if search.share and search.sampler != "gp":
        raise SettingError(("share",), "only the gp sampler can share results. Add `sampler: gp`.")
    if search.confirm and ratios and "confirm" in written:
        raise SettingError(
            ("confirm",), f"a search over {ratios[0]} gives a front, not one winner. Drop this."
        )


def _written_ratios(at: ConditionGrid) -> dict[str, float]:
    return {k: ratio for k, ratio in at.expand()[0].ratios().items() if k in at.model_fields_set}


def unused_keys(
    label: str, search: BaselineSearch, written: set[str], tuning: Tuning
) -> Iterator[str]:
    if tuning.sampler == "grid":
        size = grid_size(tuning.space)
        if tuning.budget < size:
            yield (
                f"The grid of {label} has {size} points, but search.trials lets only the first "
                f"{tuning.budget} run. Set `trials: {size}` in its search for all of them."
            )
        elif "trials" in written and (search.trials or 0) > size:
            yield f"The grid of {label} has {size} points, so no more of search.trials run."
    if "pruner" in written and search.pruner != tuning.pruner:
        is_frontier = any(name in tuning.space for name in RATIOS)
        cause = "over a missing ratio" if is_frontier else "of a method with no epochs"
        cause = "on several folds" if search.folds > 1 else cause
        yield f"search.pruner of {label} has no effect, since a search {cause} prunes nothing."
    if "parallel" in written and search.parallel and tuning.sampler in ("random", "grid"):
        yield f"search.parallel of {label} has no effect, since `{tuning.sampler}` is not guided."
    if "confirm" in written and search.confirm > tuning.budget:
        yield f"search.confirm of {label} is above its {tuning.budget} candidates."
    for name in tuning.at or {}:
        if name in tuning.space:
            yield f"search.at.{name} of {label} has no effect, since that ratio is searched."
