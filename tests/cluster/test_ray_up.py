"""A real `ray up` of the shipped cluster.yaml, over real ssh, on hosts that share no disk.

The GPUs are logical: Ray hands them out, and trials train on the CPU. The tests share one cluster
and run in order. The last one takes it down.
"""

import json
import re
import shlex
import shutil
import signal
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE, Store
from tests.cluster.gated_method import Gated
from tests.cluster.lab import LOGICAL_GPUS, PROJECT, Lab
from tests.cluster.rig import Rig, wait_until, why_unavailable
from tests.orchestrator.in_process import run as run_here
from tests.support import ROOT, learnable_data

pytestmark = pytest.mark.cluster

NAME = "Ann's $HOME; study"  # must stay text through ssh, rsync and two shells
FOLDS = 14  # a first trial for each of ten places, and a second for each of worker-2's four
STUDY = f"""
name: {NAME}
dataset: data.npz
folds: {FOLDS}
method: gated_method:Gated
baselines: [prior]
"""
MOVING = """
dataset: data.npz
folds: 1
method: mortal_net:Mortal
params: {epochs: 5, width: 8, device: cpu}
resources: {cpus: 2, checkpoint_seconds: 0}
"""
SCRIPTED = """
dataset: data.npz
folds: 1
command: python main.py --data {data} --folds {folds} --out {out} --lam 1
folder: script
logits: true
"""
RUN = "lmvcat-sweep mine/study.yaml --cluster cluster.yaml"


def ask(verb, name=NAME):
    return shlex.join(["lmvcat-sweep", verb, name, "--cluster", "cluster.yaml"])


def tickets(host, gate="gate"):
    return list(host.home.glob(f"{gate}/ticket-*"))


def is_full(host):
    return len(tickets(host)) == 2 * len(LOGICAL_GPUS[host.name])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        lab = Lab(rig)
        mine = lab.clone / "mine"
        mine.mkdir()
        (mine / "study.yaml").write_text(STUDY)
        shutil.copy(Path(__file__).with_name("gated_method.py"), mine)
        save_dataset(learnable_data(), mine / "data.npz")
        lab.laptop.give_home_to_user()
        lab.open(lab.head)
        lab.open(lab.first_worker)
        lab.laptop.run("ray up cluster.yaml --yes --disable-usage-stats")
        yield lab


@pytest.fixture(scope="module")
def story(lab):
    """One study, during which a worker joins, the laptop leaves, and the worker loses power."""
    head, first_worker, second_worker = lab.nodes
    first = lab.laptop.start(RUN)
    first.wait_until(lambda: "Found" in first.output, "the driver had joined")
    lab.open(second_worker)
    first.wait_until(lambda: all(map(is_full, lab.nodes)), "every GPU had two trials")
    first.signal(signal.SIGINT)
    first.finish(130)

    for ticket in tickets(second_worker):
        ticket.unlink()
    wait_until(lambda: is_full(second_worker), "worker-2's second trials")
    second_worker.cut_power()

    status = lab.laptop.run(ask("status"), expect=1)
    changed = lab.laptop.run(f"{RUN} seed=1", expect=2)
    second = lab.laptop.start(RUN)
    second.wait_until(lambda: "Found" in second.output, "it had attached")
    for node in (head, first_worker):
        node.write("~/gate/open", "")
    second.finish()

    results = Results.load(Store(lab.clone / "runs", NAME))
    by_method = {"gated_method:Gated": [], "prior": []}
    for _, record in results.recorded:
        by_method[record.method].append(record)
    return SimpleNamespace(
        first=first.output,
        status=status,
        changed=changed,
        second=second.output,
        results=results,
        gated=by_method["gated_method:Gated"],
        prior=by_method["prior"],
    )


def test_every_gpu_of_every_host_ran_trials(story):
    used = Counter((record.host, *record.gpu_ids) for record in story.gated)
    assert set(used) == {(host, gpu) for host, gpus in LOGICAL_GPUS.items() for gpu in gpus}
    assert min(used.values()) >= 2
    for record in story.gated:
        assert [record.diagnostics["visible_gpus"]] == record.gpu_ids
        assert record.device == "cpu"


def test_a_method_that_uses_no_gpu_holds_none(story):
    assert [record.gpu_ids for record in story.prior] == [[]] * FOLDS


def test_nodes_are_named_as_they_come_and_go(story):
    assert re.search(r"Found .*head \(2 CPU, 1 GPU\)", story.first)
    assert "A node joined: worker-2 (4 CPU, 2 GPU)" in story.first
    assert "A node left: worker-2" in story.second


