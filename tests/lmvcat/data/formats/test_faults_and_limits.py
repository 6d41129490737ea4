"""NPY, Excel, LIBSVM and INRIA's files: their faults, their limits and damaged copies."""

import os
import random
import zipfile

import numpy as np
import pytest
from openpyxl import Workbook

import lmvcat
from tests.lmvcat.data.data_files import refusal
from tests.lmvcat.data.layouts import framed, save_libsvm, save_vecs, save_xlsx
from tests.lmvcat.data.samples import damaged

RUNS = int(os.environ.get("LMVCAT_FUZZ_RUNS", "100"))
MATRIX = np.arange(2.0, 20).reshape(6, 3)
SHEET = "xl/worksheets/sheet1.xml"
WRITERS = {
    "d.npy": lambda path: np.save(path, MATRIX),
    "d.xlsx": lambda path: save_xlsx(path, data=framed(MATRIX, "f")),
    "d.svm": lambda path: save_libsvm(path, MATRIX, np.tri(6, 3, -1)),
    "d.hvecs": lambda path: save_vecs(path, MATRIX),
    "d.fvec": lambda path: save_vecs(path, MATRIX),
}


def rewrite_sheet(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == SHEET else content)


@pytest.mark.parametrize("name", WRITERS)
def test_a_matrix_comes_back(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(lmvcat.load_dataset(tmp_path / name).views[0], MATRIX)


@pytest.mark.parametrize("name", ["d.npy", "d.xlsx", "d.hvecs", "d.fvec"])
def test_a_cut_file_says_so(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-3])
    assert "cut short" in refusal(path)


def test_what_declares_more_than_fits_in_memory_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "d.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    book = Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "d.xlsx")
    (tmp_path / "d.svm").write_text("1 1:1\n0 2000000000:1\n")
    monkeypatch.setattr("numpy.load", None)
    monkeypatch.setattr("openpyxl.worksheet._read_only.ReadOnlyWorksheet.iter_rows", None)
    for name in ("d.npy", "d.xlsx", "d.svm"):
        assert "GB of memory" in refusal(tmp_path / name)


def test_a_sheet_as_people_keep_it(tmp_path):
    book = Workbook()
    rows = [["Survey"], [], ["id", "x_1", "x_2", "class"], ["a", 1.234, "2", "new\nleaf"]]
    for row in [*rows, [], ["b", 1e-30, True, "old"], ["Total", "=SUM(B4:B6)"]]:
        book.active.append(row)
    book.save(path := tmp_path / "d.xlsx")
    rewrite_sheet(path, lambda xml: xml.replace(b'ref="A1:D7"', b'ref="A1"'))
    data = lmvcat.load_dataset(path)
    np.testing.assert_array_equal(data.views[0], np.float32([[1.234, 2], [1e-30, 1]]))
    assert (data.row_ids, data.label_names) == (["a", "b"], ["new leaf", "old"])


def test_libsvm_with_classes_sizes_and_a_bad_line(tmp_path):
    path = tmp_path / "d.libsvm"
    path.write_text("# made today\n+1 qid:3 2:0.5 # remark\n\n-1 1:2\n")
    data = lmvcat.load_dataset(path)
    assert (data.views[0].tolist(), data.labels.tolist()) == ([[0, 0.5], [2, 0]], [[1], [0]])
    path.write_text("2 4 3\n0,2 0:1\n1 1:1\n")
    assert lmvcat.load_dataset(path).view_dims == [4]
    path.write_text("3 4 3\n0,2 0:1\n1 1:1\n")
    assert "should have 3 rows" in refusal(path)
    path.write_text("0 1:1\n\n1 1:1\n1 2:x\n0 1:1\n")
    assert "Line 4 ('1 2:x')" in refusal(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*WRITERS, SHEET])
def test_damaged_files_fail_cleanly(tmp_path, name):
    path = tmp_path / ("d.xlsx" if name == SHEET else name)
    WRITERS[path.name](path)
    whole, rng, n_refused = path.read_bytes(), random.Random(name), 0
    for _ in range(RUNS):
        path.write_bytes(whole if name == SHEET else damaged(whole, rng))
        if name == SHEET:
            rewrite_sheet(path, lambda xml: damaged(xml, rng))
        try:
            lmvcat.load_dataset(path)
        except lmvcat.InputError:
            n_refused += 1
    assert n_refused > 0
