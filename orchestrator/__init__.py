"""Studies: searches, ablations and baselines on the same folds, from one YAML file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.records.results import Results

__all__ = ["Results", "run"]


def __getattr__(name: str) -> Any:
    if name != "Results":
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    from orchestrator.records.results import Results  # late, so that the command starts at once

    return Results


def run(
    study: str | PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    out: str | PathLike[str] = "runs",
    *,
    address: str | None = None,
    in_process: bool = False,
    only: Sequence[str] = (),
    note: str | None = None,
    same_as: str | None = None,
) -> "Results":
    """Run what a study still lacks, as `lmvcat-sweep` does.

    `study` is a file, or its keys as a dict, in which `dataset` may be a `lmvcat.Dataset` and
    `method` a class. `in_process` runs one trial at a time in this process, with no Ray.
    `note` says what is new in this version of the method.
    `same_as` names a version whose records the edited code keeps, as `--same-as` does.
    `only` runs a part of the study, as `--only` does: `["method=mine", "fold=0"]`.
    `overrides` has dotted keys, such as `{"search.trials": 8}`. The result has `summary` and
    `trials` (the DataFrames behind summary.csv and results.csv) and `complete`. Bad input raises
    `lmvcat.InputError`, and Ctrl-C or SIGTERM raises `KeyboardInterrupt` after a clean stop.
    """
    from pathlib import Path

    from orchestrator.driver import run_study
    from orchestrator.study.loading import load_study

    loaded = load_study(study, overrides or {})
    only = [only] if isinstance(only, str) else only
    return run_study(
        loaded,
        Path(out),
        address=address,
        in_process=in_process,
        only=only,
        note=note,
        same_as=same_as,
    )
