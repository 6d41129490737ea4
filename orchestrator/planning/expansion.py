"""Expanding a study into its searches and configs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from lmvcat.data.folds import Condition, no_train_ratio
from lmvcat.data.reading import about
from lmvcat.data.splits import BY_TRAIN_RATIO
from lmvcat.errors import InputError
from lmvcat.methods.estimator.keywords import Keywords
from lmvcat.metrics import CLASS_METRICS, METRICS, default_metric, epoch_metrics
from lmvcat.settings import by_field_name
from orchestrator.planning.ensembles import with_ensembles
from orchestrator.planning.keys import Keys
from orchestrator.planning.outside import with_outside
from orchestrator.planning.overlap import (
    Overlap,
    Splits,
    maker_of,
    on_split_of,
    overlap,
    split_of,
    split_text,
)
from orchestrator.planning.params_from import SourceStudy, Winners
from orchestrator.records.formats import (
    FULL,
    Configuration,
    DatasetEntry,
    FurtherMetric,
    Params,
    Plan,
    Search,
)
from orchestrator.records.metrics import OF_CLASSES, has_classes
from orchestrator.records.origins import FoldPlan, Trained
from orchestrator.records.stored_study import StoredStudy
from orchestrator.study.data_keys import Only
from orchestrator.study.loading import Study
from orchestrator.study.method_specs import MethodSpec, VariantSpec
from orchestrator.study.passwords import redact
from orchestrator.study.sources import Source
from orchestrator.study.space import nearest_value
from orchestrator.study.tuning import Tuning
from orchestrator.study.values import MAX_TRIALS, RATIOS, listed

_BEFORE_TESTING = [name for name in vars(Condition()) if name != "test_view_missing"]


def expand(
    study: Study,
    keys: Keys,
    source_studies: Sequence[SourceStudy] = (),
    warn: Callable[[str], None] = lambda message: None,
) -> Plan:
    """Make a study's plan, with no winners yet. `warn` hears of departures from the study file."""
    expansion = _Expansion(study, keys, source_studies)
    for source in keys.sources.values():
        for condition in source.conditions:
            for method_spec in study.specs:
                if method_spec.only.matches(source.name, condition):
                    expansion.add(source, condition, method_spec)
        expansion.notes += _unheeded_ratios(source)
    for note in dict.fromkeys(expansion.notes):
        warn(note)
    mapping = study.as_mapping()
    if study.file.tracking.uri:
        mapping["tracking"] |= {"uri": redact(study.file.tracking.uri)}
    entries = list(expansion.entries.values())
    metric = tested_metric(study.named_metric, entries)
    for entry in entries:
        chosen_by = choosing_metric(study.named_metric, entry)
        entry.metric = chosen_by if chosen_by != metric else None
        entry.warning = keys.sources[entry.name].warning()
    searches = [search for of_folds in expansion.searches.values() for search in of_folds]
    plan = Plan(
        name=study.name,
        study=StoredStudy(mapping),
        metric=metric,
        seed=study.file.seed,
        datasets=entries,
        methods=[method_spec.entry() for method_spec in study.specs],
        searches=searches,
        further_metrics=further_metrics(study, entries, (search.metric for search in searches)),
        configs=expansion.configs,
    )
    return with_ensembles(with_outside(plan, keys, warn), study.ensembles, warn)


def _unheeded_ratios(source: Source) -> Iterator[str]:
    """Warn where a user's masks ignore the ratios, so that conditions only seem to differ."""
    first: dict[str, Condition] = {}
    for condition in source.conditions if source.masks and source.maker else ():
        if (same := first.setdefault(source.fold(condition, 0).digest, condition)) != condition:
            yield (
                f"folds.masks gives {source.name} the same fold at {same} as at {condition}. Have "
                "it read condition.view_missing and condition.label_missing."
            )


def _waiting(fold_digest: str, search: Search | None) -> FoldPlan:
    if search is None:
        return FoldPlan(fold_digest)
    return FoldPlan(fold_digest, search.id, has_own_search=search.fold is not None)


