"""One shard of a run: its tasks overlapped on threads, and their rows stored as they end."""

import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import pyarrow as pa

from popout.errors import PopoutError
from popout.executors.batcher import Batcher
from popout.executors.sandbox import Sandbox
from popout.models.registry import ModelFolder
from popout.pipelines.run.task import Job, Task
from popout.sources.reader import Reader
from popout.storage.location import REQUESTS, storage_errors
from popout.storage.tables import read_table
from popout.store.schema import SCHEMA, Outcomes, Row, outcomes

_BYTES_IN_FLIGHT = 64 * 2**20
"""For each core. No further file is begun while so many are held."""


class Worker:
    """Threads wait on storage while a sandbox for each core computes."""

    def __init__(self, job: Job, cores: int, gpu: bool = False) -> None:
        self._job = job
        factory, model = "popout.processor:Analysis", job.model.here()
        network = _on_gpu(model) if gpu else None
        # While one sandbox waits for the GPU, another has its core. Those that wait are a batch.
        cores *= 2 if gpu else 1
        self._sandboxes = [
            Sandbox(factory, model, job.timeout, gpu, answer=network) for _ in range(cores)
        ]
        self._idle: queue.Queue[Sandbox] = queue.Queue()
        for sandbox in self._sandboxes:
            self._idle.put(sandbox)
        on_disk = job.source.root.is_local and job.output.root.is_local
        self._max_tasks = 3 * cores + (0 if on_disk and not job.source.is_manifest else REQUESTS)
        self._most_bytes = cores * _BYTES_IN_FLIGHT
        self._threads = ThreadPoolExecutor(self._max_tasks)
        self._reader = Reader(job.source, job.witnesses)

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()
        self._reader.close()
        self._threads.shutdown(cancel_futures=True)

    def run(self, shard: str, advance: Callable[[int], None] = lambda images: None) -> Outcomes:
        """Do what is left of a shard. It may be called again after a crash, here or elsewhere."""
        output = self._job.output
        with storage_errors(f"use {output.root}"):
            earlier = output.journal.written_by(shard)
            listed = read_table(output.shards / f"{shard}.parquet").to_pylist()
        done, counts = set(earlier["path"].to_pylist()), outcomes(earlier)
        tasks = deque(Task.from_shard(self._job, row) for row in listed if row["path"] not in done)
        pending: dict[Future[tuple[Row, bool]], int] = {}
        ended: list[tuple[Row, bool]] = []
        flushed = time.monotonic()
        try:
            while tasks or pending:
                while (
                    tasks
                    and len(pending) < self._max_tasks
                    and sum(pending.values()) < self._most_bytes
                ):
                    task = tasks.popleft()
                    read = self._reader.begin(task.item) if task.needs_photo else bytes
                    pending[self._threads.submit(task.do, read, self._analyse)] = task.item.size
                finished = wait(pending, 1, FIRST_COMPLETED).done
                for future in finished:
                    del pending[future]
                    ended.append(future.result())
                advance(len(finished))
                if time.monotonic() - flushed > self._job.flush_seconds:
                    counts += self._flush(shard, ended)
                    flushed = time.monotonic()
        finally:
            counts += self._flush(shard, ended)
        return counts

    def _flush(self, shard: str, ended: list[tuple[Row, bool]]) -> Outcomes:
        rows = pa.Table.from_pylist([row for row, _ in ended], SCHEMA)
        lasting = rows.filter(pa.array([replaces for _, replaces in ended], pa.bool_()))
        ended.clear()
        if lasting.num_rows:
            with storage_errors(f"write to {self._job.output.root}"):
                self._job.output.journal.append(shard, lasting)
        return outcomes(rows)

    def _analyse(self, *request: Any) -> Any:
        sandbox = self._idle.get()
        try:
            return sandbox.call(self._job.timeout, *request)
        finally:
            self._idle.put(sandbox)


def _on_gpu(model: ModelFolder) -> Callable[[Any], Any]:
    """A failure of the GPU stops the run, and blames no image."""
    from popout.backends.torch import GpuNetwork

    def guarded(function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except RuntimeError as error:
            raise PopoutError(f"the GPU failed: {error}\n--device cpu does without it.") from error

    return partial(guarded, Batcher(guarded(GpuNetwork, model)))
