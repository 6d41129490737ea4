"""The errors that both packages raise on purpose."""


class LmvcatError(Exception):
    """The root. Its message is written for the user, so commands print it with no traceback."""


class InputError(LmvcatError, ValueError):
    """A file, setting or argument is unusable. The message names the cause and the fix."""


class DivergedError(LmvcatError, ArithmeticError):
    """Training produced NaN or infinity."""
