"""Real drivers, seen and signalled while they run. docs/reliability.md numbers the faults."""

import ipaddress
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.slow


def held_study(new_lab):
    """Two trials that finish, then one that waits in its third epoch for the switch `go`."""
    return new_lab(params={"pause": 0.3}, ablations=[{"held": {"params": {"quirk": "wait"}}}])


def start_and_hold(lab):
    (lab.folder / "waiting").unlink(missing_ok=True)
    driver = lab.start("study.yaml")
    lab.wait_until((lab.folder / "waiting").exists, driver)
    return driver


def test_fault_04_every_way_of_stopping_is_clean(new_lab):
    lab = held_study(new_lab)

    def terminate_all(driver):
        """As Slurm does. On a busy node, Ray is gone for seconds before the driver reacts."""
        for process in lab.processes():
            if process.pid != driver.pid:
                process.terminate()
        time.sleep(4)
        driver.terminate()

    ways = [
        (lambda driver: os.killpg(driver.pid, signal.SIGINT), 130),  # as a terminal does
        (terminate_all, 143),
        (lambda driver: os.killpg(driver.pid, signal.SIGHUP), 129),  # as a closed one does
        (lambda driver: lab.command("stop", "study.yaml"), 143),
    ]
    for stop, code in ways:
        driver = start_and_hold(lab)
        stop(driver)
        # The held trial never ends by itself, so the driver cannot have waited for it.
        assert "run the same command again" in lab.finish(driver, code)
        assert [record.status for record in lab.results().records.values()] == ["complete"] * 2
        assert "RUNNING" not in {run.info.status for run in lab.mlflow()[1]}
        assert list(lab.table("summary")["n"]) == [2, 0]
        assert lab.lingering() == []

    assert "not running" in lab.command("stop", "study.yaml")
    assert "2/4 trials done" in lab.command("status", "study", expect=1)
    (lab.folder / "go").touch()
    lab.run()
    assert [start["quirk"] for start in lab.starts()].count("none") == 2
    lab.assert_mlflow_mirrors_the_store()


def test_fault_07_16_and_18_a_running_study_is_undisturbed_and_private(new_lab):
    lab = held_study(new_lab)
    driver = start_and_hold(lab)

    assert "already running" in lab.run(expect=2)
    status = lab.command("status", "study.yaml", expect=1)
    assert "is running on" in status
    assert "held, fold 0" in status
    lab.command("report", "study.yaml")
    worker = psutil.Process(lab.starts()[-1]["process"])
    assert [file.path for file in worker.open_files() if ".db" in file.path] == []
    sockets = [socket for process in lab.processes() for socket in process.net_connections()]
    listening = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)

    lab.edit(folds=4, params={"x": 0.9})
    (lab.folder / "toy_method.py").write_text("raise RuntimeError('half edited')")
    (lab.folder / "data.npz").unlink()
    worker.kill()  # its successor has to do without the edited files
    (lab.folder / "go").touch()
    lab.finish(driver, 0)
    assert list(lab.table("summary")["n"]) == [2, 2]
    assert set(lab.table("results")["param.x"]) == {0.5}
    assert "is complete" in lab.command("status", "study.yaml")


def test_fault_07_two_studies_start_together_on_an_empty_folder(new_lab):
    lab = new_lab()
    for driver in [lab.start("study.yaml"), lab.start("study.yaml", "name=other", "seed=1")]:
        assert "Warning" not in lab.finish(driver, 0)
    lab.assert_mlflow_mirrors_the_store()
    client, _ = lab.mlflow()
    other = client.search_runs([client.get_experiment_by_name("other").experiment_id])
    assert sum("trial_key" in run.data.tags for run in other) == 2


def test_fault_08_10_and_11_each_kind_of_bad_trial_is_told_apart(new_lab):
    quirks = ["nan", "inf", "memory", "die_once", "die", "none"]
    lab = new_lab(
        search={"sampler": "grid", "pruner": "none", "space": {"quirk": {"choices": quirks}}},
        ablations=[{"unstable": {"params": {"quirk": "nan"}}}],
    )
    output = lab.run(expect=1)
    search = [record for trial, record in lab.results().recorded if trial.stage == "search"]
    records = dict(zip(quirks, search, strict=True))
    statuses = ["diverged", "diverged", "failed", "complete", "failed", "complete"]
    assert [record.status for record in search] == statuses
    assert [record.attempts for record in search] == [1, 1, 1, 2, 3, 1]
    assert records["die_once"].validation == records["none"].validation
    assert records["memory"].validation == {}
    assert "Out of memory" in output
    assert "a machine with more memory" in records["memory"].error
    assert "max_concurrent" not in records["memory"].error  # the trial ran alone
    assert lab.results().finals[0].params["quirk"] == "die_once"  # the lower number of a tie
    assert "0 of 2 *" in output
    status = lab.command("status", "study.yaml", expect=1)
    assert "loss became nan in epoch 2" in status
    assert "Its worker died 3 times" in status
    assert str(lab.store.trial_folder(records["memory"].key) / "log.txt") in status

    (lab.folder / "more_memory").touch()
    started = len(lab.starts())
    lab.run("search.trials=3", "ablations=[]")
    assert {start["quirk"] for start in lab.starts()[started:]} == {"memory"}
    lab.assert_mlflow_mirrors_the_store()


