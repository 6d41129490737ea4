"""Writers for the formats that the readers take, and checks on what they read."""

import csv
import shlex

import h5py
import numpy as np
import pytest
from scipy import sparse

import lmvcat
from lmvcat.data.reader_options import parse_option


def cell(*items, column=False):
    array = np.empty((len(items), 1) if column else (1, len(items)), dtype=object)
    for index, item in enumerate(items):
        array.flat[index] = item
    return array


def save_v73(path, variables):
    """The HDF5 layout of MATLAB's `save -v7.3`. A list is a cell."""

    def write(group, name, value):
        if sparse.issparse(value):
            value, node, kind = sparse.csc_array(value), group.create_group(name), "double"
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = value.indptr.astype(np.uint64)
            if value.nnz:
                node["ir"], node["data"] = value.indices.astype(np.uint64), value.data
        elif isinstance(value, list):
            store = group.file.require_group("#refs#")
            refs = [write(store, f"r{len(store)}", item).ref for item in value]
            node, kind = group.create_dataset(name, data=[refs], dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            codes = np.array([[ord(letter)] for letter in value], np.uint16)
            node, kind = group.create_dataset(name, data=codes), "char"
        else:
            node, kind = group.create_dataset(name, data=np.asarray(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_csv(path, rows, delimiter=","):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def write_folder(folder, data):
    """One CSV file for each view, less its absent rows, and one for the labels."""
    folder.mkdir(exist_ok=True)
    for name, view, present in zip(data.view_names, data.views, data.view_mask.T, strict=True):
        header = ["id", *(f"f{n}" for n in range(view.shape[1]))]
        rows = [[f"s{row}", *view[row]] for row in np.flatnonzero(present)]
        write_csv(folder / f"{name}.csv", [header, *reversed(rows)])
    labels = np.where(data.label_mask, data.labels.astype(int).astype(str), "?")
    rows = [[f"s{row}", *values] for row, values in enumerate(labels)]
    write_csv(folder / "labels.csv", [["id", *data.label_names], *rows])
    return folder


def refusal(source, **options):
    with pytest.raises(lmvcat.InputError) as caught:
        lmvcat.load_dataset(source, **options)
    return str(caught.value)


def assert_same(found, expected):
    assert found.view_dims == expected.view_dims
    for view, other in zip(found.views, expected.views, strict=True):
        np.testing.assert_array_equal(view, other)
    for part in ("view_mask", "labels", "label_mask"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


def hinted(message):
    """The options of each line that a refusal offers."""
    lines = [line.split("  gives ")[0] for line in message.splitlines() if "  gives " in line]
    return [dict(map(parse_option, shlex.split(line))) for line in lines]


def read_or_follow(source, **options):
    """The data as it is read, or else as the first hint of its refusal reads it."""
    try:
        return lmvcat.load_dataset(source, **options)
    except lmvcat.InputError as error:
        message = str(error)
    assert hinted(message), message
    assert sum(len(line) // 100 + 1 for line in message.splitlines()) <= 24, message
    return lmvcat.load_dataset(source, **options | hinted(message)[0])


def converted(source):
    """Run the line of Python that a refusal ends in, and read the file that it writes."""
    *command, code = shlex.split(refusal(source).splitlines()[-1])
    assert command == ["python", "-c"]
    exec(code, {})
    return lmvcat.load_dataset(code.split("'")[-2])
