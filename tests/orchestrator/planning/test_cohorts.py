"""Studies on classes and groups."""

import numpy as np
import pandas as pd
import pytest

from lmvcat.commands.folds import write_folds
from lmvcat.errors import InputError
from orchestrator.records.labels import read_labels
from orchestrator.report.caveats import caveats
from tests.orchestrator.in_process import foreseen, planned_keys, prepare, run


@pytest.fixture
def bushes(tmp_path):
    """Eight rows for each of 60 bushes, whose labels are coin flips."""
    rng = np.random.default_rng(0)
    bush = np.repeat(np.arange(60), 8)
    features = rng.normal(size=(60, 22))[bush] + rng.normal(size=(480, 22)) / 5
    parts = {"smell": features[:, :12], "colour": features[:, 12:]}
    parts["label"] = (rng.random((60, 4)) < 0.4)[bush] * 1
    table = pd.concat([pd.DataFrame(v).add_prefix(f"{k}_") for k, v in parts.items()], axis=1)
    table.assign(bush_id=[f"b{b}" for b in bush]).to_csv(tmp_path / "bushes.csv", index=False)
    return {"path": str(tmp_path / "bushes.csv"), "groups": "bush_id"}


def test_coin_flips_score_at_chance_with_their_groups(new_lab, bushes, caplog):
    lab = new_lab(method="kernel_ridge", folds={"count": 3, "split": "kfold"})

    def macro_auc(dataset):
        results, _ = run(lab, {"dataset": dataset})
        return np.mean([record.test["macro_auc"] for _, record in results.recorded])

    assert abs(macro_auc(bushes) - 0.5) < 0.1
    assert "Ids repeat" not in caplog.text
    with pytest.raises(InputError, match=r"cannot be split .* groups=bush_id keeps"):
        macro_auc(bushes["path"])
    assert macro_auc(bushes | {"groups": False}) > 0.9


def test_the_store_knows_the_task_and_the_groups(new_lab, bushes):
    start = prepare(new_lab(dataset=bushes, folds={"count": 2, "stratify": True}))
    entry = start.store.read_plan().datasets[0]
    assert (entry.task, entry.n_groups, entry.stratify) == ("labels", 60, True)
    assert read_labels(start.store, entry).groups.tolist() == np.repeat(range(60), 8).tolist()


def test_only_stratify_true_changes_the_keys(new_lab):
    lab = new_lab(folds=2)
    assert planned_keys(lab) == planned_keys(lab, {"folds.stratify": False})
    assert set(planned_keys(lab)).isdisjoint(planned_keys(lab, {"folds.stratify": True}))


def test_a_fold_file_of_groups_gives_the_studys_own_folds(new_lab, bushes, tmp_path):
    settings = ["groups=bush_id", "folds=2", "validation_ratio=0.11"]
    write_folds(bushes["path"], tmp_path / "folds.mat", settings)
    lab = new_lab(dataset=bushes, folds=2, conditions={"validation_ratio": 0.11})
    from_file = {"folds": {"file": str(tmp_path / "folds.mat")}}
    assert planned_keys(lab, from_file) == planned_keys(lab)
    with pytest.raises(InputError, match="validation_ratio parts the group"):
        prepare(lab, from_file | {"conditions.validation_ratio": 0.2})
    with pytest.raises(InputError, match="a fold file fixes the rows"):
        prepare(lab, {"folds": from_file["folds"] | {"stratify": True}})


def test_params_from_redraws_the_folds_as_the_search_had_them(new_lab, bushes):
    search = {"trials": 1, "space": {"x": {"low": 0, "high": 1}}}
    lab = new_lab(dataset=bushes | {"groups": False}, folds={"count": 1, "stratify": True})
    lab.edit(search=search)
    run(lab)
    later = {"name": "later", "params_from": "study", "search": None}
    assert not [w for w in prepare(lab, later).listener.warnings if "params_from" in w]
    with pytest.raises(InputError, match=r"has seen .* stratify: true"):
        prepare(lab, later | {"folds": 1})
    with pytest.raises(InputError, match=r"has seen .* no groups"):
        prepare(lab, later | {"dataset": bushes})


def test_a_dry_run_warns_of_labels_that_cannot_be_learned(new_lab, tmp_path, capsys):
    labels = np.eye(4)[np.arange(60) % 3]
    np.savez(tmp_path / "kinds.npz", X=np.random.default_rng(0).random((60, 5)), Y=labels)
    lab = new_lab(dataset=str(tmp_path / "kinds.npz"), folds=2, conditions={"label_missing": 0.5})
    said = " ".join(foreseen(lab, capsys).split())
    assert "2 of 2 folds have no training positive for 1 label(s)" in said
    assert any("kinds: 2 of 2 folds have no" in text for text in caveats(run(lab)[0]))
