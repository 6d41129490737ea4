"""Files as researchers publish them, read with no options."""

import numpy as np
import pytest

import lmvcat
from lmvcat.data.fold_file import read_fold_file
from lmvcat.data.folds import Condition
from tests.lmvcat.data.data_files import refusal
from tests.support import reference_file

SHAPES = {
    "small/emotions.mat": (593, [8, 64], 6),
    "small/yeast.mat": (2417, [79, 24], 14),
    "small/3sources.mat": (169, [1000] * 3, 6),
    "layouts/emotions_v73.mat": (593, [8, 64], 6),
    "layouts/emotions_labels_transposed.mat": (593, [64, 8], 6),
    "layouts/emotions_extra_label_matrices.mat": (593, [8, 64], 6),
    "layouts/emotions_flat_plus_minus.mat": (593, [72], 6),
    "layouts/birds_presplit.mat": (645, [260], 20),
    "layouts/webkb_single_label.mat": (203, [1703, 230, 230], 4),
    "layouts/3sources_sparse_variables.mat": (169, [3560, 3631, 3068], 6),
    "layouts/emotions.arff": (593, [72], 6),
    "layouts/flags.arff": (194, [15 + 6 + 4 + 10 + 8], 7),  # four attributes are one-hot
    "layouts/Enron.arff.bz2": (1702, [1001], 53),
}


def load(name):
    return lmvcat.load_dataset(reference_file(f"data/{name}"))


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(name):
    data = load(name)
    assert (len(data), data.view_dims, data.n_labels) == SHAPES[name]
    assert data.view_mask.all()
    assert data.label_mask.all()


@pytest.mark.parametrize("name", [name for name in SHAPES if "/emotions" in name][1:])
def test_the_emotions_files_agree_on_the_labels(name):
    found, expected = load(name).labels.tolist(), load("small/emotions.mat").labels.tolist()
    if "flat" in name:
        found, expected = sorted(found), sorted(expected)
    assert found == expected


def test_what_is_refused():
    assert "no variables" in refusal(reference_file("data/layouts/empty_hdf5.mat"))
    unlabelled = load("layouts/Music_missing_classes.arff")
    assert (len(unlabelled), unlabelled.view_dims, unlabelled.n_labels) == (592, [71], 6)
    with pytest.raises(lmvcat.InputError, match="no known label"):
        lmvcat.make_fold(unlabelled)


def test_corel5k_and_a_community_fold_file():
    data = load("corel5k/corel5k_six_view_hybrid.mat")
    assert (len(data), data.view_dims) == (4999, [100, 1000, 512, 4096, 4096, 4096])
    name = "corel5k_six_view_MaskRatios_0.5_LabelMaskRatio_0.1_TraindataRatio_0.7.mat"
    condition, layouts = read_fold_file(reference_file(f"data/corel5k/{name}"), data, None)
    assert (condition, len(layouts)) == (Condition(0.5, 0.9, 0.7), 30)
    first = layouts[0]
    assert [len(first.train_rows), len(first.validation_rows)] == [3500, 750]
    assert first.label_mask[first.train_rows].mean() == pytest.approx(0.1, abs=0.002)
    assert first.label_mask[np.r_[first.validation_rows, first.test_rows]].all()


def test_a_fold_file_for_each_seed():
    folder = reference_file("data/as-saved/fold-file-a-seed")
    condition, layouts = read_fold_file(folder / "folds", lmvcat.load_dataset(folder), None)
    assert condition == Condition(0.25, 0.5, 0.7)
    assert [[*map(len, layout.parts)] for layout in layouts] == [[28, 6, 6]] * 3
