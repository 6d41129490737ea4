"""`device: cuda:N` in a study that runs on Ray."""

import pytest

from tests.orchestrator.in_process import command, foreseen


def test_a_gpu_that_no_worker_has_is_refused_before_ray_starts(new_lab, capsys, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr("orchestrator.driver._train", lambda *_: pytest.fail("It trains."))
    lab = new_lab(method="lmvcat", params={"device": "cuda:1"})
    said = command(capsys, lab.file, "--out", lab.out, expect=2)
    assert "cuda:1 cannot run on Ray" in said
    assert "CUDA_VISIBLE_DEVICES" in said


@pytest.mark.parametrize(
    ("study", "said"),
    [
        ({"params": {"device": "cuda:1"}}, "cuda:1 cannot run"),
        (
            {"search": {"trials": 2, "space": {"device": {"choices": ["cuda:2"]}}}},
            "cuda:2 cannot run",
        ),
        ({"params": {"device": "cuda:0"}}, "cuda:0 chooses no GPU"),
        ({"params": {"device": "cuda:1"}, "resources": {"gpus": 2}}, "cuda:1 chooses no GPU"),
        ({"params": {"device": "cuda"}}, None),
    ],
)
def test_a_dry_run_says_so(new_lab, capsys, study, said):
    output = " ".join(foreseen(new_lab(method="lmvcat", **study), capsys).split())
    assert said in output if said else "Ray" not in output
