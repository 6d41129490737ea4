"""`lmvcat folds`."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, field_validator

from lmvcat.commands.arguments import Simulation, refuse_overwriting, sort_assignments
from lmvcat.data.built_in import file_stem, is_named
from lmvcat.data.condition import OPTIONAL_RATIOS
from lmvcat.data.fold_file import community_name, further_cells, ratios_in_name, write_fold_file
from lmvcat.data.folds import (
    DEFAULT_COUNT,
    Condition,
    draw_layout,
    no_train_ratio,
    warn_of_training_labels,
)
from lmvcat.data.memory import require_memory
from lmvcat.data.own_masks import find_masks
from lmvcat.data.script_files import DATA_FILE, FOLDS_FILE, write_script_files
from lmvcat.data.source import load_dataset
from lmvcat.data.splits import BY_TRAIN_RATIO, Split
from lmvcat.errors import InputError
from lmvcat.settings import validate
from lmvcat.spellings import from_percent


class FoldSettings(Simulation):
    folds: int = Field(DEFAULT_COUNT, ge=1, le=1000)
    validation_ratio: float | None = Field(None, gt=0, lt=1)
    test_view_missing: float | None = Field(None, ge=0, lt=1)
    label_noise: float | None = Field(None, ge=0, lt=1)
    split: Split = "random"
    masks: str | None = None
    stratify: bool = False

    _percents = field_validator(*OPTIONAL_RATIOS, mode="before")(from_percent)

    def condition(self) -> Condition:
        ratios = self.model_dump(include=set(vars(Condition())))
        if self.split not in BY_TRAIN_RATIO:
            if "train_ratio" in self.model_fields_set:
                raise InputError(no_train_ratio(self.split))
            ratios["train_ratio"] = None
        return Condition(**ratios)


def write_folds(
    source: str, out: Path, assignments: Sequence[str], *, with_data: bool = False
) -> None:
    # As a study spells them.
    assignments = [
        re.sub(r"^folds\.(?=split|masks|stratify)|(?<=^folds)\.count", "", a) for a in assignments
    ]
    given = sort_assignments(assignments, {"conditions": FoldSettings})
    settings = validate(FoldSettings, given["conditions"])
    condition = settings.condition()
    masks = find_masks(settings.masks) if settings.masks else None
    stem = file_stem(source.lower()) if is_named(source) else Path(source).absolute().stem
    unusual = {
        settings.split: settings.split != "random",
        "own_masks": masks,
        "stratified": settings.stratify,
        "grouped": given["dataset"].get("groups"),
    }
    remarks = [word for word, applies in unusual.items() if applies]
    usual_name = community_name(stem, condition, *remarks)
    if with_data and (out.is_file() or out.suffix.lower() == ".mat"):
        raise InputError(f"--with-data writes a folder for each fold, so {out} must be a folder.")
    out = out / usual_name if out.is_dir() and not with_data else out
    if ratios_in_name(out.name) not in (None, ratios_in_name(usual_name)):
        raise InputError(
            f"The ratios in the name {out.name} are not those of these folds, {condition}. Change "
            f"the settings, or name it {usual_name}: LabelMaskRatio is the fraction known."
        )
    refuse_overwriting(out, source)
    data = load_dataset(source, **given["dataset"])
    require_memory(4 * settings.folds * len(data) * (data.n_labels + 8), f"{settings.folds} folds")
    how = settings.seed, settings.split, settings.folds, masks, settings.stratify
    layouts = [draw_layout(data, condition, index, *how) for index in range(settings.folds)]
    warn_of_training_labels(data, layouts, condition.label_missing, settings.stratify)
    if with_data:
        for index, layout in enumerate(layouts):
            refuse_overwriting(out / f"fold{index}" / DATA_FILE, source)
            write_script_files(out / f"fold{index}", data, layout, condition)
        print(
            f"Wrote {DATA_FILE} and {FOLDS_FILE} of each fold at {condition} to {out / 'fold<n>'}"
        )
        return
    write_fold_file(out, condition, layouts)
    print(f"Wrote {len(layouts)} folds of {len(data):,} rows at {condition} to {out}")
    if cells := further_cells(condition, layouts):
        print(f"To get these folds, other code must also read {', '.join(cells)}.")
    elif ratios_in_name(out.name) is None:
        print(f"Code that takes the ratios from the file's name expects {usual_name}")
