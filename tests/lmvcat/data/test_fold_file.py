import numpy as np
import pytest
from scipy.io import loadmat, savemat

import lmvcat
from lmvcat.data.fold_file import community_name, read_fold_file, write_fold_file
from lmvcat.data.folds import Condition, draw_layout
from tests.support import learnable_data

DATA = learnable_data(rows=200, labels=30)
CONDITION = Condition(0.5, 0.8, 0.7)
LAYOUTS = [draw_layout(DATA, CONDITION, index, 0) for index in range(3)]


@pytest.fixture
def cells(tmp_path):
    """What other people's files hold: the three cells and nothing else."""
    write_fold_file(tmp_path / "ours.mat", CONDITION, LAYOUTS)
    return {k: v for k, v in loadmat(tmp_path / "ours.mat").items() if k.startswith("folds_")}


def refusal(path, data=DATA, count=None):
    with pytest.raises(lmvcat.InputError) as caught:
        read_fold_file(path, data, count)
    return str(caught.value)


def test_the_format_is_the_communitys(cells):
    assert (
        community_name("x", CONDITION)
        == "x_MaskRatios_0.5_LabelMaskRatio_0.2_TraindataRatio_0.7.mat"
    )
    assert {cell.shape for cell in cells.values()} == {(1, 3)}
    order = cells["folds_sample_index"][0, 1].ravel() - 1
    np.testing.assert_array_equal(order[:140], LAYOUTS[1].train_rows)
    np.testing.assert_array_equal(cells["folds_data"][0, 1], LAYOUTS[1].view_mask)
    assert not cells["folds_label"][0, 1][order[140:]].any()


@pytest.mark.parametrize("name", ["ours.mat", community_name("x", CONDITION), "renamed.mat"])
def test_the_condition_comes_from_the_file_its_name_or_its_masks(tmp_path, cells, name):
    if name != "ours.mat":
        savemat(tmp_path / name, cells)
    condition, layouts = read_fold_file(tmp_path / name, DATA, None)
    assert [layout.digest() for layout in layouts] == [layout.digest() for layout in LAYOUTS]
    assert condition == (Condition(0.5, 0.79, 0.7) if name == "renamed.mat" else CONDITION)
    assert len(read_fold_file(tmp_path / name, DATA, 2)[1]) == 2


def test_labels_that_the_data_lacks_stay_unknown(tmp_path, cells):
    known = np.random.default_rng(0).random(DATA.labels.shape) < 0.9
    gappy = lmvcat.Dataset(DATA.views, DATA.labels, label_mask=known)
    layout = read_fold_file(tmp_path / "ours.mat", gappy, 1)[1][0]
    np.testing.assert_array_equal(layout.label_mask, LAYOUTS[0].label_mask & known)


def test_a_file_that_does_not_fit_is_refused(tmp_path, cells):
    path = tmp_path / "ours.mat"
    assert "200 x 3, but must be 199 rows" in refusal(path, DATA.take(np.arange(199)))
    assert "2 views" in refusal(path, lmvcat.Dataset(DATA.views[:2], DATA.labels))
    assert "4 labels" in refusal(path, lmvcat.Dataset(DATA.views, DATA.labels[:, :4]))
    assert "with no view" in refusal(path, DATA.take(np.arange(200), LAYOUTS[2].view_mask))
    assert "holds 3 folds" in refusal(path, count=4)
    assert "no fold file" in refusal(tmp_path / "absent.mat")


def test_a_wrong_name_or_content_is_refused(tmp_path, cells):
    savemat(path := tmp_path / "x_MaskRatios_0.5_LabelMaskRatio_0.8_TraindataRatio_0.7.mat", cells)
    assert "fraction known" in refusal(path)
    cells["folds_sample_index"][0, 2] -= 1
    savemat(path, cells)
    assert "folds_sample_index{3}" in refusal(path)
    savemat(path, {"X": DATA.views[0]})
    assert "this one holds X" in refusal(path)
