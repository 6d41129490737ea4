import numpy as np
import pytest
from scipy.io import savemat

import lmvcat
from lmvcat.data.fold_file import read_fold_file
from lmvcat.data.folds import Condition
from tests.support import learnable_data

DATA = learnable_data(rows=100)


def write(folder, seed, name="label_missing_rate_0.4_feature_missing_rate_0.2", first=0):
    layout = lmvcat.make_fold(DATA, 0.2, 0.4, 0.6, seed=seed).layout
    variables = {"label_M": layout.label_mask[layout.train_rows] * 1.0}
    for part, rows in zip(("train", "val", "test"), layout.parts, strict=True):
        variables |= {f"{part}_indices": rows + first, f"mask_{part}": layout.view_mask[rows] * 1}
    savemat(folder / f"d_{name}_seed_{seed}.mat", variables)
    return layout.digest()


@pytest.mark.parametrize("first", [0, 1])
def test_a_folder_gives_a_fold_for_each_seed_in_their_order(tmp_path, first):
    digests = [write(tmp_path, seed, first=first) for seed in (1, 2, 10)]
    condition, layouts = read_fold_file(tmp_path, DATA, None)
    assert condition == Condition(0.2, 0.4, 0.6)
    assert [layout.digest() for layout in layouts] == digests
    assert len(read_fold_file(tmp_path, DATA, 2)[1]) == 2
    assert read_fold_file(next(tmp_path.glob("*_10.mat")), DATA, None)[1][0].digest() == digests[2]


def test_settings_are_not_mixed_and_the_folds_must_fit(tmp_path):
    digest = write(tmp_path, 1, "easy")
    write(tmp_path, 2, "label_missing_rate_0.9")
    with pytest.raises(lmvcat.InputError, match=r"d_easy\*.mat"):
        read_fold_file(tmp_path, DATA, None)
    assert read_fold_file(tmp_path / "d_easy*.mat", DATA, None)[1][0].digest() == digest
    with pytest.raises(lmvcat.InputError, match="Its name says"):
        read_fold_file(tmp_path / "d_label*.mat", DATA, None)
    with pytest.raises(lmvcat.InputError, match="99 rows"):
        read_fold_file(tmp_path / "d_easy*.mat", DATA.take(np.arange(99)), None)
