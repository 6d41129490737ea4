"""`fixed_step`, `replay`, `compile` and `precision`, as far as a CPU shows them."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounter

import lmvcat
from lmvcat.contract.method import deciding_params
from lmvcat.contract.source import source_digests
from lmvcat.contract.supervision import Supervision
from lmvcat.methods.registry import as_method, find_method
from lmvcat.training import replay
from tests.lmvcat.training.fixed import (
    BUILT_IN,
    FALSE_CLAIMS,
    Annealed,
    Drawing,
    FixedNet,
    FixedTaught,
    Own,
    fit,
    with_term,
)
from tests.lmvcat.training.nets import Net, Restless

CPU = {"device": "cpu"}
ON_CPU = CPU | {"replay": True}


@pytest.mark.parametrize("claim", FALSE_CLAIMS)
def test_a_false_declaration_is_named(claim):
    model, said = FALSE_CLAIMS[claim]
    with pytest.raises(lmvcat.InputError, match=f"declares fixed_step, but its step .*{said}"):
        fit(model, supervision=Supervision(tests_fixed_step=True), **CPU)


def test_check_method_catches_a_counter_and_tells_what_to_add(capsys):
    with pytest.raises(lmvcat.InputError, match=r"Counting declares fixed_step.*network\.steps"):
        lmvcat.check_method(FALSE_CLAIMS["a counter"][0], epochs=1, **CPU)
    lmvcat.check_method(FixedNet, epochs=1, **CPU)
    lmvcat.check_method(Restless, epochs=1, **CPU)
    assert capsys.readouterr().out == ""
    lmvcat.check_method(Net, epochs=1, **CPU)
    assert "Add `fixed_step = True`" in capsys.readouterr().out


@pytest.mark.parametrize("model", [FixedNet, FixedTaught, Drawing, Annealed])
def test_testing_a_true_declaration_changes_nothing(model, caplog):
    tested = fit(model, supervision=Supervision(tests_fixed_step=True), **CPU)
    np.testing.assert_array_equal(tested.scores, fit(model, **CPU).scores)
    assert caplog.messages == []


@pytest.mark.parametrize("case", BUILT_IN)
def test_a_subclass_of_a_built_in_method_may_declare_it(case, caplog):
    name, params = BUILT_IN[case]
    mine = type("Mine", (find_method(name),), {"fixed_step": True})
    params = params | ON_CPU | {"epochs": 2, "batch_size": 16}
    method = fit(mine, **params)
    assert (method.ran_with["replay"], caplog.messages) == (True, [])
    np.testing.assert_array_equal(method.scores, fit(name, **params).scores)


def test_fixed_steps_follow_the_schedule_clip_and_average_as_packed_ones_do():
    params = {"schedule": "cosine", "clip_norm": 0.1, "weight_average": 0.5, "view_dropout": 0.3}
    fixed, packed = (fit(FixedNet, replay=value, **params, **CPU) for value in (True, False))
    np.testing.assert_allclose(fixed.scores, packed.scores, atol=1e-4)
    for epoch, values in packed.curves.items():
        assert fixed.curves[epoch]["loss"] == pytest.approx(values["loss"], rel=1e-5)


def test_a_users_scheduler_still_sets_the_rate():
    class Halving(Own):
        fixed_step = True

        def make_optimizer(self):
            self.scheduler = torch.optim.lr_scheduler.StepLR(super().make_optimizer(), 1, 0.1)
            return self.scheduler.optimizer

        def after_epoch(self, train):
            self.scheduler.step()

    fixed, packed = (fit(Halving, replay=v, learning_rate=0.05, **CPU) for v in (True, False))
    assert fixed.ran_with["replay"]
    assert fixed.curves[4]["loss"] == pytest.approx(packed.curves[4]["loss"], rel=1e-5)


def test_draw_is_called_only_under_fixed_step():
    class Painter(Own):
        def draw(self, axes):
            raise AssertionError

    assert not fit(Painter, **CPU).ran_with["replay"]
    with pytest.raises(lmvcat.InputError, match="Return a dict of numbers"):
        fit(with_term(lambda output, batch: output.mean(), draw=lambda *_: {"x": "text"}), **CPU)


def test_replay_is_refused_without_the_declaration_and_compile_is_not_ignored(caplog):
    with pytest.raises(lmvcat.InputError, match="does not declare `fixed_step = True`"):
        as_method(type("Child", (FixedNet,), {}))(replay=True)
    fit(FixedNet, compile=True, **CPU)
    assert "compile has no effect" in caplog.text


@pytest.mark.parametrize("name", ["lmvcat", "auto"])
def test_the_three_settings_leave_keys_as_they_were(name):
    def key(**params):
        return deciding_params(lmvcat.create(name, **params).params)

    assert key() == key(precision="float32") == key(replay=True, compile=False)
    assert key().get("precision", "float32") == "float32"
    assert key(precision="bf16") != key()


def test_a_users_own_replay_and_compile_stay_theirs_and_in_the_key():
    class Rehearsing(Own):
        class Params(Own.Params):
            replay: bool = True

    class Module(Net):
        def __init__(self, view_dims, n_labels, replay: int = 50, compile: bool = True):
            super().__init__(view_dims, n_labels, hidden=replay)

    for model, own in [(Rehearsing, {"replay": True}), (Module, {"replay": 50, "compile": True})]:
        method = fit(model, **CPU)
        assert own.items() <= deciding_params(method.params).items()
        assert method.ran_with == {"precision": "float32", "replay": False, "compile": False}


def test_adding_the_declaration_is_no_new_version_unless_there_is_a_draw():
    for hook, is_same in [("forward", True), ("draw", False)]:
        source = "class A(B):\n{}    def " + hook + "(self): return 1\n"
        one, other = (source.format(line).encode() for line in ("", "    fixed_step = True\n"))
        assert (source_digests([one]) == source_digests([other])) == is_same


@pytest.fixture
def compiler(monkeypatch):
    """The real tracer, which counts its graphs and generates no kernels."""
    counter, compile_ = CompileCounter(), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, options, **keywords: compile_(f, backend=counter, **keywords)
    )
    yield counter
    torch._dynamo.reset()
    replay._UNCOMPILABLE.clear()


@pytest.mark.parametrize("preset", ["compact", "paper"])
@pytest.mark.slow
def test_a_search_traces_lmvcats_step_once_as_one_graph(compiler, preset):
    params = BUILT_IN[f"lmvcat {preset}"][1] | ON_CPU | {"epochs": 1}
    for alpha, beta, gamma, rate in [(1, 0.1, 2, 0.01), (7.5, 0.02, 1, 0.02), (0.03, 0.9, 4, 0.03)]:
        point = params | {"alpha": alpha, "beta": beta, "gamma": gamma, "learning_rate": rate}
        compiled = fit("lmvcat", compile=True, **point)
        assert compiled.ran_with["compile"]
        np.testing.assert_allclose(compiled.scores, fit("lmvcat", **point).scores, atol=1e-6)
    assert compiler.frame_count == 1


@pytest.mark.slow
@pytest.mark.parametrize("case", BUILT_IN)
def test_every_built_in_step_is_traced_whole(compiler, case, caplog):
    name, params = BUILT_IN[case]
    method = fit(name, **params | ON_CPU | {"compile": True, "epochs": 2, "batch_size": 16})
    assert method.ran_with["compile"], caplog.text
    assert compiler.frame_count == 1 + (name == "drls")


@pytest.mark.slow
@pytest.mark.parametrize("has_compiler", [True, False])
def test_the_real_compiler_or_its_absence_changes_no_result(
    has_compiler, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    params = BUILT_IN["lmvcat paper"][1] | ON_CPU | {"dropout": 0, "embedding_dropout": 0}
    params |= {"learning_rate": 0.01}
    absent = {} if has_compiler else {"cpp.cxx": ("no-such-compiler",)}
    try:
        with torch._inductor.config.patch(absent | {"compile_threads": 1}):
            compiled = fit("lmvcat", compile=True, **params)
    finally:
        torch._dynamo.reset()
        replay._UNCOMPILABLE.clear()
    said = [message for message in caplog.messages if "without torch.compile" in message]
    assert (compiled.ran_with["compile"], len(said)) == (has_compiler, not has_compiler)
    np.testing.assert_allclose(compiled.scores, fit("lmvcat", **params).scores, atol=1e-4)


@pytest.mark.parametrize(("preset", "repays"), [("paper", True), ("compact", False)])
def test_on_corel5k_compiling_repays_the_paper_preset_alone(preset, repays):
    method = lmvcat.LMVCAT(preset=preset)
    with torch.device("meta"):
        method.network = method.build([100, 1000, 512, 4096, 4096, 4096], 260)
    assert replay.repays_compiling(method, method.params.epochs * 28) == repays
