"""Methods that misbehave, and machines that are not ours."""

import json
import os
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import lmvcat
from lmvcat.methods.registry import as_method
from lmvcat.training.gpus import find_gpus
from orchestrator.report import write_report
from tests.orchestrator.engine.odd_method import Odd
from tests.orchestrator.in_process import run

ODD_VALUES = ["object", "nothing", "list", "set", "drawn"]


@pytest.fixture
def odd(new_lab):
    def make(*quirks, **study):
        others = {q: {"method": "odd_method:Odd", "params": {"quirk": q}} for q in quirks}
        lab = new_lab(**{"method": "odd_method:Odd", "folds": 1, "baselines": others} | study)
        shutil.copy(Path(__file__).with_name("odd_method.py"), lab.folder)
        return lab

    return make


def by_quirk(results):
    return {record.params["quirk"]: record for _, record in results.recorded}


def test_no_value_from_a_method_breaks_a_record_or_the_report(odd):
    lab = odd(*ODD_VALUES, "curve", "surrogate")
    run(lab)
    records = by_quirk(results := lab.results())
    assert lab.store.damaged == []
    assert all(records[quirk].test == records["none"].test for quirk in ODD_VALUES)
    assert records["nothing"].device == "unknown"
    assert records["set"].diagnostics == {"fine": 0.5}
    assert records["drawn"].diagnostics == {"\\udc80": None}
    assert records["curve"].error.startswith("on_epoch takes")
    assert records["surrogate"].error.startswith("ValueError: \\udc80")
    assert write_report(results, figures=False).is_file()


@pytest.mark.parametrize("member", ["title", "revision", "search_space", "ablations", "Params"])
def test_a_class_member_of_the_wrong_kind_is_named(member):
    with pytest.raises(lmvcat.InputError, match=f"Wrong.{member} must be"):
        as_method(type("Wrong", (Odd,), {member: [1]}))


def test_a_method_that_has_succeeded_is_not_set_aside(odd):
    results, _ = run(odd(folds=4, ablations={"bad": {"params": {"quirk": "typo"}}}))
    assert Counter(r.status for r in results.records.values()) == {"complete": 4, "failed": 4}


def test_in_this_process_a_time_limit_ends_a_trial_that_swallows_exceptions(odd):
    results, _ = run(odd("swallow", "regex", resources={"timeout": 0.3}))
    records = by_quirk(results)
    assert records["none"].status == "complete"
    for quirk in ("swallow", "regex"):
        assert records[quirk].error.startswith("It ran past resources.timeout, 0.3 s")


@pytest.mark.slow
def test_on_one_core_with_a_read_only_home_every_trouble_is_named_and_the_rest_goes_on(odd):
    lab = odd("swallow", "regex", "crash", *ODD_VALUES, "none", resources={"timeout": 2})
    searching = {"trials": 20, "space": {"x": {"low": 0, "high": 1}}}
    lab.edit(params={"quirk": "typo"}, search=searching)
    lab.variables["HOME"] = "/proc"  # which not even root can write to
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    output = lab.finish(lab.start("study.yaml", prefix=one_core), expect=1)
    assert "(1 CPU, 0 GPU)" in output
    assert "2 running" not in output
    assert "odd_method:Odd is set aside" in output
    assert "'kept' of diagnostics() is left out" in output
    assert "device_name is no text" in output

    records = by_quirk(results := lab.results())
    assert sum(record.params["quirk"] == "typo" for record in results.records.values()) == 3
    assert "NameError" in records["typo"].error
    for quirk in ("swallow", "regex"):
        assert records[quirk].error.startswith("It ran past resources.timeout, 2 s")
        assert "[odd_method.py, line" in records[quirk].error
    assert "crashed with SIGSEGV [odd_method.py, line" in records["crash"].error
    assert "memory" not in records["crash"].error
    assert {records[quirk].status for quirk in (*ODD_VALUES, "none")} == {"complete"}
    assert "damaged" not in lab.command("status", "study", expect=1)


def with_gpus(lab, count, cores=8):
    lab.variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(count)))
    lab.variables["RAY_OVERRIDE_RESOURCES"] = json.dumps({"GPU": count, "CPU": cores})
    return lab


@pytest.mark.slow
def test_trials_spread_over_idle_gpus_before_two_share_one(odd):
    lab = odd(method="odd_method:Hungry", params={"quirk": "4"}, folds=4, resources={})
    with_gpus(lab, 3).run()
    records = lab.results().records.values()
    assert sorted(Counter(record.diagnostics["gpu"] for record in records).values()) == [1, 1, 2]
    assert all(record.gpu_ids == [record.diagnostics["gpu"]] for record in records)


# Ray's GPUs are logical, so its workers are told that theirs works, and train on the CPU.
ROOMY_GPU = """
import sys
if sys.orig_argv[1].endswith("default_worker.py"):
    from lmvcat.training import gpus
    from orchestrator.engine import machine
    gpus.failure_on = lambda index: None
    machine.free_gpu_memory_mb = lambda: 80_000.0
    machine.peak_gpu_memory_mb = lambda: 500.0
"""


