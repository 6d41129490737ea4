"""`space: wide`, for every method."""

import pytest

from lmvcat.methods.registry import REGISTERED
from orchestrator.planning.expansion import expand
from orchestrator.planning.keys import Keys
from orchestrator.study.loading import load_study

WIDE = {"space": "wide", "sampler": "gp"}


def planned(lab, overrides=None):
    study, notes = load_study(lab.file, overrides or {}), []
    return expand(study, Keys(study), warn=notes.append).searches, notes


@pytest.mark.parametrize("method", sorted(set(REGISTERED) - {"prior", "auto"}))
def test_it_holds_the_default_space_and_the_methods_own_setting(new_lab, method):
    lab = new_lab(method=method, search=WIDE)
    (wide,), notes = planned(lab)
    (usual,), _ = planned(lab, {"search.space": None})
    fields = load_study(lab.file, {}).specs[0].method.Params.model_fields
    assert set(wide.space) >= set(usual.space) | ({"scaling", "learning_rate"} & set(fields))
    assert notes == []


def test_params_are_left_out_and_baselines_follow(new_lab):
    lab = new_lab(method="lmvcat", params={"scaling": "zscore"}, search=WIDE, baselines=["sip"])
    (main, baseline), _ = planned(lab)
    assert {"learning_rate", "dropout", "weight_decay", "alpha"} <= set(main.space)
    assert "scaling" not in main.space
    assert {"scaling", "learning_rate"} <= set(baseline.space)
