"""The shards of a stage, done by Ray's workers."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

from popout.errors import PopoutError
from popout.executors.nodes import live_nodes, on_cpu_nodes
from popout.executors.notices import post_notices
from popout.executors.probe import require_version
from popout.storage.listing import Helpers
from popout.storage.location import Location, storage_errors
from popout.storage.stores.base import ObjectStore, Page, Query
from popout.version import __version__

logger = logging.getLogger(__name__)


_LOG_INTERVAL_S = 30.0
_MAX_LISTERS = 32
"""The driver could not take in more."""
_MAX_RETRIES = 20
"""How often one task may die. Ray's default of 3 is too few for spot nodes."""


def on_worker(what: str) -> Callable[..., Any]:
    """Make `run(function, *arguments)`, which a worker calls to do a piece of the driver's work.

    An error comes back as a value, for `unwrap`, and so reaches the user without Ray's wrapping.
    """
    version = __version__

    def run[Result](function: Callable[..., Result], *arguments: Any) -> Result | PopoutError:
        try:
            require_version(version)
            post_notices()
            with storage_errors(f"make the {what}"):
                return function(*arguments)
        except PopoutError as error:
            return error

    return run


def unwrap[Result](outcome: Result | PopoutError) -> Result:
    if isinstance(outcome, PopoutError):
        raise outcome
    return outcome


def map_shards[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], what: str
) -> list[Result]:
    """Map a function on Ray Data, a task for each item. Items and results should be small."""
    import ray.data

    def call(row: dict[str, Any]) -> dict[str, Any]:
        import cv2

        cv2.setNumThreads(1)
        index, item = pickle.loads(row["item"])
        return {"outcome": pickle.dumps((index, run(function, item)))}

    if not items:
        return []
    run, max_tasks = on_worker(what), _max_tasks()
    rows = [{"item": pickle.dumps(numbered)} for numbered in enumerate(items)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        call, compute=ray.data.TaskPoolStrategy(max_tasks), **on_cpu_nodes()
    )
    results: dict[int, Result] = {}
    for row in _counted(dataset.iter_rows(), len(items), f"shards of {what}"):
        index, outcome = pickle.loads(row["outcome"])
        results[index] = unwrap(outcome)
    return [results[index] for index in range(len(items))]


def store_shards(
    folder: Location, make: Callable[[str], bytes], files: Sequence[str], what: str
) -> None:
    """Store `make(file)` as each of these files that an earlier attempt has not stored."""
    present = {file.path for file in folder.files()}
    missing = [file for file in files if file not in present]
    if len(missing) < len(files):
        logger.info(
            f"continuing after {len(files) - len(missing)} of {len(files)} shards of {what}"
        )
    map_shards(lambda file: (folder / file).write(make(file)), missing, what)


def map_sharing[Item](
    function: Callable[..., object],
    items: Sequence[Any],
    load: Callable[[Item], object],
    parts: Sequence[Item],
    what: str,
) -> None:
    """Run a task for each item, which calls `function(item, *map(load, parts))`.

    Ray's object store holds what is loaded once a node, and tasks map its arrays without a copy.
    If a node is lost, Ray loads its parts again.
    """
    import ray

    def task(work: Callable[..., object], *arguments: Any) -> object:
        return run(lambda: work(*map(unwrap, arguments)))

    def finished() -> Iterator[object]:
        waiting, running = iter(items), list[Any]()
        while running := running + [
            remote.remote(function, item, *loaded)
            for item in islice(waiting, max_tasks - len(running))
        ]:
            (done,), running = ray.wait(running)
            yield unwrap(ray.get(done))

    run, max_tasks = on_worker(what), _max_tasks() or len(items)
    remote = ray.remote(max_retries=_MAX_RETRIES, **on_cpu_nodes())(task)
    loaded = [remote.remote(load, part) for part in parts] if items else []
    for _ in _counted(finished(), len(items), what):
        pass


def listing_helpers() -> Helpers:
    """Offer the cores that are up to fetch a listing's pages. They may be at work meanwhile."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def fetch(store: ObjectStore, query: Query) -> Page:
        node = NodeAffinitySchedulingStrategy(next(turns), soft=True)
        task = remote.options(scheduling_strategy=node)
        page: Page = unwrap(ray.get(task.remote(ObjectStore.listed, store, query)))
        return page

    here = ray.get_runtime_context().get_node_id()
    others = {node: shape.cpus for node, shape in live_nodes().items() if node != here}
    turns = cycle(others)
    remote = ray.remote(num_cpus=0, max_retries=_MAX_RETRIES)(on_worker("listing"))
    return Helpers(min(sum(others.values()), _MAX_LISTERS), fetch)


def _max_tasks() -> int | None:
    """Read the limit that `ray_session` was given."""
    import ray.data

    limit = ray.data.DataContext.get_current().execution_options.resource_limits.cpu
    return int(limit) if math.isfinite(limit) else None


def _counted[Item](items: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    """Yield the items, and log the progress now and then."""
    logged = time.monotonic()
    for number, item in enumerate(items, start=1):
        if time.monotonic() - logged > _LOG_INTERVAL_S:
            logged = time.monotonic()
            logger.info(f"done: {number}/{total} {what}")
        yield item
