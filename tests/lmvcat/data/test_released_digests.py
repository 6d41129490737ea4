"""What commit a284101 read from each layout. Never regenerate `released_digests.json`.

A data set's digest is in its trials' keys, so another reading would train a finished study again.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import lmvcat
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import cell, save_v73, write_folder
from tests.lmvcat.data.layouts import (
    MATRIX_WRITERS,
    TABLES,
    framed,
    save_arff,
    save_libsvm,
    save_table,
    save_vecs,
    save_xlsx,
)
from tests.support import reference_file

PINS = Path(__file__).with_name("released_digests.json")
RNG = np.random.RandomState(0)  # its stream is the same in every NumPy release
A, B, C = (RNG.randint(-999, 999, (30, width)) / 8 + 1 / 16 for width in (3, 2, 3))
Y, CLASSES, IDS = RNG.randint(0, 2, (30, 4)), RNG.randint(0, 3, 30), RNG.permutation(900)[:30] + 10
KINDS = np.array(["oolong", "green", "black tea"])[CLASSES]
TAGS = [[tag for tag, has in zip("zyxw", row, strict=True) if has] for row in Y]
PRESENT, KNOWN = 1 - np.eye(30, 2, dtype=int), 1 - np.eye(30, 4, -5, dtype=int)
FEATURES = pd.concat([framed(A, "b"), framed(B, "a")], axis=1)
TABLE = pd.concat([FEATURES, framed(Y, "label")], axis=1)
HEAD, TAIL, ALL = slice(21), slice(21, None), slice(None)


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    if callable(content):
        content(path)
    elif isinstance(content, str):
        path.write_text(content)
    elif isinstance(content, pd.DataFrame):
        save_table(path, content)
    elif path.suffix == ".mat":
        savemat(path, content)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        np.savetxt(path, content, "%.10g", "," if path.suffix == ".csv" else " ")


def pair(rows, x="X", y="Y"):
    return {x: cell(A[rows], B[rows]), y: Y[rows]}


def in_parts(pattern, parts=("train", "test"), **matrices):
    return {
        pattern.format(name, part): matrix[rows]
        for part, rows in zip(parts, (HEAD, TAIL), strict=True)
        for name, matrix in matrices.items()
    }


def numbered(header, matrix):
    return lambda path: np.savetxt(path, matrix, "%.10g", ",", header=header, comments="")


ARFF = """% teas
@RELATION 'teas: -C -2'
@attribute 'cups a day' INTEGER
@attribute\tkey\t{C, 'D, flat', "it's", a b, 'x\\ty'}  % a remark
@attribute hot {no,yes}
@attribute "is \\"sad\\"" {0,1}
@attribute loud{0,1}
@data
"""
DENSE = """1.5,C,no,1,0
0, 'D, flat', yes, ?, 1, {2}
-2\t"it's"\tno\t0\t0 % a remark
3,a b,yes,'?',1,
4e-1,'x\\ty',"no",,1
"""
SPARSE = "{0 1.5,3 1}\n{1 'D, flat', 2 yes, 3 ?, 4 1}, {2}\n{ 0 -2, 1 a b, }\n{}\n7,C,yes,1,1\n"
MULAN = "<labels>" + "".join(f'<label name="label_{n}"/>' for n in (1, 3)) + "</labels>"
GAPS = TABLE.mask(np.eye(30, 9, -3, dtype=bool) & (np.arange(9) != 4))

# Each layout's files, and its reader options.
LAYOUTS = {
    "a cell": ({"d.mat": pair(ALL)}, {}),
    "a cell, turned": ({"d.mat": {"data": cell(A.T, B.T, column=True), "gt": Y.T}}, {}),
    "a struct": ({"d.mat": {"set": pair(ALL)}}, {}),
    "v7.3": ({"d.mat": lambda p: save_v73(p, {"X": [A, sparse.csr_array(B)], "label": Y})}, {}),
    "numbered variables": ({"d.mat": {"X10": A, "X2": sparse.csr_array(B), "gnd": CLASSES}}, {}),
    "named variables": ({"d.npz": {"text": A, "audio": B, "truth": Y}}, {}),
    "one matrix, cut": ({"d.npz": {"X": np.c_[A, B], "y": KINDS}}, {"views": "1-2,3-5"}),
    "signed labels": ({"d.npz": {"X": A, "Y": 2 * Y - 1}}, {}),
    "signed labels with gaps": (
        {"d.npz": {"X": A, "Y": (2 * Y - 1) * KNOWN}},
        {"label_coding": "signed"},
    ),
    "minus one unknown": (
        {"d.npz": {"X": A, "Y": np.where(KNOWN, Y, -1)}},
        {"label_coding": "binary"},
    ),
    "masks": ({"d.mat": pair(ALL) | {"view_mask": PRESENT, "label_mask": KNOWN}}, {}),
    "zero rows": ({"d.npz": {"X1": A * PRESENT[:, :1], "X2": B, "Y": Y}}, {"zero_rows": "missing"}),
    "save_dataset": (
        {"d.npz": lambda p: save_dataset(lmvcat.Dataset([A, B], Y, PRESENT, KNOWN), p)},
        {},
    ),
    "Xt": ({"d.mat": pair(HEAD) | pair(TAIL, "Xt", "Yt")}, {}),
    "Xt among X": ({"d.mat": pair(ALL) | pair(TAIL, "Xt", "Yt")}, {}),
    "X_test beside X": ({"d.mat": pair(HEAD) | pair(TAIL, "X_test", "Y_test")}, {}),
    "Xtr": ({"d.mat": pair(HEAD, "Xtr", "Ytr") | pair(TAIL, "Xte", "Yte")}, {}),
    "Xtr1": ({"d.mat": in_parts("{0[0]}{1}{0[1]}", ("tr", "te"), X1=A, X2=C, Y1=Y)}, {}),
    "trX": ({"d.npz": in_parts("{1}{0}", ("tr", "te"), X=A, Y=Y)}, {}),
    "train_data": ({"d.mat": in_parts("{1}_{0}", data=A, target=Y)}, {}),
    "trainAudio": ({"d.npz": in_parts("{1}{0}", Image=A, Audio=C, Labels=Y)}, {}),
    "audio_train": ({"d.npz": in_parts("{}_{}", image=A, audio=C, y=Y)}, {}),
    "train_text": ({"d.npz": in_parts("{1}_{0}", text=A, track=C, y=Y)}, {}),
    "I_tr": ({"d.mat": in_parts("{}_{}", ("tr", "te"), T=A, I=B, Y=Y)}, {}),
    "parts in two cases": (
        {"d.npz": {"X_train": A[HEAD], "y_train": Y[HEAD], "x_test": A[TAIL], "Y_test": Y[TAIL]}},
        {},
    ),
    "one view under two names": (
        {"d.npz": {"X_train": A[HEAD], "y_train": Y[HEAD], "test": A[TAIL], "y_test": Y[TAIL]}},
        {},
    ),
    "lists of rows": (
        {"d.mat": pair(ALL) | {"trainIdx": np.r_[1:22], "testIdx": np.r_[22:31]}},
        {},
    ),
    **{f"one {suffix}": ({f"d{suffix}": TABLE}, {}) for suffix in TABLES},
    "compressed": (
        {"d.csv.gz": lambda p: p.write_bytes(gzip.compress(TABLE.to_csv().encode()))},
        {},
    ),
    "decimal commas": ({"d.csv": TABLE.to_csv(sep=";", decimal=",")}, {}),
    "a title and a total": ({"d.csv": f"Teas\n\n{TABLE.to_csv()}Total{',1' * 9}\n"}, {}),
    "a class and an id": ({"d.csv": FEATURES.assign(tea_id=IDS, **{"class": KINDS})}, {}),
    "tags": ({"d.csv": FEATURES.assign(tags=[*map(";".join, TAGS)])}, {}),
    "lists": ({"d.parquet": pd.DataFrame({"b": [*A], "a": [*B], "tags": TAGS})}, {}),
    "categories": ({"d.csv": TABLE.assign(b_kind=KINDS)}, {"categorical": "b_kind"}),
    "text left out": ({"d.csv": TABLE.assign(kind=KINDS)}, {}),
    "empty cells": ({"d.csv": GAPS}, {"missing_features": "mean"}),
    "labels twice": ({"d.csv": FEATURES.assign(label_x=CLASSES, label_y=CLASSES)}, {}),
    "rows of one subject": (
        {
            "d.csv": framed(A, "f").assign(
                subject_id=IDS[np.arange(30) // 3], visit=[*"abc"] * 10, y=Y[:, 0]
            )
        },
        {},
    ),
    "a split column": ({"d.csv": TABLE.assign(set=["train"] * 21 + ["test"] * 9)}, {}),
    "no header": ({"d.csv": np.c_[A, Y]}, {"labels": "4-7"}),
    "a numbered header": ({"d.csv": numbered("0,1,2,0", np.c_[A, CLASSES])}, {"labels": 4}),
    "a numbered header of two": ({"d.csv": numbered("0,1", B)}, {}),
    "a first row that counts": (
        {"d.csv": numbered("0,1,2", Y[:9, :3] * 3)},
        {"labels": False, "header": False},
    ),
    "MEKA, dense": ({"d.arff": ARFF + DENSE}, {}),
    "MEKA, sparse": ({"d.arff": ARFF + SPARSE}, {}),
    "Mulan": ({"d.arff": TABLE, "d.xml": MULAN}, {}),
    "Mulan in parts": (
        {"d-train.arff": TABLE[HEAD], "d-test.arff": TABLE[TAIL], "d.xml": MULAN},
        {},
    ),
    "LIBSVM": ({"d.svm": lambda p: save_libsvm(p, A, Y)}, {}),
    "LIBSVM in parts": (
        {
            "d.scale": lambda p: save_libsvm(p, A[HEAD], Y[HEAD], 0),
            "d.scale.t": lambda p: save_libsvm(p, A[TAIL], Y[TAIL], 0),
        },
        {},
    ),
    "INRIA": (
        {"d_Gist.fvec": lambda p: save_vecs(p, A), "d_annot.hvecs": lambda p: save_vecs(p, Y)},
        {},
    ),
    **{
        f"a folder of {kind}": (
            {n: lambda p, m=m, w=write: w(p, m) for n, m in {"b": A, "a": B, "labels": Y}.items()},
            {},
        )
        for kind, write in MATRIX_WRITERS.items()
    },
    "joined on ids": (
        {"d": lambda p: write_folder(p.parent, lmvcat.Dataset([A, B], Y, PRESENT, KNOWN))},
        {},
    ),
    "labels in every file": (
        {
            n: lambda p, m=m: save_arff(p, framed(np.c_[m, Y], "f"), 4)
            for n, m in [("a.arff", A), ("b.arff", B)]
        },
        {},
    ),
    "mask files": (
        {
            "a.txt": A,
            "b.npy": B,
            "labels.txt": Y,
            "view_mask.txt": PRESENT,
            "label_mask.csv": KNOWN,
        },
        {},
    ),
    "a sheet for each view": (
        {
            "d.xlsx": lambda p: save_xlsx(
                p, b=framed(A, "f"), a=framed(B, "f"), labels=framed(Y, "m")
            )
        },
        {},
    ),
    "a sheet for each part": (
        {"d.xlsx": lambda p: save_xlsx(p, test=TABLE[TAIL], train=TABLE[HEAD])},
        {},
    ),
    "parts in files": (in_parts("{}_{}.npy", text=A, audio=C, labels=Y), {}),
    "parts in numbered files": (
        in_parts("{}_{}.csv", ("tr", "te"), **{"1": A, "2": C, "labels": CLASSES}),
        {},
    ),
    "parts in subfolders": (in_parts("{1}/{0}.txt", text=A, audio=C, labels=Y), {}),
    "parts in tables": ({"train.csv": TABLE[HEAD], "test.csv": TABLE[TAIL].iloc[:, ::-1]}, {}),
    "parts in NPZ files": (
        {
            f"{part}.npz": {"image": A[rows], "audio": C[rows], "y": Y[rows]}
            for part, rows in [("train", HEAD), ("test", TAIL)]
        },
        {},
    ),
}


def facts(source, options):
    data = lmvcat.load_dataset(source, **options)
    return {
        "digest": data.digest(),
        "views": "|".join(data.view_names),
        "labels": "|".join(data.label_names),
        "test_rows": 0 if data.test_rows is None else len(data.test_rows),
    }


def facts_of_layout(name, folder):
    files, options = LAYOUTS[name]
    for file, content in files.items():
        save(folder / file, content)
    return facts(folder, options)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_reads_as_released(tmp_path, name):
    assert facts_of_layout(name, tmp_path) == json.loads(PINS.read_text())["layouts"][name]


@pytest.mark.parametrize(
    "pin", json.loads(PINS.read_text())["published"], ids=lambda pin: pin["path"]
)
def test_a_published_file_reads_as_released(pin):
    assert facts(reference_file(f"data/{pin['path']}"), pin["options"]) == pin["facts"]
