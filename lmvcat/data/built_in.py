"""The built-in data sets: `digit_scenes`, four small real ones, and the LMVCAT paper's five."""

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError

logger = logging.getLogger("lmvcat")

AUTHORS_FOLDER = "https://drive.google.com/drive/folders/1ey17GpSJEYpYchY6Du_AOj5Yzi2Ml7JU"
_RAW = "https://raw.githubusercontent.com"
AUTHORS_REPOSITORY = f"{_RAW}/justsmart/LMVCAT/50f8162aa781086e491a5ce75f86d68d8ea696da/data"
SMALL_REPOSITORY = (
    f"{_RAW}/hpinty/Multi-view-Multi-label-learning/45f90d8c249783eddb709d139da4bae133efb20f/data"
)
_AIMNET_PLUS = f"{_RAW}/MIKUZ12/AIMNet_plus/a4b962ebf62dc4d934a3eae88602f9e9f801ef1c/data"
_ERF = f"{_RAW}/Jocelyn01-z/ERF/b5e4b828796a8cbbcce461cbb5fa304eb4717ea8/data"
_C_RSP = f"{_RAW}/Anu-Gamage/C-RSP/13562ee2af82a523e87fd4f4d7fcaad3b50c5c57/Datasets"


@dataclass(frozen=True)
class Entry:
    size: int | None = None
    """The official file's bytes, as a third party recorded them."""
    blob_id: str | None = None
    """Git's id of the official file."""
    is_small: bool = False
    """Not one of the paper's five, whose files are NAME_six_view.mat."""
    flaw: str = ""
    """What is known to be wrong with the official file."""
    folders: tuple[str, ...] = ()
    """The addresses that it is downloaded from, in the order in which they are tried."""
    sha256: dict[str, str] = field(default_factory=dict)
    """By file, where there is no blob id. With several files, the data set is their folder."""
    copy_blob_id: str | None = None
    """Git's id of the copies in `folders`, which have not been compared with that hash."""
    options: dict[str, Any] = field(default_factory=dict)
    """The reader options that it needs."""

    def is_official(self, file: Path, name: str) -> bool:
        """Whether `file` has the content of the official file called `name`."""
        if self.blob_id:
            return blob_id(file) == self.blob_id
        if self.copy_blob_id and blob_id(file) == self.copy_blob_id:
            return True
        if name not in self.sha256:
            return self.size in (None, file.stat().st_size)
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.sha256[name]


_3SOURCES_FULL = {
    "3sources.overlap.clist": "8ed624049d276a3445fc879e50991ce6f103d2ea518c6535ee131c6ab68ccf78",
    "3sources_bbc.mtx": "1a5c78fbf34b885769c55b965c75cf60c83ff26f8822f6684e0a592a7b99b918",
    "3sources_guardian.mtx": "4d116076e905919727e494833c36cf42a81caca2937b3ae23a49de1c7dc1b56a",
    "3sources_reuters.mtx": "88e128379e62223023781b8c1ab1268d1841b9f91ea959fbe2231602a950285e",
    "3sources_bbc.docs": "4a1090ea173194d35cc8c3e3372e047bed7f3efb5ef3146e9f8563cea1222f87",
    "3sources_guardian.docs": "b7c4dd740e85d3ffd02c8d3a45af40894de31cfd83dd52c2723543915acc1343",
    "3sources_reuters.docs": "30fafd04987ccd2625e541587c4e01f9f36c35e438f01cb105fd04b891cc50eb",
}
_PASCAL07 = "0ec0acf6ccc378baee52f30aa5cd9ffe1d187932003f2b3da3f2f0f6781c1826"


