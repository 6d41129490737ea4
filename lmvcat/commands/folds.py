"""`lmvcat folds`."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from lmvcat.commands.arguments import Simulation, refuse_overwriting, sort_assignments
from lmvcat.data.built_in import is_named
from lmvcat.data.fold_file import community_name, ratios_in_name, write_fold_file
from lmvcat.data.folds import Condition, draw_layout
from lmvcat.data.loading import load_dataset
from lmvcat.data.memory import require_memory
from lmvcat.errors import InputError
from lmvcat.settings import validate


class FoldSettings(Simulation):
    folds: int = Field(5, ge=1, le=1000)


def write_folds(source: str, out: Path, assignments: Sequence[str]) -> None:
    given = sort_assignments(assignments, {"conditions": FoldSettings})
    settings = validate(FoldSettings, given["conditions"])
    condition = Condition(settings.view_missing, settings.label_missing, settings.train_ratio)
    stem = f"{source.lower()}_six_view" if is_named(source) else Path(source).absolute().stem
    usual_name = community_name(stem, condition)
    out = out / usual_name if out.is_dir() else out
    if ratios_in_name(out.name) not in (None, ratios_in_name(usual_name)):
        raise InputError(
            f"The ratios in the name {out.name} are not those of these folds, {condition}. Change "
            f"the settings, or name it {usual_name}: LabelMaskRatio is the fraction known."
        )
    refuse_overwriting(out, source)
    data = load_dataset(source, **given["dataset"])
    require_memory(4 * settings.folds * len(data) * (data.n_labels + 8), f"{settings.folds} folds")
    layouts = [draw_layout(data, condition, n, settings.seed) for n in range(settings.folds)]
    write_fold_file(out, condition, layouts)
    print(f"Wrote {len(layouts)} folds of {len(data):,} rows at {condition} to {out}")
    if ratios_in_name(out.name) is None:
        print(f"Code that takes the ratios from the file's name expects {usual_name}")
