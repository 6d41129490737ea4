"""The built-in data sets: `digit_scenes`, three small real ones, and the LMVCAT paper's five."""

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
SMALL_REPOSITORY = (
    "https://raw.githubusercontent.com/hpinty/Multi-view-Multi-label-learning/"
    "45f90d8c249783eddb709d139da4bae133efb20f/data"
)


@dataclass(frozen=True)
class Entry:
    size: int | None = None
    """The official file's bytes, as a third party recorded them."""
    blob_id: str | None = None
    """Git's id of the file, for those that can be downloaded."""
    is_small: bool = False
    """One of the three that are NAME.mat in SMALL_REPOSITORY."""
    flaw: str = ""
    """What is known to be wrong with the official file."""


ENTRIES = {
    "corel5k": Entry(27_410_112, "a89c2af569311662acb3770a0839fadaa71ab259"),
    "pascal07": Entry(70_121_207),
    "espgame": Entry(111_357_471),
    "iaprtc12": Entry(),
    "mirflickr": Entry(188_312_964),
    "emotions": Entry(356_648, "38656cb1f1a20e2312842d919e7648939353e6c4", is_small=True),
    "yeast": Entry(2_127_840, "3987f4b09d01fc6fdadf5f67e24c1018a7741d67", is_small=True),
    "3sources": Entry(
        231_246,
        "e7a3c4b2eb2c8ad6efe404ada6aa3eacb1f9f07f",
        is_small=True,
        flaw="Its labels are unrelated to its features, so every method scores at chance. "
        "To compare methods, give the path of another copy of the data set.",
    ),
}


NAMES = ("digit_scenes", *ENTRIES)


def is_named(source: str, folder: Path = Path()) -> bool:
    """Whether `source` names a built-in data set, and so is not a path from `folder`.

    The small ones have names that users give their own folders, so there a path wins.
    """
    entry = ENTRIES.get(source.lower())
    is_shadowed = entry is not None and entry.is_small and (folder / source).exists()
    return source.lower() in NAMES and not is_shadowed


def file_stem(name: str) -> str:
    """What the community calls the data set's file, and so its fold files."""
    return name if name in ENTRIES and ENTRIES[name].is_small else f"{name}_six_view"


def is_at_hand(name: str) -> bool:
    """Whether a built-in data set can be read with no download."""
    if (name := name.lower()) not in ENTRIES:
        return True
    root, cached = os.environ.get("LMVCAT_DATA"), _cached(name)
    if root and _search(Path(root).expanduser(), name, cached.name):
        return True
    return cached.is_file() and ENTRIES[name].blob_id in (None, blob_id(cached))


def _cached(name: str) -> Path:
    import platformdirs

    return Path(platformdirs.user_cache_dir("lmvcat")) / name / f"{file_stem(name)}.mat"


def locate(name: str) -> Path:
    """The data set's file: under $LMVCAT_DATA, in the cache, or downloaded into the cache."""
    entry, path = ENTRIES[name], _found_or_downloaded(name)
    if entry.flaw and blob_id(path) == entry.blob_id:
        logger.warning("The published %s is flawed. %s", path.name, entry.flaw)
    return path


def _found_or_downloaded(name: str) -> Path:
    entry, cached = ENTRIES[name], _cached(name)
    file_name = cached.name
    root = os.environ.get("LMVCAT_DATA")
    if root and (own := _search(Path(root).expanduser(), name, file_name)):
        return _with_doubts(own, entry)
    searched = f" It is not under LMVCAT_DATA ({root})." if root else ""
    origin = f"{SMALL_REPOSITORY}/{file_name}" if entry.is_small else AUTHORS_FOLDER
    by_hand = (
        f"{searched} Get {file_name} from {origin} and save it as {cached}, or set "
        f"LMVCAT_DATA to a folder that holds {name}/{file_name}."
    )
    if entry.blob_id is None:
        if not cached.is_file():
            raise InputError(f"{name} has to be downloaded by hand.{by_hand}")
        return _with_doubts(cached, entry)
    if cached.is_file() and blob_id(cached) == entry.blob_id:
        return cached

    from lmvcat.data.download import download

    repository = SMALL_REPOSITORY if entry.is_small else AUTHORS_REPOSITORY
    url = (os.environ.get("LMVCAT_MIRROR") or repository).rstrip("/")
    url += f"/{file_name}" if entry.is_small else f"/{name}/{file_name}"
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
