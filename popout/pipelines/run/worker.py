"""Shards of a run: their tasks overlapped on threads, and their rows stored as they end."""

import contextlib
import queue
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import pyarrow as pa

from popout.errors import UnreadableImageError
from popout.pipelines.run.task import Job, Task
from popout.processor.pool import ProcessorPool
from popout.sources.base import BytesInFlight
from popout.sources.http.options import DOWNLOADS
from popout.sources.reader import Reader
from popout.storage.location import REQUESTS, storage_errors
from popout.storage.tables import read_table
from popout.store.attempts import STRIKES, Attempt
from popout.store.folder import OutputFolder
from popout.store.schema import ROWS, RowCounts

_BYTES_IN_FLIGHT = 64 * 2**20
"""For each sandbox. No further file is begun, or downloaded further, while so many are held."""


class Part(NamedTuple):
    """One of so many equal stretches of a shard."""

    shard: str
    number: int = 0
    of: int = 1

    @property
    def name(self) -> str:
        return f"{self.shard}-{self.number}"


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
        """Do some shards in the run's own process, which has OUT's lease."""
        planned = (row for shard in shards for row in self._planned(Part(shard)))
        return self._work(self._job, shards[0], planned, None, advance)

    def attempt(self, part: Part) -> RowCounts:
        """Do what is left of a part. It may be called again after a crash, anywhere."""
        folder = self._job.folder
        with storage_errors(f"use {folder.root}"):
            planned = self._planned(part)
            attempt = Attempt(folder.shards / f"{part.name}.json")
        job = replace(self._job, folder=OutputFolder(folder.root.fenced(attempt.fence)))
        return self._work(job, part.name, planned, attempt, lambda images: None)

    def _work(
        self,
        job: Job,
        name: str,
        planned: Iterable[dict[str, Any]],
        attempt: Attempt | None,
        advance: Callable[[int], None],
    ) -> RowCounts:
        with storage_errors(f"use {job.folder.root}"):
            earlier = job.folder.journal.written_by(name)
        done, counts = set(earlier["path"].to_pylist()), RowCounts.of(earlier, job.run)
        waiting = (Task(job, row) for row in planned if row["path"] not in done)
        ended: list[Task] = []
        running, flushed = 0, time.monotonic()
        try:
            while True:
                is_careful = bool(attempt and attempt.is_careful)
                while self._has_room(running, is_careful) and (task := next(waiting, None)):
                    with storage_errors(f"write to {job.folder.root}"):
                        is_blamed = attempt and not attempt.may_begin(task.item.path)
                    self._fail(task) if is_blamed else self._begin(task)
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
                if is_careful or time.monotonic() - flushed > job.flush_seconds:
                    counts += self._flush(job, name, ended)
                    flushed = time.monotonic()
        finally:
            counts += self._flush(job, name, ended)
        return counts

    def _planned(self, part: Part) -> Iterator[dict[str, Any]]:
        folder = self._job.folder
        with storage_errors(f"use {folder.root}"):
            tasks = read_table(folder.shards / f"{part.shard}.parquet")
        start, end = (len(tasks) * edge // part.of for edge in (part.number, part.number + 1))
        return (row for batch in tasks[start:end].to_batches(256) for row in batch.to_pylist())

    def _has_room(self, running: int, is_careful: bool) -> bool:
        return not running or (
            not is_careful and running < self._max_tasks and self._in_flight.has_room()
        )

    def _fail(self, task: Task) -> None:
        def refuse(*_: Any) -> NoReturn:
            raise UnreadableImageError(
                f"crashed: its worker was lost {STRIKES} times while on this image alone. "
                "It may need more memory"
            )

        outcome = self._threads.submit(task.run, refuse, refuse)
        outcome.add_done_callback(lambda _: self._finished.put((task, outcome)))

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

    def _flush(self, job: Job, name: str, ended: list[Task]) -> RowCounts:
        tasks = ended.copy()
        ended.clear()
        rows = pa.Table.from_pylist([task.row for task in tasks], ROWS)
        if lasting := rows.filter(pa.array([task.is_lasting for task in tasks], pa.bool_())):
            with storage_errors(f"write to {job.folder.root}"):
                job.folder.journal.append(name, lasting)
        counts = RowCounts.of(rows, job.run)
        counts.set_aside = sum(task.set_aside for task in tasks)
        counts.diverted = sum(task.files.diverted for task in tasks)
        return counts
