"""Figures from other papers: those that we ship, and a study's own under `report.quoted`."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from lmvcat.data.folds import Condition
from lmvcat.data.formats.numbers import parse_number
from lmvcat.data.reading import about
from lmvcat.errors import InputError
from lmvcat.settings import suggest
from orchestrator.records.digests import digest
from orchestrator.records.formats import DatasetEntry
from orchestrator.records.results import Results
from orchestrator.report.joining import Report, once
from orchestrator.report.settings import settings_of
from orchestrator.report.wording import given_name, grouped, listing
from orchestrator.study.side_tables import read_rows

PAPER = "Liu, Wen, Luo and Xu (AAAI 2023)"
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
SOURCES = {  # of the successors' figures
    "TDLSR": "other authors' runs, in Table 1 of the TDLSR paper (NeurIPS 2025), on a 7:1:2 split "
    "into training, validation and test rows",
    "SCSD": "the main table of the SCSD paper (ICLR 2026), as summarised in "
    "github.com/zhaoyang97/Paper-Notes-en, with 70% training rows and an unconfirmed split of the "
    "rest",
    "repository": "a record of one fold in github.com/justsmart/AIMNet, with 70% training rows and "
    "the authors' split of the rest",
}
_SECOND_HAND = ("TDLSR", "SCSD")
_ABLATION_TABLE = 5
_MAIN_CONDITION = Condition(0.5, 0.5, 0.7)
_NEEDED = ("dataset", "method", "metric", "mean", "source")
_RATIOS = tuple(vars(Condition()))


@dataclass(frozen=True)
class Quote:
    dataset: str
    condition: Condition
    name: str
    metric: str
    mean: float
    std: float | None = None
    table: int | None = None  # of the LMVCAT paper
    miscopied: bool = False
    source: str = ""  # of a successor's figure: a key of SOURCES
    cited: str = ""  # the source of a figure under `report.quoted`

    @property
    def row_name(self) -> str:
        source = self.cited or self.source
        mark = "quoted, second-hand" if self.source in _SECOND_HAND else "quoted"
        return f"{self.name} [{source}] ({mark})" if source else f"{self.name} ({mark})"


def published(dataset: DatasetEntry, condition: Condition, *, ablations: bool) -> list[Quote]:
    """Return what papers have published for this data set at this condition."""
    place = (dataset.catalogue or "").lower(), condition.plain()
    quotes = [] if dataset.masks else [q for q in _shipped() if (q.dataset, q.condition) == place]
    return [quote for quote in quotes if (quote.table == _ABLATION_TABLE) == ablations]


@cache
def _shipped() -> list[Quote]:
    """Read Tables 1 to 5 of the LMVCAT paper, and its successors' scores."""
    quotes = []
    for row in _rows("published.csv"):
        ratios = (float(row[name]) for name in ("view_missing", "label_missing", "train_ratio"))
        std = float(row["std"]) if row["std"] else None
        figure = row["name"], row["metric"], float(row["mean"]), std
        facts = int(row["table"]), row["miscopied"] == "yes"
        quotes.append(Quote(row["dataset"], Condition(*ratios), *figure, *facts))
    for row in _rows("published.successors.csv"):
        score = row["name"], row["metric"], float(row["mean"])
        quotes.append(Quote(row["dataset"], _MAIN_CONDITION, *score, source=row["source"]))
    return quotes


def _rows(name: str) -> Iterable[dict[str, str]]:
    return csv.DictReader(files("orchestrator.report").joinpath(name).read_text().splitlines())


