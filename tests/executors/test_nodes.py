import pytest

from popout import PopoutError
from popout.executors.cluster import cluster_address
from popout.executors.nodes import NodeResources, cores_per_worker

CPU, GPU = NodeResources(6, 0), NodeResources(8, 2)


@pytest.mark.parametrize(
    ("workers", "gpu", "nodes", "cores"),
    [
        (1, False, [CPU, CPU], 6),  # A worker cannot span two nodes.
        (3, False, [CPU, CPU], 3),
        (13, False, [CPU, CPU], 0),
        (1, False, [CPU, GPU], 6),
        (1, False, [GPU], 8),
        (2, True, [CPU, GPU], 4),
        (3, True, [CPU, GPU], 0),
        (1, True, [CPU], 0),
        (1, False, [NodeResources(96, 0)], 16),
    ],
)
def test_workers_get_the_cores_that_fit(workers, gpu, nodes, cores):
    assert cores_per_worker(workers, gpu, nodes) == cores


def test_a_runs_gpu_gets_every_core_beside_it():
    assert cores_per_worker(1, True, [NodeResources(96, 1)], most=None) == 96


@pytest.mark.parametrize(
    ("given", "variable", "joined"),
    [
        (None, "", None),
        (None, "10.0.0.1:6379", "10.0.0.1:6379"),
        (None, "http://127.0.0.1:8265", None),
        ("local", "auto", None),
        ("auto", "", "auto"),
    ],
)
def test_which_cluster_is_joined(monkeypatch, given, variable, joined):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert cluster_address(given) == joined


def test_a_job_servers_address_gets_the_command_for_it_without_its_password():
    with pytest.raises(PopoutError, match="ray job submit --address http://head:8265 --"):
        cluster_address("http://me:secret@head:8265")
