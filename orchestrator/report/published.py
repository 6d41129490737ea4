"""Tables 1 to 5 of the LMVCAT paper and its successors' scores, to quote beside a study's own."""

import csv
from collections.abc import Iterable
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
_MAIN_CONDITION = Condition(0.5, 0.5, 0.7)


@dataclass(frozen=True)
class Source:
    """Of a successor's figures."""

    name: str
    second_hand: bool
    described: str


_SOURCES = (
    Source(
        "TDLSR",
        True,
        "other authors' runs, in Table 1 of the TDLSR paper (NeurIPS 2025), on a 7:1:2 split into "
        "training, validation and test rows",
    ),
    Source(
        "SCSD",
        True,
        "the main table of the SCSD paper (ICLR 2026), as summarised in "
        "github.com/zhaoyang97/Paper-Notes-en, with 70% training rows and an unconfirmed split of "
        "the rest",
    ),
    Source(
        "repository",
        False,
        "a record of one fold in github.com/justsmart/AIMNet, with 70% training rows and the "
        "authors' split of the rest",
    ),
)


@dataclass(frozen=True)
class Quote:
    table: int | None  # of the LMVCAT paper; None where it has a `source`
    dataset: str
    condition: Condition
    name: str
    metric: str
    mean: float
    std: float | None
    miscopied: bool
    source: Source | None = None
    cited: str = ""  # the source of a figure under `report.quoted`

    @property
    def row_name(self) -> str:
        if self.cited:
            return f"{self.name} [{self.cited}] (quoted)"
        if self.source is None:
            return f"{self.name} (quoted)"
        mark = "quoted, second-hand" if self.source.second_hand else "quoted"
        return f"{self.name} [{self.source.name}] ({mark})"


def quotes(dataset: DatasetEntry, condition: Condition, *, ablations: bool) -> list[Quote]:
    """Return what papers have published for this data set at this condition."""
    catalogue = (dataset.catalogue or "").lower()
    return [
        quote
        for quote in (*_lmvcat_paper(), *_successors())
        if quote.dataset == catalogue
        and quote.condition == condition.plain()
        and not dataset.masks
        and (quote.table == _ABLATION_TABLE) == ablations
    ]


def _rows(name: str) -> Iterable[dict[str, str]]:
    return csv.DictReader(files("orchestrator.report").joinpath(name).read_text().splitlines())


@cache
def _successors() -> list[Quote]:
    sources = {source.name: source for source in _SOURCES}
    return [
        Quote(
            None,
            row["dataset"],
            _MAIN_CONDITION,
            row["name"],
            row["metric"],
            float(row["mean"]),
            std=None,
            miscopied=False,
            source=sources[row["source"]],
        )
        for row in _rows("published.successors.csv")
    ]


@cache
def _lmvcat_paper() -> list[Quote]:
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
        for row in _rows("published.csv")
    ]
