"""What a final trial stores for the report's figures and its table of cost."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import lmvcat
from orchestrator.engine.analysis import breakdown
from orchestrator.records.store import EMBEDDING_FILE
from orchestrator.report import write_report
from tests.orchestrator.in_process import run
from tests.orchestrator.lab import Lab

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
    assert "earlier release" not in page.read_text(encoding="utf-8")
