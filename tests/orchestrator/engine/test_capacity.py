"""How trials are sized for machines that the test hosts cannot imitate."""

import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from lmvcat import InputError
from orchestrator.study.schema import Resources
from tests.support import ROOT


@pytest.fixture
def cluster(monkeypatch):
    """Makes a Capacity for nodes given as (CPUs, GPUs), on the head of a shipped cluster file."""
    from orchestrator.engine.ray import capacity

    def make(*sizes, file=None, **resources):
        nodes = [capacity.Node(f"n{i}", *size, memory=2**40) for i, size in enumerate(sizes)]
        monkeypatch.setattr(capacity, "_living_nodes", lambda: nodes)
        said, methods = [], {"deep": True, "linear": False}
        growth = capacity.Growth.of_file(ROOT / file) if file else capacity.Growth()
        return capacity.Capacity(Resources(**resources), methods, growth, said.append), said

    return make


def at_once(capacity, method):
    request = capacity.request(method)
    return next(n for n in range(1000) if not capacity.has_room(request, Counter({request: n})))


@pytest.mark.parametrize(
    ("sizes", "resources", "share", "trials"),
    [
        ([(32, 4), (16, 2)], {}, 0.5, 12),
        ([(4, 8)], {}, 0.5, 16),  # fewer cores than trials
        ([(32, 4)], {"gpus": 0.25}, 0.25, 16),
        ([(32, 4)], {"gpus": 0.3}, 0.3, 12),
        ([(32, 4)], {"max_concurrent": 4}, 1, 4),
        ([(32, 4), (64, 0)], {"cpus": 8}, 1, 4),
    ],
)
def test_trials_cover_every_gpu(cluster, sizes, resources, share, trials):
    capacity, said = cluster(*sizes, **resources)
    assert (capacity.request("deep").gpus, at_once(capacity, "deep")) == (share, trials)
    assert capacity.request("linear").gpus == 0
    assert len(said) == 1


def test_a_request_that_leaves_gpus_idle_is_pointed_out(cluster):
    _, said = cluster((16, 4), cpus=2, gpus=0.25)
    assert "n0 (16 CPU, 4 GPU) keep only 2 of its GPUs busy" in said[-1]


def test_listed_workers_that_have_not_joined_are_awaited(cluster):
    capacity, said = cluster((8, 0), file="cluster.yaml")
    assert "2 more node(s)" in said[-1]
    assert "waiting for a node" in capacity.check(["deep"])
    capacity, _ = cluster((8, 0), file="cluster.yaml", wait_seconds=0)
    with pytest.raises(InputError, match="ray monitor"):
        capacity.check(["deep"])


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
    assert (capacity.request("deep").gpus, at_once(capacity, "deep")) == (0, 24)


def test_a_cloud_cluster_is_asked_for_more_than_it_has_until_it_is_whole(cluster):
    head, worker = (2, 0), (48, 4)
    assert at_once(cluster(head, file="clusters/aws.yaml")[0], "deep") == 1
    assert at_once(cluster(head, worker, file="clusters/aws.yaml")[0], "deep") > 8
    assert at_once(cluster(head, *[worker] * 4, file="clusters/aws.yaml")[0], "deep") == 32


@pytest.mark.parametrize(
    ("resources", "ready", "fractions"),
    [
        ({}, 3, [1, 1, 1]),
        ({}, 5, [1, 1, 1, 0.5, 0.5]),
        ({}, 20, [0.5] * 8),
        ({"gpus": 0.25}, 8, [0.5] * 8),
        ({"gpus": 0.25, "max_concurrent": 6}, 99, [1, 1, 0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_no_card_idles_while_trials_share_another(cluster, resources, ready, fractions):
    capacity, _ = cluster((32, 4), **resources)
    started, least = [], capacity.request("deep")
    while len(started) < ready and capacity.has_room(least, Counter(started)):
        taken = sum(request.gpus for request in started)
        started.append(capacity.spread(least, ready - len(started), taken, Counter(started)))
    assert [request.gpus for request in started] == fractions
