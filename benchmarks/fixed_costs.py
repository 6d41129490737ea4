"""What a command costs beside its training, and what further test conditions add.

`python -m benchmarks.fixed_costs [start] [conditions]`, in a clone that has the earlier commit.
"""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, median_seconds, report

ROOT = Path(__file__).parent.parent
EARLIER, ITS_PACKAGES = "a284101", ["chardet<8", "liac-arff", "pooch"]
SMALL = ["demo", "search.trials=2", "params.epochs=1", "ablations=[no_cformer]"]


def checked_out(folder: Path) -> Path:
    """The earlier commit, with the packages that only it needs."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", EARLIER])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    install = ["pip", "install", "--quiet", "--no-deps", "--target", str(folder), *ITS_PACKAGES]
    subprocess.run([sys.executable, "-m", *install], check=True, stderr=subprocess.DEVNULL)
    return folder


def childrens_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def sweep(code: Path, folder: Path, *arguments: str) -> None:
    unset = ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE")
    environment = {k: v for k, v in os.environ.items() if k not in unset}
    environment |= {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-c", "from orchestrator.cli import main; main()", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def against(title: str, tasks: dict[str, Callable[[], object]], repeats: int, most: float) -> Row:
    ours, other = median_seconds(tasks, repeats, childrens_seconds).values()
    return Row(title, ours / other, at_most=most, detail=f"{ours:.1f} against {other:.1f} CPU s")


def start(root: Path) -> Iterator[Row]:
    """The study's 11 trials have one epoch each, so nearly all of its cost is fixed."""
    codes, numbers = {"now": ROOT, "then": checked_out(root)}, itertools.count(1)

    def first(name: str) -> None:
        sweep(codes[name], root / name / str(next(numbers)), *SMALL, "--in-process")

    def edited(name: str) -> None:
        edit = f"params.dropout={next(numbers) / 100}"
        sweep(codes[name], root / name, *SMALL, edit, "--in-process")

    def again(name: str, flag: str = "--in-process") -> None:
        sweep(codes[name], root / name, *SMALL, flag)

    for title, task, repeats in (
        ("A small in-process study, in an empty folder", first, 2),
        ("Likewise, after an edit", edited, 2),
        ("A finished study's rerun", again, 3),
        ("--dry-run", lambda name: again(name, "--dry-run"), 3),
    ):
        yield against(title, {name: partial(task, name) for name in codes}, repeats, 0.5)


def conditions(root: Path) -> Iterator[Row]:
    """A whole command, with three folds of LMVCAT at its defaults."""
    numbers = itertools.count()

    def study(ratios: list[float]) -> None:
        (folder := root / str(next(numbers))).mkdir()
        keys = f"dataset: digit_scenes\nfolds: 3\nconditions: {{test_view_missing: {ratios}}}\n"
        (folder / "study.yaml").write_text(keys)
        sweep(ROOT, folder, "study.yaml", "--in-process")

    tasks = {"five": partial(study, [0, 0.1, 0.3, 0.5, 0.7]), "one": partial(study, [0.3])}
    yield against("Five test conditions against one", {**tasks}, 1, 1.3)


GROUPS = {"start": start, "conditions": conditions}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name any of these groups, or none for all: {', '.join(GROUPS)}.")
    with tempfile.TemporaryDirectory() as folder:
        rows = (row for name in sys.argv[1:] or GROUPS for row in GROUPS[name](Path(folder)))
        sys.exit(not report(rows))
