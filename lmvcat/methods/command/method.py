"""A command as a method. It gets a fold's files, and leaves a score for every row."""

import os
import re
import signal
import tempfile
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np
from pydantic import JsonValue, create_model

from lmvcat.contract.method import Method
from lmvcat.contract.supervision import Supervision, Usage
from lmvcat.contract.whole_fold import WholeFold
from lmvcat.data.dataset import Dataset
from lmvcat.data.reading import about
from lmvcat.data.score_matrix import read_score_matrix, scores_of_rows
from lmvcat.errors import DivergedError, InputError, LmvcatError
from lmvcat.methods.command.line import GIVEN, filled, names_in
from lmvcat.methods.command.process import Ending, running
from lmvcat.settings import Settings

NAME = "command"
SCORE_FILES = ("scores.npy", "scores.mat", "scores.csv")

_KEPT_BYTES, _SHOWN_CHARACTERS = 1_000_000, 300  # of the end of its output
_PLAIN_LOGITS = 20
# A script may print its environment, and its output goes to MLflow.
_SECRETS = ("RAY_AUTH_", "MLFLOW_TRACKING_")


class Command(Method):
    """`command_method` makes one for each line."""

    needs_test_features = True
    can_be_saved = False
    reports_epochs = False
    uses_torch = False
    epochs_parameter = None

    arguments: ClassVar[Sequence[str]]
    files: ClassVar[Mapping[str, bytes]]  # of the folder that it runs in
    gives_logits: ClassVar[bool]

    def fit(self, *arguments: object, **keywords: object) -> Self:
        raise InputError("A command trains only on a study's folds.")

    def predict_scores(self, data: Dataset) -> np.ndarray:
        raise InputError("A command leaves no model, so it scores only the rows of its fold.")

    def score_fold(self, fold: WholeFold, seed: int) -> Callable[[np.ndarray], np.ndarray]:
        supervision = self.supervision or Supervision()
        with fold.files() as (data, folds), tempfile.TemporaryFile() as output:
            scratch = Path(tempfile.mkdtemp(prefix="lmvcat-command-"))
            folder, out = self._laid_out(scratch)
            given = {"data": str(data), "folds": str(folds), "out": str(out), "seed": seed}
            arguments = filled(self.arguments, self.params.model_dump() | given)
            environment = {**_inherited(), "PWD": str(folder), **self._gpus(supervision)}
            try:
                with running(
                    arguments, scratch, folder, environment, output, supervision.on_progress
                ) as end:
                    supervision.usage = Usage(end.seconds, end.peak_memory_mb)
                    places = scratch, data.parent
                    _require_success(end, arguments[0], _last_lines(_end_of(output), places))
                    name, matrix = _read_scores(out, fold)
            finally:
                supervision.output = _end_of(output)
        _require_varied(name, matrix, fold.validation_rows)
        return lambda rows: self._of_rows(name, matrix, rows)

    def _laid_out(self, scratch: Path) -> tuple[Path, Path]:
        folder, out = scratch / "folder", scratch / "out"
        for path in (folder, out):
            path.mkdir()
        for name, content in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o700)  # any of them may be the program
        return folder, out

    def _gpus(self, supervision: Supervision) -> dict[str, str]:
        """Return the variable that shows the command its own GPUs, and no others."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")
        ids = visible[: supervision.gpu_count] if self.uses_gpu and not supervision.cpu_only else []
        self.device_name = "unknown" if any(ids) else "cpu"
        return {"CUDA_VISIBLE_DEVICES": ",".join(ids)}

    def _of_rows(self, name: str, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        empty = np.isnan(matrix[rows]).any(axis=1)
        if empty.any():
            raise DivergedError(
                f"{name} has NaN in {empty.sum():,} of the rows that are scored, first in row "
                f"{rows[empty].min() + 1}. Score the validation and the test rows."
            )
        with about(name):
            scores = _sigmoid(matrix) if self.gives_logits else matrix
            return scores_of_rows(scores, rows, "add `logits: true` beside the command")


def command_method(
    arguments: Sequence[str],
    files: Mapping[str, bytes],
    *,
    gpu: bool = False,
    logits: bool = False,
    integers: Collection[str] = (),
) -> type[Command]:
    """Make a method of a line, with a parameter for each {name}. `integers` are whole numbers."""
    names = [name for name in names_in(arguments) if name not in GIVEN]
    fields: Any = {name: (int | None if name in integers else JsonValue, None) for name in names}
    with warnings.catch_warnings(action="ignore"):  # pydantic minds names such as `json`
        params = create_model("Params", __base__=Settings, **fields)
    members = {"arguments": arguments, "files": files, "uses_gpu": gpu, "gives_logits": logits}
    return type("Command", (Command,), {"Params": params, "__module__": __name__, **members})


def _inherited() -> dict[str, str]:
    """Return our environment without Ray's token, Ray's debugger and the tracker's login."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_SECRETS)}
    if variables.get("PYTHONBREAKPOINT", "").startswith("ray."):
        del variables["PYTHONBREAKPOINT"]
    return variables