@pytest.mark.slow
def test_a_study_starts_each_worker_once_and_fills_the_gpu(new_lab, tmp_path):
    tiny = {"preset": "compact", "width": 8, "feedforward_width": 8, "epochs": 4}
    lab = new_lab(method="lmvcat", params=tiny, search={"trials": 6}, resources={})
    lab.edit(ablations=["no_cformer", "no_masks"], baselines=["prior"], folds=3)
    (tmp_path / "sitecustomize.py").write_text(ROOMY_GPU)
    lab.variables["PYTHONPATH"] = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
    driver, workers = with_gpus(lab, 1, cores=3).start("study.yaml"), set()
    while driver.poll() is None:
        for process in lab.processes():
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::WorkerProcess"):
                    workers.add(process.pid)
        time.sleep(0.2)
    output = lab.finish(driver, 0)
    assert "lmvcat: up to 3 trial(s) on a GPU" in output
    records = lab.results().records.values()
    assert {record.process for record in records} <= workers
    assert len(workers) == 3
    assert {(r.method, *r.gpu_ids) for r in records} == {("lmvcat", "0"), ("prior",)}


@pytest.mark.slow
def test_a_worker_that_died_while_idle_costs_its_next_trial_no_attempt(new_lab):
    space = {"quirk": {"choices": ["wait", "none"]}}
    lab = new_lab(search={"sampler": "grid", "space": space}, resources={"cpus": 0.5}, folds=2)
    driver = lab.start("study.yaml")
    lab.wait_until(lambda: lab.record_files() and (lab.folder / "waiting").exists(), driver)
    os.kill(next(s["process"] for s in lab.starts() if s["quirk"] == "none"), signal.SIGKILL)
    (lab.folder / "go").touch()
    assert "An idle worker had died" in lab.finish(driver, 0)
    assert {record.attempts for record in lab.results().records.values()} == {1}


@pytest.mark.slow
def test_a_trial_out_of_gpu_memory_gets_more_and_its_method_keeps_that(odd):
    lab = odd(method="odd_method:Hungry", params={"x": 0.5, "quirk": "4"}, folds=6)
    lab.edit(baselines={"huge": {"method": "odd_method:Hungry", "params": {"x": 2}}})
    lab.edit(resources={"gpus": 0.25, "cpus": 2})
    output = with_gpus(lab, 1).run(expect=1)
    assert 1 <= output.count("odd_method:Hungry now gets 0.5 GPU") <= 4  # of the first wave only
    assert "huge now gets 1 GPU" in output
    recorded = [(trial.group.method, record) for trial, record in lab.results().recorded]
    fractions = [r.diagnostics["fraction"] for method, r in recorded if method != "huge"]
    assert len(fractions) == 6
    assert min(fractions) >= 0.5
    assert all(r.error.startswith("Out of memory") for method, r in recorded if method == "huge")
    assert "huge is set aside" in output


@pytest.mark.slow
def test_a_gpu_that_is_full_at_a_workers_first_check_ends_no_study(odd, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from lmvcat.training import gpus\n"
        "gpus.failure_on = lambda index: 'CUDA error: out of memory'\n"
    )
    resources = {"gpus": 0.5, "cpus": 2}
    lab = odd(method="with_torch:Mine", params={"x": 1, "quirk": "2"}, folds=2, resources=resources)
    (lab.folder / "with_torch.py").write_text(
        "import torch\nfrom odd_method import Hungry\nclass Mine(Hungry): ...\n"
    )
    lab.variables["PYTHONPATH"] = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")
    assert "now gets 1 GPU" in with_gpus(lab, 1).run()
    assert [record.status for record in lab.results().records.values()] == ["complete"] * 2


@pytest.mark.slow
def test_a_cuda_error_costs_the_next_trial_no_attempt(odd):
    lab = odd("none", params={"quirk": "spoil"})
    output = lab.run(expect=1)
    assert "A worker died" not in output
    records = by_quirk(lab.results())
    assert (records["none"].status, records["none"].attempts) == ("complete", 1)
    assert records["none"].process != records["spoil"].process


@pytest.mark.slow
def test_a_recording_that_spoils_its_worker_costs_no_trial(odd):
    lab = odd("none", params={"quirk": "unrecordable"})
    assert lab.run().count("trains without replay") == 1
    record = by_quirk(lab.results())["unrecordable"]
    assert (record.status, record.attempts) == ("complete", 1)


@pytest.mark.slow
def test_a_gpu_that_torch_cannot_use_is_refused(new_lab):
    if find_gpus():
        pytest.skip("needs a machine with no GPU")
    lab = with_gpus(new_lab(method="lmvcat", params={"epochs": 1}, folds=1), 1)
    output = lab.run(expect=2)
    assert "torch cannot train on it" in output
    assert "resources.gpus=0" in output
    assert lab.record_files() == {}
