"""One cohort, saved in many ordinary ways, gives the clean digest and predictions, or is refused.

LMVCAT_FUZZ_RUNS raises the number of ways.
"""

import csv
import os
import random
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

import lmvcat
from lmvcat.methods.registry import find_method
from tests.lmvcat.data.data_files import hinted

RUNS = int(os.environ.get("LMVCAT_FUZZ_RUNS", "120"))
RNG = np.random.RandomState(0)
IDS = [["tea{}", "tea{}-b", "{}tea", "Peña{}"][row % 4].format(row + 1) for row in range(24)]
VIEWS = {
    "colour": (
        ["red", "amber", "gold", "haze", "Red"],
        RNG.randint(-999, 999, (24, 5)) / 8 + 1 / 16,
    ),
    "smell": (["smoke", "hay", "malt", "hay", "lime", "rose"], RNG.randint(1, 999, (24, 6)) / 16),
}
PRESENT = {"colour": range(3, 24), "smell": range(24)}
CLASSES = [
    ["black", "green", "white"],
    ["Black tea, unspecified", "Green tea, unspecified", "White tea"],
    ["mutant", "null", "wild"],
    ["Earl Grey", "Rosé", "Sencha"],
]
MASK = np.array([[row in rows for rows in PRESENT.values()] for row in range(24)])
CLEAN = lmvcat.Dataset([view for _, view in VIEWS.values()], np.eye(3)[np.arange(24) % 3], MASK)
RESPELLINGS = [
    str.upper,
    lambda text: re.sub(r"^(?=\d)", "X", text.replace("-", ".")),
    lambda text: text.replace("ñ", "n"),
    lambda text: text.replace("-", "_"),
]


@dataclass
class Way:
    encoding: str
    delimiter: str
    ending: str
    comments: str
    is_header_short: bool
    in_columns: bool
    annotations: list[str]

    @classmethod
    def draw(cls, rng):
        return cls(
            rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]),
            rng.choice(",;\t"),
            rng.choice([".csv", ".tsv", ".txt", "_log2.txt", "_scores.txt"]),
            rng.choice(["", "", "a remark", "a cell for each column"]),
            rng.random() < 0.25,
            rng.random() < 0.5,
            rng.sample(["symbol", "length", "batch", "age"], rng.randint(0, 4)),
        )

    def save(self, path, rows):
        width = len(rows[0])
        if self.is_header_short:  # as R writes it
            rows[0] = rows[0][1:]
        elif self.comments == "a cell for each column":
            rows[:0] = [["#Code", *["What it is"] * (width - 1)], ["#1", *["1"] * (width - 1)]]
        with path.open("w", encoding=self.encoding, newline="") as file:
            if self.comments == "a remark":
                file.write('# made on Monday, by hand; see "notes\n')
            csv.writer(file, delimiter=self.delimiter).writerows(rows)

    def save_view(self, rng, folder, name, respell=str, is_new=False):
        names, values = VIEWS[name]
        rows, columns = rng.sample(PRESENT[name], len(PRESENT[name])), list(range(len(names)))
        if is_new:  # in another order, in which a repeated name keeps its own
            places = rng.sample(columns, len(columns))
            columns = [c for p in places for c in columns if names[c] == names[p]]
            columns = list(dict.fromkeys(columns))
        table = [["id", *(names[c] for c in columns)]]
        table += [[respell(IDS[row]), *values[row, columns]] for row in rows]
        if self.in_columns:
            table = [list(line) for line in zip(*table, strict=True)]
            described = [a for a in ("symbol", "length") if a in self.annotations]
            table[0][1:1] = described
            for line, column in zip(table[1:], columns, strict=True):
                line[1:1] = [f"gene {column}" if a == "symbol" else 900 + column for a in described]
            if described:
                about = {"batch": ["early", "late"], "age": [31, 45]}
                for row in (a for a in about if a in self.annotations):
                    table.insert(
                        1, [row, *[""] * len(described), *rng.choices(about[row], k=len(rows))]
                    )
        self.save(folder / f"{name}{self.ending}", table)


def read(folder, **options):
    """The data, after following each refusal's first hint; or the refusal that has none."""
    try:
        return lmvcat.load_dataset(folder, **options)
    except lmvcat.InputError as error:
        message = str(error)
    hints = [{"encoding": "cp1252"}] if "encoding=cp1252" in message else hinted(message)
    return read(folder, **options | hints[0]) if hints else message


def test_every_way_gives_the_clean_data_and_predictions_or_a_refusal(tmp_path):
    method = find_method("kernel_ridge")
    expected = method().fit(CLEAN).predict_scores(CLEAN)
    outcomes = Counter()
    for seed in range(RUNS):
        rng, old, new = random.Random(seed), tmp_path / f"old{seed}", tmp_path / f"new{seed}"
        old.mkdir(), new.mkdir()
        way, classes = Way.draw(rng), rng.choice(CLASSES)
        respell = rng.choice(RESPELLINGS) if rng.random() < 0.2 else str
        way.save_view(rng, old, "colour", respell)
        way.save_view(rng, old, "smell")
        labels = [[name, classes[row % 3]] for row, name in enumerate(IDS)]
        way.save(old / "labels.csv", [["id", "class"], *labels])
        data = read(old, **({"samples_in": "columns"} if way.in_columns else {}))
        if respell is not str:
            assert re.search("nearly matches|No id in", str(data)), (seed, way, data)
            outcomes["refused"] += 1
            continue
        assert not isinstance(data, str), (seed, way, data)
        assert (data.digest(), data.label_names) == (CLEAN.digest(), classes), (seed, way)
        model = method().fit(data)
        for name in VIEWS:
            way.save_view(rng, new, name, is_new=True)
        found = read(new, like=model)
        assert not isinstance(found, str), (seed, way, found)
        rows = [IDS.index(name) for name in found.row_ids]
        assert sorted(rows) == list(range(24)), (seed, way)
        np.testing.assert_allclose(
            model.predict_scores(found), expected[rows], 1e-4, err_msg=str(seed)
        )
        outcomes["read"] += 1
    assert outcomes["read"] > RUNS / 2 > outcomes["refused"] > 0
