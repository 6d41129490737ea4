"""Damaged text gives a data set or an InputError, and nothing else.

LMVCAT_FUZZ_RUNS raises the number of files for each seed text.
"""

import os
import random

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import lmvcat
from tests.lmvcat.data.data_files import cell
from tests.lmvcat.data.formats import test_arff
from tests.lmvcat.data.infer import test_folders, test_tables

RUNS = int(os.environ.get("LMVCAT_FUZZ_RUNS", "250"))
PIECES = [
    *(bytes([byte]) for byte in b",;\t|\n\r \"'{}%?#@-.019e\\[]_\0\xff"),
    *(
        word.encode()
        for word in ("id", "tags", "nan", "1e999", "9" * 30, "²", "٣", "Total", "\n\n")
    ),
]
SEEDS = {
    "table": ("d.csv", test_tables.TEXT, {}),
    "european": ("d.csv", "Title\n" + test_tables.EUROPEAN, {}),
    "tags": ("d.csv", "name,x,c,tags\na,1,r,p;q\nb,2,g,['p']\nc,3,b,\n", {"categorical": "c"}),
    "bare": ("d.txt", "0.5 1 0\n2 0 1\n", {"labels": "2-"}),
    "dense": ("d.arff", test_arff.HEADER + test_arff.DENSE, {}),
    "sparse": ("d.arff", test_arff.HEADER + test_arff.SPARSE, {}),
    "view": ("audio.csv", test_folders.FILES["audio.csv"], {}),
    "labels": ("labels.csv", test_folders.FILES["labels.csv"], {}),
}


def damaged(text, rng):
    content = bytearray(text.encode() if isinstance(text, str) else text)
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 4, 20, 999])
        copied = content[rng.randrange(len(content) + 1) :][:12]
        content[start:end] = rng.choice([b"", copied, *rng.choices(PIECES, k=4)])
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_fails_cleanly(tmp_path, seed):
    name, text, options = SEEDS[seed]
    is_folder = name in test_folders.FILES
    for other, content in test_folders.FILES.items() if is_folder else ():
        (tmp_path / other).write_text(content)
    rng, outcomes = random.Random(seed), set()
    for _ in range(RUNS):
        (tmp_path / name).write_bytes(content := damaged(text, rng))
        try:
            lmvcat.load_dataset(tmp_path if is_folder else tmp_path / name, **options)
            outcomes.add("read")
        except lmvcat.InputError:
            outcomes.add("refused")
        except Exception as error:
            error.add_note(repr(content))
            raise
    assert outcomes == {"read", "refused"}


@pytest.mark.filterwarnings("error")
def test_a_damaged_matlab_file_fails_cleanly(tmp_path):
    view, path = np.arange(12.0).reshape(6, 2), tmp_path / "d.mat"
    savemat(path, {"X": cell(view, sparse.csc_array(view)), "Y": np.eye(6, 3), "name": "d"})
    whole, rng, n_refused = path.read_bytes(), random.Random(0), 0
    for _ in range(RUNS):
        content = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(120, len(content))] = rng.choice([0, 14, 255, rng.randrange(256)])
        path.write_bytes(content)
        try:
            lmvcat.load_dataset(path)
        except lmvcat.InputError:
            n_refused += 1
    assert 0 < n_refused < RUNS
