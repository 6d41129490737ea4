"""From a name or a path to a Dataset."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmvcat.data.hints import ReadHints
from lmvcat.errors import InputError
from lmvcat.settings import validate

if TYPE_CHECKING:
    from lmvcat.data.dataset import Dataset

NAMES = ("digit_scenes", "corel5k", "pascal07", "espgame", "iaprtc12", "mirflickr")


def is_named(source: str) -> bool:
    """Whether `source` names a catalogue or built-in data set, and so is not a path."""
    return source.lower() in NAMES


def load_dataset(source: str | PathLike[str], **hints: Any) -> "Dataset":
    """Read a named data set, a file or a folder. `ReadHints` lists the hints."""
    from lmvcat.data import digit_scenes, npz
    from lmvcat.data.dataset import Dataset
    from lmvcat.data.readers import matlab

    validate(ReadHints, hints)
    if str(source).lower() == "digit_scenes":
        return digit_scenes.digit_scenes()
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix == ".npz":
        found = npz.read_variables(path)
        views = [found[f"view_{n + 1}"] for n in range(len(found["view_names"]))]
    else:
        found = matlab.read_variables(path)
        views = found.get("X") or found["view"]
    return Dataset(
        views,
        found.get("label", found.get("labels")),
        found.get("view_mask"),
        found.get("label_mask"),
        **{key: found.get(key) for key in ("view_names", "label_names", "row_ids")},
    )
