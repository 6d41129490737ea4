"""Taking another study's winners, unless its search has seen this study's test rows."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lmvcat.data.folds import Condition
from lmvcat.data.splits import BY_TRAIN_RATIO
from lmvcat.errors import InputError
from orchestrator.planning.overlap import Splits, maker_of, overlap, split_text
from orchestrator.records.formats import FULL, Configuration, Plan, Search
from orchestrator.records.store import Store
from orchestrator.search.winners import distance
from orchestrator.study.method_specs import MethodSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.sources import FoldMaker, Source


@dataclass(frozen=True)
class SourceStudy:
    plan: Plan
    file_folds: dict[str, FoldMaker]  # by data set, where it used a fold file that can be read


def read_source_studies(
    name: str | None, out: Path, sources: dict[str, Source]
) -> list[SourceStudy]:
    """Read the study `name`, and then each that it took its parameters from, while they exist."""
    plans = {name: Store(out, name).read_plan()} if name else {}
    with suppress(InputError):
        while name and (name := plans[name].study.params_from) and name not in plans:
            plans[name] = Store(out, name).read_plan()
    return [SourceStudy(plan, _file_folds(plan, sources)) for plan in plans.values()]


def _file_folds(plan: Plan, sources: dict[str, Source]) -> dict[str, FoldMaker]:
    makers = {}
    for entry in plan.datasets:
        if entry.fold_file and entry.name in sources and (maker := sources[entry.name].maker):
            from lmvcat.data.fold_file import read_fold_file

            count = max((s.folds for s in plan.searches if s.dataset == entry.name), default=1)
            with suppress(InputError):
                stored, layouts = read_fold_file(Path(entry.fold_file), maker.data, count)
                makers[entry.name] = replace(
                    maker, from_file=layouts, file_validation_ratio=stored.validation_ratio
                )
    return makers


class Winners:
    def __init__(
        self, studies: Sequence[SourceStudy], file: StudyFile, warn: Callable[[str], None]
    ) -> None:
        self._studies, self._seed, self._warn = studies, file.seed, warn
        self._may_flatter = bool(file.search and file.search.per_fold is False)

    def take(
        self, source: Source, condition: Condition, spec: MethodSpec, *, required: bool
    ) -> Configuration | None:
        """Return the source study's full variant on this data set, at the nearest condition."""
        if not self._studies:
            return None
        plan, what = self._studies[0].plan, f"{spec.label} on {source.name}"
        taken = _nearest(plan, source.name, spec.label, condition)
        if taken and any(fold.has_own_search for fold in taken.fold_plans):
            raise InputError(
                f"params_from: the study '{plan.name}' has a winner for each fold, and each has "
                "seen the test rows of the others. Give this study the same search with per_fold: "
                "its recorded trials are reused."
            )
        if (taken is None and required) or (taken and not taken.keys):
            raise InputError(
                f"params_from: the study '{plan.name}' has no winner for {what}. Run its search "
                "on that data set to the end first."
            )
        if taken is None:
            if spec.tuning is None and set(spec.method.search_space) - set(spec.params):
                self._warn(f"params_from: '{plan.name}' has no {what}, so that is not tuned.")
            return None
        if spec.tuning:
            self._warn(f"params_from takes the winner of '{plan.name}' for {what}, not its search.")
        self._check(source, condition, spec, taken)
        return taken

    def _check(
        self, source: Source, condition: Condition, spec: MethodSpec, taken: Configuration
    ) -> None:
        """Follow the parameters back to the search that chose them, if one did."""
        config: Configuration | None = taken
        for study, following in zip(self._studies, [*self._studies[1:], None], strict=True):
            if config is None:
                return
            if search := next((s for s in study.plan.searches if s.id == config.search), None):
                self._note_untried(study.plan, search, spec)
                self._compare_rows(source, condition, study, search)
                return
            if not (name := study.plan.study.params_from):
                return
            if following is None:
                self._cannot_compare(name, source, "its search is no longer under --out")
                return
            config = _nearest(following.plan, source.name, spec.label, config.condition)

    def _note_untried(self, plan: Plan, search: Search, spec: MethodSpec) -> None:
        """Warn where a stored search read every choice of a field with an alias as its default."""
        for name, axis in search.space.items():
            field = spec.method.Params.model_fields.get(name)
            if field and field.validation_alias and axis.choices == [field.default]:
                self._warn(
                    f"params_from: the search of '{plan.name}' tried only the default of {name}, "
                    f"which has an alias. Run '{plan.name}' again first."
                )

    def _compare_rows(
        self, source: Source, condition: Condition, study: SourceStudy, search: Search
    ) -> None:
        plan, maker = study.plan, maker_of(source, self._seed)
        entry = plan.dataset(source.name)
        has_fold_file = bool(entry.fold_file or source.fold_file)
        if source.maker is None and has_fold_file:
            return self._cannot_compare(plan.name, source, "the data is not read before the run")
        if source.maker and entry.rows != len(maker.data):
            return self._cannot_compare(plan.name, source, "its data had another number of rows")
        if entry.test_rows_digest not in (None, source.test_rows_digest):
            return self._cannot_compare(plan.name, source, "its test rows are not available")
        if not entry.fold_file:
            if (entry.n_groups or entry.stratify) and source.maker is None:
                return self._cannot_compare(
                    plan.name, source, "the data is not read before the run"
                )
            if entry.n_groups not in (None, source.entry().n_groups):
                return self._cannot_compare(plan.name, source, "its rows were in other groups")
            data = copy.copy(maker.data)
            data.groups = data.groups if entry.n_groups else None
            count = entry.kfold_count or 0
            theirs = FoldMaker(data, plan.seed, None, entry.split, count, entry.stratify)
        elif source.name in study.file_folds:
            theirs = study.file_folds[source.name]
        else:
            return self._cannot_compare(plan.name, source, f"{entry.fold_file} cannot be read")
        searched = Splits(theirs, search.condition, search.folds)
        seen = overlap(searched, Splits(maker, condition, source.folds), not self._may_flatter)
        if seen is None:
            if source.maker and entry.digest != source.digest:
                reason = "its data had other content, or its rows in another order"
                self._cannot_compare(plan.name, source, reason)
            return None
        ours = source.split, source.stratify, source.entry().n_groups
        is_alike = (entry.split, entry.stratify, entry.n_groups) == ours
        if self._may_flatter and plan.seed != self._seed and not has_fold_file and is_alike:
            return self._warn(
                f"params_from: '{plan.name}' has another seed, so its search on {source.name} used "
                "rows that are test rows here, as any other fold does. Scores are a little "
                f"optimistic; seed={plan.seed} keeps the searched folds apart."
            )
        folds = f"the fold file {entry.fold_file}" if entry.fold_file else "seeded folds"
        if entry.split not in BY_TRAIN_RATIO:
            folds = f"{entry.kfold_count or 'the'} folds of the split `{entry.split}`"
        if not entry.fold_file and entry.stratify != source.stratify:
            folds += f", stratify: {str(entry.stratify).lower()}"
        if plan.seed != self._seed and not entry.fold_file:
            folds += f", seed {plan.seed}"
        if maker.data.groups and not entry.n_groups:
            folds += ", no groups"
        raise InputError(
            f"params_from: the search of '{plan.name}' for {search.method} on {source.name} has "
            f"seen {seen} at {condition}, so the scores would be too high. Split the rows as it "
            f"did ({folds}, {split_text(search.condition)}), or replace params_from "
            "with a search. Recorded trials stay."
        )

    def _cannot_compare(self, name: str, source: Source, reason: str) -> None:
        doubt = (
            f"params_from: cannot check that '{name}' has seen no test rows of {source.name}: "
            f"{reason}."
        )
        if source.maker and not self._may_flatter:
            raise InputError(
                f"{doubt} Replace params_from with a search. With search.per_fold=false it runs as "
                "it is, and the report says that tuned scores may be too high."
            )
        self._warn(doubt)


def _nearest(plan: Plan, dataset: str, method: str, condition: Condition) -> Configuration | None:
    configs = [
        config
        for config in plan.configs
        if (config.stage, config.variant, config.dataset, config.method)
        == ("final", FULL, dataset, method)
    ]
    return min(configs, key=lambda config: distance(config.condition, condition), default=None)
