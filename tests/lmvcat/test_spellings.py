import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.contract.method import deciding_params
from lmvcat.data.npz import save_dataset
from tests.support import learnable_data


@pytest.mark.parametrize(
    ("method", "other", "stored"),
    [
        ("lmvcat", {"scaling": "standard", "patience": 0}, {"scaling": "zscore", "patience": None}),
        ("c2ae", {"scaling": "zscore", "patience": None}, {"scaling": "standard", "patience": 0}),
        ("dm2l", {"width": 1.5, "patience": None}, {"width": 1.5, "patience": 0}),
    ],
)
def test_both_spellings_give_the_stored_one(method, other, stored):
    first, second = (deciding_params(lmvcat.create(method, **p).params) for p in (other, stored))
    assert first == second
    assert stored.items() <= first.items()


@pytest.mark.parametrize("method", ["lmvcat", "dm2l"])
@pytest.mark.parametrize("params", [{"patience": True}, {"patience": -1}, {"scaling": "z"}])
def test_other_values_are_still_refused(method, params):
    with pytest.raises(lmvcat.InputError, match=f"{next(iter(params))}: expected"):
        lmvcat.create(method, **params)


def test_a_command_takes_the_other_spellings(tmp_path):
    save_dataset(learnable_data(rows=30), data := tmp_path / "data.npz")
    settings = ["width=2", "params.scaling=zscore", "patience=null", "epochs=1"]
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(data), "--out", str(tmp_path), "--method", "dm2l", *settings])
    params = lmvcat.load_model(tmp_path).params
    assert (params.width, params.scaling, params.patience) == (2, "standard", 0)