def test_fault_08_a_search_with_no_survivor_stops_with_the_first_cause(new_lab):
    lab = new_lab(params={"quirk": "raise"}, search={"trials": 3})
    output = lab.run(expect=1)
    assert "candidate 0, fold 0: failed. ValueError: the toy broke" in output
    assert "has no winner" in output
    assert len(lab.starts()) == 3


def test_fault_10_a_reused_workers_memory_is_flat_over_50_trials(new_lab):
    # About 10 MB of weights and optimiser state a trial, so a leak would add 400 MB.
    params = {"width": 128, "feedforward_width": 1024, "epochs": 1, "vformer_layers": 1}
    lab = new_lab(method="lmvcat", params=params | {"device": "cpu"}, folds=50)
    lab.run()
    records = [record for _, record in lab.results().recorded]
    assert len({record.process for record in records}) == 1
    peaks = [record.peak_memory_mb for record in records]
    assert max(peaks[-10:]) - max(peaks[5:15]) < 60


def test_fault_12_a_request_that_no_node_can_meet_is_refused(new_lab):
    output = new_lab().run("resources.cpus=4096", expect=2)
    assert "asks for 4096 CPU and 0 GPU" in output
    assert "There is: " in output


def test_fault_12_a_cluster_that_can_grow_is_waited_for_up_to_a_limit(new_lab):
    lab = new_lab(resources={"cpus": 4096, "wait_seconds": 12})
    launcher_file = "provider: {type: local, worker_ips: [127.0.0.2]}"
    (lab.folder / "ray_bootstrap_config.yaml").write_text(launcher_file)
    # A process that only waits stands in for the autoscaler, so no worker is ever contacted.
    program = """
import pathlib, subprocess, sys, orchestrator
from orchestrator.engine.ray.connection import connect
with connect(None, pathlib.Path.cwd(), 0):
    import ray
    autoscaler = [sys.executable, "-c", "open(0).read()"]
    autoscaler.append(f"--gcs-address={ray.get_runtime_context().gcs_address}")
    autoscaler.append("--autoscaling-config=ray_bootstrap_config.yaml")
    with subprocess.Popen(autoscaler, stdin=subprocess.PIPE):
        orchestrator.run("study.yaml")
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=lab.folder,
        env=lab.environment() | {"HOME": str(lab.folder)},
        capture_output=True,
        text=True,
    )
    assert "waiting for a node with 4096 CPU" in done.stdout
    assert "raise resources.wait_seconds" in done.stderr


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")
def test_short_trials_still_spread_over_all_workers(new_lab):
    lab = new_lab(folds=40, params={"pause": 0.05}, resources={"max_concurrent": 2})
    lab.run()
    assert len({start["process"] for start in lab.starts()}) == 2


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")
def test_a_baseline_has_its_own_cores_and_time_limit(new_lab):
    def toy(params, resources):
        return {"method": "toy_method:Toy", "params": params, "resources": resources}

    baselines = {
        "wide": toy({"y": 2}, {"cpus": 2}),
        "stuck": toy({"quirk": "wait"}, {"timeout": 1}),
    }
    lab = new_lab(folds=1, params={"pause": 0.3}, baselines=baselines)
    lab.run(expect=1)
    records = {trial.group.method: record for trial, record in lab.results().recorded}
    assert (records["toy_method:Toy"].status, records["toy_method:Toy"].threads) == ("complete", 1)
    assert (records["wide"].status, records["wide"].threads) == ("complete", 2)
    assert "resources.timeout, 1 s" in records["stuck"].error


def test_workers_that_die_as_they_start_end_the_run_with_advice(new_lab):
    lab = new_lab(method="lmvcat", params={"device": "cpu"}, folds=1)
    (broken := lab.folder / "broken").mkdir()
    (broken / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if any('default_worker' in word for word in sys.orig_argv):\n"
        "    sys.addaudithook(lambda _, given: given[:1] == ('torch._C',) and os._exit(1))\n"
    )
    lab.variables["PYTHONPATH"] = os.pathsep.join([str(broken), *sys.path])
    assert "die as they start" in lab.run(expect=1)
    assert lab.results().records == {}
