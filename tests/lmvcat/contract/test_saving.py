"""The base class's save and load, and the folder that they use."""

import json
from typing import Annotated

import numpy as np
import pytest

import lmvcat
from lmvcat.contract.method import Neutral, NotInKey, deciding_params
from lmvcat.contract.saved import ARRAYS_FILE, DESCRIPTION_FILE, FORMAT
from lmvcat.settings import Settings
from tests.support import learnable_data


@pytest.fixture
def saved(tmp_path):
    lmvcat.create("prior").fit(learnable_data()).save(tmp_path / "new" / "model")
    return tmp_path / "new" / "model"


def test_a_model_is_two_files_with_the_same_permissions(saved):
    assert {path.name for path in saved.iterdir()} == {ARRAYS_FILE, DESCRIPTION_FILE}
    assert (saved / ARRAYS_FILE).stat().st_mode == (saved / DESCRIPTION_FILE).stat().st_mode


def test_a_loaded_model_knows_its_views_and_labels(saved):
    signature = lmvcat.load_model(saved).signature
    assert (signature.view_dims, signature.label_names[-1]) == ([6, 4, 5], "label_5")


def test_arrays_keep_their_values_in_any_memory_order(tmp_path):
    model, grid = lmvcat.create("prior"), np.arange(12.0).reshape(3, 4)
    model.arrays = {"transposed": grid.T, "strided": grid[:, ::2], "scalar": np.array(3)}
    model.save(tmp_path)
    for name, array in lmvcat.load_model(tmp_path).arrays.items():
        np.testing.assert_array_equal(array, model.arrays[name], strict=True)


def test_an_untrained_model_is_not_saved(tmp_path):
    with pytest.raises(lmvcat.InputError, match="Call fit first"):
        lmvcat.create("prior").save(tmp_path)


def test_a_file_in_the_folders_place_is_reported(saved):
    with pytest.raises(lmvcat.InputError, match="Name another folder"):
        lmvcat.load_model(saved).save(saved / DESCRIPTION_FILE)


def test_a_failed_save_leaves_the_earlier_model_whole(saved, monkeypatch):
    def full_disk(arrays, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    before = lmvcat.load_model(saved).arrays["frequency"]
    monkeypatch.setattr("lmvcat.contract.saved.save_file", full_disk)
    with pytest.raises(lmvcat.InputError, match="No space left"):
        lmvcat.create("prior").fit(learnable_data(labels=2)).save(saved)
    after = lmvcat.load_model(saved)
    np.testing.assert_array_equal(after.arrays["frequency"], before)
    assert len(after.signature.label_names) == 5


def test_a_folder_without_a_model_is_reported(tmp_path):
    with pytest.raises(lmvcat.InputError, match="not a saved model"):
        lmvcat.load_model(tmp_path)


@pytest.mark.parametrize("name", [ARRAYS_FILE, DESCRIPTION_FILE])
def test_a_file_cut_short_is_named(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:-9])
    with pytest.raises(lmvcat.InputError, match=f"{name} is missing, damaged or cut short"):
        lmvcat.load_model(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    (saved / DESCRIPTION_FILE).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(lmvcat.InputError, match="Upgrade lmvcat"):
        lmvcat.load_model(saved)


def test_only_deciding_parameters_go_into_a_key():
    class Params(Settings):
        rate: float = 0.1
        device: Annotated[str, NotInKey] = "cpu"
        added_later: Annotated[float, Neutral(0.0)] = 0.0

    assert deciding_params(Params(device="cuda")) == {"rate": 0.1}
    assert deciding_params(Params(added_later=2)) == {"rate": 0.1, "added_later": 2}


def test_a_model_of_another_method_is_refused_by_name(tmp_path):
    lmvcat.create("prior").fit(learnable_data()).save(tmp_path)
    with pytest.raises(lmvcat.InputError, match="holds a 'prior' model, not a 'dm2l' one"):
        lmvcat.load_model(tmp_path, method="dm2l")
