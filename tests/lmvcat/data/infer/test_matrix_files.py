"""MATLAB and NPZ files."""

import pickle
import zipfile

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import lmvcat
from lmvcat.data import memory
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import assert_same, cell, refusal, save_v73
from tests.support import learnable_data

DATA = learnable_data(rows=12, view_dims=(6, 4), labels=3)
(A, B), Y = [view.astype(float) for view in DATA.views], DATA.labels.astype(float)


@pytest.fixture
def mat(tmp_path):
    def save(**variables):
        savemat(tmp_path / "data.mat", variables)
        return tmp_path / "data.mat"

    return save


LAYOUTS = {
    "official": {"features": cell(B, A), "X": cell(A, B), "label": Y},
    "column of cells": {"data": cell(A, B, column=True), "target": Y.T},
    "transposed": {"fea": cell(A.T, B.T), "gnd": Y},
    "one view transposed": {"views": cell(A, B.T), "Y": Y},
    "sparse": {"X": cell(sparse.csc_array(A), B), "Y": sparse.csc_array(Y)},
    "numbered": {"X10": B, "X2": A, "labels": Y, "weight": np.arange(12)},
    "freely named": {"colour": A, "shape": B, "truth": Y, "num_classes": 3},
    "signed": {"X": cell(A, B), "Y": 2 * Y - 1},
    "logical": {"X": cell(A, B), "Y": Y.astype(bool)},
    "labels for each view": {"data": cell(A, B), "truelabel": cell(Y, Y)},
    "spare labels": {"mv": cell(A, B), "noisy_target": 1 - Y, "target": Y, "idx": cell(Y, Y)},
    "struct": {"set": {"X": cell(A, B), "Y": Y}},
    "pre-split": {
        "X_test": cell(A[7:], B[7:]),
        "Y_test": Y[7:].T,
        "X_train": cell(A[:7], B[:7]),
        "Y_train": Y[:7].T,
    },
    "pre-split, short names": {
        "Xtr1": A[:7],
        "Xtr2": B[:7],
        "Ytr": Y[:7],
        "Xte1": A[7:],
        "Xte2": B[7:],
        "Yte": Y[7:],
    },
    "pre-split structs": {
        "train": {"X": cell(A[:7], B[:7]), "Y": Y[:7]},
        "test": {"X": cell(A[7:], B[7:]), "Y": Y[7:]},
    },
    "whole, with a split beside it": {"X": cell(A, B), "Y": Y, "train_idx": [1], "test_idx": [2]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_usual_layouts_need_no_option(mat, layout):
    assert_same(lmvcat.load_dataset(mat(**LAYOUTS[layout])), DATA)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name.startswith("pre-split")])
def test_a_pre_split_file_keeps_its_test_rows_through_save_dataset(mat, layout, tmp_path):
    save_dataset(lmvcat.load_dataset(mat(**LAYOUTS[layout])), tmp_path / "again.npz")
    again = lmvcat.load_dataset(tmp_path / "again.npz")
    assert_same(again, DATA)
    assert again.test_rows.tolist() == [7, 8, 9, 10, 11]


def test_v73_has_cells_sparse_matrices_and_names(tmp_path):
    variables = {"X": [sparse.csc_array(A), B], "Y": Y, "view_names": ["côté", "b"]}
    save_v73(tmp_path / "new.mat", variables)
    data = lmvcat.load_dataset(tmp_path / "new.mat")
    assert_same(data, DATA)
    assert data.view_names == ["côté", "b"]


def test_zero_is_unknown_among_signed_labels_only_in_the_authors_layout(mat):
    signed = 2 * Y - 1
    signed[0, 1] = 0
    assert "label_coding=signed  gives" in refusal(mat(X=cell(A, B), Y=signed))
    path = mat(X=cell(A, B), label=signed)
    assert np.argwhere(~lmvcat.load_dataset(path).label_mask).tolist() == [[0, 1]]
    swapped = lmvcat.load_dataset(path, label_coding="binary")
    np.testing.assert_array_equal(swapped.label_mask, signed != -1)