ENTRIES = {
    "corel5k": Entry(
        27_410_112,
        "a89c2af569311662acb3770a0839fadaa71ab259",
        folders=(
            f"{AUTHORS_REPOSITORY}/corel5k",
            _AIMNET_PLUS,
            f"{_RAW}/justsmart/DICNet/ab595a7/data/corel5k",
            f"{_RAW}/justsmart/RANK/9d6e690/data/corel5k",
        ),
    ),
    "pascal07": Entry(
        70_121_207,
        folders=(f"{_ERF}/pascal07", _AIMNET_PLUS),
        sha256={"pascal07_six_view.mat": _PASCAL07},
        copy_blob_id="c5f0c0724fc3c4e3aaddc3cc6112930867023be9",
    ),
    "espgame": Entry(111_357_471),
    "iaprtc12": Entry(),
    "mirflickr": Entry(188_312_964),
    "emotions": Entry(
        356_648,
        "38656cb1f1a20e2312842d919e7648939353e6c4",
        is_small=True,
        folders=(SMALL_REPOSITORY,),
    ),
    "yeast": Entry(
        2_127_840,
        "3987f4b09d01fc6fdadf5f67e24c1018a7741d67",
        is_small=True,
        folders=(SMALL_REPOSITORY,),
    ),
    "3sources": Entry(
        231_246,
        "e7a3c4b2eb2c8ad6efe404ada6aa3eacb1f9f07f",
        is_small=True,
        flaw="Its labels are unrelated to its features, so every method scores at chance. "
        "To compare methods, use 3sources_full.",
        folders=(SMALL_REPOSITORY,),
    ),
    "3sources_full": Entry(
        is_small=True,
        folders=(f"{_C_RSP}/3sources",),
        sha256=_3SOURCES_FULL,
        options={
            "views": {name: f"3sources_{name}.mtx" for name in ("bbc", "guardian", "reuters")},
            "labels": "3sources.overlap.clist",
        },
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
    """Return what the community calls the data set's file, and so its fold files."""
    return name if name in ENTRIES and ENTRIES[name].is_small else f"{name}_six_view"


def files_of(name: str) -> list[str]:
    return list(ENTRIES[name].sha256) or [f"{file_stem(name)}.mat"]


def is_available(name: str) -> bool:
    """Whether a built-in data set can be read with no download."""
    return name.lower() not in ENTRIES or _at_hand(name.lower()) is not None


def known_flaw(name: str) -> str | None:
    """Return the warning that belongs beside any score on the installed copy."""
    name = name.lower()
    entry = ENTRIES.get(name)
    if entry and entry.flaw and (files := _at_hand(name)) and blob_id(files[0]) == entry.blob_id:
        return f"The published {files_of(name)[0]} is flawed. {entry.flaw}"
    return None


def locate(name: str) -> Path:
    """Find the data set's file or folder under $LMVCAT_DATA or in the cache, or download it."""
    files = _at_hand(name) or _downloaded(name)
    for file, official in zip(files, files_of(name), strict=True):
        # A user's own copy is used in any case, but its scores may not compare with published ones.
        if not ENTRIES[name].is_official(file, official):
            logger.warning("%s differs from the official file, so scores may differ too.", file)
    if flaw := known_flaw(name):
        logger.warning("%s", flaw)
    return files[0] if len(files) == 1 else files[0].parent


def _cached(name: str) -> list[Path]:
    import platformdirs

    return [Path(platformdirs.user_cache_dir("lmvcat"), name, file) for file in files_of(name)]


def _at_hand(name: str) -> list[Path] | None:
    first, *others = files_of(name)
    root, cached = os.environ.get("LMVCAT_DATA"), _cached(name)
    if root and (local := _search(Path(root).expanduser(), name, first)):
        files = [local, *map(local.with_name, others)]
        if all(map(Path.is_file, files)):
            return files
    if not all(map(Path.is_file, cached)):
        return None
    # Without a blob id, the cache may hold a copy that the user was told to save there.
    return cached if ENTRIES[name].blob_id in (None, blob_id(cached[0])) else None


def _downloaded(name: str) -> list[Path]:
    entry, cached = ENTRIES[name], _cached(name)
    folders = entry.folders
    if mirror := os.environ.get("LMVCAT_MIRROR", "").rstrip("/"):
        is_checked = entry.blob_id or entry.sha256
        folders = (mirror if entry.is_small else f"{mirror}/{name}",) if is_checked else ()
    root = os.environ.get("LMVCAT_DATA")
    searched = f" It is not under LMVCAT_DATA ({root})." if root else ""
    for file in cached:
        origin = AUTHORS_FOLDER
        if entry.is_small:
            origin = f"{(entry.folders or folders)[0]}/{file.name}"
        by_hand = (
            f"{searched} Get {file.name} from {origin} and save it as {file}, or set "
            f"LMVCAT_DATA to a folder that holds {name}/{file.name}."
        )
        if not folders:
            raise InputError(f"{name} has to be downloaded by hand.{by_hand}")
        if failures := _fetch(folders, file, partial(entry.is_official, name=file.name)):
            stale = f" The copy in {file.parent} is not the official file." if file.exists() else ""
            raise InputError(f"{failures}{stale}{by_hand}")
    return cached


def _fetch(folders: tuple[str, ...], file: Path, is_correct: Callable[[Path], bool]) -> str:
    """Download from the first address that has the file. If all fail, return each one's reason."""
    from lmvcat.data.download import download

    failures = []
    for folder in folders:
        try:
            download(f"{folder}/{file.name}", file, is_correct)
            return ""
        except InputError as error:
            failures.append(str(error))
    return " ".join(dict.fromkeys(failures))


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
