"""What a run and its commands say must be true of the study, and of use."""

import numpy as np
import pytest
from scipy.io import savemat

import lmvcat
from orchestrator.records.checkpoints import CheckpointFolder
from orchestrator.report import write_report
from tests.orchestrator.in_process import command, foreseen, prepare, run, train


def with_outside_scores(lab, name, save=np.save, edit=lambda scores: scores):
    labels = lmvcat.load_dataset(lab.folder / "data.npz").labels
    save(lab.folder / name, edit(0.1 + 0.8 * labels))
    lab.edit(folds=1, baselines=[{"theirs": {"predictions": name}}])


def test_search_only_passes_over_outside_scores_and_keeps_checkpoints(new_lab, capsys):
    lab = new_lab(search={"trials": 1})
    rows = "".join(f"{row},0.5,0.5,0.5,0.5,0.5\n" for row in range(1, 201))
    (lab.folder / "s.csv").write_text(f"row,label_1,label_2,label_3,label_4,label_5\n{rows}")
    lab.edit(folds=1, baselines=[{"theirs": {"predictions": "s.csv"}}])
    final = run(lab, search_only=True)[0].finals[0].keys[0]
    (checkpoints := CheckpointFolder(lab.store)).write(final, b"half done")
    command(capsys, lab.file, "--out", lab.out, "--search-only", "--in-process")
    assert [record.stage for record in lab.store.read_records().values()] == ["search"]
    assert checkpoints.read(final) == b"half done"


@pytest.mark.parametrize(
    ("name", "save"), [("s.npy", np.save), ("s.mat", lambda path, s: savemat(path, {"P": s}))]
)
def test_outside_scores_may_be_a_matrix(new_lab, name, save):
    with_outside_scores(lab := new_lab(), name, save)
    assert run(lab)[0].summary["macro_auc.mean"][1] == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (np.transpose, "5 x 200, but the data has 200 rows and 5 labels. Transpose it"),
        (lambda scores: scores[:30], "Score every row"),
        (lambda scores: scores * np.nan, "which is scored, has nan"),
        (lambda scores: scores - 0.5, "put logits through a sigmoid"),
    ],
)
def test_a_wrong_matrix_is_refused_with_its_fix(new_lab, edit, message):
    with_outside_scores(lab := new_lab(), "s.npy", edit=edit)
    with pytest.raises(lmvcat.InputError, match=message):
        prepare(lab)


def test_a_search_with_no_partner_is_not_said_to_learn_from_one(new_lab):
    results, _ = run(new_lab(folds=1, search={"trials": 1, "sampler": "gp", "share": True}))
    protocol = (write_report(results, figures=False).parent / "protocol.tex").read_text()
    assert "1 candidate (the method's own setting)" in protocol
    assert "other ratios" not in protocol


def test_an_ablation_and_a_baseline_of_one_label_can_both_be_reached(new_lab, capsys):
    lab = new_lab(method="kernel_ridge", folds=1, baselines=[{"plain": {"method": "prior"}}])
    lab.edit(ablations=[{"plain": {"params": {"epochs": 1}}}])
    lab.edit(ensembles={"both": {"of": ["plain", "kernel_ridge plain"]}})
    assert "'plain' names an ablation and a baseline" in foreseen(lab, capsys)
    run(lab)
    for label, saved in {"plain": "Prior", "kernel_ridge plain": "KernelRidge"}.items():
        to = lab.folder / saved
        command(capsys, "refit", lab.file, "--out", lab.out, "--method", label, "--to", to)
        assert type(lmvcat.load_model(to)).__name__ == saved


def test_a_failed_member_is_named_as_what_an_ensemble_waits_for(new_lab, capsys):
    lab = new_lab(method="prior", folds=1, ensembles="best")
    lab.edit(baselines=[{"big": {"method": "toy_method:Toy", "params": {"quirk": "raise"}}}])
    run(lab)
    line = "The ensemble best waits for 'big', which failed on data"
    assert line in command(capsys, "status", lab.file, "--out", lab.out, expect=1)
    to = lab.folder / "model"
    assert line in command(capsys, "refit", lab.file, "--out", lab.out, "--to", to, expect=2)


def test_advice_on_memory_names_only_what_applies(new_lab, monkeypatch):
    lab = new_lab(folds=1, params={"quirk": "memory"})
    monkeypatch.setenv("TOY_DIR", str(lab.folder))
    error = run(lab)[0].failures[0][1].error
    assert error.startswith("Out of memory. Use fewer features, or a machine with more memory.")


def test_report_refuses_overrides_that_the_study_did_not_run_with(new_lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.report.figures.draw_figures", lambda *_: {})
    run(lab := new_lab(), {"folds": 1, "params.y": 2})
    report = ("report", lab.file, "--out", lab.out)
    assert "Warning" not in command(capsys, *report, "folds=1", "params.y=2")
    assert "was not with baselines" in command(capsys, *report, "baselines=[prior]", expect=2)


def test_a_warning_from_an_ablation_names_it(new_lab):
    lab = new_lab(method="idle:Idle", folds=1, params={"epochs": 1})
    lab.edit(ablations=[{"without": {"params": {"skip": True}}}])
    (lab.folder / "idle.py").write_text(IDLE)
    coordinator, said = prepare(lab), []
    coordinator.listener.warn = said.append
    train(coordinator)
    assert [warning.partition(":")[0] for warning in said] == ["In the variant 'without'"]


def test_try_names_the_device_of_a_method_that_it_stops(new_lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.commands.rehearsal.keep_freed_memory", lambda: None)
    monkeypatch.setattr("orchestrator.commands.rehearsal._MOMENT", 0)
    lab = new_lab(params={"pause": 0.01})
    assert " on cpu, with" in command(capsys, "try", lab.file, "--out", lab.out)


IDLE = """\
import torch

class Idle(torch.nn.Module):
    def __init__(self, view_dims, n_labels, skip: bool = False):
        super().__init__()
        self.skip = skip
        self.first, self.second = (torch.nn.Linear(sum(view_dims), n_labels) for _ in range(2))

    def forward(self, views, view_mask):
        x = torch.cat([view * view_mask[:, [i]] for i, view in enumerate(views)], 1)
        return self.first(x) + (0 if self.skip else self.second(x))
"""
