"""Every released method and preset still trains as it did at its release.

Each line of the two JSON files was written once, by released code. A change that moves these
numbers must raise the method's `revision`, since stored trials are found by it.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import lmvcat
from lmvcat.contract.method import deciding_params
from tests.support import learnable_data

RELEASED = json.loads(Path(__file__).with_name("released_numbers.json").read_text())
PARAMS = json.loads(Path(__file__).with_name("released_params.json").read_text())
FOLD = lmvcat.make_fold(learnable_data(120, view_dims=(12, 4, 5)), 0.3, 0.3)
for part in (FOLD.train, FOLD.validation, FOLD.test):
    part.views[0] = np.abs(part.views[0])  # so that `power` scaling takes it for a histogram


def train(method, params):
    curves = {}

    def note(epoch, values):
        for name in (name for name in values if name.endswith("loss")):
            curves.setdefault(name, []).append(values[name])

    model = lmvcat.create(method, **params).fit(FOLD.train, FOLD.validation, seed=3, on_epoch=note)
    return curves, model.predict_scores(FOLD.test)[:4], model.diagnostics().get("epoch_kept")


@pytest.mark.parametrize("case", RELEASED)
def test_loss_curves_and_scores_are_the_released_ones(case):
    released = RELEASED[case]
    curves, scores, best_epoch = train(released["method"], released["params"])
    assert curves.keys() == released["curves"].keys()
    # Between AVX2 and AVX-512, released code moves a loss by up to 0.03% and a score by 0.0005.
    for name, values in curves.items():
        np.testing.assert_allclose(values, released["curves"][name], rtol=6e-4, err_msg=name)
    np.testing.assert_allclose(scores, released["scores"], atol=1e-3)
    assert best_epoch == released["best_epoch"]


@pytest.mark.parametrize("case", PARAMS)
def test_defaults_and_presets_are_the_released_ones(case):
    method, _, preset = case.partition(" ")
    params = lmvcat.create(method, **({"preset": preset} if preset else {})).params
    values = params.model_dump(mode="json") | deciding_params(params)  # `auto` is keyed as float32
    assert {name: values[name] for name in PARAMS[case]} == PARAMS[case]
