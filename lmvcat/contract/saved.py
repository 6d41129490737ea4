"""The folder that holds a saved model: a description in JSON, and arrays in safetensors."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from lmvcat.atomic import atomic_write
from lmvcat.contract.thresholds import write_thresholds
from lmvcat.data.dataset import Dataset, Task
from lmvcat.data.read_as import ReadAs
from lmvcat.errors import InputError

FORMAT = 1
DESCRIPTION_FILE = "model.json"
ARRAYS_FILE = "weights.safetensors"
COLUMNS_FILE = "columns.json"


class Signature(BaseModel):
    view_dims: list[int]
    view_names: list[str]
    label_names: list[str]
    task: Task | None = None
    """None in an older model."""

    @classmethod
    def of(cls, train: Dataset) -> Self:
        return cls(
            view_dims=train.view_dims,
            view_names=train.view_names,
            label_names=train.label_names,
            task=train.task,
        )


class Description(BaseModel):
    format: int = FORMAT
    method: str
    revision: int
    params: dict[str, Any]
    signature: Signature | None
    code_digest: str | None = None
    """Of a user's class and its modules. Where there is none, the file has no such field."""
    versions: dict[str, str] = {}
    """The method's `library_versions`, likewise."""
    holds_training_data: bool = True


def write_model(
    folder: Path, description: Description, arrays: dict[str, np.ndarray], read_as: ReadAs
) -> None:
    try:
        # No file is replaced until all are written, so a full disk leaves an earlier model whole.
        with (
            atomic_write(folder / DESCRIPTION_FILE, tidy=True) as text,
            atomic_write(folder / ARRAYS_FILE, tidy=True) as weights,
        ):
            absent = {
                name for name in ("code_digest", "versions") if not getattr(description, name)
            }
            text.write_text(description.model_dump_json(indent=1, exclude=absent), encoding="utf-8")
            save_file({name: np.asarray(a, order="C") for name, a in arrays.items()}, weights)
            weights.chmod(text.stat().st_mode)  # safetensors ignores the umask
            write_columns(folder, read_as)
            write_thresholds(folder, None)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot save the model in {folder} ({error}). Name another folder."
        ) from None


def write_columns(folder: Path, read_as: ReadAs) -> None:
    if read_as:
        with atomic_write(folder / COLUMNS_FILE, tidy=True) as temporary:
            temporary.write_text(read_as.to_json(with_layout=True), encoding="utf-8")
    else:
        (folder / COLUMNS_FILE).unlink(missing_ok=True)  # an earlier model's


def read_columns(folder: Path) -> ReadAs:
    path = folder / COLUMNS_FILE
    try:
        return ReadAs.model_validate_json(path.read_bytes()) if path.exists() else ReadAs()
    except (OSError, ValueError):
        raise _damaged(path) from None


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a saved model: name the folder that holds {path.name}.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT:
            return Description.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        raise _damaged(path) from None
    raise InputError(
        f"{folder} has model format {content['format']}, and this release reads up to {FORMAT}. "
        "Upgrade lmvcat to open it."
    )


def read_model(folder: Path) -> tuple[Description, dict[str, np.ndarray]]:
    description = read_description(folder)
    try:
        return description, load_file(folder / ARRAYS_FILE)
    except (OSError, SafetensorError):
        raise _damaged(folder / ARRAYS_FILE) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or cut short. Copy or train the model again.")
