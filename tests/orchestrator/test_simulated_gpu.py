"""A whole study on a simulated GPU, in one process."""

from types import SimpleNamespace

import numpy as np
import pytest

import lmvcat
import orchestrator
from orchestrator.engine import machine
from tests.lmvcat.methods.deep.tiny import TINY as SUCCESSORS
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.simulated_gpu import in_gpu_process, simulated_gpu
from tests.support import learnable_data


@pytest.mark.slow
@in_gpu_process
def test_a_study_searches_trains_reports_and_keeps_models_that_open_on_a_cpu(tmp_path):
    data, on_gpu = learnable_data(rows=60), {"epochs": 2, "device": "cuda:1"}
    study = {
        "name": "study",
        "dataset": data,
        "conditions": {"view_missing": 0.3, "label_missing": 0.3},
        "folds": 1,
        "params": TINY | on_gpu,
        "search": {"trials": 2, "space": {"learning_rate": {"low": 0.01, "high": 0.1}}},
        "ablations": ["no_view_mask"],
        "baselines": {"sip": {"params": SUCCESSORS["sip"] | on_gpu}, "prior": {}},
        "resources": {"checkpoint_seconds": 1e-3},
    }
    with simulated_gpu(2) as gpu:
        results = orchestrator.run(study, out=tmp_path, in_process=True)
    devices = sorted(record.device for record in results.records.values())
    assert results.complete
    assert (devices, gpu.used) == (["cpu", *["simulated 1"] * 7], {1}), devices
    assert (tmp_path / "study" / "report" / "index.html").is_file()
    test = lmvcat.make_fold(data, 0.3, 0.3).test
    models = list(tmp_path.glob("study/trials/*/model"))
    recorded = [record.test["ap"] for record in results.records.values() if record.test]
    assert models
    for folder in models:
        ap = lmvcat.evaluate(lmvcat.load_model(folder).predict_scores(test), test.labels)["ap"]
        assert np.isclose(ap, recorded).any(), (ap, recorded)


def test_a_trials_peak_is_read_on_whichever_gpu_it_used(monkeypatch):
    peaks = {0: 0, 1: 5 * 2**20}
    cuda = SimpleNamespace(
        device_count=lambda: 2,
        empty_cache=lambda: None,
        max_memory_allocated=lambda gpu=0: peaks[gpu],
        reset_peak_memory_stats=lambda gpu=0: peaks.update({gpu: 0}),
    )
    monkeypatch.setattr(machine, "_cuda", lambda: cuda)
    assert machine.peak_gpu_memory_mb() == 5
    machine.reset_peak_memory()
    assert machine.peak_gpu_memory_mb() == 0
