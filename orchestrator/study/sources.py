"""A study's data sets, with their conditions and folds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lmvcat.data.built_in import is_named
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import Condition, FoldLayout, draw_layout
from lmvcat.data.loading import load_dataset
from lmvcat.errors import InputError
from orchestrator.records.formats import DatasetEntry
from orchestrator.study.schema import DatasetSpec, FoldFile, StudyFile, listed


@dataclass(frozen=True)
class FoldMaker:
    """All that a worker needs to make any fold of one data set."""

    data: Dataset
    seed: int
    from_file: list[FoldLayout] | None = None

    def layout(self, condition: Condition, index: int) -> FoldLayout:
        if self.from_file is None:
            return draw_layout(self.data, condition, index, self.seed)
        if index >= len(self.from_file):
            raise InputError(
                f"the fold file gives {len(self.from_file)} folds, but fold {index + 1} is needed. "
                "Lower search.folds, or raise folds.count."
            )
        return self.from_file[index]


@dataclass(frozen=True)
class FoldFacts:
    digest: str = ""
    n_train: int = 0
    n_test: int = 0


class Source:
    """One data set. Until `read` is called its digests are empty; that will do for counting."""

    def __init__(self, spec: DatasetSpec, file: StudyFile) -> None:
        self.spec = spec
        self.name = spec.name or spec.path
        self.maker: FoldMaker | None = None
        self._seed = file.seed
        self._facts: dict[tuple[Condition, int], FoldFacts] = {}
        folds = spec.folds or file.folds
        self.fold_file = folds if isinstance(folds, FoldFile) else None
        self.folds = (folds.count or 1) if isinstance(folds, FoldFile) else folds
        grids = listed(spec.conditions or file.conditions)
        self.conditions = list(dict.fromkeys(c for grid in grids for c in grid.expand()))

    def read(self) -> None:
        data = self.spec.data or load_dataset(self.spec.path, **self.spec.options())
        layouts = None
        if self.fold_file:
            from lmvcat.data.fold_file import read_fold_file

            path = Path(self.fold_file.file)
            condition, layouts = read_fold_file(path, data, self.fold_file.count)
            self.conditions, self.folds = [condition], len(layouts)
        self.maker = FoldMaker(data, self._seed, layouts)

    def fold(self, condition: Condition, index: int) -> FoldFacts:
        if self.maker is None:
            return FoldFacts()
        if (condition, index) not in self._facts:
            try:
                layout = self.maker.layout(condition, index)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
            sizes = len(layout.train_rows), len(layout.test_rows)
            self._facts[condition, index] = FoldFacts(layout.digest(), *sizes)
        return self._facts[condition, index]

    @property
    def digest(self) -> str:
        return self._read_digest if self.maker else ""

    @cached_property
    def _read_digest(self) -> str:
        assert self.maker
        return self.maker.data.digest()

    def entry(self) -> DatasetEntry:
        data = self.maker.data if self.maker else None
        return DatasetEntry(
            name=self.name,
            source=self.spec.path,
            catalogue=self.spec.path.lower() if is_named(self.spec.path) else None,
            digest=self.digest,
            rows=len(data) if data else 0,
            view_dims=data.view_dims if data else [],
            view_names=data.view_names if data else [],
            n_labels=data.n_labels if data else 0,
            fold_file=self.fold_file.file if self.fold_file else None,
        )
