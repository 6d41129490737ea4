"""Recorded steps on a simulated GPU, and what happens where one cannot be recorded."""

from contextlib import contextmanager
from unittest import TestCase, mock

import numpy as np
import pytest
import torch

from lmvcat.errors import SpoiledProcessError
from lmvcat.training import loop, replay
from tests.lmvcat.training.fixed import (
    BUILT_IN,
    Annealed,
    Counting,
    Drawing,
    FixedNet,
    FixedTaught,
    Rebinding,
    fit,
    with_term,
)
from tests.lmvcat.training.nets import Net
from tests.simulated_gpu import in_gpu_process, simulated_gpu

EXTRAS = {"schedule": "cosine", "clip_norm": 0.5, "weight_average": 0.5, "device": "auto"}
MODELS = {
    "plain": (FixedNet, {}),
    "sgd": (FixedNet, {"optimizer": "sgd"}),
    "taught": (FixedTaught, {}),
    "drawing": (Drawing, {}),
    "annealed": (Annealed, {}),
    "bf16": ("lmvcat", BUILT_IN["lmvcat compact"][1] | {"precision": "bf16"}),
    **BUILT_IN,
}
DRAWN = {"drawing": 2, "mtd": 1, "rank": 3}
ATOMIC = {"index_add", "index_add_", "index_put_accumulate", "scatter_add", "scatter_add_"}


def with_no_graph():
    def run_anew(step):
        return mock.Mock(replay=step._run)

    return mock.patch.object(replay._Step, "_record", run_anew)


@contextmanager
def each_step(gpu):
    """The calls, waits and operations of each step, from before its learning rate is set."""
    steps, epoch = [], replay.Replay.epoch

    def watched(*arguments, **keywords):
        before = gpu.calls, gpu.waits.total(), gpu.operations.copy()
        for number, losses in enumerate(epoch(*arguments, **keywords)):
            now = gpu.calls, gpu.waits.total(), gpu.operations.copy()
            calls, waits, operations = (a - b for a, b in zip(now, before, strict=True))
            steps.append((calls - 2 * (number == 0), waits, operations))  # less the epoch's uploads
            yield losses
            before = gpu.calls, gpu.waits.total(), gpu.operations.copy()

    with mock.patch.object(replay.Replay, "epoch", watched):
        yield steps


def assert_same(one, other):
    np.testing.assert_array_equal(one.scores, other.scores)
    assert one.curves == other.curves


@pytest.mark.parametrize("name", MODELS)
@in_gpu_process
def test_a_replayed_fit_equals_one_with_no_graph_and_a_resumed_one(name):
    model, params = MODELS[name]
    params = params | EXTRAS | {"epochs": 4, "batch_size": 16}
    with simulated_gpu() as gpu, TestCase().assertNoLogs("lmvcat"):
        with each_step(gpu) as steps:
            replayed = fit(model, **params)
        precision = params.get("precision", "tf32")
        assert replayed.ran_with == {"precision": precision, "replay": True, "compile": False}
        if name != "annealed":  # whose every epoch starts anew
            assert gpu.replays >= 6 + 2
            assert max(calls for calls, _, _ in steps[-3:]) <= 4 + DRAWN.get(name, 0), steps[-3:]
        assert not any(waits for _, waits, _ in steps[1:])
        assert not any(ATOMIC & set(operations) for _, _, operations in steps)
        assert not any("_scaled_dot_product" in op for _, _, ops in steps for op in ops)
        assert_same(fit(model, replayed.checkpoints[-2], **params), replayed)
        with with_no_graph():
            assert_same(fit(model, **params), replayed)


@in_gpu_process
def test_what_changes_between_epochs_is_recorded_anew():
    with simulated_gpu() as gpu:
        replayed = fit(Annealed, batch_size=7, epochs=2)
        assert gpu.replays == 2 * 4
        with with_no_graph():
            assert_same(fit(Annealed, batch_size=7, epochs=2), replayed)


@pytest.mark.parametrize("model", [Counting, Rebinding])
@in_gpu_process
def test_a_false_declaration_would_give_a_wrong_result_so_it_is_not_replayed(model):
    with simulated_gpu():
        with mock.patch.object(loop, "why_not_fixed", return_value=None):
            frozen = fit(model)
            with with_no_graph():
                assert abs(fit(model).curves[4]["loss"] - frozen.curves[4]["loss"]) > 1e-3
        with TestCase().assertLogs("lmvcat") as logs:
            refused = fit(model)
        assert sum("trains without replay" in line for line in logs.output) == 1
        assert not refused.ran_with["replay"]
        assert_same(refused, fit(model, replay=False))


@in_gpu_process
def test_nothing_is_replayed_that_has_not_declared_it():
    with simulated_gpu() as gpu:
        for model in (Net, type("Child", (FixedNet,), {})):
            assert not fit(model).ran_with["replay"]
        assert not fit(FixedNet, replay=False).ran_with["replay"]
        assert gpu.replays == 0


def hidden_wait(output, batch):
    return torch.linalg.svdvals(output).mean()


@in_gpu_process
def test_a_wait_inside_one_of_torchs_functions_is_found_before_recording():
    with simulated_gpu() as gpu, TestCase().assertLogs("lmvcat") as logs:
        method = fit(with_term(hidden_wait))
    assert (len(logs.output), gpu.replays, gpu.is_spoiled) == (1, 0, False)
    assert "waits for the GPU [test_replay.py" in logs.output[0]
    assert (method.ran_with["replay"], list(method.curves)) == (False, [1, 2, 3, 4])


@in_gpu_process
def test_a_recording_that_fails_costs_no_step():
    def refuses(output, batch):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("not while recording")
        return output.mean()

    with simulated_gpu(), TestCase().assertLogs("lmvcat") as logs:
        method = fit(with_term(refuses))
        assert method.network.head[0].num_batches_tracked == 4 * 3
    assert len(logs.output) == 1
    assert "could not be recorded: RuntimeError: not while recording" in logs.output[0]


@in_gpu_process
def test_a_recording_that_spoils_the_process_says_so():
    def waits_late(output, batch):
        return output.mean() * (
            output.max().item() if torch.cuda.is_current_stream_capturing() else 1
        )

    with simulated_gpu(), pytest.raises(SpoiledProcessError, match=r"params\.replay=false"):
        fit(with_term(waits_late))


@pytest.mark.parametrize(("asked", "messages"), [("auto", 0), ("tf32", 1), ("bf16", 1)])
@in_gpu_process
def test_an_older_gpu_trains_in_float32(asked, messages):
    with simulated_gpu() as gpu, mock.patch("lmvcat.training.devices.logger") as logger:
        gpu.capability = (7, 0)
        method = fit(FixedNet, precision=asked, epochs=2)
        assert_same(method, fit(FixedNet, precision="float32", epochs=2))
    assert (method.ran_with["precision"], logger.warning.call_count) == ("float32", messages)
