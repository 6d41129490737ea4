"""One data set in random formats, layouts and splits comes back whole, or is refused truthfully.

LMVCAT_FUZZ_RUNS raises the number of folders.
"""

import os
import random
import re
import shlex

import numpy as np
import pandas as pd
from scipy.io import savemat

import lmvcat
from lmvcat.data.reader_options import parse_option
from tests.lmvcat.data.data_files import assert_same, cell
from tests.lmvcat.data.layouts import MATRIX_WRITERS, TABLES, framed, save_libsvm, save_table

RUNS = int(os.environ.get("LMVCAT_FUZZ_RUNS", "150"))
PART_NAMES = [("train", "test"), ("tr", "te"), ("Train", "Test"), ("training", "valid", "test")]
VIEWS = ("audio", "colour", "text")


def draw_data(rng):
    numbers = np.random.default_rng(rng.randrange(2**32))
    n_rows = rng.randint(30, 45)
    views = [
        numbers.integers(-400, 400, (n_rows, rng.randint(2, 6))) / 4 + 0.125
        for _ in range(rng.randint(1, 3))
    ]
    labels = (numbers.random((n_rows, rng.randint(2, 4))) < 0.4).astype(int)
    labels[: labels.shape[1]] = np.eye(labels.shape[1])
    return views, labels


def a_file_for_each_view(rng, place, views, labels):
    for name, view in zip(VIEWS, views, strict=False):
        if rng.random() < 0.1:
            save_libsvm(place(name).with_suffix(".svm"), view)
        else:
            rng.choice([*MATRIX_WRITERS.values()])(place(name), view)
    rng.choice([*MATRIX_WRITERS.values()])(place(rng.choice(["labels", "Y", "moods"])), labels)


def labels_in_every_file(rng, place, views, labels):
    for name, view in zip(VIEWS, views, strict=False):
        suffix = rng.choice([*TABLES, ".mat", ".npz"])
        path = place(name).with_suffix(suffix)
        if suffix in TABLES:
            table = pd.concat([framed(view, "f"), framed(labels, "label")], axis=1)
            save_table(path, table, labels.shape[1])
        elif suffix == ".mat":
            savemat(path, {"X": view, "Y": labels})
        else:
            np.savez(path, features=view, target=labels)


def one_table(rng, place, views, labels):
    frames = [framed(view, name) for name, view in zip(VIEWS, views, strict=False)]
    frames.insert(rng.randint(0, len(frames)), framed(labels, rng.choice(["label", "mood"])))
    save_table(place("songs").with_suffix(rng.choice(TABLES[:-1])), pd.concat(frames, axis=1))


def one_matlab_file(rng, place, views, labels):
    variables = {rng.choice(["X", "data"]): cell(*views), rng.choice(["Y", "moods"]): labels}
    savemat(place("songs").with_suffix(".mat"), variables)


def write(rng, folder, views, labels):
    """Returns the test rows."""
    layout = rng.choice(
        [a_file_for_each_view] * 2 + [labels_in_every_file, one_table, one_matlab_file]
    )
    names = rng.choice([("",), ("",), *PART_NAMES])
    pattern = rng.choice(["{1}_{0}", "{0}-{1}", "{0}/{1}"]) if len(names) > 1 else "{1}"
    parts = np.array_split(np.arange(len(labels)), len(names))
    seed = rng.random()
    for name, rows in zip(names, parts, strict=True):

        def place(stem, name=name):
            path = folder / pattern.format(name, stem)
            path.parent.mkdir(parents=True, exist_ok=True)
            return path

        layout(random.Random(seed), place, [view[rows] for view in views], labels[rows])
    return parts[-1].tolist() if len(names) > 1 else None


def hints(message):
    """Each line's options, and the rows, view widths and labels that it promises."""
    for line in re.finditer(
        r"^  (.+)  gives (\d+) rows, views \[(.*)\], (\d+) labels", message, re.M
    ):
        options = dict(map(parse_option, shlex.split(line[1])))
        yield options, (int(line[2]), [*map(int, line[3].split(","))], int(line[4]))


def test_any_layout_gives_the_data_or_hints_that_hold(tmp_path):
    n_read = n_hinted = 0
    for seed in range(RUNS):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        views, labels = draw_data(rng)
        test_rows = write(rng, folder, views, labels)
        expected = lmvcat.Dataset(views, labels)
        try:
            readings = [lmvcat.load_dataset(folder)]
            n_read += 1
        except lmvcat.InputError as error:
            readings, message = [], str(error)
            for options, promised in hints(message):
                data = lmvcat.load_dataset(folder, **options)
                assert (len(data), data.view_dims, data.n_labels) == promised, message
                readings.append(data)
            readings = [data for data in readings if data.digest() == expected.digest()]
            assert readings, message
            n_hinted += 1
        assert readings[0].view_dims == expected.view_dims, folder
        assert_same(readings[0], expected)
        found = readings[0].test_rows
        assert (found if found is None else found.tolist()) == test_rows, folder
    assert n_read > RUNS / 2
    assert n_hinted > 0
