"""A study's data sets, with their conditions and folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

from lmvcat.data.built_in import is_named, known_flaw
from lmvcat.data.dataset import Dataset, digest_arrays
from lmvcat.data.fold_warnings import TrainingLabels, deducible_classes, without_positives
from lmvcat.data.folds import (
    DEFAULT_COUNT,
    Condition,
    FoldLayout,
    draw_rows,
    layout_on,
    refuse_parted_groups,
)
from lmvcat.data.infer.leaks import checked_for_leaks
from lmvcat.data.own_masks import Masks
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.source import read_source
from lmvcat.data.splits import Parts, Split, split_rows
from lmvcat.errors import InputError
from lmvcat.settings import validate
from orchestrator.records.digests import digest
from orchestrator.records.formats import DatasetEntry, HiddenClasses
from orchestrator.study.code.loading import UserMasks
from orchestrator.study.data_keys import DatasetSpec
from orchestrator.study.schema import StudyFile


@dataclass(frozen=True)
class FoldMaker:
    """All that a worker needs to make any fold of one data set, but for a user's masks."""

    data: Dataset
    seed: int
    from_file: list[FoldLayout] | None = None
    split: Split = "random"
    count: int = DEFAULT_COUNT
    stratify: bool = False
    file_validation_ratio: float | None = None  # the one that the fold file was written with
    _rows: dict[tuple[object, ...], Parts] = field(default_factory=dict, init=False, compare=False)

    def rows(self, condition: Condition, index: int) -> Parts:
        """Return a fold's rows. They are kept, since conditions share them."""
        if self.from_file is not None:
            return self.layout(condition, index).parts
        place = (condition.train_ratio, condition.validation_ratio, index)
        if place not in self._rows:
            how = self.seed, self.split, self.count, self.stratify
            self._rows[place] = draw_rows(self.data, condition, index, *how)
        return self._rows[place]

    def layout(self, condition: Condition, index: int, masks: Masks | None = None) -> FoldLayout:
        if self.from_file is None:
            parts = self.rows(condition, index)
            return layout_on(parts, self.data, condition, index, self.seed, masks)
        if index >= len(self.from_file):
            raise InputError(
                f"the fold file gives {len(self.from_file)} folds, but fold {index + 1} is needed. "
                "Lower search.folds, or raise folds.count."
            )
        layout = self.from_file[index]
        if condition.train_ratio is None or condition.validation_ratio in (
            None,
            self.file_validation_ratio,
        ):
            return layout
        order = np.concatenate(layout.parts)
        train, validation, test = split_rows(
            order, condition.train_ratio, condition.validation_ratio
        )
        if len(train) < len(layout.train_rows):  # a ratio that was rounded from the file's rows
            validation, test = np.split(order[len(layout.train_rows) :], [len(validation)])
        parts = layout.train_rows, validation, test
        refuse_parted_groups(self.data, parts, "On this fold file, validation_ratio")
        return replace(layout, validation_rows=validation, test_rows=test)


@dataclass(frozen=True)
class FoldFacts:
    digest: str = ""
    n_train: int = 0
    n_test: int = 0
    labels: TrainingLabels = field(default_factory=TrainingLabels)