def test_the_study_outlives_the_connection(story):
    assert "The study goes on on the head" in story.first
    assert "is running on head" in story.status
    assert "with other settings" in story.changed
    assert "is already running" in story.second
    assert "Sending" not in story.second


def test_the_study_completes_without_the_killed_worker(lab, story):
    results = story.results
    assert results.complete
    assert sorted(record.fold for record in story.gated) == list(range(FOLDS))
    assert len(list(results.store.folder.glob("trials/*"))) == 2 * FOLDS
    repeated = [record for record in story.gated if record.attempts > 1]
    assert len(repeated) == 4
    assert "worker-2" not in {record.host for record in repeated}
    # Only the four that lost their worker started twice.
    assert len(tickets(lab.head)) + len(tickets(lab.first_worker)) == FOLDS - 4


def test_the_report_and_a_working_model_come_back(story):
    store = story.results.store
    assert (store.folder / "report" / "index.html").stat().st_size
    assert story.second.count("Report: ") == 1

    (record,) = [record for record in story.gated if record.has_model]
    folder = store.trial_folder(record.key)
    model = lmvcat.load_model(folder / "model", method=Gated)
    test = lmvcat.make_fold(learnable_data(), index=record.fold, **vars(record.condition)).test
    with np.load(folder / PREDICTIONS_FILE) as recorded:
        np.testing.assert_allclose(model.predict_scores(test), recorded["scores"], rtol=1e-5)


def test_workers_hold_no_data_and_no_results(lab, story):
    assert list(lab.head.home.rglob("data.npz"))
    for worker in lab.nodes[1:]:
        assert not [*worker.home.rglob("*.npz"), *worker.home.rglob("mlflow.db")]


def test_mlflow_is_read_through_the_tunnel(lab, story):
    ui = lab.laptop.start(ask("ui") + " --port 5123")
    link = ui.wait_until(
        lambda: re.search(r"(http://127.0.0.1:5123)/\?token=(\w+)#/experiments/(\d+)/", ui.output),
        "a link",
    )
    query = json.dumps({"experiment_ids": [link[3]]}).encode()
    address = f"{link[1]}/api/2.0/mlflow/runs/search"
    assert "401" in lab.laptop.run(_request(address, query), expect=1)
    answer = lab.laptop.run(_request(address, query, link[2]))
    ui.signal(signal.SIGINT)
    ui.finish()

    runs = [run for run in json.loads(answer)["runs"] if "trial_key" in _entries(run, "tags")]
    assert sorted(_entries(run, "tags")["trial_key"] for run in runs) == sorted(
        story.results.records
    )
    for run in runs:
        tags = _entries(run, "tags")
        record = story.results.records[tags["trial_key"]]
        assert run["info"]["status"] == "FINISHED"
        assert (tags["host"], tags["device"]) == (record.host, "cpu")
        assert _entries(run, "metrics")["peak_memory_mb"] == record.peak_memory_mb > 0

    direct = lab.laptop.run(_request(f"http://{lab.head.address}:5000/health"), expect=1)
    assert "Connection refused" in direct


def _request(address, body=None, token=""):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    request = f"Request({address!r}, {body!r}, {headers!r})"
    code = f"from urllib.request import *; print(urlopen({request}).read().decode())"
    return shlex.join(["python", "-c", code])


def _entries(run, kind):
    return {entry["key"]: entry["value"] for entry in run["data"].get(kind, [])}


def test_a_study_is_stopped_from_the_laptop(lab, story):
    running = lab.laptop.start(f"{RUN} name=stopped folds=1 params.gate=shut baselines=null")
    running.wait_until(lambda: any(tickets(node, "shut") for node in lab.nodes), "a trial began")
    assert "Stopped 'stopped'" in lab.laptop.run(ask("stop", "stopped"))
    running.finish(143)
    assert "Sending the study to" in running.output  # the head has the data already


def test_a_study_typed_on_the_head_finds_the_cluster(lab, story):
    shutil.copytree(lab.clone / "mine", lab.head.home / PROJECT / "mine")
    lab.head.write(
        f"~/{PROJECT}/mine/tiny.yaml",
        "{dataset: data.npz, folds: 1, params: {epochs: 2, device: cpu}}",
    )
    output = lab.head.run(f"cd {PROJECT} && lmvcat-sweep mine/tiny.yaml")
    assert "Found 2 node(s) with 3 GPU(s)" in output

    lab.laptop.run(ask("report", "tiny"))
    store = Store(lab.clone / "runs", "tiny")
    (record,) = store.read_records().values()
    assert (record.method, record.device, len(record.gpu_ids)) == ("lmvcat", "cpu", 0)
    model = lmvcat.load_model(store.trial_folder(record.key) / "model")
    test = lmvcat.make_fold(learnable_data(), index=0, **vars(record.condition)).test
    with np.load(store.trial_folder(record.key) / PREDICTIONS_FILE) as recorded:
        np.testing.assert_allclose(model.predict_scores(test), recorded["scores"], atol=1e-5)


