"""The figures that a study quotes from other papers, under `report.quoted`."""

import math
from dataclasses import replace
from pathlib import Path

from lmvcat.data.folds import Condition
from lmvcat.data.formats.numbers import parse_number
from lmvcat.data.reading import about
from lmvcat.errors import InputError
from lmvcat.settings import suggest
from orchestrator.records.digests import digest
from orchestrator.records.metrics import metric_title, metrics_of
from orchestrator.records.results import Results
from orchestrator.report.caching import once
from orchestrator.report.joining import stored_entry
from orchestrator.report.published import Quote
from orchestrator.report.settings import settings_of
from orchestrator.report.wording import given_name, listing
from orchestrator.study.side_tables import read_rows

_NEEDED = ("dataset", "method", "metric", "mean", "source")
_RATIOS = tuple(vars(Condition()))


class Quoted:
    """Each figure goes to the one data set and condition that its row means."""

    def __init__(self, results: Results) -> None:
        self.remarks: list[str] = []
        self.methods: set[str] = set()
        self._at: dict[tuple[str, Condition], dict[tuple[str, str, str], Quote]] = {}
        self._plan = plan = results.plan
        self._metrics = {
            name.lower(): key for key in metrics_of(plan) for name in (key, metric_title(plan, key))
        }
        self._conditions: dict[str, dict[Condition, None]] = {}
        for config in results.finals:
            self._conditions.setdefault(config.dataset, {})[config.condition] = None
        self._datasets = {
            name.casefold(): entry.name
            for entry in results.plan.datasets
            for name in (entry.name, stored_entry(results, entry.name).name)
        }
        if path := quoted_file(results):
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
            known = ", ".join(metrics_of(self._plan))
            raise InputError(
                f"Unknown metric '{row['metric']}'. Choose from {known}. Give a loss as 1 minus it."
            )
        mean, std = _fraction(row, "mean"), _fraction(row, "std") if row.get("std") else None
        ratios = {name: _fraction(row, name) for name in _RATIOS if row.get(name)}
        dataset = self._datasets.get(row["dataset"].casefold(), "")
        found = [
            condition
            for condition in self._conditions.get(dataset, {})
            if all(math.isclose(condition.value(k), ratio) for k, ratio in ratios.items())
        ]
        # A row that is silent on noise, say, means the condition that is silent on it too.
        silent = [c for c in found if c.plain() == _only(c, ratios)]
        if len(found := silent or found) > 1:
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
            None, dataset, found[0], name, metric, mean, std, False, cited=row["source"]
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
def quoted_in(results: Results) -> Quoted:
    return Quoted(results)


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
