"""The errors that both packages raise on purpose."""


class LmvcatError(Exception):
    """The root. Its message is written for the user, so commands print it with no traceback."""


class InputError(LmvcatError, ValueError):
    """A file, setting or argument is unusable. The message names the cause and the fix."""


class DivergedError(LmvcatError, ArithmeticError):
    """Training produced NaN or infinity."""


def explained(error: BaseException) -> str:
    """An exception in one line, with the innermost line of the user's own code that it passed."""
    import sysconfig
    import traceback
    from pathlib import Path

    text = next(iter(str(error).strip().splitlines()), "")[:500]
    if not isinstance(error, LmvcatError):
        text = f"{type(error).__name__}: {text}"
    ours = Path(__file__).parent
    libraries = [ours, ours.with_name("orchestrator"), Path(sysconfig.get_path("stdlib"))]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_library = any(map(path.is_relative_to, libraries)) or "-packages" in frame.filename
        if frame.line and not is_library and not isinstance(error, DivergedError):
            return f"{text} [{path.name}, line {frame.lineno}: {frame.line[:120]}]"
    return text
