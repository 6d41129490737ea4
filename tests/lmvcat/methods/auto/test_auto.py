import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.contract.supervision import Supervision
from lmvcat.methods.auto import members
from lmvcat.methods.auto.stacking import Stack
from lmvcat.methods.auto.training import completed, deduced
from lmvcat.methods.shallow.dm2l import DM2L
from lmvcat.methods.shallow.kernel_ridge import KernelRidge
from tests.support import learnable_data

pytestmark = pytest.mark.usefixtures("few_trees")
FOLD = lmvcat.make_fold(learnable_data(rows=150), view_missing=0.3, label_missing=0.3)
SAVED = Path(__file__).with_name("saved_format_1")


def cohort(rows=90, per_group=3):
    rng = np.random.default_rng(0)
    classes = np.arange(rows) // per_group % 3
    views = [rng.normal(size=(rows, 4)) + 2 * np.eye(4)[classes] for _ in range(2)]
    return lmvcat.Dataset(views, np.eye(3)[classes], groups=np.arange(rows) // per_group)


def shaped(rows, features, labels, hidden=False):
    known = np.ones((rows, labels), bool)
    known[0, 0] = not hidden
    return lmvcat.Dataset([np.zeros((rows, features))], np.ones((rows, labels)), label_mask=known)


def line_up(data, networks=None):
    return members.choose_members(data, len(data), networks, {"device": "cpu"})


def test_the_shape_decides_the_members_and_the_bags():
    def methods(*shape, networks=None):
        found = line_up(shaped(*shape), networks)
        own = [member.method + "+" * member.on_completed_labels for member in found.members]
        return " ".join(dict.fromkeys(own)), found.bags

    cheap = "kernel_ridge extra_trees logistic lasso"
    assert methods(2999, 2, 2) == (f"{cheap} dm2l", 5)
    assert methods(100, 2, 51) == (cheap, 5)
    assert methods(100, 2, 2, networks=True) == (f"{cheap} dm2l sip lmvcat", 5)
    assert methods(3000, 2, 2) == (f"{cheap} sip lmvcat", 1)
    assert methods(3000, 2, 2, True) == (f"{cheap} sip lmvcat+", 1)
    assert methods(3000, 2, 2, networks=False) == (cheap, 1)
    assert methods(3000, 3000, 260, True) == ("kernel_ridge sip lmvcat lmvcat+", 3)


def test_bags_hold_each_row_out_once_with_groups_whole_and_classes_balanced():
    data = cohort()
    bags = members.held_out_rows(data, line_up(data), seed=1)
    assert sorted(np.concatenate(bags)) == list(range(90))
    assert sum(len({data.groups[row] for row in bag}) for bag in bags) == 30
    assert [data.labels[bag].sum(axis=0).tolist() for bag in bags] == [[6, 6, 6]] * 5


def test_it_never_reads_the_validation_rows():
    model = lmvcat.create("auto").fit(FOLD.train, object(), seed=1)
    scores = lmvcat.create("auto").fit(FOLD.train, seed=1).predict_scores(FOLD.test)
    assert (model.predict_scores(FOLD.test) == scores).all()
    assert sum(model.diagnostics()["member_weights"].values()) == pytest.approx(1)


def test_classes_get_probabilities_that_sum_to_1_also_where_labels_are_hidden():
    fold = lmvcat.make_fold(cohort(), view_missing=0.3, label_missing=0.5)
    scores = lmvcat.create("auto").fit(fold.train).predict_scores(fold.test)
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert lmvcat.evaluate(scores, fold.test.labels, metrics=["accuracy"])["accuracy"] > 0.7


def test_a_subjects_own_rows_earn_no_confidence():
    """Each subject's rows are alike, and its label is a coin flip."""
    rng, subject = np.random.default_rng(0), np.arange(240) // 4
    view = rng.normal(size=(60, 20))[subject] + rng.normal(size=(240, 20)) / 10
    labels, new = (rng.random((60, 1)) < 0.5)[subject], lmvcat.Dataset([rng.normal(size=(200, 20))])
    apart, together = (
        lmvcat.create("auto").fit(lmvcat.Dataset([view], labels, groups=groups)).predict_scores(new)
        for groups in (None, subject)
    )
    assert together.std() < 0.1 < 0.2 < apart.std()


def test_the_stack_weighs_and_calibrates_members_whatever_their_scale():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 3)) - [0, 1, 2]
    chances = 1 / (1 + np.exp(-logits))
    data = lmvcat.Dataset([logits], rng.random(logits.shape) < chances)
    timid, noise = 1 / (1 + np.exp(-logits / 5)), rng.random(logits.shape)
    stack = Stack.fit(data, np.split(np.arange(4000), 5), [noise, timid])
    assert stack.weights[1] > 0.95
    used = [own for own, weight in zip([noise, timid], stack.weights, strict=True) if weight]
    assert abs(stack.probabilities(used) - chances).mean() < 0.02 < abs(timid - chances).mean()


def test_the_second_level_learns_a_label_from_the_one_that_it_goes_with():
    rng = np.random.default_rng(0)
    first = rng.random(2000) < 0.3
    labels = np.c_[first, first & (rng.random(2000) < 0.8), rng.random(2000) < 0.3]
    scores = np.c_[0.1 + 0.8 * first, 0.2 + rng.random((2000, 2)) / 100]
    stack = Stack.fit(lmvcat.Dataset([scores], labels), np.split(np.arange(2000), 5), [scores])
    second = stack.probabilities([scores])[:, [1]]
    assert lmvcat.evaluate(second, labels[:, [1]])["macro_auc"] > 0.9


