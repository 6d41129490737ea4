"""A study's commands, with their lines checked against their parameters."""

import os
from pathlib import Path

from lmvcat.data.reading import commas
from lmvcat.errors import InputError
from lmvcat.methods.command.line import GIVEN, names_in, split_line
from lmvcat.settings import SettingError, suggest
from orchestrator.records.formats import Params
from orchestrator.study.code.command import CommandCode, read_folder
from orchestrator.study.schema import BaselineSpec, Range, StudyFile
from orchestrator.study.values import RATIOS, listed, place

_DATA_SUFFIXES = (
    ".mat",
    ".npz",
    ".npy",
    ".csv",
    ".tsv",
    ".arff",
    ".h5",
    ".hdf5",
    ".parquet",
    ".pkl",
)


def read_command(keys: BaselineSpec | StudyFile, study_file: Path) -> CommandCode:
    space = keys.search.space if keys.search and isinstance(keys.search.space, dict) else {}
    ranges = {name: axis for name, axis in space.items() if name not in RATIOS}
    with place("command"):
        if os.name != "posix":
            raise InputError("commands need Linux or macOS. On Windows, use WSL.")
        names = names_in(arguments := split_line(str(keys.command)))
        known = [*GIVEN, *keys.params, *ranges]
        for name in names:
            if name not in known:
                raise InputError(
                    f"{{{name}}} has no value. {suggest(name, known)} Give it one under params."
                )
        if "out" not in names:
            raise InputError("the line needs {out}, the folder in which it is to save its scores.")
    for where, written in ((("params",), keys.params), (("search", "space"), ranges)):
        for name in written:
            if name in GIVEN:
                raise SettingError((*where, name), "every trial gives this itself. Rename it.")
            if name not in names:
                raise SettingError(
                    (*where, name), f"the line has no {{{name}}}. Add it, or drop this."
                )
    exclude: list[str] = listed(keys.exclude or [])
    with place("folder"):
        folder = read_folder(Path(keys.folder), study_file, exclude) if keys.folder else {}
    code = CommandCode(arguments, folder, gpu=keys.gpu, logits=keys.logits)
    code.roots = [Path(keys.folder)] if keys.folder else []
    code.integers = [name for name, axis in ranges.items() if _is_whole(axis, name, keys.params)]
    return code


def _is_whole(axis: Range, name: str, params: Params) -> bool:
    """Say whether a script's parameter is an integer, by its `step` or its value under `params`."""
    if axis.low is None or axis.high is None or axis.high - axis.low <= 1 - bool(axis.step):
        return False
    is_counted = bool(axis.step) or type(params.get(name)) is int
    return is_counted and all(
        bound.is_integer() for bound in (axis.low, axis.high, axis.step or 1.0)
    )


def remarks_on(label: str, code: CommandCode) -> list[str]:
    names, remarks = names_in(code.arguments), []
    if lacking := [f"{{{name}}}" for name in ("data", "folds") if name not in names]:
        remarks.append(
            f"The line of {label} has no {' and no '.join(lacking)}, so nothing keeps it to this "
            "study's folds and hidden values."
        )
    if data := [name for name in code.folder if name.lower().endswith(_DATA_SUFFIXES)]:
        remarks.append(
            f"The folder of {label} has data files ({commas(data, 3)}). "
            "If it reads those in place of {data} and {folds}, it may see what is hidden. "
            "`exclude` leaves them out."
        )
    return remarks
