"""The errors that both packages raise on purpose, and how a user's own are shown."""

import sys
import sysconfig
import traceback
from functools import cache
from os import PathLike
from pathlib import Path


class LmvcatError(Exception):
    """The root. Its message is written for the user, so commands print it with no traceback."""


class InputError(LmvcatError, ValueError):
    """A file, setting or argument is unusable. The message names the cause and the fix."""


class FalseDeclarationError(InputError):
    """A method declares `fixed_step`, but a replay of its step would compute something else."""


class DivergedError(LmvcatError, ArithmeticError):
    """Training produced NaN or infinity."""


class SpoiledProcessError(LmvcatError, RuntimeError):
    """A failed recording of a CUDA graph has left this process unable to use the GPU."""


def is_library_file(file: str | PathLike[str]) -> bool:
    """Whether it is ours, Python's or an installed package's, and so not the user's own."""
    path, ours = Path(file), Path(__file__).parent
    homes = [ours, ours.with_name("orchestrator"), Path(sysconfig.get_path("stdlib"))]
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or any(map(path.is_relative_to, homes)) or _was_installed_elsewhere(path)


def _was_installed_elsewhere(path: Path) -> bool:
    """Detect `pip install --target`, perhaps into a folder that has the user's files too."""
    roots = {Path(entry) for entry in sys.path}.intersection(path.parents)
    return any(
        path.relative_to(root).parts[0].removesuffix(".py") in _installed_in(root) for root in roots
    )


@cache
def _installed_in(root: Path) -> frozenset[str]:
    records = (file.read_text("utf-8") for file in root.glob("*.dist-info/RECORD"))
    files = (line.partition(",")[0] for record in records for line in record.splitlines())
    return frozenset(file.partition("/")[0].removesuffix(".py") for file in files)


def explained(error: BaseException) -> str:
    """Describe an exception in one line, with the innermost line of the user's code in it."""
    # The traceback module survives an exception whose own __str__ fails.
    message = str(traceback.TracebackException(type(error), error, None))
    text = next(iter(message.strip().splitlines()), "")[:500]
    if not isinstance(error, LmvcatError):
        text = f"{type(error).__name__}: {text}"
    return text + users_line(error)


def users_line(error: BaseException) -> str:
    return line_among(traceback.extract_tb(error.__traceback__))


def line_among(frames: traceback.StackSummary) -> str:
    """Quote the innermost line of the user's own code, in brackets, if there is one."""
    for frame in reversed(frames):
        if frame.line and not is_library_file(frame.filename):
            return f" [{Path(frame.filename).name}, line {frame.lineno}: {frame.line[:120]}]"
    return ""