def test_hidden_classes_are_deduced_and_likely_labels_completed():
    rows = [[1, 0, 0], [np.nan, 1, np.nan], [0, np.nan, 0], [0, np.nan, np.nan]]
    data = lmvcat.Dataset([np.zeros((4, 1))], rows)
    labels, known = deduced(data).known_labels()
    assert labels.tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert known.sum(axis=1).tolist() == [3, 3, 3, 1]
    labels, known = completed(data, np.tile([0.9, 0.9, 0.1], (4, 1))).known_labels()
    assert labels.tolist() == [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 0]]
    assert known.sum(axis=1).tolist() == [3, 2, 3, 2]
    assert data.label_mask.sum() == 7


def test_networks_join_on_large_data_and_are_saved(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(members, "LARGE_ROWS", 100)
    monkeypatch.setattr(members, "HEAVY", 0)
    for name in ("_SIP", "_LMVCAT", "_COMPLETED"):
        own = getattr(members, name)
        monkeypatch.setattr(members, name, own._replace(params=own.params | {"epochs": 3}))
    monkeypatch.setattr("lmvcat.methods.auto.stacking._SHRINKAGE", 1e6)  # so that all get weight
    model = lmvcat.create("auto", device="cpu", replay=True).fit(FOLD.train)
    assert model.ran_with == {"precision": "float32", "replay": True, "compile": False}
    assert model.diagnostics()["member_weights"]["LMVCAT on completed labels"] > 0
    model.save(tmp_path)
    again = lmvcat.load_model(tmp_path, device="cpu")
    assert (again.predict_scores(FOLD.test) == model.predict_scores(FOLD.test)).all()
    assert not caplog.records


def test_a_tables_columns_are_checked_once_and_its_empty_cells_filled(tmp_path, caplog):
    rng, file = np.random.default_rng(0), tmp_path / "table.csv"
    table = pd.DataFrame(rng.random((40, 4)), columns=["a_1", "a_2", "b_1", "b_2"])
    table.iloc[0, 0] = np.nan
    table.assign(label=rng.integers(2, size=40)).to_csv(file, index=False)
    data = lmvcat.load_dataset(file, missing_features="mean")
    (model := lmvcat.create("auto").fit(data)).save(tmp_path / "model")
    opened = lmvcat.load_model(tmp_path / "model")
    new = lmvcat.load_dataset(file, like=opened)
    assert (opened.predict_scores(new) == model.predict_scores(data)).all()
    assert not caplog.records
    table[["a_2", "a_1", "b_1", "b_2"]][1:].to_csv(file, index=False)
    with pytest.raises(lmvcat.InputError, match="has 'a_2' where it expects 'a_1'"):
        opened.predict_scores(lmvcat.load_dataset(file, labels=False))


def test_a_member_that_diverges_is_left_out_and_recorded(monkeypatch, caplog):
    def diverge(*_, **__):
        raise lmvcat.DivergedError("It blew up.")

    monkeypatch.setattr(DM2L, "fit", diverge)
    with caplog.at_level(logging.WARNING, "lmvcat"):
        model = lmvcat.create("auto").fit(FOLD.train)
    assert model.diagnostics()["diverged"] == {"DM2L": "It blew up."}
    assert "DM2L" not in model.diagnostics()["member_weights"]
    assert "leaves out its member 'DM2L'" in caplog.text
    assert np.isfinite(model.predict_scores(FOLD.test)).all()


def test_a_lack_of_memory_ends_the_fit_and_drops_no_member(monkeypatch):
    monkeypatch.setattr("lmvcat.data.memory.free_bytes", lambda: 1000)
    with pytest.raises(lmvcat.InputError, match="GB is free"):
        lmvcat.create("auto").fit(FOLD.train)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: shaped(2, 1, 5001), "at most 5,000 labels, and this has 5,001"),
        (lambda: shaped(200_001, 1, 1), "at most 200,000 rows"),
        (lambda: cohort(6, 6), r"only 1 labelled group\(s\)"),
    ],
)
def test_data_past_a_limit_is_refused_before_anything_trains(data, message, monkeypatch):
    monkeypatch.delattr(KernelRidge, "_solves")
    with pytest.raises(lmvcat.InputError, match=message):
        lmvcat.create("auto").fit(data())


def test_it_resumes_between_members_with_the_same_result():
    def fit(checkpoint):
        model, steps = lmvcat.create("auto"), []
        model.supervision = Supervision(saved.append, 0, checkpoint, announce=steps.append)
        return model.fit(FOLD.train).predict_scores(FOLD.test), steps

    saved = []
    straight, steps = fit(None)
    assert (steps[0], len(saved)) == ("member 1/8: kernel", 7)
    resumed, rest = fit(saved[4])
    assert rest == steps[5:]
    assert (resumed == straight).all()
    assert fit(saved[4][:-100])[1] == steps


def test_a_saved_model_of_format_1_gives_its_scores():
    model, stored = (
        lmvcat.load_model(SAVED / "model"),
        json.loads((SAVED / "rows.json").read_text()),
    )
    rows = lmvcat.Dataset(stored["views"], view_mask=stored["view_mask"])
    np.testing.assert_allclose(model.predict_scores(rows), stored["scores"], atol=1e-5)


def test_a_saved_model_cannot_name_code_to_run(tmp_path):
    from safetensors.numpy import load_file, save_file

    file = shutil.copytree(SAVED / "model", tmp_path / "model") / "weights.safetensors"
    named = np.frombuffer(b'[["a", "mine:Method", {}, 1]]', np.uint8)
    save_file(load_file(file) | {"members": named}, file)
    with pytest.raises(lmvcat.InputError, match="no member 'mine:Method'"):
        lmvcat.load_model(file.parent)
