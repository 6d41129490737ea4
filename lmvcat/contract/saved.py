"""The folder that holds a saved model: a description in JSON, and arrays in safetensors."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from lmvcat.errors import InputError

FORMAT = 1
DESCRIPTION_FILE = "model.json"
ARRAYS_FILE = "weights.safetensors"


class Signature(BaseModel):
    view_dims: list[int]
    view_names: list[str]
    label_names: list[str]


class Description(BaseModel):
    format: int = FORMAT
    method: str
    revision: int
    params: dict[str, Any]
    signature: Signature | None


def write_model(folder: Path, description: Description, arrays: dict[str, np.ndarray]) -> None:
    arrays_draft, description_draft = folder / ".weights.partial", folder / ".model.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Drafts first, so that a full disk leaves an earlier model whole.
        description_draft.write_text(description.model_dump_json(indent=1), encoding="utf-8")
        save_file({name: np.asarray(a, order="C") for name, a in arrays.items()}, arrays_draft)
        arrays_draft.chmod(description_draft.stat().st_mode)  # safetensors ignores the umask
        arrays_draft.replace(folder / ARRAYS_FILE)
        description_draft.replace(folder / DESCRIPTION_FILE)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot save the model in {folder} ({error}). Name another folder."
        ) from None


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