class _Expansion:
    def __init__(self, study: Study, keys: Keys, source_studies: Sequence[SourceStudy]) -> None:
        self.study, self.keys = study, keys
        self.notes: list[str] = []
        self.winners = Winners(source_studies, study.file, self.notes.append)
        self._ratios = {
            source.name: {
                name: {getattr(condition.plain(), name) for condition in source.conditions}
                for name in _BEFORE_TESTING
            }
            for source in keys.sources.values()
        }
        self.entries = {name: source.entry() for name, source in keys.sources.items()}
        self._metric_digests = {name: metric.own_digest for name, metric in study.metrics.items()}
        self._overlaps: dict[tuple[str, Condition, Condition, int, bool], Overlap | None] = {}
        self.searches: dict[tuple[str, str, str, Condition], list[Search]] = {}
        self._grid_points: set[tuple[str, Condition, int]] = set()
        self.configs: list[Configuration] = []
        self.trials = 0

    def add(self, source: Source, condition: Condition, method_spec: MethodSpec) -> None:
        """Add one method's configurations at one condition, and the searches that they wait for."""
        is_main = method_spec is self.study.main or bool(method_spec.version)
        dataset_params = method_spec.dataset_params.get(source.name, {})
        base = method_spec.params | by_field_name(method_spec.method.Params, dataset_params)
        tuning = method_spec.tuning
        lender = method_spec.borrows_as and replace(method_spec, label=method_spec.borrows_as)
        if lender and (taken := self.winners.take(source, condition, lender, required=is_main)):
            self.notes += [
                f"{name} of {method_spec.label} is under params too; the winner of "
                f"'{self.study.file.params_from}' decides it."
                for name, value in taken.point.items()
                if base.get(name, value) != value
            ]
            base, tuning = taken.base | base | taken.point, None
        retune = bool(self.study.file.search and self.study.file.search.retune_ablations)
        facts = source.fold(condition, 0)
        if source.maker:
            with about(source.name):
                sizes = facts.n_train, sum(source.data.view_dims), source.n_labels
                method_spec.method.check_size(*sizes)

        def search_for(variant: VariantSpec, tuning: Tuning | None) -> list[Search]:
            if tuning is None:
                return []
            params = base | variant.overrides
            return self._search(source, condition, method_spec, variant.label, params, tuning)

        def add_config(variant: VariantSpec, searches: list[Search], grid: bool = False) -> None:
            file_search = self.study.file.search
            folds, seeds = source.folds, source.repeats
            if grid:
                folds, seeds = variant.folds or (file_search.folds if file_search else 1), 1
            self._count(folds * seeds)
            at = condition.before_testing() if grid else condition
            fold_plans = [
                _waiting(fold_digest, searches[fold % len(searches)] if searches else None)
                for fold, fold_digest in enumerate(source.fold_digests(at, folds))
            ]
            self.configs.append(
                Configuration(
                    stage="sensitivity" if grid else "final",
                    dataset=source.name,
                    method=method_spec.label,
                    variant=variant.label,
                    condition=at,
                    n_train=facts.n_train,
                    n_test=facts.n_test,
                    origin=Trained(base, variant.overrides),
                    fold_plans=fold_plans,
                    seeds=seeds,
                )
            )

        full = VariantSpec(FULL, {}, Only())
        search = search_for(full, tuning)
        add_config(full, search)
        for ablation in method_spec.ablations:
            if ablation.only.matches(source.name, condition):
                retuning = tuning.without(ablation.overrides) if tuning and retune else None
                add_config(ablation, search_for(ablation, retuning) or search)
        for number, point in enumerate(method_spec.grid_points):
            place = (source.name, condition.before_testing(), number)
            if point.only.matches(source.name, condition) and place not in self._grid_points:
                self._grid_points.add(place)
                add_config(point, search, grid=True)

    def _search(
        self,
        source: Source,
        condition: Condition,
        method_spec: MethodSpec,
        variant: str,
        params: Params,
        tuning: Tuning,
    ) -> list[Search]:
        """Plan one search for the final trials at `condition`, or one for each of their folds."""
        ratios = [name for name in RATIOS if name in tuning.space]
        if source.fold_file and ratios:
            raise InputError(
                f"A fold file fixes {ratios[0]}, so it cannot be searched. Take it out of "
                "search.space, or use seeded folds."
            )
        condition = self._search_condition(source, condition.before_testing(), tuning)
        # The hardest corner stands for the whole range: it is checked, and goes into the id.
        axes = {name: tuning.space[name] for name in ratios}
        condition = replace(condition, **{k: max(a.choices or [a.high]) for k, a in axes.items()})
        place = (source.name, method_spec.label, variant, condition)
        if place not in self.searches:
            is_per_fold = source.is_searched_per_fold(tuning.per_fold)
            folds = list(range(source.folds)) if is_per_fold else [None]
            metric = choosing_metric(tuning.metric, self.entries[source.name])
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
                metric=metric,
                metric_digest=self._metric_digests.get(metric),
                sampler=tuning.sampler,
                pruner=self._pruner(source, tuning, metric),
                share=tuning.share,
                confirm=tuning.confirm,
                parallel=tuning.parallel,
            )
            if tuning.sampler == "gp":
                search.start = self._start_of(search)
            self._count(search.trial_count * len(folds))
            self.searches[place] = []
            for fold in folds:
                of_fold = search.model_copy(update={"fold": fold})
                of_fold.narrower = self._narrower(of_fold, tuning)
                self.searches[place].append(self.keys.identified(of_fold))
        return self.searches[place]

    def _narrower(self, search: Search, tuning: Tuning) -> list[str]:
        """Return the ids of this search with less work: on fewer folds, or with a pruner."""
        lesser = [(folds, "none") for folds in reversed(range(1, search.folds))]
        if tuning.pruner_on_one_fold != search.pruner:
            lesser.append((1, tuning.pruner_on_one_fold))
        searches = (search.model_copy(update={"folds": n, "pruner": p}) for n, p in lesser)
        return [self.keys.identified(other).id for other in searches]

    def _pruner(self, source: Source, tuning: Tuning, metric: str) -> str:
        """Keep the pruner only if every epoch reports the search's own metric."""
        if tuning.pruner == "none" or metric in epoch_metrics(source.n_labels):
            return tuning.pruner
        if tuning.names_pruner:
            self.notes.append(
                f"search.pruner has no effect on {source.name}, since {metric} is not computed "
                "after each epoch."
            )
        return "none"

    def _start_of(self, search: Search) -> Params:
        """Return the setting that would run with no search, as nearly as the space has it."""
        untuned, _ = self.keys.resolve(search.method, search.params)
        if issubclass(params := self.keys.specs[search.method].method.Params, Keywords):
            untuned = params.defaults() | untuned
        untuned = untuned | {name: getattr(search.condition, name) for name in search.ratios}
        start = {
            name: nearest_value(axis, untuned.get(name)) for name, axis in search.space.items()
        }
        self.notes += [
            f"The space of {search.method} lacks its own {name}, {untuned.get(name)}, so the "
            f"search starts from {value}, and may lose to the untuned method."
            for name, value in start.items()
            if value != untuned.get(name)
        ]
        return start

    def _search_condition(self, source: Source, final: Condition, tuning: Tuning) -> Condition:
        """Choose the condition at which to search for the final trials at `final`."""
        if tuning.at is None:
            return final
        if source.fold_file:
            if source.maker and replace(final, **tuning.at) != final:
                self.notes.append(
                    f"search.at has no effect on {source.name}, whose fold file sets the condition."
                )
            return final
        if "train_ratio" in tuning.at and source.split not in BY_TRAIN_RATIO:
            raise InputError(f"search.at on {source.name}: {no_train_ratio(source.split)}")
        ratios: dict[str, Any] = dict(tuning.at)
        for name, values in self._ratios[source.name].items():
            default = getattr(Condition(), name)
            if name not in ratios and name not in tuning.space and len(values) > 1:
                if default in values:  # then one search can still serve them all
                    ratios[name] = default
                    outcome = "it has its default" if default is None else f"it is {default:g}"
                else:
                    outcome = "each gets its own search"
                self.notes.append(
                    f"search.at leaves out {name}, of which {source.name} has several values, so "
                    f"{outcome}. Add it to search.at to choose."
                )
        at = replace(final, **ratios)
        is_per_fold = source.is_searched_per_fold(tuning.per_fold)
        folds = source.folds if is_per_fold else tuning.folds
        every_fold = source.split == "holdout" and not is_per_fold
        place = (source.name, split_of(at), split_of(final), folds, every_fold)
        if place not in self._overlaps:
            maker = maker_of(source, self.study.file.seed)
            self._overlaps[place] = overlap(
                Splits(maker, at, folds), Splits(maker, final, source.folds), every_fold
            )
        if seen := self._overlaps[place]:
            self.notes.append(
                f"On {source.name}, a search at {split_text(at)} would see {seen} at "
                f"{split_text(final)}, so that split gets a search of its own."
            )
            return on_split_of(final, at)
        return at

    def _count(self, trials: int) -> None:
        self.trials += trials
        if self.trials > MAX_TRIALS:
            raise InputError(
                f"This study plans over {MAX_TRIALS:,} trials, the limit for one study. Lower "
                "search.trials, folds or the number of conditions, or split it."
            )


