"""Expanding a study into its searches and configs."""

from dataclasses import replace

from lmvcat.data.folds import Condition
from lmvcat.errors import InputError
from orchestrator.planning.keys import Keys
from orchestrator.records.formats import FULL, Configuration, Params, Plan, Search
from orchestrator.search.winners import distance
from orchestrator.study.loading import Study
from orchestrator.study.method_specs import MethodSpec, Tuning, VariantSpec
from orchestrator.study.passwords import redact
from orchestrator.study.schema import MAX_TRIALS, RATIOS, Only
from orchestrator.study.sources import Source


def expand(study: Study, keys: Keys, source_study: Plan | None = None) -> Plan:
    """The plan, with no winner in it yet. `source_study` is the study that `params_from` names."""
    expansion = _Expansion(study, keys, source_study)
    for source in keys.sources.values():
        for condition in source.conditions:
            for method_spec in study.specs:
                if method_spec.only.matches(source.name, condition):
                    expansion.add(source, condition, method_spec)
    mapping = study.as_mapping()
    if study.file.tracking.uri:
        mapping["tracking"] = {"uri": redact(study.file.tracking.uri)}
    return Plan(
        name=study.name,
        study=mapping,
        metric=study.metric,
        seed=study.file.seed,
        datasets=[source.entry() for source in keys.sources.values()],
        methods=[method_spec.entry() for method_spec in study.specs],
        searches=list(expansion.searches.values()),
        configs=expansion.configs,
    )


class _Expansion:
    def __init__(self, study: Study, keys: Keys, source_study: Plan | None) -> None:
        self.study, self.keys, self.source_study = study, keys, source_study
        self.searches: dict[tuple[str, str, str, Condition], Search] = {}
        self.configs: list[Configuration] = []
        self.trials = 0

    def add(self, source: Source, condition: Condition, method_spec: MethodSpec) -> None:
        """One method's configs at one condition, and the searches that they wait for."""
        is_main = method_spec is self.study.specs[0]
        base = method_spec.params | (source.spec.params if is_main else {})
        tuning = method_spec.tuning
        if taken := self._source_config(source, condition, method_spec.label, required=is_main):
            base, tuning = taken.base | base | taken.point, None
        retune = bool(self.study.file.search and self.study.file.search.retune_ablations)
        facts = source.fold(condition, 0)

        def search_for(variant: VariantSpec, tuning: Tuning | None) -> str | None:
            if tuning is None:
                return None
            params = base | variant.overrides
            return self._search(source, condition, method_spec, variant.label, params, tuning)

        def add_config(variant: VariantSpec, search: str | None, grid: bool = False) -> None:
            file_search = self.study.file.search
            folds = (file_search.folds if file_search else 1) if grid else source.folds
            self._count(folds)
            self.configs.append(
                Configuration(
                    stage="sensitivity" if grid else "final",
                    dataset=source.name,
                    method=method_spec.label,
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

        full = VariantSpec(FULL, {}, Only())
        search = search_for(full, tuning)
        add_config(full, search)
        for ablation in method_spec.ablations:
            if ablation.only.matches(source.name, condition):
                own = tuning.without(ablation.overrides) if tuning and retune else None
                add_config(ablation, search_for(ablation, own) or search)
        for point in method_spec.grid_points:
            if point.only.matches(source.name, condition):
                add_config(point, search, grid=True)

    def _search(
        self,
        source: Source,
        condition: Condition,
        method_spec: MethodSpec,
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
        place = (source.name, method_spec.label, variant, condition)
        if place not in self.searches:
            self._count(tuning.budget * tuning.folds)
            search = Search(
                id="",
                dataset=source.name,
                method=method_spec.label,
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

    def _source_config(
        self, source: Source, condition: Condition, method: str, required: bool
    ) -> Configuration | None:
        """The source study's full variant on this data set, at the nearest condition."""
        if self.source_study is None:
            return None
        configs = [
            config
            for config in self.source_study.configs
            if (config.stage, config.variant) == ("final", FULL)
            and (config.dataset, config.method) == (source.name, method)
        ]
        nearest = min(
            configs, key=lambda config: distance(config.condition, condition), default=None
        )
        if (nearest is None and required) or (nearest and not nearest.keys):
            raise InputError(
                f"params_from: the study '{self.source_study.name}' has no winner for {method} on "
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
