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
from tests.lmvcat.data.samples import DENSE, EUROPEAN, FILES, HEADER, SPARSE, TEXT, damaged

RUNS = int(os.environ.get("LMVCAT_FUZZ_RUNS", "250"))
SEEDS = {
    "table": ("d.csv", TEXT, {}),
    "european": ("d.csv", "Title\n" + EUROPEAN, {}),
    "tags": ("d.csv", "name,x,c,tags\na,1,r,p;q\nb,2,g,['p']\nc,3,b,\n", {"categorical": "c"}),
    "bare": ("d.txt", "0.5 1 0\n2 0 1\n", {"labels": "2-"}),
    "dense": ("d.arff", HEADER + DENSE, {}),
    "sparse": ("d.arff", HEADER + SPARSE, {}),
    "view": ("audio.csv", FILES["audio.csv"], {}),
    "labels": ("labels.csv", FILES["labels.csv"], {}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_fails_cleanly(tmp_path, seed):
    name, text, options = SEEDS[seed]
    is_folder = name in FILES
    for other, content in FILES.items() if is_folder else ():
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
