"""Finding out, before any work, whether a cluster's workers can do it."""

import importlib
import logging
import pickle
import socket
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from popout.errors import PopoutError
from popout.executors.nodes import live_nodes, on_cpu_nodes
from popout.storage.location import Location, is_storage_failure
from popout.storage.patience import as_first_contact
from popout.storage.urls import without_secrets
from popout.version import __version__

logger = logging.getLogger(__name__)


_FIX_VERSION = "Run the same popout on every node: in the image, or as the job's wheel."
_LOG_INTERVAL_S = 60.0


def require_version(driver: str) -> None:
    """Refuse to work for another popout's driver. A node that joins late missed the first check."""
    if __version__ != driver:
        raise PopoutError(_other_version(socket.gethostname(), __version__, driver))


def check_workers(reads: Sequence[Location], writes: Location | None) -> None:
    """Check that each worker has this popout, and sees these places as the driver does.

    If there is no worker yet, the first one to come is asked.
    """
    import ray

    here, nodes = ray.get_runtime_context().get_node_id(), live_nodes()
    if list(nodes) == [here]:
        return
    # A folder of the same name proves nothing. The workers must find what was just written there.
    token = writes / f".probe-{uuid.uuid4().hex}" if writes else None
    places = {str(place): place for place in reads}
    if token:
        token.write(b"")
        places[str(writes)] = token
    asks = [{"num_cpus": 0, "node": node} for node in nodes if node != here] or [{"num_cpus": 1}]
    try:
        problems = on_workers(lambda: _unseen(places), asks)
    finally:
        if token:
            token.remove()
    if problem := next(filter(None, problems), None):
        raise PopoutError(problem)


def on_workers[Result](function: Callable[[], Result], asks: list[dict[str, Any]]) -> list[Result]:
    """Call a function once for each of Ray's sets of options, on a worker that has this popout."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def visit(version: str, call: bytes) -> tuple[str, str | None, Any]:
        """Make the call if this popout is here. It travels as code, and so imports none before."""
        try:
            theirs = importlib.import_module("popout")
        except ImportError:
            return socket.gethostname(), None, None
        same = theirs.__version__ == version
        return socket.gethostname(), theirs.__version__, pickle.loads(call)() if same else None

    ends = int(any(it.get("num_gpus") for it in asks))  # An idle process would keep its GPU memory.
    task = ray.remote(max_retries=10, max_calls=ends)(visit)
    call, pending = ray.cloudpickle.dumps(function), []
    for options in map(dict, asks):
        if node := options.pop("node", None):
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node, soft=True)
        elif not options.get("num_gpus"):
            options |= on_cpu_nodes()
        pending.append(task.options(**options).remote(__version__, call))
    patience = 5.0
    while ray.wait(pending, num_returns=len(pending), timeout=patience)[1]:
        logger.info("waiting for a worker. `ray status` shows what the cluster is doing")
        patience = _LOG_INTERVAL_S
    results = []
    for host, version, result in ray.get(pending):
        if version != __version__:
            raise PopoutError(_other_version(host, version, __version__))
        results.append(result)
    return results


def _other_version(host: str, theirs: str | None, ours: str) -> str:
    has = f"popout {theirs}" if theirs else "no popout"
    return f"the worker {host} has {has}, and the driver has popout {ours}.\n{_FIX_VERSION}"


def _unseen(places: dict[str, Location]) -> str | None:
    for name, place in places.items():
        reason = ""
        try:
            with as_first_contact():
                if place.exists():
                    continue
        except Exception as error:
            if not is_storage_failure(error):
                raise
            reason = f": {without_secrets(str(error))}"
        fix = (
            "It is a local path. Use a URL such as s3://, or mount it at that path on every node."
            if place.is_local
            else "Workers use their own credentials and endpoint, unless storage options give them."
        )
        return f"the worker {socket.gethostname()} cannot see {name}{reason}.\n{fix}"
    return None
