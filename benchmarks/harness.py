"""What the benchmarks share: timing, and printing a figure beside its target."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """One measured figure. With neither bound it is only for information."""

    measure: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = {">=": self.at_least, "<=": self.at_most}
        target = " ".join(f"{sign} {b:g}{self.unit}" for sign, b in bounds.items() if b is not None)
        verdict = ("met" if self.met else "MISSED") if target else ""
        figure = f"{self.value:.2f}{self.unit}"
        return f"{self.measure:<52} {figure:>8}  {target:<9} {verdict:<6}  {self.detail}".rstrip()


def report(rows: Iterable[Row]) -> bool:
    """Print each row as it arrives. Returns whether every target was met."""
    all_met = True
    for row in rows:
        print(row, flush=True)
        all_met &= row.met
    return all_met


def median_seconds(
    tasks: Mapping[str, Callable[[], object]],
    repeats: int,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Each task's median time, after one untimed call.

    The tasks take turns, so that a busy spell of the machine slows all of them alike.
    """
    seconds: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(1 + repeats):
        for name, task in tasks.items():
            start = clock()
            task()
            seconds[name].append(clock() - start)
    return {name: median(times[1:]) for name, times in seconds.items()}
