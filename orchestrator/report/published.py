"""Tables 1 to 5 of the LMVCAT paper, to quote beside a study's own results."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from lmvcat.data.folds import Condition
from orchestrator.records.formats import DatasetEntry

SOURCE = "Liu, Wen, Luo and Xu (AAAI 2023)"
SHAPES = {  # rows, labels
    "corel5k": (4999, 260),
    "pascal07": (9963, 20),
    "espgame": (20770, 268),
    "iaprtc12": (19627, 291),
    "mirflickr": (25000, 38),
}
DOUBTS = {  # the paper's table -> why some of its figures look miscopied
    2: "for six of these eight methods, the 1-RL for Mirflickr repeats the AUC for IAPRTC12",
    4: "NAIML's 1-RL and AUC for IAPRTC12 repeat its figures for Espgame",
}
_ABLATION_TABLE = 5


@dataclass(frozen=True)
class Quote:
    table: int
    dataset: str
    condition: Condition
    name: str
    metric: str
    mean: float
    std: float | None
    miscopied: bool


def quotes(dataset: DatasetEntry, condition: Condition, *, ablations: bool) -> list[Quote]:
    """Empty, unless the paper has this catalogue data set at this condition."""
    catalogue = (dataset.catalogue or "").lower()
    return [
        quote
        for quote in _read()
        if quote.dataset == catalogue
        and quote.condition == condition
        and (quote.table == _ABLATION_TABLE) == ablations
    ]


@cache
def _read() -> list[Quote]:
    lines = files("orchestrator.report").joinpath("published.csv").read_text().splitlines()
    return [
        Quote(
            int(row["table"]),
            row["dataset"],
            Condition(*(float(row[k]) for k in ("view_missing", "label_missing", "train_ratio"))),
            row["name"],
            row["metric"],
            float(row["mean"]),
            float(row["std"]) if row["std"] else None,
            row["miscopied"] == "yes",
        )
        for row in csv.DictReader(lines)
    ]
