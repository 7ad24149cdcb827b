"""Shards of a run: their tasks overlapped on threads, and their rows stored as they end."""

import contextlib
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa

from popout.pipelines.run.task import Job, Task
from popout.processor.pool import ProcessorPool
from popout.sources.base import BytesInFlight
from popout.sources.http.options import DOWNLOADS
from popout.sources.reader import Reader
from popout.storage.location import REQUESTS, storage_errors
from popout.storage.tables import read_table
from popout.store.schema import ROWS, RowCounts

_BYTES_IN_FLIGHT = 64 * 2**20
"""For each sandbox. No further file is begun, or downloaded further, while so many are held."""


class Worker:
    """Threads wait on storage while a sandbox for each core computes."""

    def __init__(self, job: Job, pool: ProcessorPool) -> None:
        self._job, self._pool = job, pool
        self._in_flight = BytesInFlight(pool.size * _BYTES_IN_FLIGHT)
        self._reader = Reader(job.source, job.health_probes, job.downloads, self._in_flight)
        on_disk = job.source.is_local and job.folder.root.is_local
        threads = 3 * pool.size + (0 if on_disk else REQUESTS)
        self._threads = ThreadPoolExecutor(threads)
        self._max_tasks = threads + DOWNLOADS * job.has_downloads
        self._finished: queue.SimpleQueue[tuple[Task, Future[None]]] = queue.SimpleQueue()

    def close(self, wait: bool = True) -> None:
        """End the work in hand. Without `wait`, threads that a server holds are left to it."""
        self._pool.close()
        self._reader.close()
        self._threads.shutdown(wait, cancel_futures=True)

    def run(self, *shards: str, advance: Callable[[int], None] = lambda images: None) -> RowCounts:
        """Do what is left of some shards. It may be called again after a crash, anywhere."""
        job, name = self._job, shards[0]
        with storage_errors(f"use {job.folder.root}"):
            earlier = job.folder.journal.written_by(name)
        done, counts = set(earlier["path"].to_pylist()), RowCounts.of(earlier, job.run)
        waiting = (Task(job, row) for row in self._planned(shards) if row["path"] not in done)
        ended: list[Task] = []
        running, flushed = 0, time.monotonic()
        try:
            while True:
                while self._has_room(running) and (task := next(waiting, None)):
                    self._begin(task)
                    running += 1
                if not running:
                    break
                before = running
                with contextlib.suppress(queue.Empty):
                    task, outcome = self._finished.get(timeout=1)
                    outcome.result()
                    ended.append(task)
                    running -= 1
                advance(before - running)
                if time.monotonic() - flushed > job.flush_seconds:
                    counts += self._flush(name, ended)
                    flushed = time.monotonic()
        finally:
            counts += self._flush(name, ended)
        return counts

    def _planned(self, shards: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        folder = self._job.folder
        for shard in shards:
            with storage_errors(f"use {folder.root}"):
                planned = read_table(folder.shards / f"{shard}.parquet")
            for batch in planned.to_batches(256):
                yield from batch.to_pylist()

    def _has_room(self, running: int) -> bool:
        return not running or (running < self._max_tasks and self._in_flight.has_room())

    def _begin(self, task: Task) -> None:
        """Start a task. It takes a thread only once its download is over."""
        listed = task.item.size or 0
        self._in_flight.add(listed)

        def compute(reading: Future[Any] | None) -> None:
            size = listed
            if reading and reading.cancelled():
                return
            if reading and not (size or reading.exception()):
                self._in_flight.add(size := len(reading.result() or b""))
            read = reading.result if reading else partial(self._reader.read, task.item)
            with contextlib.suppress(RuntimeError):  # The worker has been closed.
                running = self._threads.submit(task.run, read, self._pool)
                running.add_done_callback(partial(finish, size))

        def finish(size: int, outcome: Future[None]) -> None:
            self._in_flight.add(-size)
            self._finished.put((task, outcome))

        if task.expects_photo and (reading := self._reader.begin(task.item)):
            reading.add_done_callback(compute)
        else:
            compute(None)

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
