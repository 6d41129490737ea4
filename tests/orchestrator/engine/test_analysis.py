"""What a final trial stores for the report's figures and its table of cost."""

import threading

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import lmvcat
from lmvcat.methods.registry import as_method
from orchestrator.engine.analysis import breakdown, cost_fields
from orchestrator.records.formats import Cost
from orchestrator.records.store import EMBEDDING_FILE
from orchestrator.report import write_report
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab
from tests.orchestrator.report.support import read_table
from tests.support import learnable_data

TINY = {"width": 8, "embedding_width": 8, "feedforward_width": 8, "vformer_layers": 1, "epochs": 1}


def test_labels_are_grouped_by_the_training_rows_and_rows_by_their_views():
    rng = np.random.default_rng(0)
    views, scores = [np.ones((60, 1))] * 2, rng.random((60, 3))
    train = lmvcat.Dataset(views, np.arange(60)[:, None] < [30, 5, 10])
    labels, present = rng.random((60, 3)) < [0.1, 0.8, 0.4], np.arange(60)[:, None] >= [0, 20]
    found = breakdown(scores, train, lmvcat.Dataset(views, labels, present))
    aucs = [roc_auc_score(labels[:, label], scores[:, label]) for label in (1, 2, 0)]
    assert list(found.by_label_frequency.values()) == pytest.approx(aucs)
    assert found.rows_by_views == {1: 20, 2: 40}
    assert found.by_views[1] == lmvcat.evaluate(scores[:20], labels[:20])["ap"]


@pytest.mark.slow
def test_the_figures_that_need_the_data_are_drawn_without_it(tmp_path):
    keys = {"method": "lmvcat", "params": TINY, "baselines": ["prior"]}
    lab = Lab(tmp_path, conditions={"view_missing": 0.3}, **keys)
    results, _ = run(lab)
    (lab.folder / "data.npz").unlink()
    first, second = (results.records[key] for key in results.finals[0].keys)
    model = lmvcat.load_model(lab.store.trial_folder(first.key) / "model")
    assert first.parameters == sum(weight.numel() for weight in model.network.parameters())
    assert 0 < first.training_seconds + first.prediction_seconds < first.seconds
    assert (EMBEDDING_FILE in first.files, EMBEDDING_FILE in second.files) == (True, False)
    page = write_report(lab.results())
    names = {path.stem for path in page.parent.glob("figures/*.pdf")}
    assert names >= {"radar", "score-by-label-frequency", "score-by-views-present", "t-sne"}
    assert "were stored with no" not in page.read_text(encoding="utf-8")


class Net(nn.Module):
    def __init__(self, view_dims, n_labels):
        super().__init__()
        self.embed, self.head = nn.Linear(view_dims[0], 12), nn.Linear(12, n_labels)
        self.attend = nn.MultiheadAttention(4, 2, batch_first=True)
        self.teacher = nn.Linear(5, 2).requires_grad_(False)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, views, view_mask):
        self.calls += 1 + 0 * torch.rand(())
        tokens = self.embed(views[0]).view(-1, 3, 4)
        return self.head(self.attend(tokens, tokens, tokens, need_weights=False)[0].flatten(1))


def test_a_networks_cost_is_counted_and_counting_changes_nothing():
    data = learnable_data(rows=40)
    model = as_method(Net)(epochs=1).fit(data)
    calls, state = model.network.calls.item(), torch.get_rng_state()
    fields = cost_fields(model, data)
    assert fields["parameters"] - fields["cost"].trainable_parameters == 12
    # Two for each product: the layers, attention's four projections, and its own two.
    products = 12 * (data.view_dims[0] + data.n_labels) + 4 * 3 * 4 * 4 + 2 * 3 * 3 * 4
    assert fields["cost"].flops_per_row == 2 * products
    assert model.network.calls == calls
    assert torch.equal(state, torch.get_rng_state())
    model.network.lock = threading.Lock()  # which cannot be copied
    assert cost_fields(model, data)["cost"].flops_per_row is None


def test_only_a_processs_first_trial_has_a_memory_peak_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.analysis._trials_started", 0)
    results, _ = run(Lab(tmp_path, method="kernel_ridge", folds=1, baselines=["prior"]))
    first, second = sorted(results.records.values(), key=lambda record: record.started)
    assert first.cost.peak_memory_mb > 0
    assert second.cost == Cost()
    rows = read_table(write_report(results, figures=False), "cost")
    assert sum(bool(row["Peak memory (MB)"]) for row in rows) == 1
    assert {"Parameters", "FLOPs a row"}.isdisjoint(rows[0])
