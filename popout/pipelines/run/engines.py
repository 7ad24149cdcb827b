"""Two ways to get a run's shards done: here, or by Ray Data on a pool of actors."""

import contextlib
import pickle
from collections import Counter
from collections.abc import Callable
from typing import Any

from popout.errors import PopoutError
from popout.pipelines.run.rows import Outcomes
from popout.pipelines.run.task import Job
from popout.pipelines.run.worker import Worker
from popout.runtime.cluster import ray_session

Shards = list[tuple[str, int]]

RAY_PAYS_FROM = 30.0
"""Seconds of work for each core, below which Ray's start would be a large part of the run."""


def run_here(job: Job, shards: Shards, workers: int, advance: Callable[[int], None]) -> Outcomes:
    with contextlib.closing(Worker(job, workers)) as worker:
        return sum((worker.run(name, advance) for name, _ in shards), Counter())


def run_on_ray(job: Job, shards: Shards, workers: int, advance: Callable[[int], None]) -> Outcomes:
    counts: Outcomes = Counter()
    with ray_session(workers) as cores:
        import ray.data
        import ray.exceptions

        # One block a shard: by default there would be too few blocks for a large pool.
        items = [{"shard": name, "images": images} for name, images in shards]
        size = min(workers, cores, len(shards))
        dataset = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Actor,
            fn_constructor_args=[job],
            batch_size=1,
            num_cpus=1,
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
        )
        try:
            for batch in dataset.iter_batches(batch_size=1, prefetch_batches=0):
                outcome = pickle.loads(batch["outcome"][0])
                if isinstance(outcome, PopoutError):
                    raise outcome
                counts += outcome
                advance(int(batch["images"][0]))
        except ray.exceptions.RayError as error:
            raise PopoutError(
                f"Ray stopped: {error}\nFinished work is kept, and the same command continues."
            ) from error
    return counts


class _Actor:
    def __init__(self, job: Job) -> None:
        self._worker = Worker(job, cores=1)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        """An error travels as a value, and so reaches the user without Ray's wrapping."""
        outcome: Outcomes | PopoutError
        try:
            outcome = self._worker.run(str(batch["shard"][0]))
        except PopoutError as error:
            outcome = error
        return {"images": batch["images"], "outcome": [pickle.dumps(outcome)]}
