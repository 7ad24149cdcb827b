"""A pool of actors on Ray Data, which grows with the cluster and survives lost nodes."""

import math
import os
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from popout.executors.nodes import cores_per_worker, live_nodes, may_grow, on_cpu_nodes
from popout.executors.shards import on_worker, unwrap
from popout.storage.fencing import ReplacedError

_FILES_PER_S = 30
"""The most shards that the driver hands out, and journal files that it folds, on any cluster."""
_MAX_REQUESTED = 1000
_GPU_SPEED_UP = 4
"""Roughly how much faster a core gets through images when the network runs elsewhere.

It only sizes shards and pools.
"""


@dataclass(frozen=True)
class ActorPool:
    """The actors of a run: one for each core, or one for each GPU with the cores beside it."""

    gpu: bool
    cores: int
    """The cores of each actor."""
    requested: int
    """How many are asked for at once. Those that do not fit make the autoscaler launch nodes."""
    max_actors: int | None

    @classmethod
    def for_work(cls, workers: int | None, gpu: bool, seconds: float) -> Self:
        """Size a pool for this many `seconds` of one core's work, on at most `workers` cores."""
        nodes = live_nodes().values()
        now = max(sum(shape.gpus if gpu else shape.cpus for shape in nodes), 1)
        cores = max(cores_per_worker(now, gpu, nodes, most=None), 1) if gpu else 1
        cores = min(cores, workers or cores)
        limit = workers and workers // cores
        # A new node is worth its start if each of its actors gets a minute of work.
        worth = min(math.ceil(seconds / _speed(gpu, cores) / 60) + (not gpu), _MAX_REQUESTED)
        requested = max(now, worth if may_grow() else 0)
        return cls(gpu, cores, min(requested, limit or requested), limit)

    @property
    def min_interval_s(self) -> float:
        """The fewest seconds between one actor's shards, or its journal files."""
        return self.requested / _FILES_PER_S

    def shard_seconds(self, seconds: float, wait: float = 0) -> float:
        """Choose one core's work in a shard. Short ones end together; long ones cost less.

        `wait` is how long a shard's last input may keep its actor idle.
        """
        speed = _speed(self.gpu, self.cores)
        each = seconds / speed / self.requested
        return speed * max(min(each / 32, 15), 0.5, self.min_interval_s, min(each, 10 * wait))

    def map[Result](
        self, start: Callable[[], Callable[[str], Result]], shards: list[str]
    ) -> Iterator[tuple[str, Result]]:
        """Call `start` once in each actor, and what it returns on each shard that the actor gets.

        Results come in any order. A lost actor's shard goes to another.
        """
        import ray.data

        # One block a shard: by default there would be too few blocks for a large pool.
        items = [{"shard": name} for name in shards]
        limit = min(self.max_actors or len(shards), len(shards))
        dataset = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Actor,
            fn_constructor_args=[on_worker("results"), start],
            batch_size=1,
            num_cpus=self.cores,
            num_gpus=int(self.gpu),
            **({} if self.gpu else on_cpu_nodes()),
            # Left to grow the pool, Ray Data notices a node only every 20 s. And once its request
            # outgrows the cluster's limit, the autoscaler ignores all of it.
            compute=ray.data.ActorPoolStrategy(min_size=min(self.requested, limit), max_size=limit),
        )
        for batch in dataset.iter_batches(batch_size=1, prefetch_batches=0):
            yield str(batch["shard"][0]), unwrap(pickle.loads(batch["outcome"][0]))


def _speed(gpu: bool, cores: int) -> int:
    return cores * _GPU_SPEED_UP if gpu else 1


class _Actor:
    def __init__(self, run: Callable[..., Any], start: Callable[[], Any]) -> None:
        self._run, self._work = run, run(start)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        outcome = self._run(lambda: unwrap(self._work)(str(batch["shard"][0])))
        if isinstance(outcome, ReplacedError):
            os._exit(1)  # It takes no further shard. If its node is alive, Ray starts another.
        return {"shard": batch["shard"], "outcome": [pickle.dumps(outcome)]}