def test_a_command_and_its_earlier_version_run_on_another_host(lab, story):
    mine = lab.clone / "mine"
    shutil.copytree(ROOT / "examples" / "script", mine / "script")
    (mine / "scripted.yaml").write_text(SCRIPTED)
    lab.laptop.run("lmvcat-sweep mine/scripted.yaml --in-process")
    script = mine / "script" / "main.py"
    script.write_text(script.read_text().replace("scored) @ weights", "scored) @ -weights"))
    # Only worker-1 has that many cores.
    said = lab.laptop.run(
        "lmvcat-sweep mine/scripted.yaml versions=v1 resources.cpus=3 --cluster cluster.yaml "
        "--note 'turned; over' --only fold=0"
    )
    assert "This run takes only fold=0" in said
    assert "v2 against v1" in said
    results = Results.load(Store(lab.clone / "runs", "scripted"))
    assert {record.host for _, record in results.recorded} == {"worker-1"}
    turned, first = results.summary["macro_auc.mean"]
    assert turned == pytest.approx(1 - first)
    assert first > 0.8
    assert "turned;" in lab.laptop.run("lmvcat-sweep history scripted")


def test_a_worker_with_other_code_is_refused_by_name(lab, story):
    shutil.copytree(lab.clone / "mine", lab.head.home / "mine")
    with (lab.first_worker.home / PROJECT / "lmvcat/metrics.py").open("a") as source:
        source.write("# edited\n")
    # The head has room for two of the three trials.
    study = "mine/study.yaml name=refused folds=3 params.gate=shut baselines=null"
    output = lab.head.run(f"RAY_ADDRESS={lab.head.address}:6379 lmvcat-sweep {study}", expect=2)
    assert "The worker worker-1 has other lmvcat code" in output


def test_a_trial_resumes_on_another_host_from_its_checkpoint(lab, story, tmp_path, monkeypatch):
    shutil.copy(ROOT / "lmvcat/metrics.py", lab.first_worker.home / PROJECT / "lmvcat")
    for folder in (lab.head.home / "mine", tmp_path):
        shutil.copy(ROOT / "tests/orchestrator/engine/mortal_net.py", folder)
        save_dataset(learnable_data(), folder / "data.npz")
        (folder / "moving.yaml").write_text(MOVING)
    lab.first_worker.write("~/wait-in-3", "")
    command = f"RAY_ADDRESS={lab.head.address}:6379 lmvcat-sweep mine/moving.yaml"
    # Only worker-1 has that many cores. Both requests give a trial two threads.
    first = lab.head.start(f"{command} resources.cpus=2.5")
    first.wait_until((lab.first_worker.home / "waiting").exists, "the trial was in epoch 3")
    lab.first_worker.cut_power()
    first.wait_until(lambda: "A worker died" in first.output, "the worker was missed")
    first.signal(signal.SIGINT)
    first.finish(130)
    lab.head.run(command)
    assert (lab.head.home / "epochs").read_text().split() == ["3", "4", "5"]

    (moved,) = Store(lab.head.home / "runs", "moving").read_records().values()
    monkeypatch.setenv("TOY_DIR", str(tmp_path))
    results, _ = run_here(SimpleNamespace(file=tmp_path / "moving.yaml", out=tmp_path / "runs"))
    (straight,) = results.records.values()
    assert (moved.host, moved.key, moved.test) == ("head", straight.key, straight.test)


def test_a_machine_outside_the_cluster_is_sent_to_the_cluster_option(lab):
    output = lab.laptop.run(
        f"lmvcat-sweep mine/study.yaml name=outside --address {lab.head.address}:6379", 2
    )
    assert "--cluster" in output


def test_ray_down(lab):
    lab.laptop.run("ray down cluster.yaml --yes")
    assert not {"raylet", "gcs_server"} & lab.head.process_names()
    assert "Ray is not running on the head" in lab.laptop.run(RUN, expect=2)
    assert "MLflow is stopped" in lab.head.run(f"{PROJECT}/clusters/mlflow.sh stop")
    assert "Connection refused" in lab.head.run(
        f"{PROJECT}/.venv/bin/" + _request("http://127.0.0.1:5000/health"), expect=1
    )

    addresses = {node.address for node in lab.nodes}
    own = {"127.0.0.1", "0.0.0.0", "::1", "localhost", "laptop", *LOGICAL_GPUS}
    assert lab.contacts() - own == addresses
