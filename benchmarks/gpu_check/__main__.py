"""Check and time the CUDA path, and write the results to one JSON file.

Each part takes under 8 minutes. Name parts, or patterns such as 'speed:paper:*', to run only those.
"""

import argparse
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path

import torch

from benchmarks.gpu_check import checks, speed, studies
from lmvcat.errors import explained
from lmvcat.training.devices import describe
from lmvcat.training.gpus import failure_on, find_gpus, why_unusable

Part = Callable[[], dict]


def all_parts(device: torch.device, data: str | None, tiny: bool) -> dict[str, Part]:
    parts: dict[str, Part] = {"cuda_tests": checks.cuda_tests}
    for check in (checks.agreement, checks.round_trip, checks.replay):
        parts[check.__name__] = partial(checks.for_each_method, check, device)
    for shape, case in product(speed.SHAPES, speed.CASES):
        parts[f"speed:{case}:{shape}"] = partial(speed.step_times, case, shape, device, tiny)
    for case in studies.CASES:
        parts[f"study:{case}"] = partial(studies.time_study, case, data, tiny)
    if data:
        parts["paper"] = partial(speed.train_paper, data, device, tiny)
    return parts


def run(part: Part, tiny: bool) -> dict:
    """Run a part in a process of its own, so that a CUDA error in it spoils no other part."""
    try:
        if tiny:
            return part()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(part).result()
    except Exception as error:
        return {"passed": False, "error": explained(error)}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["*"], metavar="PART")
    parser.add_argument("--list", action="store_true", help="print the parts' names")
    parser.add_argument("--data", help="a data set for the parts that train to the end")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, on the CPU")
    options = parser.parse_args()
    device = torch.device("cpu" if options.tiny else "cuda:0")
    parts = all_parts(device, options.data, options.tiny)
    for pattern in options.parts:
        if not any(fnmatch(name, pattern) for name in parts):
            parser.error(f"no part is called '{pattern}'. See --list; some parts need --data.")
    names = [name for name in parts if any(fnmatch(name, p) for p in options.parts)]
    if options.list:
        print("\n".join(names))
        return True
    if not options.tiny and (problem := why_unusable() or failure_on(0)):
        sys.exit(f"Torch cannot train on a GPU here: {problem}")
    found = {"torch": torch.__version__, "cuda": torch.version.cuda, "device": describe(device)}
    found |= {"tiny": options.tiny, "gpus": list(map(asdict, find_gpus()))}
    for name in names:
        found[name] = result = run(parts[name], options.tiny)
        verdict = {True: "passed", False: "FAILED", None: "skipped"}[result["passed"]]
        print(f"{name}: {verdict}. {result.get('summary', result.get('error', ''))}", flush=True)
        options.out.write_text(json.dumps(found, indent=1))  # after each, in case of a kill
    failed = [name for name in names if found[name]["passed"] is False]
    print(f"Wrote {options.out}. {'Failed: ' + ', '.join(failed) if failed else 'All passed'}.")
    return not failed


if __name__ == "__main__":
    sys.exit(not main())