def test_class_numbers_become_one_label_each(mat):
    data = lmvcat.load_dataset(mat(X=A, gt=[10, 2, np.nan, 5] * 3))
    assert data.label_names == ["2", "5", "10"]
    assert data.labels[:4].tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert data.label_mask[:4, 0].tolist() == [True, True, False, True]


def test_nan_rows_are_absent_and_zero_rows_only_with_a_option(mat):
    gappy = A.copy()
    gappy[1], gappy[2] = np.nan, 0
    path = mat(X=cell(gappy, B), Y=Y)
    assert np.argwhere(~lmvcat.load_dataset(path).view_mask).tolist() == [[1, 0]]
    named = lmvcat.load_dataset(path, zero_rows="missing")
    assert np.argwhere(~named.view_mask).tolist() == [[1, 0], [2, 0]]


def test_a_mask_is_neither_ignored_nor_guessed(mat):
    mask = np.ones((12, 2))
    mask[3, 1] = 0
    path = mat(X=cell(A, B), Y=Y, W=mask)
    assert "view_mask=W" in refusal(path)
    np.testing.assert_array_equal(lmvcat.load_dataset(path, view_mask="W").view_mask, mask)
    assert lmvcat.load_dataset(path, ignore="W").view_mask.all()


@pytest.mark.parametrize(
    ("variables", "named", "options"),
    [
        ({"X": cell(A, B), "Y": Y, "target": 1 - Y}, "labels=Y", {"labels": "Y"}),
        ({"X": cell(A, B), "data": cell(B, A), "Y": Y}, "views=X", {"views": "X"}),
        ({"a": A, "b": B, "moods": Y}, "labels=moods", {"labels": "moods"}),
        ({"X1": A, "X2": B, "graph": A @ A.T, "Y": Y}, "views=X1,X2", {"views": "X1,X2"}),
    ],
)
def test_two_readings_are_refused_with_the_option_that_settles_them(mat, variables, named, options):
    path = mat(**variables)
    message = refusal(path)
    assert named in message
    assert all(name in message for name in variables)
    assert_same(lmvcat.load_dataset(path, **options), DATA)


def test_a_square_view_follows_the_others_or_a_option(mat):
    square = np.arange(144.0).reshape(12, 12)
    data = lmvcat.load_dataset(mat(X=cell(A.T, square.T), Y=Y))
    np.testing.assert_array_equal(data.views[1], square)
    path = mat(X=square.T, Y=Y)
    assert "samples_in=" in refusal(path)
    np.testing.assert_array_equal(lmvcat.load_dataset(path, samples_in="columns").views[0], square)


def test_ranges_cut_one_matrix_into_views(mat):
    path = mat(data=np.hstack([A, B]), Y=Y)
    data = lmvcat.load_dataset(path, views={"a": "1-6", "b": "7-10"})
    assert_same(data, DATA)
    assert data.view_names == ["a", "b"]
    assert "'7-11'" in refusal(path, views=["1-6", "7-11"])


def test_label_names_come_from_a_file_beside_the_data(mat, tmp_path):
    (tmp_path / "names.txt").write_text("sky\r\nsea\r\nsun\r\n\r\n")
    data = lmvcat.load_dataset(mat(X=A, Y=Y), label_names="names.txt")
    assert data.label_names == ["sky", "sea", "sun"]


