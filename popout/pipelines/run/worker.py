"""One shard of a run: its tasks overlapped on threads, and their rows stored as they end."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

import pyarrow as pa

from popout.pipelines.run.task import Job, Task
from popout.processor.pool import ProcessorPool
from popout.sources.reader import Reader
from popout.storage.location import REQUESTS, storage_errors
from popout.storage.tables import read_table
from popout.store.schema import ROWS, RowCounts

_BYTES_IN_FLIGHT = 64 * 2**20
"""For each sandbox. No further file is begun while so many are held."""


class Worker:
    """Threads wait on storage while a sandbox for each core computes."""

    def __init__(self, job: Job, pool: ProcessorPool) -> None:
        self._job, self._pool, self._reader = job, pool, Reader(job.source, job.health_probes)
        on_disk = job.source.is_local and job.folder.root.is_local
        self._max_tasks = 3 * self._pool.size + (0 if on_disk else REQUESTS)
        self._max_bytes = self._pool.size * _BYTES_IN_FLIGHT
        self._threads = ThreadPoolExecutor(self._max_tasks)

    def close(self) -> None:
        self._pool.close()
        self._reader.close()
        self._threads.shutdown(cancel_futures=True)

    def run(self, shard: str, advance: Callable[[int], None] = lambda images: None) -> RowCounts:
        """Do what is left of a shard. It may be called again after a crash, here or elsewhere."""
        job = self._job
        with storage_errors(f"use {job.folder.root}"):
            earlier = job.folder.journal.written_by(shard)
            planned = read_table(job.folder.shards / f"{shard}.parquet")
        done, counts = set(earlier["path"].to_pylist()), RowCounts.of(earlier, job.run)
        rows = (row for batch in planned.to_batches(256) for row in batch.to_pylist())
        waiting = (Task(job, row) for row in rows if row["path"] not in done)
        running: dict[Future[None], Task] = {}
        ended: list[Task] = []
        flushed = time.monotonic()
        try:
            while True:
                while self._has_room(list(running.values())) and (task := next(waiting, None)):
                    reader, item = self._reader, task.item
                    read = reader.begin(item) if task.expects_photo else partial(reader.read, item)
                    running[self._threads.submit(task.run, read, self._pool)] = task
                if not running:
                    break
                finished = wait(running, 1, FIRST_COMPLETED).done
                for future in finished:
                    future.result()
                    ended.append(running.pop(future))
                advance(len(finished))
                if time.monotonic() - flushed > job.flush_seconds:
                    counts += self._flush(shard, ended)
                    flushed = time.monotonic()
        finally:
            counts += self._flush(shard, ended)
        return counts

    def _has_room(self, running: list[Task]) -> bool:
        held = sum(task.item.size or 0 for task in running)
        return len(running) < self._max_tasks and held < self._max_bytes

    def _flush(self, shard: str, ended: list[Task]) -> RowCounts:
        tasks = ended.copy()
        ended.clear()
        rows = pa.Table.from_pylist([task.row for task in tasks], ROWS)
        if lasting := rows.filter(pa.array([task.is_lasting for task in tasks], pa.bool_())):
            with storage_errors(f"write to {self._job.folder.root}"):
                self._job.folder.journal.append(shard, lasting)
        counts = RowCounts.of(rows, self._job.run)
        counts.set_aside = sum(task.set_aside for task in tasks)
        counts.diverted = sum(task.files.diverted for task in tasks)
        return counts