class Source:
    """One data set. Until `read` is called its digests are empty; that will do for counting."""

    def __init__(self, spec: DatasetSpec, file: StudyFile) -> None:
        self.spec = spec
        self.name = spec.name or spec.path
        self.maker: FoldMaker | None = None
        self.seed = file.seed
        self._facts: dict[tuple[Condition, int], FoldFacts] = {}
        self._fold_spec = folds = file.folds_of(spec)
        self.fold_file, self.split, self.count = folds.file, folds.split, folds.count
        self.folds = folds.count or (1 if folds.file else DEFAULT_COUNT)
        self.stratify, self.repeats = folds.stratify, folds.repeats
        self.masks: UserMasks | None = spec.masks
        asked = dict.fromkeys(c for grid in file.grids_of(spec) for c in grid.expand(self.split))
        distinct: dict[Condition, Condition] = {}
        for condition in asked:  # of two spellings, the one that leaves out its defaults
            plain = condition.plain()
            distinct.setdefault(plain, plain if plain in asked else condition)
        self.conditions = list(distinct.values())

    def read(self) -> None:
        if (data := self.spec.data) is None:
            data = read_source(self.spec.path, validate(ReaderOptions, self.spec.options())).data
        elif data.warnings is None:
            data = checked_for_leaks(data, self.name, allow=self.spec.allow_leaks)
        layouts, ratio = None, None
        if self.fold_file:
            from lmvcat.data.fold_file import read_fold_file

            condition, layouts = read_fold_file(Path(self.fold_file), data, self.count)
            self.conditions, self.folds = self._on_fold_file(condition), len(layouts)
            ratio = condition.validation_ratio
        self.maker = FoldMaker(
            data, self.seed, layouts, self.split, self.folds, self.stratify, ratio
        )

    @property
    def data(self) -> Dataset:
        """Return the data, which must have been read."""
        assert self.maker
        return self.maker.data

    @property
    def n_labels(self) -> int:
        return self.data.n_labels if self.maker else 0

    def is_searched_per_fold(self, written: bool | None) -> bool:
        counted = self._fold_spec.model_copy(update={"count": self.folds})
        return counted.is_searched_per_fold(written)

    def _on_fold_file(self, stored: Condition) -> list[Condition]:
        """Return the conditions on a fold file, where a study can set only `validation_ratio`."""
        ratios = dict.fromkeys(
            c.validation_ratio or stored.validation_ratio for c in self.conditions
        )
        if stored.train_ratio is None and list(ratios) != [stored.validation_ratio]:
            raise InputError(
                f"{self.fold_file} lists its validation rows, so validation_ratio cannot change "
                "them. Leave it out, or write the file again with it."
            )
        return [replace(stored, validation_ratio=ratio) for ratio in ratios]

    def layout(self, condition: Condition, index: int) -> FoldLayout:
        assert self.maker
        try:
            return self.maker.layout(condition, index, self.masks)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def fold(self, condition: Condition, index: int) -> FoldFacts:
        if self.maker is None:
            return FoldFacts()
        if (condition, index) not in self._facts:
            layout = self.layout(condition, index)
            if self.masks and index == 0 and self.layout(condition, 0).digest() != layout.digest():
                raise InputError(
                    f"{self.masks.name} gives other masks each time, so no trial could be found "
                    "again. Draw only from the `rng` that it is given."
                )
            sizes = len(layout.train_rows), len(layout.test_rows)
            labels = layout.training_labels(self.data)
            self._facts[condition, index] = FoldFacts(layout.digest(), *sizes, labels)
        return self._facts[condition, index]

    def fold_warnings(self) -> list[str]:
        """Say what the folds that have been planned leave to learn from."""
        if self.maker is None:
            return []
        planned = {
            condition: [facts.labels for (at, _), facts in self._facts.items() if at == condition]
            for condition in self.conditions
        }
        folds = [labels for at_condition in planned.values() for labels in at_condition]
        can_stratify = not (self.stratify or self.fold_file)
        notes = list(without_positives(self.data, folds, can_stratify=can_stratify))
        for ratio, labels in {c.label_missing: labels for c, labels in planned.items()}.items():
            notes += deducible_classes(labels, ratio)
        return notes

    def warning(self) -> str | None:
        """Join all that a report's reader should know of this data and its folds."""
        if self.maker is None:
            return None
        flaw = known_flaw(self.spec.path) if is_named(self.spec.path) else None
        warnings = [flaw, *(self.data.warnings or ()), *self.fold_warnings()]
        return " ".join(filter(None, warnings)) or None

    def _hidden_classes(self) -> Iterator[HiddenClasses]:
        for ratio, condition in {c.label_missing: c for c in self.conditions}.items():
            if ratio and self.maker and self.data.task == "classes":
                folds = [self.fold(condition, index).labels for index in range(self.folds)]
                told = [fold.deducible for fold in folds if fold.deducible is not None]
                yield HiddenClasses(
                    label_missing=ratio,
                    unlabelled=fmean(fold.unlabelled for fold in folds),
                    deducible=fmean(told) if told else None,
                )

    def fold_digests(self, condition: Condition, count: int) -> list[str]:
        return [self.fold(condition, index).digest for index in range(count)]

    def is_usual(self, condition: Condition) -> bool:
        """Say whether the three usual ratios alone decide the folds at this condition."""
        if self.masks or condition.train_ratio is None or condition.label_noise:
            return False
        if self.stratify or (self.maker and self.data.groups):
            return False
        if self.maker is None or condition.validation_ratio is None:
            return True
        halved = split_rows(np.arange(len(self.maker.data)), condition.train_ratio)
        return len(halved[2]) == self.fold(condition, 0).n_test

    @cached_property
    def names_digest(self) -> str:
        """Hash what a saved model knows of the data beyond its content."""
        data = self.maker.data if self.maker else None
        return digest(data and [data.view_names, data.label_names, data.read_as.to_json()])

    @property
    def test_rows_digest(self) -> str | None:
        rows = self.maker.data.test_rows if self.maker else None
        return None if rows is None else digest_arrays(rows)

    @property
    def digest(self) -> str:
        return self._read_digest if self.maker else ""

    @cached_property
    def _read_digest(self) -> str:
        return self.data.digest()

    @cached_property
    def _fold_file_digest(self) -> str | None:
        layouts = self.maker.from_file if self.maker else None
        return digest([layout.digest() for layout in layouts]) if layouts else None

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
            n_labels=self.n_labels,
            views_absent=float((~data.view_mask).mean()) if data else 0,
            labels_unknown=float((~data.known_labels()[1]).mean()) if data else 0,
            fold_file=self.fold_file,
            fold_file_digest=self._fold_file_digest if self.maker else None,
            split=self.split,
            stratify=self.stratify,
            hidden_classes=list(self._hidden_classes()),
            names_digest=self.names_digest if data else None,
            task=data.task if data else None,
            n_groups=len(set(data.groups)) if data and data.groups else None,
            kfold_count=self.folds if self.split == "kfold" else None,
            test_rows_digest=self.test_rows_digest if self.split == "given" else None,
            masks=self.masks.name if self.masks else None,
            masks_digest=self.masks.code.digest if self.masks else None,
        )
