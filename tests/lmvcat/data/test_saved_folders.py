"""Data as people save it: each folder is read rightly, or its refusal says what makes it so."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import lmvcat
from tests.lmvcat.data.data_files import converted, read_or_follow, refusal
from tests.support import reference_file

# Each source's options, and the view widths, labels and digest of its right reading.
RIGHT = {
    "as-saved/arff-escapes": ({}, [5], 3, "c3bda4710bd2"),
    "as-saved/arff-id": ({}, [5], 3, "7a5640749198"),
    "as-saved/file-a-view-arff": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/file-a-view-mat": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/file-a-view-txt": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/fold-file-a-seed": ({}, [5, 4], 3, "18b4c3891a8e"),
    "as-saved/label-in-every-file": ({}, [4, 5], 3, "50326390eb31"),
    "as-saved/label-like-feature": ({}, [3], 3, "54f146168e17"),
    "as-saved/label-name-repeated": ({}, [5, 4], 3, "6fa2690d27a5"),
    "as-saved/libsvm": ({}, [5], 3, "99ae6a88424b"),
    "as-saved/minus-one-unknown": ({}, [5, 4], 3, "d1c26e9665bc"),
    "as-saved/misleading-hint": ({}, [6], 3, "70f813e87538"),
    "as-saved/npy": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/npy-beside-csv": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/numbered-header": ({"labels": 6}, [5], 3, "8218629870c1"),
    "as-saved/numbered-header-folder": ({}, [4, 5], 3, "5b711d528325"),
    "as-saved/one-empty-cell": ({}, [5, 4], 3, "3f7876b41a9a"),
    "as-saved/parquet-index": ({}, [5], 3, "7a5640749198"),
    "as-saved/split-arff": ({}, [5], 3, "7a5640749198"),
    "as-saved/split-mat": ({}, [5, 4], 3, "18b4c3891a8e"),
    "as-saved/split-numbered-csv": ({}, [5, 4], 3, "6fa2690d27a5"),
    "as-saved/vecs": ({}, [4, 5], 3, "6ae0d8b61d7c"),
    "as-saved/xlsx": ({}, [5, 4], 3, "18b4c3891a8e"),
    "as-saved-2/class-inside-matrix": ({"labels": 6}, [5], 3, "3c0b7ff3177c"),
    "as-saved-2/counts-and-sample-sheet": ({}, [60], 3, "ab0033b3aa9a"),
    "as-saved-2/equal-label-columns": ({}, [4, 5], 8, "1570b038f98a"),
    "as-saved-2/graph-beside": ({}, [5], 3, "674bae788958"),
    "as-saved-2/matrix-market": ({}, [12, 9], 3, "69983f763c2f"),
    "as-saved-2/mudata": ({}, [5, 4], 3, "f32a7201ad34"),
    "as-saved-2/samples-in-columns": ({}, [4, 5], 3, "039d68f27286"),
    "as-saved-2/sheet-of-features": ({}, [45], 3, "088a1e053c75"),
    "as-saved-3/chinese-classes": ({}, [5], 3, "98981fb14d86"),
    "as-saved-3/commas-in-classes": ({}, [5], 3, "fea5a483fc25"),
    "as-saved-3/groups-first": ({"groups": "bushes.csv"}, [4, 5], 3, "349015cb75e9"),
    "as-saved-3/hash-lines": ({}, [5], 3, "fea5a483fc25"),
    "as-saved-3/leave-one-out": ({}, [5], 2, "89200ca134ce"),
    "as-saved-3/log-in-name": ({}, [4, 5], 3, "1927289398b5"),
    "as-saved-3/shared-stems": ({}, [60], 3, "ff966d600ceb"),
    "as-saved-3/two-name-columns": ({}, [12], 0, "0abc2cc5a2b0"),
}
REFUSED = {"as-saved-2/long-table", "as-saved-3/cell-folder", "as-saved-3/ids-through-r"}
TESTED_BELOW = {"as-saved-3/repeated-names"}


def folder(name):
    return reference_file(f"data/{name}")


def test_no_folder_is_left_out():
    roots = [folder(name) for name in ("as-saved", "as-saved-2", "as-saved-3")]
    found = {f"{root.name}/{p.name}" for root in roots for p in root.iterdir() if p.is_dir()}
    assert found == {*RIGHT, *REFUSED, *TESTED_BELOW}


@pytest.mark.parametrize("name", RIGHT)
def test_a_folder_is_read_as_it_is_or_by_its_first_hint(name):
    options, *expected = RIGHT[name]
    data = read_or_follow(folder(name), **options)
    assert len(data) == (20 if name.endswith("leave-one-out") else 40)
    assert [data.view_dims, data.n_labels, data.digest()[:12]] == expected
    is_split = "/split-" in name or name.endswith("/vecs")
    assert np.array_equal(data.test_rows, range(28, 40) if is_split else None)


def test_a_long_table_is_read_once_it_is_pivoted_as_the_refusal_says(tmp_path):
    path = folder("as-saved-2/long-table/teas.csv")
    sample, feature = re.findall(r"column '(\w+)'", refusal(path))
    long = pd.read_csv(path, sep=";", dtype=str)
    long[feature] = long["Panel"] + "_" + long[feature]
    long.pivot(index=[sample, "Class"], columns=feature, values="Value").to_csv(tmp_path / "a.csv")
    data = lmvcat.load_dataset(tmp_path)
    assert (len(data), sorted(data.view_dims), data.n_labels) == (40, [4, 5], 3)
    assert data.view_mask.mean() == 0.9


def test_ids_are_joined_once_each_pair_that_is_shown_is_spelled_alike(tmp_path):
    shutil.copytree(folder("as-saved-3/ids-through-r"), tmp_path, dirs_exist_ok=True)
    for _ in range(12):
        right, wrong, name = re.search(
            r"'(.+)' in .* '(.+)' in (\S+)\. ", refusal(tmp_path)
        ).groups()
        text = (tmp_path / name).read_text()
        (tmp_path / name).unlink()
        (tmp_path / name).write_text(text.replace(f"\n{wrong},", f"\n{right},"))
    assert lmvcat.load_dataset(tmp_path).digest()[:12] == RIGHT["as-saved-3/log-in-name"][3]


def test_10x_genomics_folder_is_read_once_its_line_has_run(tmp_path, monkeypatch):
    pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    data = converted(path := folder("as-saved-3/cell-folder"))
    assert data.row_ids == pd.read_table(path / "barcodes.tsv.gz", header=None)[0].tolist()
    assert (data.view_dims, data.n_labels) == ([25], 0)


def test_a_table_with_two_columns_of_names_is_turned():
    path = folder("as-saved-3/two-name-columns/probes.txt")
    table, data = pd.read_table(path, index_col=[0, 1]).T, read_or_follow(path)
    assert data.row_ids == list(table.index)
    np.testing.assert_array_equal(data.views[0], table.to_numpy(np.float32))


def test_moved_columns_are_found_though_a_name_repeats():
    path = folder("as-saved-3/repeated-names")
    trained = lmvcat.load_dataset(path / "teas.csv")
    for name in ("new.csv", "new_moved.csv"):
        new = lmvcat.load_dataset(path / name, like=trained)
        np.testing.assert_array_equal(new.views[0], trained.views[0][: len(new)])
