"""`device: cuda:N` on Ray, where a worker sees only the GPUs that it holds, numbered from 0."""

import re
from collections.abc import Callable, Iterator

from lmvcat.errors import InputError
from orchestrator.planning.planner import Planner
from orchestrator.study.schema import Resources

_FIX = "Remove it, and choose the study's GPUs with CUDA_VISIBLE_DEVICES, or run --in-process."


def check_named_gpus(
    planner: Planner, resources: Resources, warn: Callable[[str], None], *, refuse: bool = True
) -> None:
    """Refuse a GPU that no worker will have. Warn of a number that chooses nothing."""
    unfinished = planner.methods_with_work()
    for method, device in dict.fromkeys(_devices(planner)):
        if method not in unfinished or not (named := re.fullmatch(r"cuda:(\d+)", device)):
            continue
        if int(named[1]) < max(resources.gpus or 1, 1):
            warn(f"{method}: on Ray, device {device} chooses no GPU, since Ray does. {_FIX}")
            continue
        problem = f"{method}: device {device} cannot run on Ray, where a trial's GPU is cuda:0."
        if refuse:
            raise InputError(f"{problem} {_FIX}")
        warn(f"{problem} {_FIX}")


def _devices(planner: Planner) -> Iterator[tuple[str, str]]:
    for config in planner.plan.configs:
        yield config.method, str((config.base | config.overrides).get("device"))
    for search in planner.plan.searches:
        if axis := search.space.get("device"):
            yield from ((search.method, str(choice)) for choice in axis.choices or ())
