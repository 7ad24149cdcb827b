"""The workers round one GPU. A single process could not read and write as fast as it computes."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.sandbox import SandboxPool, call_parent
from popout.pipelines.run.task import Job
from popout.pipelines.run.worker import Part, Worker
from popout.processor.gpu import GpuServer
from popout.processor.pool import ProcessorPool
from popout.storage import patience
from popout.storage.location import prefetch
from popout.store.schema import RowCounts

_ROUNDS = 3
"""Of the pool's own attempts: enough for a part to be narrowed to the image that ends it."""


class Crew:
    """A worker's process for each core, each with a part of every shard. This one has the GPU."""

    def __init__(self, job: Job, cores: int) -> None:
        self._server, self._size = GpuServer(job.models), cores
        job = replace(job, downloads=job.downloads.shared_by(cores))
        setup = f"{__name__}:start_member", (job, self._server.address)
        self._members = SandboxPool(cores, *setup, patience.tell, trusted=True)

    def close(self, wait: bool = True) -> None:
        self._members.close()
        self._server.close()

    def run(self, *shards: str, advance: Callable[[int], None] = lambda images: None) -> RowCounts:
        """Do what is left of some shards, as `Worker.run` does."""
        counts = RowCounts()
        for done in self._results(shards):
            counts += done
            advance(done.statuses.total())
        return counts

    def _results(self, shards: tuple[str, ...]) -> Iterator[RowCounts]:
        size = self._size
        parts = (Part(shard, index, size) for shard, index in product(shards, range(size)))
        return prefetch(self._do, parts, 4 * size, size)

    def _do(self, part: Part) -> RowCounts:
        for _ in range(_ROUNDS):
            try:
                counts: RowCounts = self._members.call(part, 0)
                return counts
            except UnreadableImageError:  # So the pool says that its children have died.
                continue
        raise PopoutError("a worker process ends again and again. The same command continues.")


def start_member(job: Job, server: str) -> Callable[[Part], RowCounts]:
    """Set up one of a crew's processes."""
    turn = threading.Lock()

    def pass_on(line: str) -> None:
        with turn:
            call_parent(line)

    patience.relay_to(pass_on)
    pool = ProcessorPool(job.model, 1, True, job.timeout, job.escalation, server)
    return Worker(job, pool).attempt
