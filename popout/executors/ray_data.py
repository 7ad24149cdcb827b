"""Two ways to get a run's shards done: here, or by Ray Data on a pool of actors."""

import contextlib
import math
import pickle
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from popout.executors.nodes import cores_per_worker, live_nodes, may_grow, on_cpu_nodes
from popout.executors.shards import on_worker, unwrap
from popout.pipelines.run.task import Job
from popout.pipelines.run.worker import Worker
from popout.store.schema import Outcomes

Shards = list[tuple[str, int]]
Advance = Callable[[int], None]

_FILES_A_SECOND = 30
"""The most shards that the driver hands out, and journal files that it folds, on any cluster."""
_LARGE_CLUSTER = 1000
_GPU_SPEED_UP = 4
"""Roughly how much faster a core gets through images when the network runs elsewhere."""


def run_here(job: Job, shards: Shards, cores: int, gpu: bool, advance: Advance) -> Outcomes:
    with contextlib.closing(Worker(job, cores, gpu)) as worker:
        return sum((worker.run(name, advance) for name, _ in shards), Counter())


@dataclass(frozen=True)
class Pool:
    """The actors of a run: one for each core, or one for each GPU with the cores beside it."""

    gpu: bool
    cores: int
    """Of each actor."""
    wanted: int
    """How many are asked for at once. Those that do not fit make the autoscaler launch nodes."""
    most: int | None
    """The user's limit."""

    @classmethod
    def fit(cls, workers: int | None, gpu: bool, seconds: float) -> Self:
        """For this many `seconds` of one core's work."""
        nodes = live_nodes().values()
        now = max(sum(shape.gpus if gpu else shape.cpus for shape in nodes), 1)
        cores = max(cores_per_worker(now, gpu, nodes), 1) if gpu else 1
        cores = min(cores, workers or cores)
        most = workers and workers // cores
        # A new node is worth its start if each of its actors gets a minute of work.
        worth = min(math.ceil(seconds / _speed(gpu, cores) / 60) + (not gpu), _LARGE_CLUSTER)
        wanted = max(now, worth if may_grow() else 0)
        return cls(gpu, cores, min(wanted, most or wanted), most)

    @property
    def pace(self) -> float:
        """The fewest seconds between one actor's shards, or its journal files."""
        return self.wanted / _FILES_A_SECOND

    def shard_seconds(self, seconds: float) -> float:
        """One core's work in a shard. Short ones end together; long ones cost less to hand out."""
        speed = _speed(self.gpu, self.cores)
        each = seconds / speed / self.wanted
        return speed * max(min(each / 32, 15), 0.5, self.pace)


def _speed(gpu: bool, cores: int) -> int:
    return cores * _GPU_SPEED_UP if gpu else 1


def run_on_ray(
    job: Job,
    shards: Shards,
    pool: Pool,
    advance: Advance,
    worker: Callable[[Job, int, bool], Worker] = Worker,
) -> Outcomes:
    """The pool grows with the cluster, and a lost actor's shard goes to another."""
    import ray.data

    # One block a shard: by default there would be too few blocks for a large pool.
    items = [{"shard": name, "images": images} for name, images in shards]
    most = min(pool.most or len(shards), len(shards))
    dataset = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
        _Actor,
        fn_constructor_args=[on_worker("results"), lambda: worker(job, pool.cores, pool.gpu)],
        batch_size=1,
        num_cpus=pool.cores,
        num_gpus=int(pool.gpu),
        **({} if pool.gpu else on_cpu_nodes()),
        # Left to grow the pool, Ray Data notices a node only every 20 s. And once its request
        # outgrows the cluster's limit, the autoscaler ignores all of it.
        compute=ray.data.ActorPoolStrategy(min_size=min(pool.wanted, most), max_size=most),
    )
    counts: Outcomes = Counter()
    for batch in dataset.iter_batches(batch_size=1, prefetch_batches=0):
        counts += unwrap(pickle.loads(batch["outcome"][0]))
        advance(int(batch["images"][0]))
    return counts


class _Actor:
    def __init__(self, run: Callable[..., Any], start: Callable[[], Worker]) -> None:
        self._run, self._worker = run, run(start)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        outcome = self._run(lambda: unwrap(self._worker).run(str(batch["shard"][0])))
        return {"images": batch["images"], "outcome": [pickle.dumps(outcome)]}
