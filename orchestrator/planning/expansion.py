"""Expanding a study into its searches and arms."""

from dataclasses import replace

from lmvcat.data.folds import Condition
from lmvcat.errors import InputError
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import FULL, Arm, Outline, Params, Search
from orchestrator.search.winners import distance
from orchestrator.study.loading import Study
from orchestrator.study.method_specs import Entrant, Tuning, Variant
from orchestrator.study.passwords import redact
from orchestrator.study.schema import MAX_TRIALS, RATIOS, Only
from orchestrator.study.sources import Source


def expand(study: Study, keys: Keys, lender: Outline | None = None) -> Outline:
    """The outline, with no winner in it yet. `lender` is the study that `params_from` names."""
    expansion = _Expansion(study, keys, lender)
    for source in keys.sources.values():
        for condition in source.conditions:
            for entrant in study.entrants:
                if entrant.only.matches(source.name, condition):
                    expansion.add(source, condition, entrant)
    mapping = study.as_mapping()
    if study.file.tracking.uri:
        mapping["tracking"] = {"uri": redact(study.file.tracking.uri)}
    return Outline(
        name=study.name,
        study=mapping,
        metric=study.metric,
        seed=study.file.seed,
        datasets=[source.entry() for source in keys.sources.values()],
        methods=[entrant.entry() for entrant in study.entrants],
        searches=list(expansion.searches.values()),
        arms=expansion.arms,
    )


class _Expansion:
    def __init__(self, study: Study, keys: Keys, lender: Outline | None) -> None:
        self.study, self.keys, self.lender = study, keys, lender
        self.searches: dict[tuple[str, str, str, Condition], Search] = {}
        self.arms: list[Arm] = []
        self.trials = 0

    def add(self, source: Source, condition: Condition, entrant: Entrant) -> None:
        """One method's arms at one condition, and the searches that they wait for."""
        is_main = entrant is self.study.entrants[0]
        base = entrant.params | (source.spec.params if is_main else {})
        tuning = entrant.tuning
        if lent := self._lent(source, condition, entrant.label, required=is_main):
            base, tuning = lent.base | base | lent.point, None
        retune = bool(self.study.file.search and self.study.file.search.retune_ablations)
        facts = source.fold(condition, 0)

        def search_for(variant: Variant, tuning: Tuning | None) -> str | None:
            if tuning is None:
                return None
            params = base | variant.overrides
            return self._search(source, condition, entrant, variant.label, params, tuning)

        def add_arm(variant: Variant, search: str | None, grid: bool = False) -> None:
            file_search = self.study.file.search
            folds = (file_search.folds if file_search else 1) if grid else source.folds
            self._count(folds)
            self.arms.append(
                Arm(
                    stage="sensitivity" if grid else "final",
                    dataset=source.name,
                    method=entrant.label,
                    variant=variant.label,
                    condition=condition,
                    folds=folds,
                    n_train=facts.n_train,
                    n_test=facts.n_test,
                    base=base,
                    overrides=variant.overrides,
                    search=search,
                )
            )

        full = Variant(FULL, {}, Only())
        search = search_for(full, tuning)
        add_arm(full, search)
        for ablation in entrant.ablations:
            if ablation.only.matches(source.name, condition):
                own = tuning.without(ablation.overrides) if tuning and retune else None
                add_arm(ablation, search_for(ablation, own) or search)
        for point in entrant.grid_points:
            if point.only.matches(source.name, condition):
                add_arm(point, search, grid=True)

    def _search(
        self,
        source: Source,
        condition: Condition,
        entrant: Entrant,
        variant: str,
        params: Params,
        tuning: Tuning,
    ) -> str:
        ratios = [name for name in RATIOS if name in tuning.space]
        if source.fold_file and ratios:
            raise InputError(
                f"A fold file fixes {ratios[0]}, so it cannot be searched. Take it out of "
                "search.space, or use seeded folds."
            )
        if tuning.at and not source.fold_file:
            condition = tuning.at
        # The hardest corner stands for the whole range: it is checked, and goes into the id.
        axes = {name: tuning.space[name] for name in ratios}
        condition = replace(condition, **{k: max(a.choices or [a.high]) for k, a in axes.items()})
        place = (source.name, entrant.label, variant, condition)
        if place not in self.searches:
            self._count(tuning.budget * tuning.folds)
            search = Search(
                id="",
                dataset=source.name,
                method=entrant.label,
                variant=variant,
                condition=condition,
                params=params,
                space=tuning.space,
                ratios=ratios,
                budget=tuning.budget,
                folds=tuning.folds,
                metric=self.study.metric,
                sampler=tuning.sampler,
                pruner=tuning.pruner,
            )
            search.id = self.keys.of_search(search)
            self.searches[place] = search
        return self.searches[place].id

    def _lent(
        self, source: Source, condition: Condition, method: str, required: bool
    ) -> Arm | None:
        """The lender's full variant on this data set, at the nearest condition."""
        if self.lender is None:
            return None
        arms = [
            arm
            for arm in self.lender.arms
            if (arm.stage, arm.variant) == ("final", FULL)
            and (arm.dataset, arm.method) == (source.name, method)
        ]
        nearest = min(arms, key=lambda arm: distance(arm.condition, condition), default=None)
        if (nearest is None and required) or (nearest and not nearest.keys):
            raise InputError(
                f"params_from: the study '{self.lender.name}' has no winner for {method} on "
                f"{source.name}. Run its search on that data set to the end first."
            )
        return nearest

    def _count(self, trials: int) -> None:
        self.trials += trials
        if self.trials > MAX_TRIALS:
            raise InputError(
                f"This study plans over {MAX_TRIALS:,} trials, the limit for one study. Lower "
                "search.trials, folds or the number of conditions, or split it."
            )
