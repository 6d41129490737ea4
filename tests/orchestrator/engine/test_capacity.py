"""What the study asks of clusters that the test hosts cannot imitate."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from lmvcat import InputError
from orchestrator.engine.placement import Placement
from orchestrator.engine.sharing import Node
from orchestrator.study.schema import Resources
from tests.orchestrator.in_process import prepare
from tests.support import ROOT


@pytest.fixture
def cluster(monkeypatch, new_lab):
    """Makes a Capacity for nodes given as (CPUs, GPUs), on the head of a shipped cluster file."""
    from orchestrator.engine.ray import capacity

    start = prepare(new_lab(method="lmvcat", folds=20))

    def make(*sizes, file=None, **given):
        nodes = [Node(f"n{i}", *size, memory=2**40) for i, size in enumerate(sizes)]
        monkeypatch.setattr(capacity, "_living_nodes", lambda: nodes)
        monkeypatch.setattr(capacity, "_SURVEY_SECONDS", 0)
        said, resources = [], Resources(**given)
        growth = capacity.Growth.of_file(ROOT / file) if file else capacity.Growth()
        placement = Placement(start.planner, start.keys.specs, resources, None, said.append)
        return capacity.Capacity(placement, resources, growth, said.append), said

    return make


def test_a_request_that_leaves_gpus_idle_is_pointed_out(cluster):
    _, said = cluster((16, 4), cpus=8)
    assert "n0 (16 CPU, 4 GPU) keep only 2 of its GPUs busy" in said[-1]
    assert len(cluster((16, 4), cpus=2, gpus=0.25)[1]) == 1


def test_listed_workers_that_have_not_joined_are_awaited(cluster):
    capacity, said = cluster((8, 0), file="cluster.yaml")
    assert "2 more node(s)" in said[-1]
    assert "waiting for a node" in capacity.check(["lmvcat"])
    capacity, _ = cluster((8, 0), file="cluster.yaml", wait_seconds=0)
    with pytest.raises(InputError, match="ray monitor"):
        capacity.check(["lmvcat"])


def test_only_the_file_that_this_clusters_autoscaler_follows_counts(monkeypatch, tmp_path):
    from ray._private import services

    from orchestrator.engine.ray.capacity import Growth

    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text((ROOT / "cluster.yaml").read_text())
    context = SimpleNamespace(gcs_address="127.0.0.1:1")
    monkeypatch.setattr("ray.get_runtime_context", lambda: context)
    assert Growth.read() == Growth()

    # A process that only waits, with the arguments that Ray gives its autoscaler.
    monkeypatch.setattr(services, "start_ray_process", lambda command, *_, **__: command)
    command = services.start_monitor(
        "localhost:1", str(tmp_path), autoscaling_config="~/ray_bootstrap_config.yaml"
    )
    waiting = [sys.executable, "-c", "print(flush=True); open(0).read()", *command[3:]]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert Growth.read() == Growth(3, gpus=True)
        context.gcs_address = "127.0.0.1:2"
        assert Growth.read() == Growth()


def test_waiting_on_a_ray_that_cannot_grow_is_pointed_out(cluster):
    assert "wait_seconds has no effect" in cluster((8, 0), wait_seconds=5)[1][-1]


def test_a_whole_cluster_without_gpus_trains_on_its_cpus(cluster):
    capacity, _ = cluster((8, 0), (8, 0), (8, 0), file="cluster.yaml")
    assert capacity.check(["lmvcat"]) == ""


def test_a_cloud_cluster_is_asked_for_more_than_it_has_until_it_is_whole(cluster, monkeypatch):
    def asked(*sizes):
        waiting = []
        task = SimpleNamespace(remote=lambda: None)
        empty = SimpleNamespace(options=lambda **options: waiting.append(options) or task)
        monkeypatch.setattr("ray.remote", lambda function: empty)
        cluster(*sizes, file="clusters/aws.yaml")[0].survey(["lmvcat"])
        return waiting

    head, worker = (2, 0), (48, 4)
    assert asked(head) == [{"num_cpus": 1, "num_gpus": 0.5}]
    assert asked(head, *[worker] * 4) == []
