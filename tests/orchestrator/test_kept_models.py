import numpy as np
import pytest

import lmvcat
from lmvcat.cli import main
from tests.lmvcat.data.data_files import write_csv
from tests.orchestrator.in_process import run
from tests.support import learnable_data


def test_a_studys_model_finds_its_columns_in_any_order(new_lab):
    lab = new_lab(dataset="old.csv", method="dm2l", params={"epochs": 1}, folds=1)
    data = learnable_data(rows=30, view_dims=(2, 2), labels=2)
    table = [
        ["a_1", "a_2", "b_1", "b_2", "label_1", "label_2"],
        *np.hstack([*data.views, data.labels]),
    ]
    write_csv(lab.folder / "old.csv", table)
    write_csv(new := lab.folder / "new.csv", [[row[i] for i in (1, 0, 3, 2)] for row in table])
    run(lab)
    (model,), out = lab.store.folder.glob("trials/*/model"), lab.folder / "scores.csv"
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(model), str(new), "--out", str(out)])
    expected = lmvcat.load_model(model).predict_scores(data)
    np.testing.assert_allclose(
        np.loadtxt(out, delimiter=",", skiprows=1)[:, 1:], expected, atol=1e-5
    )
