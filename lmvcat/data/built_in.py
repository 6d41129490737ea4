"""The built-in data sets: `digit_scenes`, and the LMVCAT paper's five."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")

AUTHORS_FOLDER = "https://drive.google.com/drive/folders/1ey17GpSJEYpYchY6Du_AOj5Yzi2Ml7JU"
AUTHORS_REPOSITORY = (
    "https://raw.githubusercontent.com/justsmart/LMVCAT/"
    "50f8162aa781086e491a5ce75f86d68d8ea696da/data"
)


@dataclass(frozen=True)
class Entry:
    size: int | None = None
    """The official file's bytes, as a third party recorded them."""
    blob_id: str | None = None
    """Git's id of the file, for those that the authors' repository holds."""


ENTRIES = {
    "corel5k": Entry(27_410_112, "a89c2af569311662acb3770a0839fadaa71ab259"),
    "pascal07": Entry(70_121_207),
    "espgame": Entry(111_357_471),
    "iaprtc12": Entry(),
    "mirflickr": Entry(188_312_964),
}


NAMES = ("digit_scenes", *ENTRIES)


def is_named(source: str) -> bool:
    """Whether `source` names a built-in data set, and so is not a path."""
    return source.lower() in NAMES


def is_at_hand(name: str) -> bool:
    """Whether a built-in data set can be read with no download."""
    if (name := name.lower()) not in ENTRIES:
        return True
    root, cached = os.environ.get("LMVCAT_DATA"), _cached(name)
    if root and _search(Path(root).expanduser(), name, cached.name):
        return True
    return cached.is_file() and ENTRIES[name].blob_id in (None, blob_id(cached))


def _cached(name: str) -> Path:
    import pooch

    return Path(pooch.os_cache("lmvcat")) / name / f"{name}_six_view.mat"


def locate(name: str) -> Path:
    """The data set's file: under $LMVCAT_DATA, in the cache, or downloaded into the cache."""
    entry, cached = ENTRIES[name], _cached(name)
    file_name = cached.name
    root = os.environ.get("LMVCAT_DATA")
    if root and (own := _search(Path(root).expanduser(), name, file_name)):
        return _with_doubts(own, entry)
    searched = f" It is not under LMVCAT_DATA ({root})." if root else ""
    by_hand = (
        f"{searched} Get {file_name} from {AUTHORS_FOLDER} and save it as {cached}, or set "
        f"LMVCAT_DATA to a folder that holds {name}/{file_name}."
    )
    if entry.blob_id is None:
        if not cached.is_file():
            raise InputError(f"{name} has to be downloaded by hand.{by_hand}")
        return _with_doubts(cached, entry)
    if cached.is_file() and blob_id(cached) == entry.blob_id:
        return cached

    from lmvcat.data.download import download

    url = f"{os.environ.get('LMVCAT_MIRROR') or AUTHORS_REPOSITORY}".rstrip("/")
    url += f"/{name}/{file_name}"
    try:
        download(url, cached, lambda path: blob_id(path) == entry.blob_id)
    except InputError as error:
        stale = f" The copy in {cached.parent} is not the official file." if cached.exists() else ""
        raise InputError(f"{error}{stale}{by_hand}") from None
    return cached


def blob_id(path: Path) -> str:
    hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest()


def _search(root: Path, name: str, file_name: str) -> Path | None:
    for pattern in (f"{name}/{file_name}", file_name, f"data/{name}/{file_name}"):
        any_case = "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in pattern)
        for path in sorted(root.glob(any_case)):
            return path
    return None


def _with_doubts(path: Path, entry: Entry) -> Path:
    """A user's own copy is used in any case, but its scores may not compare with published ones."""
    if entry.blob_id:
        differs = blob_id(path) != entry.blob_id
    else:
        differs = entry.size not in (None, path.stat().st_size)
    if differs:
        logger.warning("%s differs from the official file, so scores may differ too.", path)
    return path
