"""Sorting a command's KEY=VALUE arguments, and guarding its output path."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from lmvcat.data.reader_options import ReaderOptions, parse_option
from lmvcat.errors import InputError
from lmvcat.settings import Settings, by_field_name, suggest
from lmvcat.spellings import from_percent
from lmvcat.yaml_text import parse_assignment


class Simulation(Settings):
    """What `folds` and `train` hide, as in a study."""

    view_missing: float = Field(0.0, ge=0, lt=1)
    label_missing: float = Field(0.0, ge=0, lt=1)
    train_ratio: float = Field(0.7, gt=0, le=1)
    seed: int = Field(0, ge=0, lt=2**31)

    _percent = field_validator("view_missing", "label_missing", "train_ratio", mode="before")(
        from_percent
    )


def sort_assignments(
    assignments: Sequence[str], groups: Mapping[str, type[BaseModel]]
) -> dict[str, dict[str, Any]]:
    """Give each key to the first group that has it, or to the one that a prefix names.

    Options form the last group, `dataset`. So `params.epochs=5` works as it does in a study.
    """
    groups = {**groups, "dataset": ReaderOptions}
    sorted_values: dict[str, dict[str, Any]] = {group: {} for group in groups}
    for assignment in assignments:
        if "=" not in assignment:
            parse_assignment(assignment)  # refuses it
        prefix, _, key = assignment.partition("=")[0].strip().rpartition(".")
        owners = [name for name, model in groups.items() if _has(model, key)]
        owner = next((name for name in owners if prefix in ("", name)), None)
        if owner is None:
            valid = [field for model in groups.values() for field in model.model_fields]
            raise InputError(f"Unknown key '{assignment.partition('=')[0]}'. {suggest(key, valid)}")
        parse = parse_option if owner == "dataset" else parse_assignment
        sorted_values[owner][key] = parse(f"{key}={assignment.partition('=')[2]}")[1]
    return sorted_values


def _has(model: type[BaseModel], key: str) -> bool:
    return by_field_name(model, {key: None}).keys() <= model.model_fields.keys()


def refuse_overwriting(out: Path, source: str) -> None:
    if out.is_file() and Path(source).exists() and out.samefile(source):
        raise InputError(f"--out is the data itself, {out}. Name another file.")
