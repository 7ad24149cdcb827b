"""The nodes of a cluster, and how work fits on them.

Ray does not tell a driver what its autoscaler could launch. So a driver asks, and watches.
"""

import logging
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from popout.executors.ray_internals import is_launching

logger = logging.getLogger(__name__)

PRIVATE = "popout/private"
"""The label of the one node of a Ray that popout started for itself."""
CPU_NODE = "cpu_node"
"""A resource that the files in cluster/ give to CPU workers, and to the head, to announce it."""

_MAX_THREADS = 16
"""More do not speed up one process of torch."""
_LAUNCH_TIMEOUT_S = 30.0
"""Seconds in which an autoscaler begins to launch a node, if it ever will."""


class NodeResources(NamedTuple):
    cpus: int
    gpus: int


def live_nodes() -> dict[str, NodeResources]:
    """List the nodes that can take work now, by id."""
    import ray

    return {
        node["NodeID"]: NodeResources(
            int(node["Resources"]["CPU"]), int(node["Resources"].get("GPU", 0))
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    }


def may_grow() -> bool:
    import ray

    return not any(PRIVATE in node["Labels"] for node in ray.nodes())


def on_cpu_nodes() -> dict[str, Any]:
    """Make Ray's options for work that should leave the GPUs' cores to the GPUs.

    Where CPU nodes are marked, it asks for their mark, and so never has a GPU node launched.
    Elsewhere it avoids the GPU nodes that are up, if there are others.
    """
    import ray

    nodes = live_nodes()
    taken = [name for name, shape in nodes.items() if shape.gpus]
    if CPU_NODE in ray.cluster_resources():
        return {"resources": {CPU_NODE: 0.001}}
    if 0 < len(taken) < len(nodes):
        return {"label_selector": {"ray.io/node-id": f"!in({','.join(taken)})"}}
    return {}


def cores_per_worker(
    workers: int, gpu: bool, nodes: Iterable[NodeResources], most: int | None = _MAX_THREADS
) -> int:
    """Find the most cores that each of these workers can have at once, or 0 if they do not fit."""
    nodes = list(nodes)
    usable = [shape for shape in nodes if bool(shape.gpus) == gpu] or ([] if gpu else nodes)
    for cores in range(most or max((shape.cpus for shape in usable), default=0), 0, -1):
        room = (min(shape.cpus // cores, shape.gpus if gpu else shape.cpus) for shape in usable)
        if sum(room) >= workers:
            return cores
    return 0


def wait_for_resources(workers: int, gpu: bool) -> int:
    """Have the autoscaler launch whatever these workers lack, and return `cores_per_worker`."""
    import ray.util

    if (cores := cores_per_worker(workers, gpu, live_nodes().values())) or not may_grow():
        return cores
    logger.info(f"waiting for {'GPU ' * gpu}workers. `ray status` shows what the cluster is doing")
    bundle = {"CPU": 1} | ({"GPU": 1} if gpu else on_cpu_nodes().get("resources", {}))
    demand = ray.util.placement_group([bundle] * workers)
    try:
        deadline = time.monotonic() + _LAUNCH_TIMEOUT_S
        while not demand.wait(1) and time.monotonic() < deadline:
            if is_launching():
                deadline = time.monotonic() + _LAUNCH_TIMEOUT_S
    finally:
        ray.util.remove_placement_group(demand)
    return cores_per_worker(workers, gpu, live_nodes().values())