def spoiled(matrix, place, value):
    copy = matrix.copy()
    copy[place] = value
    return copy


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"X": cell(A, spoiled(B, (4, 2), np.nan)), "Y": Y}, "nan in row 5, column 3"),
        ({"X": cell(spoiled(A, (0, 1), np.inf), B), "Y": Y}, "inf in row 1, column 2"),
        ({"X": cell(A, B[:11]), "Y": Y}, "X{2} is 11 x 4"),
        ({"X1": A, "X2": B[:11], "Y": Y}, "X2 is 11 x 4"),
        ({"X": cell(A, B), "Y": Y[:11]}, "Y is 11 x 3"),
        ({"X": spoiled(A, 6, np.nan), "Y": Y}, "Row 7 has no view"),
        ({"X": A, "Y": spoiled(Y, (2, 1), 2)}, "row 3, column 2 is 2"),
        ({"X": A, "Y": A[:, 0]}, "no class number"),
        ({"X": A + 1j, "Y": Y}, "Found no views"),
        ({"X": sparse.csc_array((12 * 10**7, 10**5))}, "GB of memory"),
    ],
)
def test_faults_are_reported_with_their_place(mat, variables, place):
    message = refusal(mat(**variables))
    assert place in message
    assert "data.mat" in message


@pytest.mark.parametrize("kind", ["v5", "v73", "npz"])
def test_a_cut_file_says_so_and_a_large_one_is_never_loaded(tmp_path, monkeypatch, kind):
    path = tmp_path / ("data.npz" if kind == "npz" else "data.mat")
    big = np.zeros((12, 20_000))
    if kind == "v5":
        savemat(path, {"X": cell(A, big), "Y": Y}, do_compression=True)
    elif kind == "v73":
        save_v73(path, {"X": [A, big], "Y": Y})
    else:
        np.savez_compressed(path, X1=A, X2=big, Y=Y)
    with monkeypatch.context() as patch:
        patch.setattr(memory, "free_bytes", lambda: 10**6)
        for loader in (
            "lmvcat.data.formats.matlab.loadmat",
            "numpy.load",
            "h5py.Dataset.__getitem__",
        ):
            patch.setattr(loader, None)
        assert "GB of memory" in refusal(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "cut short" in refusal(path)


def test_an_hdf5_file_with_no_variables_is_refused(tmp_path):
    h5py.File(tmp_path / "empty.mat", "w").close()
    assert "no variables" in refusal(tmp_path / "empty.mat")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.savez(tmp_path / "objects.npz", X=cell(Trap()), Y=Y)
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(Trap()))
    with zipfile.ZipFile(tmp_path / "inner.npz", "w") as archive:
        archive.writestr("X.npy", pickle.dumps(Trap()))
    assert "pickled" in refusal(tmp_path / "objects.npz")
    assert "not a readable NPZ" in refusal(tmp_path / "bare.npz")
    assert "not a readable NPZ" in refusal(tmp_path / "inner.npz")
    assert not (tmp_path / "sprung").exists()


def test_views_that_numpy_stacked(tmp_path):
    np.savez(tmp_path / "stacked.npz", views=[A, 2 * A], labels=Y)
    assert_same(lmvcat.load_dataset(tmp_path / "stacked.npz"), lmvcat.Dataset([A, 2 * A], Y))


def test_save_dataset_keeps_names(tmp_path):
    names = {
        "view_names": ["a b", "é"],
        "label_names": ["=1", "y", "y"],
        "row_ids": [*"abcdefghijkl"],
    }
    save_dataset(lmvcat.Dataset([A, B], Y, **names), tmp_path / "named.npz")
    data = lmvcat.load_dataset(tmp_path / "named.npz")
    assert {name: getattr(data, name) for name in names} == names


def test_wrong_sources_and_options_name_the_nearest(mat):
    path = mat(X=A, Y=Y)
    assert "Did you mean 'corel5k'" in refusal("corel5")
    assert f"Did you mean '{path}'" in refusal(path.with_name("dat.mat"))
    assert "Did you mean 'labels'" in refusal(path, lables="Y")
    assert "X, Y" in refusal(path, labels="Z")
    assert_same(lmvcat.load_dataset(path.parent), lmvcat.Dataset([A], Y))