class Quoted:
    """A study's own quoted figures, each at the one data set and condition that its row means."""

    def __init__(self, report: Report) -> None:
        self.remarks: list[str] = []
        self.methods: set[str] = set()
        self._at: dict[tuple[str, Condition], dict[tuple[str, str, str], Quote]] = {}
        self._plan = plan = report.plan
        self._metrics = {
            n.lower(): key for key in plan.metric_names for n in (key, report.title(key))
        }
        self._configs = grouped(report.finals, lambda config: config.dataset)
        self._datasets = {
            name.casefold(): shown
            for shown, entry in report.stored_entries.items()
            for name in (shown, entry.name)
        }
        if path := quoted_file(report):
            with about(f"report.quoted, {path}"):
                self._read(path)

    def at(self, dataset: str, condition: Condition) -> list[Quote]:
        return list(self._at.get((dataset, condition), {}).values())

    def _read(self, path: Path) -> None:
        header, rows = read_rows(path)
        header = [name.lower().replace(" ", "_") for name in header]
        valid = [*_NEEDED, "std", *_RATIOS]
        if unknown := [name for name in header if name and name not in valid]:
            raise InputError(f"Unknown column '{unknown[0]}'. {suggest(unknown[0], valid)}")
        if lacking := [name for name in _NEEDED if name not in header]:
            raise InputError(f"Add the column {listing(lacking)}.")
        unplaced = []
        for line, cells in rows:
            with about(f"line {line}"):
                if not self._add(dict(zip(header, cells, strict=True))):
                    unplaced.append(str(line))
        if unplaced:
            self.remarks.append(
                f"report.quoted: the study has no data set and condition for line "
                f"{listing(unplaced)}, so no table shows it."
            )

    def _add(self, row: dict[str, str]) -> bool:
        if empty := [name for name in _NEEDED if not row[name]]:
            raise InputError(f"Fill in its {listing(empty)}.")
        metric = self._metrics.get(row["metric"].lower().replace("\N{MINUS SIGN}", "-"))
        if metric is None:
            known = ", ".join(self._plan.metric_names)
            raise InputError(
                f"Unknown metric '{row['metric']}'. Choose from {known}. Give a loss as 1 minus it."
            )
        mean, std = _fraction(row, "mean"), _fraction(row, "std") if row.get("std") else None
        ratios = {name: _fraction(row, name) for name in _RATIOS if row.get(name)}
        dataset = self._datasets.get(row["dataset"].casefold(), "")
        found = [
            condition
            for condition in dict.fromkeys(c.condition for c in self._configs.get(dataset, []))
            if all(math.isclose(condition.value(k), ratio) for k, ratio in ratios.items())
        ]
        # A row that is silent on noise, say, means the condition that is silent on it too.
        silent = [c for c in found if c.plain() == _only(c, ratios)]
        found = silent or found
        if len(found) > 1:
            varied = [k for k in _RATIOS if len({c.value(k) for c in found}) > 1]
            raise InputError(f"{dataset} has several conditions. Give its {listing(varied)}.")
        if not found:
            return False
        self.methods.add(row["method"])
        name = given_name(self._plan, row["method"]) or row["method"]
        here = self._at.setdefault((dataset, found[0]), {})
        if (name, row["source"], metric) in here:
            raise InputError("An earlier line gives the same figure. Remove one of them.")
        here[name, row["source"], metric] = Quote(
            dataset, found[0], name, metric, mean, std, cited=row["source"]
        )
        return True


def _only(condition: Condition, given: dict[str, float]) -> Condition:
    plain = condition.plain()
    return replace(
        plain,
        test_view_missing=plain.test_view_missing if "test_view_missing" in given else None,
        label_noise=plain.label_noise if "label_noise" in given else None,
    )


def _fraction(row: dict[str, str], name: str) -> float:
    text = row[name].removesuffix("%").strip()
    value = parse_number(text, "," if "," in text else ".")
    if value is not None and row[name].endswith("%"):
        value /= 100
    if value is None or not 0 <= value <= 1:
        raise InputError(f"Its {name} is '{row[name]}'. Give a fraction, such as 0.382 or 38.2%.")
    return value


@once
def quoted_in(report: Report) -> Quoted:
    return Quoted(report)


def quoted_file(results: Results) -> Path | None:
    """Return the user's file, or where that is gone, the study's copy of it."""
    if not (written := settings_of(results.plan).quoted):
        return None
    path, copy = results.store.folder / written, results.store.folder / _copy_name(written)
    return copy if copy.is_file() and not path.is_file() else path


def keep_copy(results: Results) -> None:
    written = settings_of(results.plan).quoted
    if written and Path(written).is_absolute() and Path(written).is_file():
        results.store.write_file(_copy_name(written), Path(written).read_bytes())


def _copy_name(written: str) -> str:
    return f"quoted/{digest(written)}.csv"
