"""Reading the studies that `params_from` leads to, and the folds that they used."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lmvcat.errors import InputError
from orchestrator.records.formats import Plan
from orchestrator.records.store import Store
from orchestrator.study.sources import FoldMaker, Source


@dataclass(frozen=True)
class SourceStudy:
    plan: Plan
    file_folds: dict[str, FoldMaker]  # by data set, where it used a fold file that can be read


def read_source_studies(
    name: str | None, out: Path, sources: dict[str, Source]
) -> list[SourceStudy]:
    """The study `name`, then the one that it took its parameters from, as far as they exist."""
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
