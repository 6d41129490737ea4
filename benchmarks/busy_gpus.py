"""How busy the planner and the placement keep 1, 8 and 64 GPUs on `studies/corel5k.yaml`.

The clock is simulated. The costs are those measured for the `paper` preset on one H100, and no
trial is pruned. A GPU is fully busy when it trains at its best rate.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from unittest import mock

from benchmarks.harness import Row, report
from benchmarks.orchestration import random_data
from benchmarks.simulated_cluster import Costs, SimulatedCluster, Tally
from lmvcat.data.npz import save_dataset
from orchestrator.engine.sharing import Node
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.planning.planner import Planner
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Resources

SEEDS = range(5)  # they draw the trials' lengths
TARGETS = {1: 90, 8: 90, 64: 75}  # percent busy, by the number of GPUs
CORES_A_GPU, GPUS_A_NODE, FREE_MB = 16, 8, 79 * 1024
EPOCHS, PEAK_MB = (172, 210), 3000  # best epochs of 72 to 110, and `patience: 100`
COSTS = {
    "compiled, bf16": Costs(
        {1: 6.6, 2: 6.8}, EPOCHS, PEAK_MB, first_compile=50, later_compile=17.5
    ),
    "no replay": Costs({1: 1.9, 2: 2.2, 4: 2.4, 8: 2.5}, EPOCHS, PEAK_MB),
}


def simulate(data: Path, gpus: int, costs: Costs, seed: int, as_released: bool = False) -> Tally:
    """Run the study. `as_released` takes the order of commit 9975ac8, with two trials a GPU.

    That flatters the commit, which also started some workers anew.
    """
    study = load_study("corel5k", {"dataset": str(data), "seed": seed})
    keys, size = Keys(study), min(gpus, GPUS_A_NODE)
    for source in keys.sources.values():
        source.read()
    nodes = [Node(f"n{n}", CORES_A_GPU * size, size, size * 2**37) for n in range(gpus // size)]
    resources = Resources(gpus=0.5) if as_released else study.file.resources
    no_surplus = mock.patch("orchestrator.planning.turns._USEFUL_AT_ONCE", 10**6)
    with no_surplus if as_released else nullcontext():
        planner = Planner(expand(study, keys), keys, {}, {})
        cluster = SimulatedCluster(planner, keys, resources, nodes, FREE_MB, costs, not as_released)
        return cluster.run_study()


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        save_dataset(random_data(200, [4] * 6, 12), data := Path(folder, "data.npz"))
        for name, costs in COSTS.items():
            for gpus, target in TARGETS.items():
                now = [simulate(data, gpus, costs, seed) for seed in SEEDS]
                before = [simulate(data, gpus, costs, seed, as_released=True) for seed in SEEDS]
                best_rate = gpus * max(costs.rates.values())
                busy = [100 * tally.epochs / (best_rate * tally.seconds) for tally in now]
                detail = f"{min(busy):.1f} to {max(busy):.1f}% over {len(SEEDS)} seeds"
                yield Row(f"{gpus} GPU(s) busy ({name})", fmean(busy), "%", target, detail=detail)
                ratio = max(a.seconds / b.seconds for a, b in zip(now, before, strict=True))
                yield Row("  its time against commit 9975ac8, at worst", ratio, at_most=1)
                replaced = max(tally.workers_replaced for tally in now)
                detail = f"{now[0].workers_started} started, for {CORES_A_GPU * gpus} slots"
                yield Row("  workers that gave way to another", replaced, "", None, 0, detail)


if __name__ == "__main__":
    sys.exit(not report(rows()))