def choosing_metric(named: str | None, entry: DatasetEntry) -> str:
    """Return the metric that searches and ensembles choose by. One label has no `auc`."""
    if named in CLASS_METRICS and entry.task == "labels":
        raise InputError(
            f"search.metric: {named} needs one class a row, and rows of {entry.name} have several "
            "labels or none. Use ap, macro_auc or macro_f1."
        )
    is_undefined = (named, entry.n_labels) == ("auc", 1)
    return (None if is_undefined else named) or default_metric(entry.n_labels)


def tested_metric(named: str | None, entries: list[DatasetEntry]) -> str:
    """Return the metric that the report tests, which must suit every data set."""
    if not named and all(map(has_classes, entries)):
        return "macro_auc"
    return choosing_metric(named, min(entries, key=lambda entry: entry.n_labels or 2))


def further_metrics(
    study: Study, entries: list[DatasetEntry], searched: Iterable[str]
) -> dict[str, FurtherMetric]:
    names = [*(OF_CLASSES if any(map(has_classes, entries)) else ()), *searched]
    names += [*listed(study.file.report.metrics or []), study.named_metric or "ap", *study.metrics]
    return {
        name: study.metrics[name].entry() if name in study.metrics else FurtherMetric()
        for name in names
        if name not in METRICS
    }