def _end_of(output: IO[bytes]) -> bytes:
    size = os.fstat(output.fileno()).st_size
    return os.pread(output.fileno(), _KEPT_BYTES, max(0, size - _KEPT_BYTES))


def _last_lines(output: bytes, places: Sequence[Path]) -> str:
    """Return the end of the output, without the folders that differ from trial to trial."""
    text = output[-8 * _SHOWN_CHARACTERS :].decode(errors="replace")
    for place in places:
        text = text.replace(f"{place}{os.sep}", "")
    lines = [line.strip() for line in re.sub(r"\x1b\[[\d;]*\w", "", text).splitlines()]
    return " | ".join([*filter(None, lines)][-3:])[-_SHOWN_CHARACTERS:]


def _require_success(end: Ending, program: str, last_lines: str) -> None:
    if end.unstarted:
        fix = "Install it on every worker, or give its full path."
        fix = "To set a variable, start the line with `env`." if "=" in program else fix
        raise LmvcatError(f"The program '{program}' cannot be started ({end.unstarted}). {fix}")
    if end.code:
        how = (
            f"exit code {end.code}" if end.code > 0 else f"the signal {signal.strsignal(-end.code)}"
        )
        said = f"Its output ends: {last_lines}" if last_lines else "It printed nothing."
        raise LmvcatError(f"The command ended with {how}. {said}")


def _read_scores(out: Path, fold: WholeFold) -> tuple[str, np.ndarray]:
    found = [name for name in SCORE_FILES if (out / name).is_file()]
    if len(found) > 1:
        raise LmvcatError(f"The command left {' and '.join(found)}. Have it save one of them.")
    if not found:
        left = ", ".join(sorted(path.name for path in out.iterdir())[:5]) or "nothing"
        raise LmvcatError(
            f"The command ended well, but left {left} in {{out}}. Have it save scores.npy, "
            "scores.mat or scores.csv there."
        )
    with about(found[0]):
        return found[0], read_score_matrix(out / found[0], fold.n_rows, fold.n_labels)


def _require_varied(name: str, matrix: np.ndarray, validation_rows: np.ndarray) -> None:
    scores = matrix[validation_rows]
    if len(scores) < 2 or not (scores == scores[0]).all():
        return
    cause = f"{name} gives every validation row the same scores"
    if (matrix == scores[0]).all():  # as a strong penalty may, so a search goes on
        raise DivergedError(f"{cause}, and every other row too. The script has learned nothing.")
    raise LmvcatError(f"{cause}. Score the validation rows as well as the test rows.")


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid. Large logits are compressed first, or they would all tie at 1."""
    beyond = np.log1p(np.maximum(abs(logits) - _PLAIN_LOGITS, 0))
    logits = logits.clip(-_PLAIN_LOGITS, _PLAIN_LOGITS) + np.sign(logits) * np.minimum(beyond, 700)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
